"""One pass over the draws, a few at a time, adding up statistics of the whitened draws.

If sampler and formula agree, u = C⁻¹(z − m) is standard normal and independent from row to row,
so each statistic has expectation zero and a known variance.
"""

from collections import defaultdict
from itertools import pairwise

import numpy as np
import xarray as xr

from loadstone.core.arrays import Array, row_blocks
from loadstone.core.names import DRAW, FACTOR, OBS, factor_labels
from loadstone.validation.draws import Draws
from loadstone.validation.formula import Claim, Formula, claim

_BATCHES = 20
_KEPT_DRAWS, _KEPT_ROWS = 1000, 200


class Series:
    """Running sums of a statistic's draws, from which batch means give its Monte Carlo error."""

    def __init__(self) -> None:
        self.count, self.batches, self._open = 0, 0, 0
        self._sum = self._squares = self._expected = self._batch = self._between = np.zeros(())

    def add(self, values: Array, variance: Array | float) -> None:
        """Add some draws, with the variance that each should have."""
        self._open += len(values)
        self._batch = self._batch + values.sum(axis=0)
        self._squares = self._squares + np.einsum("d...,d...->...", values, values)
        self._expected = self._expected + len(values) * variance

    def close_batch(self) -> None:
        """End a batch of successive draws."""
        self.count, self.batches = self.count + self._open, self.batches + 1
        self._sum, self._between = (
            self._sum + self._batch,
            self._between + self._batch**2 / self._open,
        )
        self._open, self._batch = 0, np.zeros(())

    @property
    def mean(self) -> Array:
        """The mean over all draws."""
        return self._sum / self.count

    @property
    def variance(self) -> Array:
        """The variance over all draws."""
        return (self._squares / self.count - self.mean**2).clip(0)

    @property
    def ess(self) -> Array:
        """The effective number of draws; one for a statistic that never moves."""
        between = (self._between - self._sum * self.mean) / (self.batches - 1)
        moves = self.variance > 1e-12 * self.mean**2
        return np.where(moves, self.count * self.variance / between.clip(1e-300), 1)

    @property
    def standard_error(self) -> Array:
        """The Monte Carlo error of the mean.

        A skewed statistic that happens to miss its rare large values has both a low mean and a
        low variance, which would raise false alarms. So the variance is never taken below what it
        should be.
        """
        return np.sqrt(np.maximum(self.variance, self._expected / self.count) / self.ess)


class Tally:
    """The statistics of all the draws, and what is needed to describe and to plot them."""

    def __init__(self, draws: Draws, formula: Formula) -> None:
        chains, length, self.n, self.q = draws.z.shape
        self.pairs = np.triu_indices(self.q)
        self.series: dict[str, Series] = defaultdict(Series)
        self._sums: dict[str, Array] = defaultdict(lambda: np.zeros(()))
        self._pooled: list[Array] = []
        self._kept: list[Array] = []
        self._count, self._thin = 0, -(-chains * length // _KEPT_DRAWS)

        fixed = claim(formula, [draws.fixed], draws.x) if draws.fixed else None
        edges = np.linspace(0, length, min(-(-_BATCHES // chains), length) + 1).astype(int)
        for chain in range(chains):
            for start, stop in pairwise(edges):
                for block in row_blocks(stop - start, self.n * self.q**2 // 2):
                    chunk = slice(start + block.start, min(start + block.stop, stop))
                    said = fixed or claim(formula, draws.parameters(chain, chunk), draws.x)
                    self._add(draws.read(chain, chunk), said)
                for series in self.series.values():
                    series.close_batch()
        self.pooled = np.concatenate(self._pooled).reshape(chains, length, -1)
        self.averages = {name: total / self._count for name, total in self._sums.items()}

    def _add(self, z: Array, said: Claim) -> None:
        n, (j, k) = self.n, self.pairs
        deviations = z - said.mean
        u, pull = said.whiten(deviations), said.whiten(said.mean)
        squares, products = u * u, u[..., j] * u[..., k] - (j == k)
        # The slopes of u on the whitened means: the relative error of the means.
        length = np.linalg.norm(pull, axis=1)
        scale = length[:, :, None] * length[:, None, :]
        scale[scale == 0] = np.inf
        offset, spread, variances = _row_mean(u), _row_mean(products), 1.0 + (j == k)
        shrinkage_variance = np.mean((length[:, None, :] / scale) ** 2, axis=0)
        # Hermite polynomials, so that a small error of mean or variance does not pass for shape.
        shape = np.stack([_row_mean((squares - 3) * u), _row_mean((squares - 6) * squares) + 3], 1)

        self.series["offset"].add(offset, 1 / n)
        self.series["shrinkage"].add(u.mT @ pull / scale, shrinkage_variance)
        self.series["spread"].add(spread, variances / n)
        self.series["shape"].add(shape, np.array([[6], [24]]) / n)
        self.series["row means"].add(u, 1)
        self.series["row spreads"].add(products, variances)
        self._pooled.append(np.hstack([offset, spread]))

        standard = deviations / said.sd
        parts = {
            "deviation": deviations,
            "square": deviations**2,
            "product": standard.mT @ standard / n,
            "exact_mean": said.mean,
            "exact_variance": said.sd**2,
            "exact_correlation": said.correlation,
        }
        for name, part in parts.items():
            self._sums[name] = self._sums[name] + len(z) * part.mean(axis=0)
        kept = np.s_[-self._count % self._thin :: self._thin, :_KEPT_ROWS]
        self._kept.append(np.stack([u[kept], deviations[kept]]))
        self._count += len(z)

    def evidence(self) -> xr.Dataset:
        """Return each row's sampled and exact moments, and a thinned set of draws."""
        average, by_row = self.averages, (OBS, FACTOR)
        mean, (whitened, deviations) = average["exact_mean"], np.concatenate(self._kept, axis=1)
        variance = (average["square"] - average["deviation"] ** 2).clip(0)
        exact_sd = np.broadcast_to(np.sqrt(average["exact_variance"]), mean.shape)
        correlation = np.broadcast_to(average["exact_correlation"], (*mean.shape, self.q))
        return xr.Dataset(
            {
                "sampled_mean": (by_row, mean + average["deviation"]),
                "exact_mean": (by_row, mean),
                "sampled_sd": (by_row, np.sqrt(variance)),
                "exact_sd": (by_row, exact_sd),
                "exact_correlation": ((*by_row, "other_factor"), correlation),
                "whitened": ((DRAW, "kept_obs", FACTOR), whitened),
                "deviation": ((DRAW, "kept_obs", FACTOR), deviations),
            },
            coords={FACTOR: factor_labels(self.q)},
        )


def _row_mean(values: Array) -> Array:
    # As a product, this is several times faster than a mean over the middle axis.
    return np.asarray(np.ones(values.shape[1]) @ values / values.shape[1])
