"""How a fit was asked for: its model, its rotation, its factors' names and its sampler."""

import secrets
from collections.abc import Iterable, Mapping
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
from loadstone.core.names import check_factor_names
from loadstone.core.specification import Specification
from loadstone.core.symmetry import MATCHED, Symmetry
from loadstone.core.wording import listing

METHODS = {"nuts": "NUTS", "ml": "maximum likelihood", "wls": "weighted least squares"}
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
class Naming:
    """For each factor as it is shown: its name, which fitted factor it is, and its sign."""

    names: tuple[str, ...]
    order: tuple[int, ...]
    signs: tuple[int, ...]

    @classmethod
    def plain(cls, names: Iterable[str]) -> Self:
        """Return the naming that changes nothing."""
        names = tuple(names)
        return cls(names, tuple(range(len(names))), (1,) * len(names))

    @property
    def matrix(self) -> Array:
        """The signed permutation M, such that the loadings that are shown are ΛM."""
        return np.asarray(np.eye(len(self.names))[:, self.order] * self.signs)

    def changed(
        self, renamed: Mapping[str, str], flip: Iterable[str], order: Iterable[str] | None
    ) -> Self:
        """Rename, flip and reorder. A factor may go by its present name or by its new one."""
        if not isinstance(renamed, Mapping):
            raise InputError(
                f'Give the new names as a dict, such as {{"F1": "a"}}, not {renamed!r}.'
            )
        if unknown := [name for name in renamed if name not in self.names]:
            raise InputError(f"There is no factor {listing(unknown)}, only {listing(self.names)}.")
        names = [str(renamed.get(name, name)) for name in self.names]
        check_factor_names(names)
        flipped = self._places(flip, names, "flip")
        places = list(range(len(names))) if order is None else self._places(order, names, "order")
        if absent := [name for j, name in enumerate(names) if j not in places]:
            raise InputError(f"order must list every factor, but lacks {listing(absent)}.")
        return type(self)(
            tuple(names[j] for j in places),
            tuple(self.order[j] for j in places),
            tuple(-self.signs[j] if j in flipped else self.signs[j] for j in places),
        )

    def _places(self, given: Iterable[str], new_names: list[str], argument: str) -> list[int]:
        places = []
        for name in [given] if isinstance(given, str) else given:
            meant = [
                j for j, both in enumerate(zip(self.names, new_names, strict=True)) if name in both
            ]
            if not meant:
                raise InputError(
                    f"{argument} names {listing([name])}, but the factors are {listing(new_names)}."
                )
            if len(meant) > 1:
                raise InputError(
                    f"In {argument}, '{name}' is one factor's old name and another's new one. "
                    "Rename first, and call relabel again."
                )
            if meant[0] in places:
                raise InputError(f"{argument} names the factor '{name}' twice.")
            places += meant
        return places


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
    robust: bool = False
    """Whether maximum likelihood has sandwich standard errors and a scaled test."""

    def __post_init__(self) -> None:
        check_choice(self.method, "method", METHODS)

    def check(self) -> None:
        """Refuse settings that contradict each other. A saved fit's are not checked again."""
        for_nuts = list(self.sampling.changed())
        if self.priors:
            for_nuts.append("priors")
        if for_nuts and not self.sampled:
            raise InputError(f'{listing(for_nuts)} can be given only to method="nuts".')
        if self.robust and self.method != "ml":
            raise InputError('robust is for method="ml". The errors of "wls" are always robust.')
        if self.specification.categories:
            self._check_ordinal()
        elif self.method == "wls":
            raise InputError(
                'method="wls" is for ordinal columns, so name them with ordinal. For continuous '
                'ones that are not normal, use method="ml" with robust=True.'
            )

    def _check_ordinal(self) -> None:
        if self.method == "ml" or self.sampling.sampler != "nutpie":
            raise InputError(
                'An ordinal model is fitted by method="wls", or by "nuts" with nutpie.'
            )
        if self.sampled and self.specification.paths:
            raise InputError(
                "With ordinal columns, NUTS takes only a structure that lists each factor's "
                'columns. For this one, use method="wls".'
            )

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
        categories = self.specification.categories
        return {
            "n_factors": self.specification.n_factors,
            "model": self.specification.family,
            **self.specification.structure_arguments(),
            "ordinal": categories and categories.as_listing(),
            "method": self.method,
            "robust": self.robust,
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
