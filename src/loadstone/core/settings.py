"""How a fit was asked for: its model, its rotation and its sampler."""

import secrets
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cache
from importlib.metadata import version
from platform import python_version
from typing import Any, Self

import numpy as np

from loadstone.core.arguments import Seed, as_count, as_probability, check_choice
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.limits import LEAST_DRAWS
from loadstone.core.naming import Naming
from loadstone.core.specification import Specification
from loadstone.core.symmetry import MATCHED, Symmetry
from loadstone.core.wording import listing

METHODS = {"nuts": "NUTS", "ml": "maximum likelihood"}
SAMPLERS = ("nutpie", "numpyro")

_LIBRARIES = ("loadstone", "numpy", "scipy", "pandas", "pymc", "pytensor", "nutpie", "arviz")


@dataclass(frozen=True)
class Orientation:
    """How the factors are turned."""

    rotation: str = "varimax"
    normalize: bool | None = None
    target: list[list[float | None]] | None = None

    @property
    def target_matrix(self) -> Array | None:
        """The target, with NaN in its free cells."""
        return None if self.target is None else np.array(self.target, dtype=float)


@dataclass(frozen=True)
class Sampling:
    """What a user can ask of NUTS."""

    marginalize: bool = True
    sampler: str = "nutpie"
    draws: int = 1000
    tune: int = 300
    chains: int = 4
    target_accept: float = 0.9

    @classmethod
    def checked(cls, **arguments: Any) -> Self:
        """Check a user's arguments, and hold them as Python's own types."""
        given = cls(**arguments)
        check_choice(given.sampler, "sampler", SAMPLERS)
        return cls(
            marginalize=bool(given.marginalize),
            sampler=str(given.sampler),
            draws=as_count(given.draws, "draws", least=LEAST_DRAWS),
            tune=as_count(given.tune, "tune", least=20),
            chains=as_count(given.chains, "chains"),
            target_accept=as_probability(given.target_accept, "target_accept"),
        )

    def changed(self) -> dict[str, Any]:
        """Return the arguments that differ from their defaults."""
        return {name: v for name, v in asdict(self).items() if v != getattr(Sampling, name)}


@cache
def _versions() -> dict[str, str]:
    return {"python": python_version()} | {name: version(name) for name in _LIBRARIES}


@dataclass(frozen=True)
class Settings:
    """All that decides a fit, but for its data."""

    specification: Specification
    method: str
    seed: int
    orientation: Orientation = Orientation()
    sampling: Sampling = Sampling()
    priors: Mapping[str, str] = field(default_factory=dict)
    """A description of each prior that was replaced."""
    versions: Mapping[str, str] = field(default_factory=_versions)
    relabelled: Naming | None = None
    """What `Fit.relabel` has changed."""

    def __post_init__(self) -> None:
        check_choice(self.method, "method", METHODS)
        for_nuts = list(self.sampling.changed())
        if self.priors:
            for_nuts.append("priors")
        if for_nuts and not self.sampled:
            raise InputError(f'{listing(for_nuts)} can be given only to method="nuts".')
        if self.specification.categories and (
            not self.sampled or self.sampling.sampler != "nutpie"
        ):
            raise InputError('An ordinal model is fitted only by method="nuts", with nutpie.')

    @property
    def sampled(self) -> bool:
        """Whether the result is a posterior, and not a point estimate."""
        return self.method == "nuts"

    @property
    def alignment(self) -> Orientation | Symmetry:
        """The rotation that was asked for or, if there is none, the symmetry to match within."""
        is_matched = self.orientation.rotation in MATCHED
        return self.specification.symmetry if is_matched else self.orientation

    @property
    def naming(self) -> Naming:
        """How the factors are shown."""
        return self.relabelled or Naming.plain(self.specification.factors)

    def arguments(self) -> dict[str, Any]:
        """Return the settings under the names of `fit`'s arguments, with the versions."""
        structure = self.specification.structure
        categories = self.specification.categories
        return {
            "n_factors": self.specification.n_factors,
            "model": self.specification.family,
            "structure": structure and structure.as_listing(),
            "correlated": structure and structure.correlated,
            "ordinal": categories and categories.as_listing(),
            "method": self.method,
            "seed": self.seed,
            **asdict(self.orientation),
            "standardize": self.specification.standardize,
            **asdict(self.sampling),
            "priors": dict(self.priors),
            "relabelled": self.relabelled and asdict(self.relabelled),
            "versions": dict(self.versions),
        }


def as_seed(seed: Seed) -> int:
    """Return a seed that can be recorded, drawing one if none was given."""
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**32))
    return secrets.randbits(32) if seed is None else as_count(seed, "seed", least=0)
