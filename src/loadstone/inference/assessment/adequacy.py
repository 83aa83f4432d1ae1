"""Does the model fit? Indices, residual correlations, and a predictive check."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from loadstone import analytic
from loadstone.analytic.equations import marginal_covariance
from loadstone.analytic.estimation import information
from loadstone.analytic.estimation.confirmatory import merged_pairs
from loadstone.analytic.estimation.doubts import Doubts
from loadstone.analytic.estimation.families import family_of
from loadstone.analytic.estimation.free_parameters import FreeParameters
from loadstone.analytic.estimation.structures import free_parameters, structure_of
from loadstone.analytic.estimation.unrestricted import unrestricted
from loadstone.analytic.measures import indices
from loadstone.analytic.multivariate import LOG_2PI
from loadstone.analytic.parameters import factor_root, implied_variance
from loadstone.analytic.patterns import Indices, Mask
from loadstone.analytic.sufficient.moments import correlation_of
from loadstone.core import limits
from loadstone.core.arguments import as_count
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.names import FACTOR, FEATURE
from loadstone.inference.solution import Solution

# Beyond this many operations a step, EM for a full covariance is not attempted.
_SATURATED_WORK = 2e9

NO_COVARIANCE = (
    "which this table does not give: it has too few rows, columns that are never observed "
    "together, or too many patterns of missing cells"
)


class PredictiveCheck(NamedTuple):
    """The observed correlations among those of tables simulated from a fit."""

    p_value: float
    """The share of simulated tables whose correlations are as far from the model's as the real."""
    pairs: pd.DataFrame
    """Each pair's observed correlation, its simulated mean and sd, and a z score; worst first."""


