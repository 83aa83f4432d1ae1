"""How a fit was asked for."""

import secrets
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from platform import python_version
from typing import Any

import numpy as np
import pandas as pd

from loadstone.analytic.rotation import METHODS as ROTATIONS
from loadstone.analytic.rotation import checked_target
from loadstone.checks import Array, as_count, as_probability, check_choice, listing
from loadstone.errors import InputError
from loadstone.table import Table
from loadstone.validation.convergence import LEAST_DRAWS

MODELS = {"fa": "factor analysis", "ppca": "probabilistic PCA"}
METHODS = {"nuts": "NUTS", "ml": "maximum likelihood"}

_LIBRARIES = ("loadstone", "numpy", "scipy", "pandas", "pymc", "pytensor", "nutpie", "arviz")


@cache
def _versions() -> dict[str, str]:
    return {"python": python_version()} | {name: version(name) for name in _LIBRARIES}


@dataclass(frozen=True)
class Settings:
    """The arguments of `fit`, in a form that JSON can hold."""

    n_factors: int
    model: str
    method: str
    seed: int
    rotation: str = "varimax"
    normalize: bool | None = None
    target: list[list[float | None]] | None = None
    standardize: bool = False
    marginalize: bool = True
    sampler: str = "nutpie"
    draws: int = 1000
    tune: int = 300
    chains: int = 4
    target_accept: float = 0.9
    priors: dict[str, str] = field(default_factory=dict)
    """A description of each prior that was replaced."""
    versions: dict[str, str] = field(default_factory=_versions)

    def __post_init__(self) -> None:
        check_choice(self.model, "model", MODELS)
        check_choice(self.method, "method", METHODS)
        check_choice(self.rotation, "rotation", ROTATIONS)
        check_choice(self.sampler, "sampler", ("nutpie", "numpyro"))
        for name, least in {"n_factors": 0, "draws": LEAST_DRAWS, "tune": 20, "chains": 1}.items():
            object.__setattr__(self, name, as_count(getattr(self, name), name, least))
        as_probability(self.target_accept, "target_accept")
        sampling = ("draws", "tune", "chains", "target_accept", "sampler", "marginalize")
        given = [name for name in sampling if getattr(self, name) != getattr(Settings, name)]
        if self.method == "ml" and (given := given + ["priors"] * bool(self.priors)):
            raise InputError(f'{listing(given)} can be given only to method="nuts".')

    @property
    def target_matrix(self) -> Array | None:
        """The target, with NaN in its free cells."""
        return None if self.target is None else np.array(self.target, dtype=float)

    def scaling(self, table: Table) -> tuple[Array, Array]:
        """Return the centre and the scale that standardise each column for the priors.

        PPCA depends on the columns' relative units, so its columns share one scale.
        """
        variance = table.sample.variance
        if self.model == "ppca" and not self.standardize:
            variance = np.full_like(variance, variance.mean())
        return table.sample.mean, np.sqrt(variance)


def as_seed(seed: int | np.random.Generator | None) -> int:
    """Return a seed that can be recorded, drawing one if none was given."""
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**32))
    return secrets.randbits(32) if seed is None else as_count(seed, "seed", least=0)


def as_target(
    rotation: str, target: Any, columns: pd.Index, n_factors: int
) -> list[list[Any]] | None:
    """Check a rotation's target, matching a labelled one to the columns by name."""
    if isinstance(target, pd.DataFrame) and not isinstance(target.index, pd.RangeIndex):
        target = target.rename(index=str)
        if len(absent := columns.map(str).difference(target.index)):
            raise InputError(f"target has no row for the column {listing(list(absent))}.")
        target = target.loc[columns.map(str)]
    matrix = checked_target(rotation, target, (len(columns), n_factors))
    return (
        None
        if matrix is None
        else [[None if np.isnan(v) else v for v in r] for r in matrix.tolist()]
    )
