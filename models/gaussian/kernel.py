"""The marginal log-likelihood and its gradient in one compiled pass.

It stands in for `marginal.log_likelihood`, being faster to compile and to run.
"""

import numpy as np
from numpy.typing import NDArray

from loadstone.core.arrays import Array
from loadstone.models.gaussian import marginal
from loadstone.models.gaussian.inverse import invert_in_place
from loadstone.models.gaussian.stand_ins import StandIns
from loadstone.models.kernels import LikelihoodKernel, Loop, compiled
from loadstone.models.tensors import Tensor, Tensors, shared


def log_likelihood(parameters: Tensors, stand_ins: StandIns) -> Tensor:
    """Return the total log-likelihood, as a node that knows its own gradient."""
    rows, weights, pattern, masks, counts = map(shared, stand_ins, StandIns._fields)
    seen = masks.astype(bool)[pattern]
    return _Gaussian().of(*parameters, rows.T, weights, pattern, masks.T, counts, seen.T)


class _Gaussian(LikelihoodKernel):
    def loop(self) -> Loop:
        return _value_and_gradient

    def total(self, *inputs: Tensor) -> Tensor:
        return marginal.log_likelihood(Tensors(*inputs[:3]), [each.T for each in inputs[3:-1]])


@compiled
def _value_and_gradient(
    loadings: Array,
    noise: Array,
    intercept: Array,
    y: Array,
    weights: Array,
    pattern: NDArray[np.intp],
    masks: Array,
    counts: Array,
    seen: NDArray[np.bool_],
) -> tuple[Array, Array, Array, Array]:
    """Return the log-likelihood, and its gradients in Λ, Ψ and μ.

    A row y deviates by d = y − wμ, and its z has the mean M⁻¹ΛᵀΨ⁻¹d, where M = I + ΛᵀΨ⁻¹Λ over the
    features that it has. With e = d − Λz and a = Ψ⁻¹e, the gradients are the sums over rows of
    azᵀ − Ψ⁻¹ΛM⁻¹, of (a² − diag Σ⁻¹)/2, and of wa. So μ is treated as the loadings of one more
    factor, whose value is w.

    Rows and patterns lie along the last axis of each array, which makes the inner loops long.
    Products with y are loops too: BLAS would first copy y, which takes longer than the arithmetic
    when the factors are few.
    """
    p, q = loadings.shape
    y = np.ascontiguousarray(y)
    masks = np.ascontiguousarray(masks)
    columns = np.empty((q + 1, p))  # (Λ, μ)ᵀ
    scaled = np.empty((q + 1, p))  # (Λ, μ)ᵀΨ⁻¹
    for j in range(q + 1):
        for i in range(p):
            columns[j, i] = loadings[i, j] if j < q else intercept[i]
            scaled[j, i] = columns[j, i] / noise[i]

    products = np.empty((q * (q + 1), p))
    for j in range(q):
        for k in range(q + 1):
            for i in range(p):
                products[j * (q + 1) + k, i] = scaled[j, i] * columns[k, i]
    flat = products @ masks
    m = flat.reshape((q, q + 1, len(counts)))  # (M, ΛᵀΨ⁻¹μ), and then M⁻¹(I, ΛᵀΨ⁻¹μ)
    for j in range(q):
        for g in range(len(counts)):
            m[j, j, g] += 1
    log_det = invert_in_place(m)

    deviance = 0.0
    b = np.zeros((q + 1, len(weights)))
    for i in range(p):
        for j in range(q):
            entry = scaled[j, i]
            for r in range(len(weights)):
                b[j, r] += entry * y[i, r]
    z = np.zeros((q + 1, len(weights)))
    for r in range(len(weights)):
        b[q, r] = -weights[r]
        z[q, r] = weights[r]
    for j in range(q):
        for k in range(q + 1):
            for r in range(len(weights)):
                z[j, r] += m[j, k, np.uintp(pattern[r])] * b[k, r]
        for r in range(len(weights)):
            deviance += z[j, r] ** 2

    by_noise = np.empty(p)
    by_columns = np.empty((q + 1, p))
    e = np.empty(len(weights))
    for i in range(p):
        entry = intercept[i]
        for r in range(len(weights)):
            e[r] = y[i, r] - entry * weights[r]
        for j in range(q):
            entry = columns[j, i]
            for r in range(len(weights)):
                e[r] -= entry * z[j, r]
        squares = 0.0
        for r in range(len(weights)):
            e[r] *= seen[i, r]
            squares += e[r] ** 2
        for j in range(q + 1):
            total = 0.0
            for r in range(len(weights)):
                total += z[j, r] * e[r]
            by_columns[j, i] = total / noise[i]
        cells = 0.0
        for g in range(len(counts)):
            cells += masks[i, g] * counts[g]
        deviance += squares / noise[i] + cells * np.log(2 * np.pi * noise[i])
        by_noise[i] = (squares / noise[i] - cells) / (2 * noise[i])

    for g in range(len(counts)):
        deviance += counts[g] * log_det[g]
    for j in range(len(flat)):
        for g in range(len(counts)):
            flat[j, g] *= counts[g]
    spread = flat @ masks.T  # The sum of M⁻¹ over the rows that have each feature.
    for j in range(q):
        for k in range(q):
            for i in range(p):
                entry = spread[j * (q + 1) + k, i] * scaled[k, i]
                by_columns[j, i] -= entry
                by_noise[i] += entry * scaled[j, i] / 2
    return np.array(-deviance / 2), by_columns[:q].T, by_noise, by_columns[q]
