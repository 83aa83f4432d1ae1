"""Refuse a structure whose parameters no table could determine, and say why.

The parameters are locally identified if their effects on ΛΦΛᵀ + Ψ are linearly independent. That
holds at almost all values or at none, so it is tested at one arbitrary point.
"""

from collections.abc import Sequence
from itertools import combinations, compress

import numpy as np
from numpy.typing import NDArray

from loadstone.core import limits
from loadstone.core.errors import InputError
from loadstone.core.wording import counted, listing

type _Mask = NDArray[np.bool_]


def check_identified(
    free: _Mask, correlated: bool, factors: Sequence[str], columns: Sequence[object]
) -> None:
    """Refuse free loadings that, with separate noise variances, are not identified."""
    p, q = free.shape
    n_parameters = int(free.sum()) + p + correlated * q * (q - 1) // 2
    limits.check_factors(q)
    limits.check_structure(n_parameters)
    cause = _too_few_columns(free, correlated, factors) or _nested(free, correlated, factors)
    if cause is None and n_parameters > (moments := p * (p + 1) // 2):
        cause = (
            f"it has {n_parameters} free parameters, but {counted(p, 'column')} have only "
            f"{moments} variances and covariances. Fix more loadings at zero"
        )
    if cause is None and (loose := _undetermined(free, correlated)).any():
        cause = (
            f"the loadings of {listing(list(compress(columns, loose.any(axis=1))))} "
            f"on {listing(list(compress(factors, loose.any(axis=0))))} can change "
            "without changing any covariance. Give those factors more columns of their own"
        )
    if cause:
        raise InputError(f"The structure is not identified: {cause}.")


def _too_few_columns(free: _Mask, correlated: bool, factors: Sequence[str]) -> str | None:
    for factor, count in zip(factors, free.sum(axis=0).tolist(), strict=True):
        if count < (2 if correlated else 3):
            return (
                f"factor '{factor}' has {counted(count, 'column')}. A factor needs 3, or 2 if it "
                "correlates with another"
            )
    return None


def _nested(free: _Mask, correlated: bool, factors: Sequence[str]) -> str | None:
    for pair in combinations(range(len(factors)), 2):
        small, large = sorted(pair, key=lambda j: free[:, j].sum())
        if (free[:, small] == free[:, large]).all():
            return f"factors '{factors[small]}' and '{factors[large]}' list the same columns"
        if correlated and free[free[:, small], large].all():
            return (
                f"every column of '{factors[small]}' loads on '{factors[large]}' too, so the two "
                "cannot also correlate. For a bifactor model, give correlated=False"
            )
    return None


def _undetermined(free: _Mask, correlated: bool) -> _Mask:
    """Mark the loadings that take part in some change which leaves the covariances as they are."""
    p, q = free.shape
    rng = np.random.default_rng(0)
    loadings = free * rng.uniform(0.3, 1, (p, q)) * rng.choice([-1, 1], (p, q))
    correlation = np.corrcoef(rng.standard_normal((q, 2 * q))) if correlated else np.eye(q)
    rows, factors = np.nonzero(free)
    first, second = np.triu_indices(q if correlated else 0, 1)
    # Each parameter changes the covariance matrix by a multiple of uvᵀ + vuᵀ.
    identity = np.eye(p)
    u = np.hstack([identity[:, rows], identity, loadings[:, first]])
    v = np.hstack([(loadings @ correlation)[:, factors], identity, loadings[:, second]])
    overlaps = (u.T @ u) * (v.T @ v) + (u.T @ v) * (v.T @ u)
    lengths = np.sqrt(np.diag(overlaps))
    values, vectors = np.linalg.eigh(overlaps / np.outer(lengths, lengths))
    loose = np.zeros_like(free)
    loose[rows, factors] = np.linalg.norm(vectors[: len(rows), values < 1e-11], axis=1) > 1e-4
    return loose
