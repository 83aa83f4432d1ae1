"""The thresholds of ordinal columns, on the scale where each response has variance 1.

Before each column's are sorted, all are normal with one unknown mean and variance, which are
integrated out. That leaves a multivariate t, with density proportional to (1 + Q/2)^(−(T + 4)/2)
for T thresholds and Q = Στ² − (Στ)²/(T + 1). A normal prior of fixed mean and scale would, with
more columns than rows, set the location and the size of the factors itself.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Transform
from scipy import special

from loadstone.core.categories import Categories
from loadstone.core.names import THRESHOLDS
from loadstone.models.tensors import Dims, Tensor

DESCRIPTION = "Multivariate t, under which each is Student-t with 4 df and scale 1, and then sorted"

_DEGREES_OF_FREEDOM = 4


def declare_thresholds(categories: Categories, dims: Dims) -> Tensor:
    """Add the thresholds to the current model, as one vector, column after column."""
    has = categories.has_threshold
    ranks = np.nonzero(has)[1]
    counts = has.sum(axis=1)[categories.column_of_threshold]
    evenly_spread = special.ndtri((ranks + 1) / (counts + 1))

    def draw(_spread: Tensor, _size: Tensor) -> Tensor:
        normals = pm.Normal.dist() + pm.Normal.dist(shape=has.shape)
        unsorted = normals * pt.sqrt(2 / pm.ChiSquared.dist(_DEGREES_OF_FREEDOM))
        return pt.sort(pt.where(has, unsorted, np.inf), axis=1)[has]

    def logp(value: Tensor, _spread: Tensor) -> Tensor:
        rises = (ranks[1:] == 0) | (value[1:] > value[:-1])
        return pt.where(rises.all(), log_prior(value) + _log_constant(categories), -np.inf)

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
        class_name="SortedT",
    )


def log_prior(thresholds: Tensor) -> Tensor:
    """Return the log-density of thresholds that rise, but for a constant."""
    count = thresholds.shape[-1]
    squares = (thresholds**2).sum(axis=-1) - thresholds.sum(axis=-1) ** 2 / (count + 1)
    return -(count + _DEGREES_OF_FREEDOM) / 2 * np.log1p(squares / 2)


def _log_constant(categories: Categories) -> float:
    counts = categories.has_threshold.sum(axis=1)
    total = counts.sum()
    half = _DEGREES_OF_FREEDOM / 2
    of_t = special.gammaln(half + total / 2) - special.gammaln(half)
    of_t -= (total * np.log(2 * np.pi) + np.log(total + 1)) / 2
    return float(of_t + special.gammaln(counts + 1).sum())  # Sorting joins that many orders.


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
