"""The prior of the free covariances: correlations whose density is proportional to det R.

R is the correlation matrix of a group's residuals u. It falls into sets of variables that covary,
and the density is a product over those. For a set whose pairs are all free, that is LKJ(2).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.distributions.transforms import Transform
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.structural.syntax import COVARIANCE
from loadstone.core.structural.table import FIXED, ParameterTable
from loadstone.models.priors.correlation import coordinates_at
from loadstone.models.priors.multivariate_t import grouped_t
from loadstone.models.structural.matrices import Index, cells_at, log_det
from loadstone.models.tensors import Tensor, scattered_into

COORDINATES = "correlation_coordinates"
CORRELATIONS = "correlations"
OF_TIES = "log_det_of_tied_correlations"

_SWEEPS = 30


class Covarying(NamedTuple):
    """Variables of one group whose residuals covary, directly or through each other."""

    variances: Index
    """The cell of each one's variance."""
    cells: Index
    """The cells of their covariances, row by row below the diagonal."""
    rows: Index
    columns: Index
    is_tied: bool
    """Whether some covariance is fixed, or is held equal to another parameter."""

    @property
    def is_complete(self) -> bool:
        """Whether each pair has an unknown of its own."""
        size = len(self.variances)
        return not self.is_tied and len(self.cells) == size * (size - 1) // 2

    def matrix(self, correlations: Array) -> Array:
        """Return R, for correlations that lie along the last axis."""
        result = np.tile(np.eye(len(self.variances)), (*correlations.shape[:-1], 1, 1))
        result[..., self.rows, self.columns] = result[..., self.columns, self.rows] = correlations
        return result

    def log_det_at(self, cells: Array) -> Array:
        """Return log det R at each draw of the table's cells."""
        sd = np.sqrt(cells[:, self.variances])
        correlations = cells[:, self.cells] / (sd[:, self.rows] * sd[:, self.columns])
        return np.asarray(np.linalg.slogdet(self.matrix(correlations))[1])

    def log_det(self, correlations: Tensor) -> Tensor:
        """Return log det R, or −∞ where R is not positive definite."""
        below = pt.zeros((len(self.variances),) * 2)[self.rows, self.columns].set(correlations)
        total = log_det(below + below.T + np.eye(len(self.variances)))
        return pt.where(pt.isnan(total), -np.inf, total)

    def draw(self, rng: np.random.Generator) -> Array:
        """Draw the correlations by Gibbs sampling. Given the rest, each is a scaled Beta(2, 2)."""
        r = np.eye(len(self.variances))
        for i, j in _SWEEPS * list(zip(self.rows, self.columns, strict=True)):
            inverse = np.linalg.inv(r)
            ends = -1 / (inverse[i, j] + np.sqrt(inverse[i, i] * inverse[j, j]) * np.array([1, -1]))
            r[i, j] = r[j, i] = r[i, j] + ends[0] + rng.beta(2, 2) * (ends[1] - ends[0])
        return r[self.rows, self.columns]


