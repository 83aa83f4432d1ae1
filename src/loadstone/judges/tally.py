"""One pass over the draws, a few at a time, adding up statistics of the whitened draws.

If sampler and formula agree, u = C⁻¹(z − m) is standard normal and independent from row to row,
so each statistic has expectation zero and a known variance.
"""

from collections import defaultdict

import numpy as np
import xarray as xr

from loadstone.analytic import Parameters
from loadstone.analytic.rotation import procrustes
from loadstone.core.arrays import Array
from loadstone.core.names import DRAW, FACTOR, OBS, factor_labels
from loadstone.judges.formula import Claim, Formula, claim
from loadstone.judges.latent_draws import LatentDraws
from loadstone.judges.series import Series, batches, chunks

_KEPT_DRAWS = 1000
_KEPT_ROWS = 200


class Tally:
    """The statistics of all the draws, and what is needed to describe and to plot them."""

    def __init__(self, draws: LatentDraws, formula: Formula) -> None:
        chains, length, self.n, self.q = draws.z.shape
        self.pairs = np.triu_indices(self.q)
        self.series: dict[str, Series] = defaultdict(Series)
        self._sums: dict[str, Array] = defaultdict(lambda: np.zeros(()))
        self._pooled: list[Array] = []
        self._kept: list[Array] = []
        self._count = 0
        self._thin = -(-chains * length // _KEPT_DRAWS)

        fixed = None
        if draws.fixed and draws.z_mean is None:
            fixed = claim(formula, [draws.fixed], draws.x)
        for chain, batch in batches(chains, length):
            for chunk in chunks(batch, self.n * self.q**2 // 2):
                z = draws.read(chain, chunk)
                if fixed:
                    self._add(z, fixed)
                else:
                    parameters = draws.parameters(chain, chunk)
                    turns = _turns_toward(draws.first, parameters)
                    means = draws.prior_means(chain, chunk)
                    self._add(z @ turns, claim(formula, parameters, draws.x, turns, means))
            for series in self.series.values():
                series.close_batch()
        self.pooled = np.concatenate(self._pooled).reshape(chains, length, -1)
        self.averages = {name: total / self._count for name, total in self._sums.items()}

    def _add(self, z: Array, said: Claim) -> None:
        n = self.n
        j, k = self.pairs
        deviations = z - said.mean
        u = said.whiten(deviations)
        pull = said.whiten(said.mean)
        squares = u * u
        products = u[..., j] * u[..., k] - (j == k)
        # The slopes of u on the whitened means: the relative error of the means.
        length = np.linalg.norm(pull, axis=1)
        scale = length[:, :, None] * length[:, None, :]
        scale[scale == 0] = np.inf
        offset = _row_mean(u)
        spread = _row_mean(products)
        variances = 1.0 + (j == k)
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
        average = self.averages
        by_row = OBS, FACTOR
        mean = average["exact_mean"]
        whitened, deviations = np.concatenate(self._kept, axis=1)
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


def _turns_toward(reference: Parameters, parameters: list[Parameters]) -> Array:
    """Return the rotation that brings each draw's loadings nearest to the reference's.

    Unaligned, an error in one row would point another way in each chain, and cancel. The rotations
    depend on the parameters alone, so they leave u standard normal.
    """
    weights = reference.noise_variance[:, None] ** -0.5
    loadings = np.stack([each.loadings for each in parameters])
    return procrustes(loadings * weights, reference.loadings * weights)


def _row_mean(values: Array) -> Array:
    # As a product, this is several times faster than a mean over the middle axis.
    return np.asarray(np.ones(values.shape[1]) @ values / values.shape[1])
