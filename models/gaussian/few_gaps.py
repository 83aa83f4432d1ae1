"""The marginal log-likelihood's kernel for a long table whose rows each lack few cells.

Any values may be put in the gaps. With P = Σ⁻¹, a filled row d that lacked the cells m has

    d_oᵀ Σ_oo⁻¹ d_o = dᵀPd − (Pd)_mᵀ P_mm⁻¹ (Pd)_m
    log det Σ_oo = log det Σ + log det P_mm

So the filled table enters through its scatter matrix, and each gap costs only a correction.
"""

from typing import NamedTuple, Self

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
    means = weights @ rows / (counts @ masks)  # In the gaps, they keep the corrections small.
    filled = np.where(masks[pattern], rows, np.outer(weights, means))
    root = np.linalg.qr(np.column_stack([filled, weights]), mode="r")
    arrays = stand_ins._asdict() | {"rows": filled, "root": root} | _Gaps.of(stand_ins)._asdict()
    return _FewGaps().of(*parameters, *map(shared, arrays.values(), arrays))


class _Gaps(NamedTuple):
    """Where the gaps are, in flat lists, since short loops are slow."""

    cells: Index
    """The row and the column of each gap."""
    sizes: NDArray[np.intp]
    """The number of gaps in each pattern."""
    entries: Index
    """The row and the column in P of each entry of P_mm, one pattern after another."""
    pairs: Index
    """Every two gaps of one row, and the number of their entry."""

    @classmethod
    def of(cls, stand_ins: StandIns) -> Self:
        """List the gaps of some stand-ins."""
        lacks = stand_ins.masks == 0
        sizes = lacks.sum(axis=1)
        cells = np.argwhere(lacks[stand_ins.pattern])
        entries = np.nonzero(lacks)[1][_pairs_within(sizes)]
        of_patterns = np.split(np.arange(len(entries)), np.cumsum(sizes**2))
        numbers = np.concatenate([of_patterns[each] for each in stand_ins.pattern])
        pairs = np.column_stack([_pairs_within(sizes[stand_ins.pattern]), numbers])
        return cls(cells.astype(np.uintp), sizes, entries.astype(np.uintp), pairs.astype(np.uintp))


def _pairs_within(sizes: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return every two positions that lie in one run, for consecutive runs of these sizes."""
    starts = np.cumsum(sizes) - sizes
    runs = [start + np.argwhere(np.ones((k, k))) for start, k in zip(starts, sizes, strict=True)]
    return np.concatenate(runs)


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
    root: Array,
    cells: Index,
    sizes: NDArray[np.intp],
    entries: Index,
    pairs: Index,
) -> tuple[Array, Array, Array, Array]:
    """Return the log-likelihood, and its gradients in Λ, Ψ and μ.

    A filled row deviates by d = y − wμ. Given its other cells, its gaps have the covariance P_mm⁻¹,
    and are expected to deviate by u = P_mm⁻¹(Pd)_m less. Let W be the expected sum of ddᵀ, and
    G = P(W − NΣ)P. The gradients are GΛ, the diagonal of G/2, and P times the expected sum of wd.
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
    deviance = n * (sweep(precision) + p * np.log(2 * np.pi))

    d = np.empty((len(root), p))
    total = np.zeros(p)  # The sum of wd.
    for r in range(len(root)):
        for j in range(p):
            d[r, j] = root[r, j] - root[r, p] * intercept[j]
            total[j] += root[r, p] * d[r, j]
    scatter = d.T @ d
    for i in range(p):
        for j in range(p):
            deviance += precision[i, j] * scatter[i, j]

    half = np.zeros((p, p))  # W is the scatter, less this and its transpose.
    inverses = np.empty(len(entries))
    for e in range(len(entries)):
        inverses[e] = precision[entries[e, 0], entries[e, 1]]
    start = 0
    for g in range(len(sizes)):
        k = sizes[g]
        log_det = sweep(inverses[start : start + k * k].reshape((k, k)))
        deviance += counts[g] * (log_det - k * np.log(2 * np.pi))
        for e in range(start, start + k * k):
            half[entries[e, 0], entries[e, 1]] -= counts[g] * inverses[e] / 2
        start += k * k

    pulls = np.empty(len(cells))  # (Pd)_m
    for a in range(len(cells)):
        r, i = cells[a, 0], cells[a, 1]
        weight = weights[r]
        pull = 0.0
        for j in range(p):
            pull += precision[i, j] * (y[r, j] - weight * intercept[j])
        pulls[a] = pull
    u = np.zeros(len(cells))
    for c in range(len(pairs)):
        u[pairs[c, 1]] += inverses[pairs[c, 2]] * pulls[pairs[c, 0]]
    for c in range(len(pairs)):
        e = pairs[c, 2]
        half[entries[e, 0], entries[e, 1]] -= u[pairs[c, 0]] * u[pairs[c, 1]] / 2
    for a in range(len(cells)):
        r, i = cells[a, 0], cells[a, 1]
        weight = weights[r]
        shift = u[a]
        deviance -= shift * pulls[a]
        total[i] -= weight * shift
        for j in range(p):
            half[i, j] += shift * (y[r, j] - weight * intercept[j])

    for i in range(p):
        for j in range(p):
            scatter[i, j] -= half[i, j] + half[j, i]
    excess = precision @ scatter  # PW, and then P(W − NΣ).
    by_noise = np.empty(p)
    by_intercept = np.empty(p)
    for i in range(p):
        excess[i, i] -= n
        of_noise = 0.0
        of_intercept = 0.0
        for j in range(p):
            of_noise += excess[i, j] * precision[i, j]
            of_intercept += precision[i, j] * total[j]
        by_noise[i] = of_noise / 2
        by_intercept[i] = of_intercept
    return np.array(-deviance / 2), excess @ (precision @ loadings), by_noise, by_intercept
