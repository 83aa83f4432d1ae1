"""The log-likelihood of ordinal cells given z, and its gradient, in one compiled pass.

It stands in for `probit.log_density`. The normal tail and the exponential are polynomials here, so
that the loop over a column's cells has no call in it, and runs on vector instructions.
"""

import numpy as np
import pytensor.tensor as pt
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import NDArray
from scipy import special

from loadstone.core.arrays import Array
from loadstone.core.categories import MISSING, Categories
from loadstone.models.kernels import LikelihoodKernel, Loop, compiled
from loadstone.models.ordinal.probit import FAR, log_density
from loadstone.models.tensors import Tensor, Tensors, shared

_PEAK = float(1 / np.sqrt(2 * np.pi))
_KNEE = 5.0
_COLUMNS_IN_A_PRODUCT = 8  # Their probabilities share one logarithm, and still cannot underflow.


def _tail_coefficients() -> Array:
    """Fit N_cdf(−x)·exp(x²/2) / t by a polynomial in 2t − 1, for t = knee / (knee + x)."""

    def function(s: Array) -> Array:
        t = (s + 1) / 2
        return np.asarray(special.erfcx(_KNEE * (1 / t - 1) / np.sqrt(2)) / (2 * t))

    return np.array(Chebyshev.interpolate(function, 14).convert(kind=Polynomial).coef[::-1])


_TAIL = _tail_coefficients()
_EXP = 1 / special.factorial(range(6, -1, -1))


def log_likelihood(
    factors: Tensor,
    parameters: Tensors,
    bounds: Tensor,
    x: Array,
    categories: Categories,
) -> Tensor:
    """Return the log-likelihood of all rows. `factors` is z, transposed."""
    loadings, noise_variance, intercept = parameters
    ordinal = shared(np.flatnonzero(categories.is_ordinal), "ordinal_columns")
    codes = categories.codes(x)[:, categories.is_ordinal].T
    codes = np.where(codes == MISSING, categories.values.shape[1], codes).astype(np.uint8)
    total = _Probit().of(factors, loadings[ordinal], bounds[ordinal], shared(codes, "codes"))
    if categories.is_ordinal.all():
        return total

    others = shared(np.flatnonzero(~categories.is_ordinal), "continuous_columns")
    cells = x[:, ~categories.is_ordinal].T
    variance = noise_variance[others, None]
    mean = intercept[others, None] + loadings[others] @ factors
    deviance = (shared(np.nan_to_num(cells), "cells") - mean) ** 2 / variance
    deviance += pt.log(2 * np.pi * variance)
    return pt.as_tensor(total - pt.sum(shared(1.0 - np.isnan(cells), "is_seen") * deviance) / 2)


class _Probit(LikelihoodKernel):
    def loop(self) -> Loop:
        return _value_and_gradient

    def total(self, *inputs: Tensor) -> Tensor:
        factors, loadings, bounds, codes = inputs
        p, missing = bounds.shape[0], bounds.shape[1] - 1
        x = pt.where(pt.eq(codes.T, missing), np.nan, 0.0)
        # Each cell is given its own interval as its only category, numbered zero. The cost then
        # does not grow with the number of categories.
        lower = pt.minimum(codes.T, missing - 1)
        intervals = bounds[pt.arange(p)[:, None], pt.stack([lower, lower + 1], axis=-1)]
        rows = log_density(x, factors.T, loadings, pt.ones(p), pt.zeros(p), intervals, pt.zeros(1))
        return pt.as_tensor(rows.sum())


@compiled
def _scaled_tail(x: float) -> float:
    """Return N_cdf(−x)·exp(x²/2), for x ≥ 0."""
    t = _KNEE / (_KNEE + x)
    s = 2 * t - 1
    total = 0.0
    for k in range(len(_TAIL)):
        total = total * s + _TAIL[k]
    return total * t


@compiled
def _decay(x: float) -> float:
    """Return exp(−x) for x ≥ 0, to an absolute error below 1e-11."""
    small = -min(x, 64.0) / 64
    total = 0.0
    for k in range(len(_EXP)):
        total = total * small + _EXP[k]
    for _ in range(6):
        total *= total
    return total


@compiled
def _cells(lower: Array, upper: Array, products: Array) -> float:
    """Replace each bound by the normal density there, over the probability P of its interval.

    Each P is taken as scaled · exp(−c²/2), for the interval's distance c from zero. The products
    are multiplied by `scaled`, and the sum of c² is returned.
    """
    squares = 0.0
    for i in range(len(products)):
        is_low = lower[i] + upper[i] < 0  # Then it is mirrored, so that both tails are small.
        a = -upper[i] if is_low else lower[i]
        b = -lower[i] if is_low else upper[i]
        c = max(a, 0.0)
        at_a = _decay((a * a - c * c) / 2)
        at_b = _decay((b * b - c * c) / 2)
        beyond_a = at_a * _scaled_tail(abs(a))
        scaled = (1 - beyond_a if a < 0 else beyond_a) - at_b * _scaled_tail(b)
        products[i] *= scaled
        squares += c * c
        unit = _PEAK / scaled
        lower[i] = unit * (at_b if is_low else at_a)
        upper[i] = unit * (at_a if is_low else at_b)
    return squares


@compiled
def _value_and_gradient(
    factors: Array, loadings: Array, bounds: Array, codes: NDArray[np.uint8]
) -> tuple[Array, Array, Array, Array]:
    """Return the log-likelihood, and its gradients in zᵀ, Λ and the bounds."""
    q, n = factors.shape
    p, n_bounds = bounds.shape
    by_factors = np.zeros((q, n))
    by_loadings = np.zeros((p, q))
    by_bounds = np.zeros((p, n_bounds))
    mean = np.zeros(n)
    lower = np.zeros(n)
    upper = np.zeros(n)
    products = np.zeros(n)
    by_code = np.zeros((n_bounds, 2))  # The bounds of each code, and then the gradients in them.

    total = 0.0
    for j in range(p):
        for k in range(n_bounds):  # The last code is that of a missing cell.
            by_code[k, 0] = bounds[j, k] if k < n_bounds - 1 else -FAR
            by_code[k, 1] = bounds[j, k + 1] if k < n_bounds - 1 else FAR
        for i in range(n):
            mean[i] = 0.0
        for k in range(q):
            loading = loadings[j, k]
            for i in range(n):
                mean[i] += loading * factors[k, i]
        for i in range(n):
            lower[i] = by_code[codes[j, i], 0] - mean[i]
            upper[i] = by_code[codes[j, i], 1] - mean[i]

        if j % _COLUMNS_IN_A_PRODUCT == 0:
            for i in range(n):
                products[i] = 1.0
        total -= _cells(lower, upper, products) / 2
        if (j + 1) % _COLUMNS_IN_A_PRODUCT == 0 or j + 1 == p:
            for i in range(n):
                total += np.log(products[i])

        for k in range(n_bounds):
            by_code[k, 0] = by_code[k, 1] = 0.0
        for i in range(n):
            by_code[codes[j, i], 0] -= lower[i]
            by_code[codes[j, i], 1] += upper[i]
        for k in range(n_bounds - 1):
            by_bounds[j, k] += by_code[k, 0]
            by_bounds[j, k + 1] += by_code[k, 1]
        for k in range(q):
            loading = loadings[j, k]
            by_loading = 0.0
            for i in range(n):
                push = lower[i] - upper[i]
                by_loading += push * factors[k, i]
                by_factors[k, i] += push * loading
            by_loadings[j, k] = by_loading
    return np.array(total), by_factors, by_loadings, by_bounds
