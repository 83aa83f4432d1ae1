"""Structures as maximum likelihood fits them. NUTS starts from the same search."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from loadstone.analytic import Estimate
from loadstone.analytic.draws import ModelDraws
from loadstone.analytic.equations import marginal_covariance
from loadstone.analytic.estimation import information, structures
from loadstone.analytic.estimation.confirmatory import merged_pairs
from loadstone.analytic.estimation.doubts import Doubts
from loadstone.analytic.estimation.families import family_of
from loadstone.analytic.estimation.free_parameters import FreeParameters
from loadstone.analytic.estimation.information import ErrorAxes
from loadstone.analytic.estimation.sandwich import Sandwich
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.parameters import implied_variance
from loadstone.analytic.structural.cells import converted, matrices_at, rescaled
from loadstone.analytic.structural.draws import Rows, StructuralDraws
from loadstone.analytic.structural.identification import check_identified
from loadstone.analytic.structural.likelihood import Likelihood
from loadstone.analytic.structural.search import maximum_likelihood
from loadstone.analytic.sufficient.moments import Moments
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core import limits
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.names import FACTOR, FEATURE
from loadstone.core.settings import Naming, Settings
from loadstone.core.specification import Specification
from loadstone.core.structural.scaling import anchored, markers, units_of_unknowns
from loadstone.core.structural.syntax import MEAN
from loadstone.core.structural.table import ParameterTable
from loadstone.core.threads import single_threaded
from loadstone.inference.draws import stack
from loadstone.inference.optima import find_optima
from loadstone.inference.structures.factors import FactorStructure
from loadstone.inference.structures.indices import Maximum, likelihood_indices, with_scaled_test
from loadstone.inference.structures.modifications import modification_table, no_modifications
from loadstone.inference.structures.neighbours import NO_MAXIMUM, Neighbours
from loadstone.inference.structures.paths import PathStructure
from loadstone.inference.structures.structure import FittedStructure
from loadstone.tables.table import Table


@dataclass(frozen=True, eq=False)
class ByLikelihood(FittedStructure):
    """What maximum likelihood adds to either kind of structure."""

    robust: bool = field(default=False, kw_only=True)
    """Whether the standard errors and the test are to hold for rows that are not Gaussian."""

    @property
    @abstractmethod
    def maximum(self) -> Maximum:
        """The model's moments at the maximum of its likelihood."""

    @abstractmethod
    def height_for(self, groups: Sequence[Moments]) -> float:
        """Return the greatest log-likelihood that this model gives to other complete rows."""

    @property
    @abstractmethod
    def sandwich(self) -> Sandwich | None:
        """The robust covariance of the maximum of the likelihood, if the estimate is at one."""

    @abstractmethod
    def modification_indices(self, settings: Settings) -> pd.DataFrame:
        """Return the score test of each parameter that could be freed, the largest first."""

    @abstractmethod
    def _axes(self) -> ErrorAxes | None:
        """Return the axes of the inverse of the information, if the estimate is at a maximum."""

    @property
    def df(self) -> int:
        """How many more moments than parameters there are."""
        return self.maximum.df

    def indices(self) -> pd.Series:
        found = likelihood_indices(self.maximum, self.observed)
        if self.robust:
            return with_scaled_test(found, self.sandwich, self.maximum, self.observed)
        return found

    def _error_axes(self) -> ErrorAxes | None:
        if self.robust:
            return self.sandwich.axes if self.sandwich else None
        return self._axes()

    def _sandwich_of(
        self, center: Array, axes: ErrorAxes | None, models: Callable[[Array], ModelDraws]
    ) -> Sandwich | None:
        """Return the robust covariance of an estimate, if its observed information has axes."""
        rows = [each.rows("robust=True").dropna(how="all") for each in self.table.by_group]
        return axes and Sandwich.of(center, axes, models, [each.to_numpy() for each in rows])


