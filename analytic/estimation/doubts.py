"""Where the data do not bear a structure out: factors that merge, vanish or have no clear sign."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from loadstone.analytic.equations import marginal_covariance
from loadstone.analytic.estimate import Estimate
from loadstone.analytic.estimation.confirmatory import climb_from, merged_pairs
from loadstone.analytic.estimation.free_parameters import FreeParameters
from loadstone.analytic.estimation.information import error_axes
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.measures.indices import saturated_log_likelihood
from loadstone.analytic.parameters import Parameters, implied_variance
from loadstone.analytic.sufficient.moments import Moments, root_of
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core.arrays import Array
from loadstone.core.structure import Structure
from loadstone.core.wording import listing

_CLEAR = 3  # Standard errors from zero.
_NEEDED = 0.01  # The p-value below which a model needs a factor.


@dataclass(frozen=True, eq=False)
class Doubts:
    """Judges an estimate on a complete table that has exactly the estimate's covariance.

    So it never passes over the rows, and serves ordinal columns as well.
    """

    estimate: Estimate
    unknowns: FreeParameters
    observed: Array
    """The share of each column's cells that the real table has."""

    @classmethod
    def of(cls, estimate: Estimate, unknowns: FreeParameters) -> Self:
        """Take the parameters of the real table."""
        n = unknowns.statistics.n_rows
        parameters = estimate.parameters
        ideal = Moments(n, parameters.intercept, root_of(n * marginal_covariance(parameters)))
        observed = unknowns.statistics.counts / n
        return cls(estimate, replace(unknowns, statistics=Statistics(ideal)), observed)

    def sentences(self, structure: Structure) -> Iterator[str]:
        """Yield each doubt, with its remedy."""
        merged = merged_pairs(self.estimate.parameters).any(axis=0)
        if merged.any():
            names = listing([structure.factors[j] for j in np.flatnonzero(merged)])
            yield (
                f"At the best fit, factors {names} are not distinct: their "
                "correlation matrix is all but singular. Merge them, look for misplaced columns, "
                "or use more rows."
            )
        for j, (factor, marker) in enumerate(
            zip(structure.factors, structure.markers, strict=True)
        ):
            clearest = self._clarity[:, j].argmax()
            if j in self.vanished:
                yield (
                    f"Factor '{factor}' has vanished: the model fits about as well without it, so "
                    "its loadings and scores mean little. Remove it from the structure."
                )
            elif self._clarity[marker, j] < _CLEAR <= self._clarity[clearest, j]:
                yield (
                    f"Column '{structure.columns[marker]}' sets the sign of factor '{factor}', but "
                    "its loading is not clearly different from zero, so the factor may have come "
                    "out reversed. List first a column that loads clearly, such as "
                    f"'{structure.columns[clearest]}'."
                )

    @cached_property
    def vanished(self) -> list[int]:
        """The factors that the model can do without. Two clear loadings are enough to keep one."""
        weak = np.flatnonzero(np.sum(self._clarity >= _CLEAR, axis=0) < 2).tolist()
        return [j for j in weak if self._p_value_without(j) > _NEEDED]

    @cached_property
    def _clarity(self) -> Array:
        """Each loading's size in standard errors; zero if it has none."""
        unknowns = self.unknowns
        clarity = np.zeros(unknowns.free.shape)
        if axes := error_axes(unknowns, self.estimate, n_rotations=0):
            cells = unknowns.parts[0]
            values = unknowns.vectors(ParameterDraws.of(self.estimate.parameters))[0, cells]
            errors = axes.standard_error(axes.directions[:, cells])
            clarity[unknowns.free] = np.nan_to_num(np.abs(values) / errors)
        return np.asarray(clarity * np.sqrt(self.observed)[:, None])

    def _p_value_without(self, j: int) -> float:
        """Return the p-value of the likelihood ratio, for the model that lacks factor j."""
        parameters = self.estimate.parameters
        statistics = self.unknowns.statistics
        fewer = replace(self.unknowns, free=np.delete(self.unknowns.free, j, axis=1))
        loadings = np.delete(parameters.loadings, j, axis=1)
        start = Parameters(loadings, implied_variance(parameters) / 2, parameters.intercept)
        best = saturated_log_likelihood(statistics.complete.covariance, statistics.n_rows)
        loss = max(best - climb_from(start, fewer).history[-1], 0)
        own = self.unknowns.free[:, j]
        return float(special.chdtrc(own.sum(), 2 * loss * self.observed[own].mean()))
