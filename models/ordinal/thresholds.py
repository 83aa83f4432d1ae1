"""The thresholds of ordinal columns, on the scale where each response has variance 1.

Their prior is stated for the cuts c, which are the thresholds on the probit scale. Before each
column's are sorted, all T follow one normal regression on their columns' loadings, whose
coefficients and variance are integrated out. That leaves a multivariate t with 4 degrees of freedom
and the scale matrix (I + XXᵀ)/2, where a cut's row of X is (1, λ).

Moving or stretching all z moves the cuts along λ, and stretches the loadings. This prior and the
matrix-t barely notice either. With more columns than rows, fixed ones would outweigh z's own prior.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Transform
from scipy import special

from loadstone.core.arrays import Array
from loadstone.core.categories import Categories
from loadstone.core.names import THRESHOLDS
from loadstone.models.ordinal.probit import response_sd
from loadstone.models.tensors import Dims, Tensor, double_precision, interpret

DESCRIPTION = (
    "Sorted multivariate t with 4 df, from a normal regression of the probit cuts on the loadings"
)

_DEGREES_OF_FREEDOM = 4


def declare_thresholds(loadings: Tensor, categories: Categories, dims: Dims) -> Tensor:
    """Add the thresholds, column after column, given the loadings of uncorrelated factors."""
    has = categories.has_threshold
    ranks = np.nonzero(has)[1]
    counts = has.sum(axis=1)[categories.column_of_threshold]
    evenly_spread = special.ndtri((ranks + 1) / (counts + 1))

    def draw(_spread: Tensor, loadings: Tensor, _size: Tensor) -> Tensor:
        centers = pm.Normal.dist() + loadings @ pm.Normal.dist(shape=loadings.shape[1:])
        sd = pt.sqrt(2 / pm.ChiSquared.dist(_DEGREES_OF_FREEDOM))
        cuts = sd * (centers[:, None] + pm.Normal.dist(shape=has.shape))
        unsorted = pt.where(has, cuts / response_sd(loadings)[:, None], np.inf)
        return pt.sort(unsorted, axis=1)[has]

    def logp(value: Tensor, _spread: Tensor, loadings: Tensor) -> Tensor:
        rises = (ranks[1:] == 0) | (value[1:] > value[:-1])
        density = log_prior(value, loadings, categories) + _log_constant(categories)
        return pt.where(rises.all(), density, -np.inf)

    pm.modelcontext(None).add_coord(dims.threshold, categories.threshold_labels)
    return pm.CustomDist(
        THRESHOLDS,
        evenly_spread,
        loadings,
        dist=draw,
        logp=logp,
        support_point=lambda _variable, _size, spread, _loadings: spread,
        signature="(t),(p,q)->(t)",
        default_transform=_FirstAndLogGaps(ranks),
        dims=dims.threshold,
        class_name="SortedT",
    )


def log_prior(thresholds: Tensor, loadings: Tensor, categories: Categories) -> Tensor:
    """Return the log-density of thresholds that rise, but for a constant."""
    columns = categories.column_of_threshold
    sd = response_sd(loadings)[columns]
    cuts = thresholds * sd
    design = pt.concatenate([pt.ones_like(cuts)[:, None], loadings[columns]], axis=1)
    root = pt.linalg.cholesky(pt.eye(design.shape[1]) + design.T @ design)
    explained = pt.linalg.solve_triangular(root, design.T @ cuts[:, None], lower=True)
    squares = pt.sum(cuts**2) - pt.sum(explained**2)
    power = (cuts.shape[0] + _DEGREES_OF_FREEDOM) / 2
    of_cuts = -pt.sum(pt.log(pt.diagonal(root))) - power * pt.log1p(squares / 2)
    return of_cuts + pt.sum(pt.log(sd))


def log_priors(thresholds: Array, loadings: Array, categories: Categories) -> Array:
    """Return `log_prior` at each of some draws."""
    with double_precision():
        inputs = [pt.vector(), pt.matrix()]
        function = interpret(inputs, log_prior(inputs[0], inputs[1], categories))
    return np.array(list(map(function, thresholds, loadings)))


def _log_constant(categories: Categories) -> float:
    counts = categories.has_threshold.sum(axis=1)
    total = counts.sum()
    half = _DEGREES_OF_FREEDOM / 2
    of_t = special.gammaln(half + total / 2) - special.gammaln(half)
    of_t -= total * np.log(2 * np.pi) / 2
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