@dataclass(frozen=True, eq=False)
class Correlations:
    """The unknowns of a table that are covariances. Each is its first cell's correlation."""

    table: ParameterTable
    complete: Sequence[Covarying]
    sparse: Sequence[Covarying]
    tied: Sequence[Covarying]
    cells: Index
    """The first cell of each: those of the complete sets, of the sparse ones, and of the tied."""
    variances: Index
    """For each of those, the cells of its two variances."""

    @classmethod
    def of(cls, table: ParameterTable, unknowns: Index) -> "Correlations":
        """Sort these unknowns by the kind of set to which they belong."""
        sets = _covarying(table)
        complete = [each for each in sets if each.is_complete]
        tied = [each for each in sets if each.is_tied]
        sparse = [each for each in sets if not (each.is_complete or each.is_tied)]
        firsts = set(table.firsts[unknowns])
        found = [
            (cell, each.variances[i], each.variances[j])
            for each in (*complete, *sparse, *tied)
            for cell, i, j in zip(each.cells, each.rows, each.columns, strict=True)
            if cell in firsts
        ]
        cells = np.array(found, dtype=np.intp).reshape(-1, 3)
        return cls(table, complete, sparse, tied, cells[:, 0], cells[:, 1:].T)

    def declare(self, unknowns: Tensor) -> Tensor:
        """Add the correlations to the current model, and the covariances to the other unknowns."""
        parts = [self._declare_complete()] if self.complete else []
        if n_others := len(self.cells) - self._n_complete:
            parts.append(self._declare_others(n_others))
        if parts:
            covariances = pt.concatenate(parts) * self._sds(self.variances, unknowns)
            unknowns = unknowns[self.table.places.unknown[self.cells]].set(covariances)
        if self.tied:  # Their R depends on the variances too.
            terms = []
            for each in self.tied:
                sds = self._sds(each.variances[np.array([each.rows, each.columns])], unknowns)
                terms.append(each.log_det(self._values(each.cells, unknowns) / sds))
            pm.Potential(OF_TIES, pt.sum(terms))
        return unknowns

    def at(self, unknowns: Array, shrinkage: float) -> dict[str, Array]:
        """Return the variables' values at these unknowns, with each correlation shrunk."""
        places = self.table.places
        values = np.where(places.unknown == FIXED, places.value, unknowns[places.unknown])
        r = (1 - shrinkage) * values[self.cells] / np.sqrt(values[self.variances].prod(axis=0))
        *parts, others = _split(r, self.complete)
        found = {CORRELATIONS: others} if len(others) else {}
        if self.complete:
            pairs = zip(self.complete, parts, strict=True)
            coordinates = [coordinates_at(each.matrix(part)) for each, part in pairs]
            found[COORDINATES] = np.concatenate(coordinates)
        return found

    @property
    def sets(self) -> list[Covarying]:
        """The sets of all three kinds."""
        return [*self.complete, *self.sparse, *self.tied]

    @property
    def _n_complete(self) -> int:
        return sum(len(each.cells) for each in self.complete)

    def _values(self, cells: Index, unknowns: Tensor) -> Tensor:
        return cells_at(self.table.places.at(cells), unknowns)

    def _sds(self, pairs: Index, unknowns: Tensor) -> Tensor:
        """Return the product of the sds of each pair of variances' cells."""
        return pt.sqrt(self._values(pairs[0], unknowns) * self._values(pairs[1], unknowns))

    def _declare_complete(self) -> Tensor:
        """Declare the coordinates of `priors.correlation`, for all the complete sets at once."""
        sizes = np.array([len(each.variances) for each in self.complete])
        positions = np.concatenate([np.arange(size) for size in sizes])
        is_free = np.tri(sizes.max(), k=-1, dtype=bool)[positions]
        prior = grouped_t(np.nonzero(is_free)[0], np.repeat(sizes, sizes) + 3.0 - positions)
        coordinates = pm.modelcontext(None).register_rv(prior, COORDINATES)
        roots = scattered_into(is_free, coordinates) + np.eye(sizes.max())[positions]
        roots /= pt.sqrt(pt.sum(roots**2, axis=1, keepdims=True))
        rows, columns = np.nonzero(is_free)
        return pt.sum(roots[rows] * roots[rows - positions[rows] + columns], axis=1)

    def _declare_others(self, length: int) -> Tensor:
        """Declare the correlations of the sparse sets, and uniform ones for the tied."""

        def logp(value: Tensor, _zeros: Tensor) -> Tensor:
            parts = _split(np.arange(length), self.sparse)
            terms = [each.log_det(value[at]) for each, at in zip(self.sparse, parts, strict=False)]
            return pt.where(pt.max(abs(value)) < 1, sum(terms, pt.zeros(())), -np.inf)

        def random(_zeros: Array, rng: np.random.Generator, size: object = None) -> Array:
            drawn = [each.draw(rng) for each in self.sparse]
            return np.concatenate([*drawn, rng.uniform(-1, 1, length - sum(map(len, drawn)))])

        return pm.CustomDist(
            CORRELATIONS,
            np.zeros(length),
            logp=logp,
            random=random,
            support_point=lambda _variable, _size, zeros: zeros,
            signature="(n)->(n)",
            default_transform=_WithinEllipsoids(self._pattern(length)),
        )

    def _pattern(self, length: int) -> NDArray[np.bool_]:
        """Mark these correlations in a stack of matrices. Each tied one has a matrix to itself."""
        n_tied = length - sum(len(each.cells) for each in self.sparse)
        places = [(each.rows, each.columns) for each in self.sparse] + n_tied * [([1], [0])]
        size = 1 + max(max(rows) for rows, _ in places)
        is_free = np.zeros((len(places), size, size), dtype=bool)
        for matrix, (rows, columns) in zip(is_free, places, strict=True):
            matrix[rows, columns] = True
        return is_free


