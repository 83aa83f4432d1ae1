"""The structure that only says which loadings are free: all of them, or a list for each factor."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import xarray as xr

from loadstone.analytic import Estimate
from loadstone.analytic.draws import Draws
from loadstone.analytic.estimate import labelled
from loadstone.analytic.estimation import structures
from loadstone.analytic.estimation.confirmatory import merged_pairs
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.observations import PointModel, observation_of
from loadstone.analytic.patterns import Mask
from loadstone.analytic.rotation import to_pairs
from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.names import FACTOR, FEATURE
from loadstone.core.settings import Naming, Settings
from loadstone.core.structural.defaults import completed
from loadstone.core.structural.responses import of_responses
from loadstone.core.structural.syntax import LOADING
from loadstone.core.structural.table import FIXED, ParameterTable, Request
from loadstone.inference.alignment.orientation import orient, oriented_points
from loadstone.inference.cautions import cautions_of_optima
from loadstone.inference.draws import flat, mean_parameters, stack, stack_model
from loadstone.inference.optima import Optima
from loadstone.inference.structures.structure import FittedStructure, PosteriorModel
from loadstone.storage.schema import SavedOptimum

_BOUND_BY_THE_NOISE = (
    names.NOISE_VARIANCE,
    names.UNIQUENESS,
    names.COMMUNALITY,
    names.STANDARDIZED_LOADINGS,
)


@dataclass(frozen=True, eq=False)
class FactorStructure(FittedStructure):
    """Its noise is diagonal, which makes every step cheap however many columns there are."""

    optima: Optima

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

    def _reported(
        self, settings: Settings, points: ParameterDraws, empty: xr.Dataset
    ) -> xr.Dataset:
        return oriented_points(points, empty, self.table, settings, self.optima.best)

    @cached_property
    def _loadings(self) -> structures.StructureSearch:
        return structures.structure_of(self.specification)
