"""Rank-normalised split R-hat and bulk ESS, for thousands of quantities at once.

They are ArviZ's diagnostics, and are tested against it. ArviZ computes them one quantity at a
time, which takes longer than a whole fit.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, special

from loadstone.core.arrays import Array, row_blocks
from loadstone.core.limits import LEAST_DRAWS


class Mixing(NamedTuple):
    """The diagnostics of each quantity. Both are NaN for one that never moves."""

    r_hat: Array
    ess_bulk: Array


def mixing(draws: Array) -> Mixing:
    """Diagnose draws of shape (chain, draw, ...). A single chain is compared half with half."""
    chains, length, *shape = draws.shape
    flat = draws.reshape(chains, length, int(np.prod(shape)))
    half = length // 2
    r_hat, ess = np.full((2, flat.shape[2]), np.nan)
    for block in row_blocks(flat.shape[2] if length >= LEAST_DRAWS else 0, chains * length):
        halves = np.concatenate([flat[:, :half, block], flat[:, -half:, block]])
        series = np.ascontiguousarray(halves.transpose(2, 0, 1))
        bulk = _normal_scores(series)
        tails = _normal_scores(np.abs(series - np.median(series, axis=(1, 2), keepdims=True)))
        with np.errstate(invalid="ignore", divide="ignore"):
            r_hat[block] = np.fmax(_r_hat(bulk), _r_hat(tails))
            ess[block] = _ess(bulk)
    return Mixing(r_hat.reshape(shape), ess.reshape(shape))


def _normal_scores(series: Array) -> Array:
    """Replace each quantity's draws by the normal quantiles of their ranks, ties averaged."""
    flat = series.reshape(len(series), -1)
    n = flat.shape[1]
    order = np.argsort(flat, axis=1)
    rises = np.diff(np.take_along_axis(flat, order, axis=1), prepend=-np.inf, append=np.inf) > 0
    first = np.maximum.accumulate(np.where(rises[:, :-1], np.arange(n), 0), axis=1)
    last = np.minimum.accumulate(np.where(rises[:, 1:], np.arange(n), n)[:, ::-1], axis=1)[:, ::-1]
    quantiles = special.ndtri((np.arange(2, 2 * n + 1) / 2 - 3 / 8) / (n + 1 / 4))
    scores = np.empty_like(flat)
    np.put_along_axis(scores, order, quantiles[first + last], axis=1)
    return scores.reshape(series.shape)


def _variances(series: Array) -> tuple[Array, Array]:
    """Return the variance within chains, and the estimate that adds the variance between them."""
    n = series.shape[2]
    within = series.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (n - 1) / n + series.mean(axis=2).var(axis=1, ddof=1)


def _r_hat(series: Array) -> Array:
    within, pooled = _variances(series)
    return np.sqrt(pooled / within)


def _ess(series: Array) -> Array:
    _, chains, n = series.shape
    within, pooled = _variances(series)
    size = fft.next_fast_len(2 * n, real=True)
    spectrum = fft.rfft(series - series.mean(axis=2, keepdims=True), size)
    autocovariance = (
        fft.irfft(np.mean(spectrum.real**2 + spectrum.imag**2, axis=1), size)[:, :n] / n
    )
    rho = 1 - (within[:, None] - autocovariance) / pooled[:, None]
    rho[:, 0] = 1
    # Geyer's rule: add pairs of lags while they stay positive, and never let them rise.
    even = rho[:, 0 : n - 2 : 2]
    pairs = even + rho[:, 1 : n - 1 : 2]
    pairs[:, -1] = 0
    kept = np.logical_and.accumulate(pairs > 0, axis=1)
    next_lag = even[np.arange(len(even)), kept.sum(axis=1)].clip(0)
    time = 2 * np.sum(np.minimum.accumulate(pairs, axis=1), axis=1, where=kept) - 1 + next_lag
    ess = chains * n / np.maximum(time, 1 / np.log10(chains * n))
    return np.where(pooled > 0, ess, np.nan)
