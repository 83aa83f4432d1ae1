"""The thresholds of ordinal columns, on the scale where each response has variance 1.

By default a column's thresholds are sorted standard normals. Then the shares of its categories
are uniform on the simplex, whatever its loadings are.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Transform
from scipy import special

from loadstone.core.arrays import Array
from loadstone.core.categories import Categories
from loadstone.core.names import THRESHOLDS
from loadstone.models.tensors import Dims, Tensor

DESCRIPTION = "Sorted Normal(0, 1), under which a column's shares of categories are Dirichlet(1)"


def declare_thresholds(categories: Categories, dims: Dims) -> Tensor:
    """Add the thresholds to the current model, as one vector, column after column."""
    has = categories.has_threshold
    ranks = np.nonzero(has)[1]
    counts = has.sum(axis=1)[categories.column_of_threshold]
    evenly_spread = special.ndtri((ranks + 1) / (counts + 1))

    def draw(_spread: Tensor, _size: Tensor) -> Tensor:
        return pt.sort(pt.where(has, pm.Normal.dist(shape=has.shape), np.inf), axis=1)[has]

    def logp(value: Tensor, _spread: Tensor) -> Tensor:
        rises = (ranks[1:] == 0) | (value[1:] > value[:-1])
        return pt.where(rises.all(), log_prior(value) + log_orderings(categories), -np.inf)

    pm.modelcontext(None).add_coord(dims.threshold, categories.threshold_labels)
    return pm.CustomDist(
        THRESHOLDS,
        evenly_spread,
        dist=draw,
        logp=logp,
        support_point=lambda _variable, _size, spread: spread,
        signature="(t)->(t)",
        default_transform=_FirstAndLogGaps(ranks),
        dims=dims.threshold,
        class_name="SortedNormals",
    )


def log_prior(thresholds: Tensor | Array) -> Tensor:
    """Return the log-density of thresholds that rise, but for `log_orderings`."""
    return (-(thresholds**2 + np.log(2 * np.pi)) / 2).sum(axis=-1)


def log_orderings(categories: Categories) -> float:
    """Return the logarithm of the number of ways in which the thresholds could be ordered."""
    return float(special.gammaln(categories.has_threshold.sum(axis=1) + 1).sum())


class _FirstAndLogGaps(Transform):  # type: ignore[misc]
    name = "gaps"

    def __init__(self, ranks: np.ndarray) -> None:
        self.is_first = ranks == 0
        self.first = np.arange(len(ranks)) - ranks

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        gaps = value - value[np.arange(len(self.first)) - 1]
        return pt.where(self.is_first, value, pt.log(pt.where(self.is_first, 1, gaps)))

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        totals = pt.cumsum(pt.where(self.is_first, 0, pt.exp(value)))
        return (value - totals)[self.first] + totals

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.sum(pt.where(self.is_first, 0, value))