class _WithinEllipsoids(Transform):  # type: ignore[misc]
    """Coordinates for correlation matrices with some zeros, which reach no edge.

    Let P be the inverse of the matrix above a row. The row's correlations r keep the matrix
    positive definite just if rᵀPr < 1. So r = t / √(1 + tᵀPt) turns any t into such a row.
    """

    name = "ellipsoid"

    def __init__(self, is_free: NDArray[np.bool_]) -> None:
        self.is_free = is_free

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return value / pt.sqrt(self._squares(value, of_correlations=True))[self._row_of_each]

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return value / pt.sqrt(self._squares(value))[self._row_of_each]

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return -pt.sum((self.is_free.sum(axis=2) / 2 + 1) * pt.log(self._squares(value)))

    @property
    def _row_of_each(self) -> tuple[Index, ...]:
        return np.nonzero(self.is_free)[:2]

    def _squares(self, value: Tensor, of_correlations: bool = False) -> Tensor:
        """Return 1 + tᵀPt for each row of each matrix; or, given r, its reciprocal 1 − rᵀPr."""
        n, size, _ = self.is_free.shape
        rows = scattered_into(self.is_free, value)
        units = np.eye(size)
        precision = pt.as_tensor(np.diag(units[0])[None])
        squares = [pt.ones(n)]
        for i in range(1, size):
            pulled = pt.sum(precision * rows[:, i, None], axis=2)
            length = pt.sum(pulled * rows[:, i], axis=1, keepdims=True)
            if of_correlations:
                square = 1 - length
                new = (pulled - units[i]) / pt.sqrt(square)
            else:
                square = 1 + length
                new = pulled - units[i] * pt.sqrt(square)
            precision += new[:, :, None] * new[:, None]
            squares.append(square[:, 0])
        return pt.stack(squares, axis=1)


def _split[T: (Array, Index)](values: T, sets: Sequence[Covarying]) -> list[T]:
    """Return the values of each set, and then the rest."""
    return np.split(values, np.cumsum([len(each.cells) for each in sets], dtype=int))


def _covarying(table: ParameterTable) -> list[Covarying]:
    """Return the sets of two or more variables that covary."""
    op, group, row, column, unknown, value = table.places
    is_present = (unknown != FIXED) | (value != 0)
    in_s = (op == COVARIANCE) & ~np.isin(table.variables, table.covariates)[row]
    size = len(table.groups) * len(table.variables)
    later, earlier = group * len(table.variables) + np.sort([row, column], axis=0)[::-1]
    variances = np.zeros(size, dtype=np.intp)
    variances[later[in_s & (row == column)]] = np.flatnonzero(in_s & (row == column))
    pairs = np.flatnonzero(in_s & (row != column) & is_present)
    pairs = pairs[np.lexsort((earlier[pairs], later[pairs]))]
    links = coo_array((np.ones(len(pairs)), (later[pairs], earlier[pairs])), (size, size))
    _, labels = connected_components(links, directed=False)
    is_alone = (unknown != FIXED) & (np.bincount(unknown - FIXED)[unknown - FIXED] == 1)

    found = []
    for label in np.unique(labels[later[pairs]]):
        members = np.flatnonzero(labels == label)
        cells = pairs[labels[later[pairs]] == label]
        if constant := [table.cells[i] for i in variances[members] if not is_present[i]]:
            raise InputError(
                f"'{table.name_of(constant[0])}' is fixed at 0, so {constant[0].lhs!r} cannot "
                "covary with anything. Fix its covariances at 0 too."
            )
        rows, columns = np.searchsorted(members, [later[cells], earlier[cells]])
        found.append(Covarying(variances[members], cells, rows, columns, not is_alone[cells].all()))
    return found
