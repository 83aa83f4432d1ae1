"""A table's own means and covariances, with which a model's are compared."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loadstone.analytic.estimation.unrestricted import Unrestricted, unrestricted
from loadstone.analytic.measures.indices import saturated_log_likelihood
from loadstone.analytic.patterns import Indices, Mask
from loadstone.analytic.sufficient.moments import correlation_or_zero
from loadstone.core.arrays import Array
from loadstone.tables.table import Table

# Beyond this many operations a step, EM for a full covariance is not attempted.
_SATURATED_WORK = 2e9

NO_COVARIANCE = (
    "which this table does not give: it has too few rows, columns that are never observed "
    "together, or too many patterns of missing cells"
)


@dataclass(frozen=True, eq=False)
class Observed:
    """What the rows of one group show, under no model."""

    table: Table

    @cached_property
    def varying(self) -> Indices:
        """The columns that are not constant."""
        return np.flatnonzero(self.table.statistics.variance)

    @cached_property
    def together(self) -> Mask:
        """Which pairs of columns both vary, and are ever observed in one row."""
        together = np.zeros((len(self.table.columns),) * 2, dtype=bool)
        together[np.ix_(self.varying, self.varying)] = self.table.share_a_row(self.varying)
        return together

    def are_together(self, columns: Indices) -> bool:
        """Tell whether every pair of these columns shares a row. Constant columns are ignored."""
        used = np.intersect1d(self.varying, columns)
        return bool(self.together[np.ix_(used, used)].all())

    @cached_property
    def saturated(self) -> Unrestricted | None:
        """The unrestricted Gaussian, if the table determines one."""
        statistics = self.table.statistics
        p = len(self.table.columns)
        if statistics.total is None:
            if statistics.complete.rank < p:
                return None
            covariance = statistics.complete.covariance
            height = saturated_log_likelihood(covariance, statistics.n_rows)
            return Unrestricted(statistics.mean, covariance, height)
        work = min(statistics.n_incomplete, 2**p) * (p**3 + 50_000)
        if self.table.frame is None or work > _SATURATED_WORK:
            return None
        return unrestricted(statistics) if self.are_together(self.varying) else None

    @property
    def correlations(self) -> Array:
        """Those of the columns or, if ordinal, of their responses. An unknown one is NaN."""
        if self.table.categories:
            found = self.table.correlations
            return np.where(found.is_known, found.matrix, np.nan)
        return self.of_numbers

    @property
    def of_numbers(self) -> Array:
        """The correlations of the columns as they stand, likewise."""
        return np.where(self.together, correlation_or_zero(self.covariance), np.nan)

    @property
    def correlation_variances(self) -> Array:
        """How far those would vary from sample to sample, if the responses are normal."""
        table = self.table
        if table.categories:
            return table.influence.of_correlations
        length, seen = table.layout()
        counts = length if seen is None else (seen.T.astype(float) @ seen).clip(1)
        return np.asarray((1 - self.correlations**2) ** 2 / counts)

    @property
    def covariance(self) -> Array:
        """The unrestricted covariance or, failing that, each pair's own."""
        return (self.saturated or self.table.statistics.pairwise).covariance
