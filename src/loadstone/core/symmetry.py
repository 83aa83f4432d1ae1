"""Which changes of the factors leave a posterior as it is, and how variables follow them."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

import numpy as np
from numpy.typing import NDArray

from loadstone.core.arrays import Array
from loadstone.core.names import CORRELATION_COORDINATES, FREE_LOADINGS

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


def factors_of_entries(free: NDArray[np.bool_]) -> dict[str, Array]:
    """Return which factors each entry of a confirmatory model's unknowns belongs to.

    A free loading belongs to one factor. A coordinate of Φ belongs to two, and changes sign when
    either is reversed.
    """
    identity = np.eye(free.shape[1])
    first, second = np.tril_indices(len(identity), -1)
    return {
        FREE_LOADINGS: identity[np.nonzero(free)[1]],
        CORRELATION_COORDINATES: identity[first] + identity[second],
    }


def signs_of_entries(factors: Array, matrices: Array) -> Array:
    """Return the sign that each such entry takes under matrices that only reverse factors."""
    is_reversed = np.diagonal(matrices, axis1=-2, axis2=-1) < 0
    return np.asarray((-1.0) ** (is_reversed @ factors.T))
