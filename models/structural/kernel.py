"""The marginal log-likelihood and its gradient in one compiled pass.

It stands in for `moments.log_likelihood`, being faster to compile and to run.
"""

import numpy as np

from loadstone.core.arrays import Array
from loadstone.models.gaussian.inverse import sweep
from loadstone.models.kernels import LikelihoodKernel, Loop, compiled
from loadstone.models.structural import moments
from loadstone.models.structural.matrices import Index, Matrices
from loadstone.models.tensors import Tensor, shared


def log_likelihood(matrices: Matrices, data: moments.Moments) -> Tensor:
    """Return the total log-likelihood, as a node that knows its own gradient."""
    first_rows = np.searchsorted(data.pattern, np.arange(len(data.counts) + 1))
    first_patterns = np.searchsorted(data.group, np.arange(data.group[-1] + 2))
    arrays = data._asdict() | {"first_rows": first_rows, "first_patterns": first_patterns}
    return _Structural().of(*matrices, *map(shared, arrays.values(), arrays))


class _Structural(LikelihoodKernel):
    def loop(self) -> Loop:
        return _value_and_gradient

    def total(self, *inputs: Tensor) -> Tensor:
        return moments.log_likelihood(Matrices(*inputs[:3]), inputs[3:-2])


@compiled
def _impute(d: Array, mask: Array, count: float, precision: Array, spread: Array) -> float:
    """Give one pattern's missing cells m their expected deviations, −P_mm⁻¹ P_mo d_o.

    Add their covariance P_mm⁻¹ to `spread`, for every row. Return what the pattern adds to each
    row's deviance beside log det Σ: log det P_mm, and log 2π for each observed cell.
    """
    p = len(mask)
    missing = np.empty(p, np.intp)
    n = 0
    for j in range(p):
        if not mask[j]:
            missing[n] = j
            n += 1
    constant = (p - n) * np.log(2 * np.pi)
    if n == 0:
        return constant
    covariance = np.empty((n, n))
    for a in range(n):
        for b in range(n):
            covariance[a, b] = precision[missing[a], missing[b]]
    log_det = sweep(covariance, n)
    for a in range(n):
        for b in range(n):
            spread[missing[a], missing[b]] += count * covariance[a, b]
    for r in range(len(d)):
        for a in range(n):
            d[r, missing[a]] = 0.0
        for a in range(n):
            pull = 0.0
            for j in range(p):
                pull += precision[missing[a], j] * d[r, j] * mask[j]
            for b in range(n):
                d[r, missing[b]] -= covariance[a, b] * pull
    return constant + log_det


@compiled
def _value_and_gradient(
    paths: Array,
    residuals: Array,
    inputs: Array,
    y: Array,
    w: Array,
    _pattern: Index,
    masks: Array,
    counts: Array,
    _group: Index,
    first_rows: Index,
    first_patterns: Index,
) -> tuple[Array, Array, Array, Array]:
    """Return the log-likelihood, and its gradients in A, S and M.

    With T the observed rows of B = (I − A)⁻¹, the columns have Σ = TSTᵀ and deviate by d = y − TMw.
    Let P = Σ⁻¹ and H = PT, and let W be the expected sum of ddᵀ, given the cells that are observed.
    The gradient in S is then Hᵀ(W − NΣ)H / 2, and that in M is the sum of Hᵀdwᵀ. That in A follows
    from these two, since a change in A multiplies B from the right.

    A pattern that lacks the cells m has log det Σ_oo = log det Σ + log det P_mm.
    """
    n_groups, k, _ = paths.shape
    p = y.shape[1]
    y = np.ascontiguousarray(y)
    w = np.ascontiguousarray(w)
    residuals = np.ascontiguousarray(residuals)
    inputs = np.ascontiguousarray(inputs)
    by_paths = np.empty(paths.shape)
    by_residuals = np.empty(paths.shape)
    by_inputs = np.empty(inputs.shape)
    deviance = 0.0
    for g in range(n_groups):
        effects = np.empty((k, k))
        for i in range(k):
            for j in range(k):
                effects[i, j] = (i == j) - paths[g, i, j]
        sweep(effects, k)
        t = effects[k - p :]
        with_u = effects @ residuals[g]
        coefficients = effects @ inputs[g]
        excess = with_u[k - p :] @ t.T  # Σ, and then W − NΣ.
        precision = np.empty((p, p))
        n = 0.0
        for c in range(first_patterns[g], first_patterns[g + 1]):
            n += counts[c]
        for i in range(p):
            for j in range(p):
                precision[i, j] = excess[i, j]
                excess[i, j] *= -n
        deviance += n * sweep(precision, p)

        start = first_rows[first_patterns[g]]
        given = w[start : first_rows[first_patterns[g + 1]]]
        d = given @ coefficients[k - p :].T
        for r in range(len(d)):
            for j in range(p):
                d[r, j] = y[start + r, j] - d[r, j]
        for c in range(first_patterns[g], first_patterns[g + 1]):
            own = d[first_rows[c] - start : first_rows[c + 1] - start]
            deviance += counts[c] * _impute(own, masks[c], counts[c], precision, excess)
        scatter = d.T @ d
        for i in range(p):
            for j in range(p):
                deviance += precision[i, j] * scatter[i, j]
                excess[i, j] += scatter[i, j]

        h = precision @ t
        twice_in_s = h.T @ (excess @ h)
        in_m = h.T @ (d.T @ given)
        through_s = twice_in_s @ with_u.T
        through_m = in_m @ coefficients.T
        for i in range(k):
            for j in range(k):
                by_paths[g, i, j] = through_s[i, j] + through_m[i, j]
                by_residuals[g, i, j] = twice_in_s[i, j] / 2
            for j in range(in_m.shape[1]):
                by_inputs[g, i, j] = in_m[i, j]
    return np.array(-deviance / 2), by_paths, by_residuals, by_inputs