@dataclass(frozen=True, eq=False)
class LikelihoodFactors(ByLikelihood, FactorStructure):
    """An exploratory model, or a list of columns for each factor.

    For ordinal columns under NUTS, the likelihood is that of their normal scores, as a guide.
    """

    @classmethod
    def searched(cls, table: Table, specification: Specification) -> Self:
        return cls(table, specification, find_optima(table, specification))

    def estimate(self, settings: Settings) -> xr.Dataset:
        return self._reported(
            settings, ParameterDraws.of(self.optima.best.parameters), xr.Dataset()
        )

    def neighbours(self, settings: Settings) -> Neighbours | str:
        unknowns = self._unknowns
        if unknowns.size > limits.FREE_PARAMETERS:
            return (
                f"Standard errors are not computed for over {limits.FREE_PARAMETERS:,} parameters."
            )

        def report(vectors: Array, empty: xr.Dataset) -> xr.Dataset:
            return self._reported(settings, unknowns.draws(vectors), empty)

        with single_threaded():
            axes = self._error_axes()
            return Neighbours.of(self._vector, axes, 1, report) if axes else NO_MAXIMUM

    @property
    def maximum(self) -> Maximum:
        best = self.optima.best
        p = len(self.table.columns)
        n_parameters = self._unknowns.size - p - self._loadings.n_rotations
        implied = [marginal_covariance(best.parameters)]
        return Maximum(best.log_likelihood, n_parameters, implied, None, np.zeros(p, dtype=bool))

    def height_for(self, groups: Sequence[Moments]) -> float:
        table = Table(self.table.columns, reduced=Statistics(groups[0]))
        return find_optima(table, self.specification).best.log_likelihood

    def indices(self) -> pd.Series:
        n, p = self.table.statistics.n_rows, len(self.table.columns)
        found = super().indices()
        if self.robust or "chi_square" not in found:
            return found
        corrected = self._loadings.corrected_test(found["chi_square"], found["df"], n, p)
        return pd.Series(dict(found.loc[:"cfi"]) | corrected | dict(found), dtype=float)

    def modification_indices(self, settings: Settings) -> pd.DataFrame:
        naming = settings.naming
        best = self.optima.best
        listed = self.specification.structure
        if listed is None:
            raise InputError("Only a fit with a structure holds loadings at zero.")
        if listed.text is None or self.specification.has_common_noise:
            return self._of_zero_loadings(best, naming)
        point = self.estimate(settings)
        table = self.parameter_table(point, naming)
        if best.at_floor or merged_pairs(best.parameters).any():
            return no_modifications(table, "The estimate lies at a bound.")
        cells, _ = stack(point).cells(table)
        unknowns = rescaled(cells, markers(table))[0, table.firsts]
        return modification_table(Likelihood(table, [self.table.statistics]), unknowns)

    def _of_zero_loadings(self, best: Estimate, naming: Naming) -> pd.DataFrame:
        limits.check_structure(self._unknowns.size + int(np.sum(~self._unknowns.free)))
        tests, changes = information.modification_indices(self._unknowns, best)
        is_bound = merged_pairs(best.parameters).any()
        void = slice(None) if is_bound else Doubts.of(best, self._unknowns).vanished
        tests[:, void] = changes[:, void] = np.nan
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

    def _axes(self) -> information.ErrorAxes | None:
        n_rotations = self._loadings.n_rotations
        return information.error_axes(self._unknowns, self.optima.best, n_rotations, self.robust)

    @cached_property
    def sandwich(self) -> Sandwich | None:
        limits.check_structure(self._unknowns.size)
        with single_threaded():
            return self._sandwich_of(self._vector, self._axes(), self._unknowns.draws)

    @property
    def _vector(self) -> Array:
        return self._unknowns.vectors(ParameterDraws.of(self.optima.best.parameters))

    @cached_property
    def _unknowns(self) -> FreeParameters:
        family = family_of(self.specification)
        return structures.free_parameters(self._loadings, family, self.table.statistics)


@dataclass(frozen=True, eq=False)
class LikelihoodPaths(ByLikelihood, PathStructure):
    """A table of parameters. As in lavaan, its search keeps to no bounds."""

    @classmethod
    def searched(cls, table: Table, specification: Specification) -> Self:
        paths = specification.paths
        assert paths
        with single_threaded():
            check_identified(paths)
            optimum = maximum_likelihood(_likelihood(anchored(paths), table))
        return cls(table, specification, paths, optimum)

    @cached_property
    def likelihood(self) -> Likelihood:
        """The likelihood of the anchored table."""
        return _likelihood(self.fitted, self.table)

    def estimate(self, settings: Settings) -> xr.Dataset:
        return self._reported(self.optimum.point[None], xr.Dataset())

    def neighbours(self, settings: Settings) -> Neighbours | str:
        point = self.optimum.point
        _, unit = units_of_unknowns(self.fitted)
        with single_threaded():
            axes = self._error_axes()
            return Neighbours.of(point, axes, unit, self._reported) if axes else NO_MAXIMUM

    @cached_property
    def maximum(self) -> Maximum:
        paths = self.paths
        models = matrices_at(self.fitted, self.optimum.point[None])[0]
        means, covariances = models.marginal(len(paths.factors))
        is_counted = (paths.places.op[paths.firsts] != MEAN) | paths.has_mean_structure
        return Maximum(
            self.log_likelihood,
            int(is_counted.sum()),
            list(covariances),
            list(means) if paths.has_mean_structure else None,
            paths.is_covariate,
        )

    def height_for(self, groups: Sequence[Moments]) -> float:
        likelihood = Likelihood(self.fitted, list(map(Statistics, groups)))
        return maximum_likelihood(likelihood).height

    def modification_indices(self, settings: Settings) -> pd.DataFrame:
        if not self.converged:
            return no_modifications(self.paths, "The search for the maximum did not converge.")
        return modification_table(*self.as_written())

    def as_written(self) -> tuple[Likelihood, Array]:
        """Return the likelihood and its maximum, on the scale that the text sets."""
        (point,) = converted(self.optimum.point[None], self.fitted, self.paths)
        return _likelihood(self.paths, self.table), point

    def _axes(self) -> ErrorAxes | None:
        if not self.converged:
            return None
        return self.likelihood.error_axes(self.optimum.point, self.robust)

    @cached_property
    def sandwich(self) -> Sandwich | None:
        models = partial(StructuralDraws, table=self.fitted, rows=Rows())
        with single_threaded():
            return self._sandwich_of(self.optimum.point, self._axes(), models)


def _likelihood(paths: ParameterTable, table: Table) -> Likelihood:
    return Likelihood(paths, [each.statistics for each in table.by_group])
