"""How the thresholds and correlations of a table would vary from sample to sample.

To first order, the error of these statistics is a sum of one term for each row: its *influence*.
With the influences as the rows of a matrix Ψ, the statistics' covariance is V = ΨᵀΨ (Muthén 1984),
and lavaan's Γ is N × V. V has a row and a column for each pair of columns, so what is needed
of it comes from a block of Ψ at a time.

As in lavaan, each curvature is estimated by the products of the rows' scores. That takes the
responses to be normal, those of continuous columns included.
"""

from functools import cached_property

import numpy as np

from loadstone.analytic.ordinal.pairs import pairs_of
from loadstone.analytic.ordinal.polychoric import Correlations
from loadstone.core import limits
from loadstone.core.arrays import Array, row_blocks

_LEAST_ROWS = 32
_HELD_CELLS = 2**23


class Influence:
    """The statistics to which a model is fitted, and each row's influence on them.

    They are, in this order: the thresholds, the continuous columns' means, their variances, and
    the covariance of each pair of responses, in the order of `np.triu_indices(p, 1)`. For two
    ordinal columns, that covariance is their correlation.
    """

    def __init__(self, correlations: Correlations) -> None:
        self.correlations = correlations
        self.margins = margins = correlations.margins
        p, self.n_rows = margins.seen.shape
        self._upper = np.triu_indices(p, 1)
        self._continuous = ~margins.categories.is_ordinal
        self._direct = []
        self._carried = np.zeros((p, p, margins.width - 1))
        """How the correlation of columns i and j moves with estimate k of margin i."""
        for pairs in pairs_of(margins, correlations.is_known):
            i, j = pairs.first, pairs.second
            rho = correlations.matrix[i, j]
            scores = pairs.scores(rho)
            weights = pairs.counts * scores
            curvature = np.vecdot(weights, scores)[:, None]
            own, other = pairs.margin_scores(rho, weights)
            self._carried[i, j, : own.shape[1]] = -own / curvature
            self._carried[j, i, : other.shape[1]] = -other / curvature
            self._direct.append((i, j, pairs.row_scores(rho), curvature))
        # A covariance is ρ times both sds, so it grows with a continuous column's log variance.
        self._carried[self._continuous, :, 1] += correlations.matrix[self._continuous] / 2

    @cached_property
    def statistics(self) -> Array:
        """The estimates."""
        mean, sd = self.margins.mean[self._continuous], self.margins.sd[self._continuous]
        covariances = self.correlations.covariance[self._upper]
        return np.concatenate([self.margins.thresholds, mean, sd**2, covariances])

    @cached_property
    def variance(self) -> Array:
        """The diagonal of V. It is infinite for an unknown correlation or an infinite threshold."""
        variance = np.zeros(len(self.statistics))
        for block in map(self.of_rows, row_blocks(self.n_rows, len(variance), _LEAST_ROWS)):
            variance += np.einsum("ns,ns->s", block, block)
        return np.where(variance > 0, variance, np.inf)

    @property
    def of_correlations(self) -> Array:
        """The variance of each covariance, in the units of a correlation, as a matrix."""
        variances = np.zeros_like(self.correlations.matrix)
        variances[self._upper] = self.variance[-len(self._upper[0]) :]
        return (variances + variances.T) / np.outer(self.margins.scale, self.margins.scale) ** 2

    def of_rows(self, rows: slice) -> Array:
        """Return these rows of Ψ, with a column for each statistic."""
        margins = self.margins
        on_margins = margins.influence(rows)
        on_pairs = self._carried @ on_margins
        for i, j, scores, curvature in self._direct:
            on_pairs[i, j] += scores(rows) / curvature
        i, j = self._upper
        sd = margins.sd[self._continuous, None]
        parts = [
            on_margins[margins.categories.column_of_threshold, margins.place_of_threshold],
            on_margins[self._continuous, 0] * sd,
            on_margins[self._continuous, 1] * sd**2,
            (on_pairs[i, j] + on_pairs[j, i]) * (margins.scale[i] * margins.scale[j])[:, None],
        ]
        return np.concatenate(parts).T

    def times(self, matrix: Array) -> Array:
        """Return V times a matrix that has a row for each statistic."""
        product = np.zeros(matrix.shape)
        for strip in map(self.of_rows, self.strips()):
            product += strip.T @ (strip @ matrix)
        return product

    def trace_of_square(self, weights: Array) -> float:
        """Return tr(WVWV), where W is diagonal and holds these weights.

        It is the sum of squares of either product of ΨW^½ with its transpose: the smaller is taken.
        """
        limits.check_scaled_test(self.n_rows, len(weights))
        strips = self.strips()
        if len(weights) <= self.n_rows:
            covariance = np.zeros((len(weights), len(weights)))
            for strip in map(self.of_rows, strips):
                covariance += strip.T @ strip
            return float(weights @ np.square(covariance) @ weights)
        total = 0.0
        for place, rows in enumerate(strips):
            strip = self.of_rows(rows)
            weighted = strip * weights
            total += np.sum((weighted @ strip.T) ** 2)
            for earlier in map(self.of_rows, strips[:place]):
                total += 2 * np.sum((weighted @ earlier.T) ** 2)
        return float(total)

    def strips(self) -> list[slice]:
        """Cut the rows into blocks that are as long as memory allows, which suits products."""
        size = len(self.statistics)
        return list(row_blocks(self.n_rows, size, _HELD_CELLS // size))
