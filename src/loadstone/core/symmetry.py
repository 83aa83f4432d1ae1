"""Which changes of the factors leave a posterior as it is, and how variables follow them."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

type Groups = tuple[tuple[int, ...], ...]

# In place of a rotation: what is matched when a prior, or a structure, has fixed the orientation.
SIGNS_AND_ORDER = "signs_and_order"
SIGNS = "signs"
MATCHED = (SIGNS_AND_ORDER, SIGNS)


class Turning(Enum):
    """How a variable's factor dimension changes when the loadings become ΛM."""

    LIKE_LOADINGS = auto()
    """It multiplies z, and becomes vM."""
    LIKE_Z = auto()
    """It is or adds to z, and becomes vM⁻ᵀ."""
    LIKE_SCALES = auto()
    """It follows the factors' order, but not their signs."""


@dataclass(frozen=True)
class Symmetry:
    """What alignment may do to draws. The groups hold the factors' positions."""

    n_factors: int
    rotating: Groups = ()
    """Groups whose factors can be rotated among themselves."""
    exchangeable: Groups = ()
    """Groups of other factors, which can only change places."""
    reversible: tuple[int, ...] = ()
    """The factors whose sign can change."""
    markers: tuple[int, ...] = ()
    """The column that is to load positively on each factor. Without them, the sum is to."""

    @classmethod
    def signs(cls, markers: tuple[int, ...]) -> Self:
        """Return the symmetry of a confirmatory model."""
        return cls(len(markers), reversible=tuple(range(len(markers))), markers=markers)

    @classmethod
    def rotation(cls, q: int) -> Self:
        """Return the symmetry of an exploratory model with the default priors."""
        everything = tuple(range(q))
        return cls(q, rotating=(everything,) if q > 1 else (), reversible=everything)

    @classmethod
    def signs_and_order(cls, q: int) -> Self:
        """Return the symmetry that a sparse prior leaves."""
        everything = tuple(range(q))
        return cls(q, exchangeable=(everything,) if q > 1 else (), reversible=everything)

    @property
    def is_rotation(self) -> bool:
        """Whether every rotation and reflection is allowed."""
        return self == Symmetry.rotation(self.n_factors)

    @property
    def extent(self) -> tuple[int, int, int]:
        """How much is allowed, for comparing two symmetries."""
        return sum(map(len, self.rotating)), sum(map(len, self.exchangeable)), len(self.reversible)
