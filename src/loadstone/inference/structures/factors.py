"""The structure that only says which loadings are free: all of them, or a list for each factor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from loadstone.analytic import Estimate
from loadstone.analytic.draws import Draws
from loadstone.analytic.equations import marginal_covariance
from loadstone.analytic.estimate import labelled
from loadstone.analytic.estimation import information, structures
from loadstone.analytic.estimation.confirmatory import merged_pairs
from loadstone.analytic.estimation.doubts import Doubts
from loadstone.analytic.estimation.families import family_of
from loadstone.analytic.estimation.free_parameters import FreeParameters
from loadstone.analytic.estimation.sandwich import Sandwich
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.observations import PointModel, observation_of
from loadstone.analytic.parameters import implied_variance
from loadstone.analytic.patterns import Mask
from loadstone.analytic.rotation import to_pairs
from loadstone.analytic.structural.cells import rescaled
from loadstone.analytic.structural.likelihood import Likelihood
from loadstone.analytic.sufficient.moments import Moments
from loadstone.analytic.sufficient.statistics import Remembered, Statistics
from loadstone.core import limits, names
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.names import FACTOR, FEATURE
from loadstone.core.settings import Naming, Settings
from loadstone.core.specification import Specification
from loadstone.core.structural.defaults import completed
from loadstone.core.structural.responses import of_responses
from loadstone.core.structural.scaling import markers
from loadstone.core.structural.syntax import LOADING
from loadstone.core.structural.table import FIXED, ParameterTable, Request
from loadstone.core.threads import single_threaded
from loadstone.inference.alignment.orientation import orient, oriented_points
from loadstone.inference.cautions import cautions_of_optima
from loadstone.inference.draws import flat, mean_parameters, stack, stack_model
from loadstone.inference.optima import Optima, find_optima
from loadstone.inference.structures.indices import Maximum, likelihood_indices, with_scaled_test
from loadstone.inference.structures.modifications import modification_table, no_modifications
from loadstone.inference.structures.neighbours import NO_MAXIMUM, NO_ROWS, Neighbours
from loadstone.inference.structures.structure import PosteriorModel, Structure, check_gaussian
from loadstone.storage.schema import SavedOptimum
from loadstone.tables.table import Table

_BOUND_BY_THE_NOISE = (
    names.NOISE_VARIANCE,
    names.UNIQUENESS,
    names.COMMUNALITY,
    names.STANDARDIZED_LOADINGS,
)


@dataclass(frozen=True, eq=False)
class FactorStructure(Structure):
    """Its noise is diagonal, which makes every step cheap however many columns there are."""

    optima: Optima

    @classmethod
    def searched(cls, table: Table, specification: Specification) -> Self:
        return cls(table, specification, find_optima(table, specification))

    @property
    def saved(self) -> SavedOptimum:
        return SavedOptimum(self.optima.best, self.optima.supported_factors)

    @property
    def log_likelihood(self) -> float:
        return self.optima.best.log_likelihood

    @property
    def converged(self) -> bool:
        return self.optima.best.converged

    @property
    def remedies(self) -> structures.Remedies:
        return self._loadings.remedies

    @property
    def assigned_by(self) -> str:
        return self._loadings.assigned_by

    @property
    def is_bifactor(self) -> bool:
        return self._loadings.is_bifactor

    @property
    def maxima(self) -> list[Estimate]:
        best = labelled(self.optima.best, tuple(self.table.columns))
        return observation_of(self.specification).maxima(best)

    @property
    def n_modes(self) -> int:
        return len(self.optima.comparable)

    @property
    def has_surplus_factors(self) -> bool:
        return self.optima.has_surplus_factors

    def doubts(self) -> list[str]:
        return cautions_of_optima(self.table, self.specification, self.optima)

    def estimate(self, settings: Settings) -> xr.Dataset:
        return self._reported(
            settings, ParameterDraws.of(self.optima.best.parameters), xr.Dataset()
        )

    def neighbours(self, settings: Settings) -> Neighbours | str:
        unknowns = self._unknowns
        if isinstance(self.table.statistics, Remembered):
            return NO_ROWS
        if unknowns.size > limits.FREE_PARAMETERS:
            return (
                f"Standard errors are not computed for over {limits.FREE_PARAMETERS:,} parameters."
            )

        def report(vectors: Array, empty: xr.Dataset) -> xr.Dataset:
            return self._reported(settings, unknowns.draws(vectors), empty)

        with single_threaded():
            axes = self.sandwich and self.sandwich.axes if self.robust else self._axes()
            return Neighbours.of(self._vector, axes, 1, report) if axes else NO_MAXIMUM

    def at_bounds(self, estimate: xr.Dataset) -> dict[str, Mask]:
        is_floored = np.isin(np.arange(len(self.table.columns)), self.optima.best.at_floor)
        (shown,) = stack(estimate)  # Its factors may stand in another order than the optimum's.
        is_merged = to_pairs(merged_pairs(shown))
        return dict.fromkeys(_BOUND_BY_THE_NOISE, is_floored) | {
            names.FACTOR_CORRELATION: is_merged
        }

    def posterior_model(self, settings: Settings, priors: Mapping[str, Any]) -> PosteriorModel:
        from loadstone.inference.posterior.standardized import StandardizedModel  # It needs PyMC.

        return StandardizedModel(self.table, settings, self.optima, priors)

    def turned(self, draws: xr.Dataset, settings: Settings) -> xr.Dataset:
        return orient(draws, self.table, self.specification, settings.orientation, self.optima.best)

    def stack(self, draws: xr.Dataset) -> Draws:
        return stack_model(draws, self.specification)

    def point_model(self, draws: xr.Dataset) -> PointModel:
        responses = mean_parameters(draws, self.table.columns)
        return observation_of(self.specification).point_model(responses, partial(flat, draws))

    def constants(self, draws: xr.Dataset, naming: Naming) -> xr.Dataset:
        dims = FEATURE, FACTOR
        held = {k: (dims, cells[:, naming.order]) for k, cells in self._loadings.constants.items()}
        return xr.Dataset(held, {dim: draws[dim] for dim in dims})

    def keys(self, loadings: Array, correlations: Array, naming: Naming) -> Array:
        # The structure knows its factors in the order in which they were fitted.
        return self._loadings.keys(loadings[:, np.argsort(naming.order)])[:, naming.order]

    def parameter_table(self, draws: xr.Dataset, naming: Naming) -> ParameterTable:
        columns = list(map(str, self.table.columns))
        listed = self.specification.structure
        members = listed.members if listed else [range(len(columns))] * len(naming.order)
        factors = [f"{name} (factor)" if name in columns else name for name in naming.names]
        shown = {
            name: [columns[i] for i in members[j]]
            for name, j in zip(factors, naming.order, strict=True)
        }
        correlated = names.FACTOR_CORRELATION in draws
        table = completed(Request(shown, correlated=correlated, unit_variance=not listed), columns)
        if self.table.categories:
            table = of_responses(table, self.table.scales)
        signs = dict(zip(factors, naming.signs, strict=True))
        cells = [
            c._replace(value=signs[c.lhs]) if c.op == LOADING and c.unknown == FIXED else c
            for c in table.cells
        ]
        return replace(table, cells=tuple(cells))

    @property
    def maximum(self) -> Maximum:
        best = self._maximum("Fit indices")
        p = len(self.table.columns)
        n_parameters = self._unknowns.size - p - self._loadings.n_rotations
        implied = [marginal_covariance(best.parameters)]
        return Maximum(best.log_likelihood, n_parameters, implied, None, np.zeros(p, dtype=bool))

    def height_for(self, groups: Sequence[Moments]) -> float:
        table = Table(self.table.columns, reduced=Statistics(groups[0]))
        return find_optima(table, self.specification).best.log_likelihood

    def indices(self) -> pd.Series:
        n, p = self.table.statistics.n_rows, len(self.table.columns)
        found = likelihood_indices(self.maximum, self.observed)
        if self.robust:
            return with_scaled_test(found, self.sandwich, self.maximum, self.observed)
        if "chi_square" not in found:
            return found
        corrected = self._loadings.corrected_test(found["chi_square"], found["df"], n, p)
        return pd.Series(dict(found.loc[:"cfi"]) | corrected | dict(found), dtype=float)

    def modification_indices(self, settings: Settings) -> pd.DataFrame:
        naming = settings.naming
        best = self._maximum("Modification indices")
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

    def _maximum(self, what: str) -> Estimate:
        check_gaussian(self.specification, what)
        return self.maxima[0]

    def _reported(
        self, settings: Settings, points: ParameterDraws, empty: xr.Dataset
    ) -> xr.Dataset:
        return oriented_points(points, empty, self.table, settings, self.optima.best)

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
    def _loadings(self) -> structures.Structure:
        return structures.structure_of(self.specification)

    @cached_property
    def _unknowns(self) -> FreeParameters:
        family = family_of(self.specification)
        return structures.free_parameters(self._loadings, family, self.table.statistics)
