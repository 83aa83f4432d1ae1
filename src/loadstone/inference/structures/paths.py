"""The structure that is a table of parameters, in one group or several."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from loadstone.analytic.draws import ModelDraws
from loadstone.analytic.estimation.information import ErrorAxes
from loadstone.analytic.estimation.sandwich import Sandwich
from loadstone.analytic.estimation.structures import Remedies
from loadstone.analytic.observations import PointModel
from loadstone.analytic.structural.cells import converted, matrices_at
from loadstone.analytic.structural.doubts import doubts
from loadstone.analytic.structural.draws import Rows, StructuralDraws
from loadstone.analytic.structural.identification import check_identified
from loadstone.analytic.structural.likelihood import Likelihood
from loadstone.analytic.structural.search import Optimum, maximum_likelihood
from loadstone.analytic.sufficient.moments import Moments
from loadstone.analytic.sufficient.statistics import Remembered, Statistics
from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.settings import Naming, Settings
from loadstone.core.specification import Specification
from loadstone.core.structural.scaling import anchored, units_of_unknowns
from loadstone.core.structural.syntax import MEAN
from loadstone.core.structural.table import ParameterTable
from loadstone.core.threads import single_threaded
from loadstone.inference.draws import flat, unflat
from loadstone.inference.path_draws import with_reported
from loadstone.inference.structures.indices import Maximum, likelihood_indices, with_scaled_test
from loadstone.inference.structures.modifications import modification_table, no_modifications
from loadstone.inference.structures.neighbours import NO_MAXIMUM, NO_ROWS, Neighbours
from loadstone.inference.structures.structure import PosteriorModel, Structure, check_gaussian
from loadstone.storage.schema import SavedOptimum
from loadstone.tables.table import Table

_REMEDIES = Remedies(
    heywood="give its factor more columns",
    modes="Give each factor more columns of its own, or remove a weak factor",
    split_chains="Give each factor more columns of its own, or remove a weak factor",
    easier="a model with fewer free parameters",
)


@dataclass(frozen=True, eq=False)
class PathStructure(Structure):
    """It is fitted as the anchored table, and reported on the scale that the text sets."""

    paths: ParameterTable
    optimum: Optimum
    """Of the anchored table."""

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
        return _likelihood(anchored(self.paths), self.table)

    @property
    def saved(self) -> SavedOptimum:
        return SavedOptimum(self.optimum, len(self.paths.factors))

    @property
    def log_likelihood(self) -> float:
        return self.optimum.height

    @property
    def converged(self) -> bool:
        return self.optimum.converged

    @property
    def remedies(self) -> Remedies:
        return _REMEDIES

    def doubts(self) -> list[str]:
        p = len(self.paths.columns)
        groups = zip(self.paths.groups, self.table.by_group, strict=True)
        few = [
            f"Group '{label}' has {rows.length} rows for {p} columns, so its likelihood may have "
            "no maximum. Join it to another group, or hold more parameters equal."
            for label, rows in groups
            if label and rows.length <= p
        ]
        return [*few, *doubts(self.paths, self.optimum.point)]

    def estimate(self, settings: Settings) -> xr.Dataset:
        return self._reported(self.optimum.point[None], xr.Dataset())

    def neighbours(self, settings: Settings) -> Neighbours | str:
        if isinstance(self.table.statistics, Remembered):
            return NO_ROWS
        point = self.optimum.point
        _, unit = units_of_unknowns(self.likelihood.table)
        with single_threaded():
            axes = self.sandwich and self.sandwich.axes if self.robust else self._axes()
            return Neighbours.of(point, axes, unit, self._reported) if axes else NO_MAXIMUM

    def posterior_model(self, settings: Settings, priors: Mapping[str, Any]) -> PosteriorModel:
        from loadstone.inference.posterior.paths import PathModel  # It needs PyMC.

        return PathModel(self.table, settings, self.paths, self.optimum.point, priors)

    def stack(self, draws: xr.Dataset) -> ModelDraws:
        return self._gaussian(draws)

    def point_model(self, draws: xr.Dataset) -> PointModel | dict[str, PointModel]:
        stacked = self._gaussian(draws)
        if self.table.grouping is None:
            return stacked.mean_model()
        return {
            label: stacked.in_group(g).mean_model() for g, label in enumerate(self.paths.groups)
        }

    def keys(self, loadings: Array, correlations: Array, naming: Naming) -> Array:
        paths = self.paths
        members = [np.isin(paths.columns, paths.columns_under(each)) for each in paths.factors]
        directions = np.where(loadings != 0, loadings, correlations)
        return np.where(directions < 0, -1.0, 1.0) * np.reshape(members, loadings.T.shape).T

    def parameter_table(self, draws: xr.Dataset, naming: Naming) -> ParameterTable:
        return self.paths

    @cached_property
    def maximum(self) -> Maximum:
        paths = self.paths
        models = matrices_at(self.likelihood.table, self.optimum.point[None])[0]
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
        likelihood = Likelihood(self.likelihood.table, list(map(Statistics, groups)))
        return maximum_likelihood(likelihood).height

    def indices(self) -> pd.Series:
        found = likelihood_indices(self.maximum, self.observed)
        if self.robust:
            return with_scaled_test(found, self.sandwich, self.maximum, self.observed)
        return found

    def modification_indices(self, settings: Settings) -> pd.DataFrame:
        check_gaussian(self.specification, "Modification indices")
        if not self.converged:
            return no_modifications(self.paths, "The search for the maximum did not converge.")
        return modification_table(*self.as_written())

    def as_written(self) -> tuple[Likelihood, Array]:
        """Return the likelihood and its maximum, on the scale that the text sets."""
        (point,) = converted(self.optimum.point[None], self.likelihood.table, self.paths)
        return _likelihood(self.paths, self.table), point

    def _gaussian(self, draws: xr.Dataset) -> StructuralDraws:
        written = flat(draws, names.PARAMETERS, names.PARAMETER)
        fitted = self.likelihood.table
        return StructuralDraws(converted(written, self.paths, fitted), fitted, self._rows)

    def _axes(self) -> ErrorAxes | None:
        if not self.converged:
            return None
        return self.likelihood.error_axes(self.optimum.point, self.robust)

    @cached_property
    def sandwich(self) -> Sandwich | None:
        models = partial(StructuralDraws, table=self.likelihood.table, rows=Rows())
        with single_threaded():
            return self._sandwich_of(self.optimum.point, self._axes(), models)

    def _reported(self, unknowns: Array, empty: xr.Dataset) -> xr.Dataset:
        written = converted(unknowns, self.likelihood.table, self.paths)
        draws = empty.assign({names.PARAMETERS: unflat(empty, written, names.PARAMETER)})
        return with_reported(draws, self.table, self.paths)

    @cached_property
    def _rows(self) -> Rows:
        table = self.table
        given = None if table.frame is None else table.frame.to_numpy()[:, self.paths.is_covariate]
        return Rows(table.groups_of(None), given)


def _likelihood(paths: ParameterTable, table: Table) -> Likelihood:
    return Likelihood(paths, [each.statistics for each in table.by_group])
