"""The way of observing x in which some columns show only a category."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy import special

from loadstone.analytic.draws import Draws, ModelDraws
from loadstone.analytic.estimate import Estimate
from loadstone.analytic.multivariate import LOG_2PI
from loadstone.analytic.ordinal.draws import OrdinalDraws
from loadstone.analytic.ordinal.link import Link
from loadstone.analytic.parameters import Parameters
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core import limits
from loadstone.core.arrays import Array
from loadstone.core.categories import MISSING, Categories, Scale
from loadstone.core.names import THRESHOLD, THRESHOLDS
from loadstone.core.wording import listing

_NO_NOISE = 0.03  # A loading near six times the noise's sd.


@dataclass(frozen=True)
class Ordinal[Model]:
    """An ordinal column shows between which two thresholds its response lies."""

    categories: Categories
    link: Link
    model: Callable[[Parameters, Array, Mapping[str, Scale]], Model]
    """The link's public class, which takes the responses, the thresholds and the categories."""

    def draws(self, responses: Draws, read: Callable[[str, str], Array]) -> OrdinalDraws:
        thresholds = read(THRESHOLDS, THRESHOLD)
        return OrdinalDraws.cutting(responses, thresholds, self.categories, self.link)

    def point_model(self, responses: Parameters, read: Callable[[str, str], Array]) -> Model:
        thresholds = self.categories.by_column(read(THRESHOLDS, THRESHOLD).mean(axis=0), np.nan)
        return self.model(responses, thresholds, self.categories.as_listing())

    def units(self, center: Array, scale: Array) -> tuple[Array, Array]:
        is_ordinal = self.categories.is_ordinal
        return np.where(is_ordinal, 0, center), np.where(is_ordinal, 1, scale)

    def check_size(self, n: int, p: int, q: int) -> None:
        limits.check_ordinal(n, p, q)

    def n_simulated_rows(self, statistics: Statistics) -> int:
        return statistics.n_rows

    def to_search(self, statistics: Statistics, rows: Callable[[], Array]) -> Statistics:
        return Statistics.of(_normal_scores(rows(), self.categories))

    def maxima(self, best: Estimate) -> list[Estimate]:
        return []  # Those of the normal scores only guide the chains.

    def doubts(self, draws: ModelDraws, columns: Sequence[object]) -> list[str]:
        assert isinstance(draws, Draws)
        least = np.quantile(draws.noise_variance / draws.implied_variance, 0.05, axis=0)
        is_split = (least < _NO_NOISE) & self.categories.is_ordinal
        if not is_split.any():
            return []
        split = listing(list(compress(columns, is_split)))
        return [
            f"The factors split the categories of column {split} almost perfectly. The data then "
            f"put no upper bound on a {self.link.name} loading, and its size is partly the "
            "prior's. Report the standardised loadings, which stay below 1."
        ]


def _normal_scores(x: Array, categories: Categories) -> Array:
    """Replace each category by the mean of a standard normal over the category's share of rows.

    Divided by their variance ρ², these scores are about the standardised response plus noise of
    variance 1/ρ² − 1. So their Gaussian loadings come near the ordinal model's standardised ones.
    A little more noise is added, so that two equal columns give no singular fit.
    """
    scores = x.copy()
    codes = categories.codes(x)
    jitter = np.random.default_rng(0).standard_normal(x.shape)
    for j in np.flatnonzero(categories.is_ordinal):
        seen = codes[:, j] != MISSING
        counts = np.bincount(codes[seen, j], minlength=len(categories.scales[j])) + 0.5
        shares = counts / counts.sum()
        densities = np.exp(-(special.ndtri(np.cumsum(shares[:-1])) ** 2 + LOG_2PI) / 2)
        means = -np.diff(densities, prepend=0, append=0) / shares
        variance = shares @ means**2
        jitter_sd = np.sqrt(0.05 * (1 / variance - 1) + 0.01)
        scores[seen, j] = means[codes[seen, j]] / variance + jitter_sd * jitter[seen, j]
    return scores
