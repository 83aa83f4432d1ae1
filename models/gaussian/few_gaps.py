"""The marginal log-likelihood's kernel for a long table whose rows each lack few cells.

Any values may be put in the gaps. With P = Σ⁻¹, a filled row d that lacked the cells m has

    d_oᵀ Σ_oo⁻¹ d_o = dᵀPd − (Pd)_mᵀ P_mm⁻¹ (Pd)_m
    log det Σ_oo = log det Σ + log det P_mm

So the filled table enters through its scatter matrix, and each gap costs only a correction.
"""

import numpy as np
from numpy.typing import NDArray

from loadstone.core.arrays import Array
from loadstone.models.gaussian import marginal
from loadstone.models.gaussian.inverse import sweep
from loadstone.models.gaussian.stand_ins import StandIns
from loadstone.models.kernels import LikelihoodKernel, Loop, compiled
from loadstone.models.tensors import Tensor, Tensors, shared

type Index = NDArray[np.uintp]  # numba would test a signed one for counting from the end.


def suits(stand_ins: StandIns, n_factors: int) -> bool:
    """Tell whether this kernel is quicker than the usual one, whose matrices are q × q."""
    n, p = stand_ins.rows.shape
    n_gaps = p - stand_ins.masks.sum(axis=1)[stand_ins.pattern]
    return bool(p**2 <= n * n_factors and np.mean(n_gaps**2) <= n_factors**2)


def log_likelihood(parameters: Tensors, stand_ins: StandIns) -> Tensor:
    """Return the total log-likelihood, as a node that knows its own gradient."""
    rows, weights, pattern, masks, counts = stand_ins
    # Centred, and with zeros in the gaps, the rows sum to zero and the corrections are small.
    means = weights @ rows / (counts @ masks)
    centred = masks[pattern] * (rows - np.outer(weights, means))
    arrays = stand_ins._asdict() | {
        "rows": centred,
        "about_means": centred.T @ centred,
        "gaps": np.argsort(masks, axis=1, kind="stable").astype(np.uintp),
        "n_gaps": np.sum(masks == 0, axis=1),
        "first_rows": np.searchsorted(pattern, np.arange(len(counts) + 1)).astype(np.uintp),
    }
    parameters = parameters._replace(intercept=parameters.intercept - shared(means, "means"))
    return _FewGaps().of(*parameters, *map(shared, arrays.values(), arrays))


class _FewGaps(LikelihoodKernel):
    def loop(self) -> Loop:
        return _value_and_gradient

    def total(self, *inputs: Tensor) -> Tensor:
        return marginal.log_likelihood(Tensors(*inputs[:3]), inputs[3:8])


@compiled
def _value_and_gradient(
    loadings: Array,
    noise: Array,
    intercept: Array,
    y: Array,
    weights: Array,
    _pattern: NDArray[np.intp],
    _masks: Array,
    counts: Array,
    about_means: Array,
    gaps: Index,
    n_gaps: NDArray[np.intp],
    first_rows: Index,
) -> tuple[Array, Array, Array, Array]:
    """Return the log-likelihood, and its gradients in Λ, Ψ and μ.

    A filled row deviates by d = y − wμ. Given its other cells, its gaps have the covariance P_mm⁻¹,
    and are expected to deviate by u = P_mm⁻¹(Pd)_m less. Let W be the expected sum of ddᵀ, and
    G = P(W − NΣ)P. The gradients are GΛ, the diagonal of G/2, and P times the expected sum of wd.

    Each pattern's row of `gaps` begins with the columns that it lacks.
    """
    p = len(noise)
    loadings = np.ascontiguousarray(loadings)
    y = np.ascontiguousarray(y)
    n = 0.0
    for g in range(len(counts)):
        n += counts[g]
    # Σ is inverted as it stands. Woodbury's identity would lose its digits as a noise vanished.
    precision = loadings @ loadings.T
    for i in range(p):
        precision[i, i] += noise[i]
    deviance = n * (sweep(precision, p) + p * np.log(2 * np.pi))

    scatter = np.empty((p, p))
    of_intercept = np.zeros(p)  # Pμ
    for i in range(p):
        for j in range(p):
            scatter[i, j] = about_means[i, j] + n * intercept[i] * intercept[j]
            deviance += precision[i, j] * scatter[i, j]
            of_intercept[i] += precision[i, j] * intercept[j]

    half = np.zeros((p, p))  # W is the scatter, less this and its transpose.
    moved = np.zeros(p)  # The sum of wu.
    covariance = np.empty((p, p))  # Its first k rows and columns hold P_mm⁻¹.
    pulls = np.empty(p)  # (Pd)_m
    u = np.empty(p)
    for g in range(len(counts)):
        k = n_gaps[g]
        for a in range(k):
            for b in range(k):
                covariance[a, b] = precision[gaps[g, a], gaps[g, b]]
        deviance += counts[g] * (sweep(covariance, k) - k * np.log(2 * np.pi))
        for a in range(k):
            for b in range(k):
                half[gaps[g, a], gaps[g, b]] -= counts[g] * covariance[a, b] / 2
        for r in range(first_rows[g], first_rows[g + 1]):
            for a in range(k):
                i = gaps[g, a]
                pull = -weights[r] * of_intercept[i]
                for j in range(p):
                    pull += precision[i, j] * y[r, j]
                pulls[a] = pull
            for a in range(k):
                shift = 0.0
                for b in range(k):
                    shift += covariance[a, b] * pulls[b]
                u[a] = shift
            for a in range(k):
                i = gaps[g, a]
                shift = u[a]
                deviance -= shift * pulls[a]
                moved[i] += weights[r] * shift
                for j in range(p):
                    half[i, j] += shift * y[r, j]
                for b in range(k):
                    half[i, gaps[g, b]] -= shift * u[b] / 2

    for i in range(p):
        for j in range(p):
            scatter[i, j] -= half[i, j] + half[j, i]
            scatter[i, j] += moved[i] * intercept[j] + moved[j] * intercept[i]
    excess = precision @ scatter  # PW, and then P(W − NΣ).
    by_noise = np.zeros(p)
    by_intercept = np.zeros(p)
    for i in range(p):
        excess[i, i] -= n
        for j in range(p):
            by_noise[i] += excess[i, j] * precision[i, j] / 2
            by_intercept[i] -= precision[i, j] * (n * intercept[j] + moved[j])
    return np.array(-deviance / 2), excess @ (precision @ loadings), by_noise, by_intercept