class Assessment:
    """Compares a table's correlations with a fit's."""

    def __init__(self, solution: Solution) -> None:
        self.solution = solution
        self.table = solution.table
        self.varying = np.flatnonzero(self.table.statistics.variance)

    @cached_property
    def together(self) -> Mask:
        """Which pairs of varying columns are ever observed in one row."""
        return self.table.share_a_row(self.varying)

    def observed_together(self, columns: Indices) -> bool:
        """Tell whether every pair of these columns shares a row. Constant columns are ignored."""
        used = np.isin(self.varying, columns)
        return bool(self.together[np.ix_(used, used)].all())

    @cached_property
    def saturated(self) -> tuple[Array, float] | None:
        """The unrestricted covariance and its log-likelihood, if the table determines one."""
        statistics = self.table.statistics
        frame = self.table.frame
        p = len(self.table.columns)
        if statistics.total is None:
            if statistics.complete.rank < p:
                return None
            covariance = statistics.complete.covariance
            return covariance, indices.saturated_log_likelihood(covariance, statistics.n_rows)
        if frame is None or min(statistics.n_incomplete, 2**p) * (p**3 + 50_000) > _SATURATED_WORK:
            return None
        return unrestricted(statistics) if self.together.all() else None

    def indices(self) -> pd.Series:
        """Return every index that has a meaning here; attrs["unavailable"] says why no more."""
        best = self._maximum("Fit indices")
        statistics = self.table.statistics
        structure = structure_of(self.solution.settings.specification)
        n = statistics.n_rows
        p = len(self.table.columns)
        fitted = best.log_likelihood
        free = self._unknowns.size - p - structure.n_rotations
        values = {
            "log_likelihood": fitted,
            "n_parameters": free,
            "aic": 2 * free - 2 * fitted,
            "bic": indices.bic(fitted, n, free),
        }
        if self.saturated is None:
            return _lacking(values, f"They need a full covariance matrix, {NO_COVARIANCE}.")
        covariance, saturated = self.saturated
        independent = -float(statistics.counts @ (LOG_2PI + 1 + np.log(statistics.variance))) / 2
        values |= indices.likelihood_ratio_indices(fitted, saturated, independent, n, p, free)
        if "chi_square" in values:
            values |= structure.corrected_test(values["chi_square"], values["df"], n, p)
        values["srmr"] = indices.srmr(covariance, marginal_covariance(best.parameters))
        values |= indices.adequacy(covariance, saturated - independent, n)
        if "chi_square" not in values:
            return _lacking(values, "The model has no degrees of freedom left to test it with.")
        return pd.Series(values, dtype=float)

    def kmo(self) -> pd.Series:
        """Return each column's sampling adequacy."""
        if self.saturated is None:
            raise InputError(f"KMO needs a full covariance matrix, {NO_COVARIANCE}.")
        return pd.Series(indices.kmo_by_column(self.saturated[0]), self.table.columns, name="kmo")

    def modification_indices(self) -> pd.DataFrame:
        """Return the score test of each loading that is held at zero, the largest first."""
        best = self._maximum("Modification indices")
        settings = self.solution.settings
        if settings.specification.structure is None:
            raise InputError("Only a fit with a structure holds loadings at zero.")
        limits.check_structure(self._unknowns.size + int(np.sum(~self._unknowns.free)))
        tests, changes = information.modification_indices(self._unknowns, best)
        is_bound = merged_pairs(best.parameters).any()
        void = slice(None) if is_bound else Doubts.of(best, self._unknowns).vanished
        tests[:, void] = changes[:, void] = np.nan
        naming = settings.naming
        standardized = changes / np.sqrt(implied_variance(best.parameters))[:, None]
        table = pd.DataFrame(
            {
                "modification_index": tests[:, naming.order].ravel(),
                "expected_loading": (standardized[:, naming.order] * naming.signs).ravel(),
            },
            pd.MultiIndex.from_product([self.table.columns, naming.names], names=[FEATURE, FACTOR]),
        )
        held = ~self._unknowns.free[:, naming.order].ravel()
        table = table[held].sort_values("modification_index", ascending=False)
        if is_bound:
            table.attrs["unavailable"] = "Some factors are not distinct, so Φ is at its bound."
        return table

    @property
    def observed_covariance(self) -> Array:
        """The unrestricted covariance or, failing that, each pair's own."""
        return self.saturated[0] if self.saturated else self.table.statistics.pairwise.covariance

    @property
    def _unknowns(self) -> FreeParameters:
        specification = self.solution.settings.specification
        return free_parameters(
            structure_of(specification), family_of(specification), self.table.statistics
        )

    def residuals(self) -> pd.DataFrame:
        """Return observed less implied correlations, of varying columns observed together."""
        observed = self.observed_covariance
        draws = self.solution.stacked.thinned(200)
        implied = sum(map(self._correlation, draws.covariances())) / len(draws)
        labels = self.table.columns[self.varying]
        return pd.DataFrame(self._correlation(observed) - implied, labels, labels).where(
            self.together
        )

    def predictive_check(self, replicates: int, rng: np.random.Generator) -> PredictiveCheck:
        """Simulate tables with the same missing cells, one for each of some draws."""
        count = as_count(replicates, "replicates", least=2)
        limits.check_repetitions(count, "replicates")
        if self.table.statistics.total:
            self.table.rows("Simulating the missing cells")
        known = np.triu(self.together, 1)
        pairs = self.varying[np.argwhere(known)].T
        observed = self._correlation(self.table.statistics.pairwise.covariance)[known]
        total = np.zeros_like(observed)
        squares = np.zeros_like(observed)
        worse = 0
        draws = self.solution.stacked
        draws = draws[np.arange(count) * len(draws) // count]
        tables = draws.simulated_moments(*self.table.layout(), rng)
        for parameters, covariance, moments in zip(draws, draws.covariances(), tables, strict=True):
            implied = self._correlation(covariance)[known]
            simulated = self._correlation(moments.covariance)[known]
            real = _distance(parameters, pairs, observed - implied)
            worse += int(_distance(parameters, pairs, simulated - implied) >= real)
            total += simulated
            squares += simulated**2
        mean = total / count
        sd = np.sqrt((squares - total**2 / count) / (count - 1))
        frame = pd.DataFrame(
            {"observed": observed, "mean": mean, "sd": sd, "z": (observed - mean) / sd},
            pd.MultiIndex.from_arrays([self.table.columns[each] for each in pairs]),
        )
        return PredictiveCheck(worse / count, frame.sort_values("z", key=abs, ascending=False))

    def _maximum(self, what: str) -> analytic.Estimate:
        if not self.solution.maxima:
            raise InputError(
                f"{what} come from the Gaussian likelihood, so an ordinal fit has none. Use "
                "predictive_check, residual_correlations, or ArviZ's loo."
            )
        return self.solution.maxima[0]

    def _correlation(self, covariance: Array) -> Array:
        # A rare category may not turn up in a simulated table, whose column is then constant.
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.nan_to_num(correlation_of(covariance[np.ix_(self.varying, self.varying)]))


def _lacking(values: dict[str, float], why: str) -> pd.Series:
    found = pd.Series(values, dtype=float)
    found.attrs["unavailable"] = why
    return found


def _distance(parameters: analytic.Parameters, pairs: Indices, residuals: Array) -> float:
    """Return tr((R⁻¹E)²), for the model's correlations R and the residuals E of some pairs.

    Without these weights, chance variation along the strong factors would hide a weak one.
    """
    loadings = parameters.loadings @ factor_root(parameters)
    noise = parameters.noise_variance
    variance = np.sum(loadings**2, axis=1) + noise
    standard = analytic.Parameters(loadings / np.sqrt(variance)[:, None], noise / variance)
    errors = np.zeros((len(noise), len(noise)))
    errors[*pairs] = errors[*pairs[::-1]] = residuals
    # R⁻¹e = Ψ⁻¹(e − Λ E[z | e]), which needs no p × p inverse.
    explained = analytic.posterior(standard, errors).mean @ standard.loadings.T
    weighted = (errors - explained) / standard.noise_variance
    return float(np.sum(weighted * weighted.T))
