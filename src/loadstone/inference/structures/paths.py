"""The structure that is a table of parameters, in one group or several."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from loadstone.analytic.draws import ModelDraws
from loadstone.analytic.estimation.structures import Confirmatory, Remedies
from loadstone.analytic.observations import PointModel
from loadstone.analytic.structural.cells import converted
from loadstone.analytic.structural.doubts import doubts
from loadstone.analytic.structural.draws import Rows, StructuralDraws
from loadstone.analytic.structural.search import Optimum
from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.settings import Naming, Settings
from loadstone.core.structural.scaling import anchored
from loadstone.core.structural.table import ParameterTable
from loadstone.inference.draws import flat, unflat
from loadstone.inference.path_draws import with_reported
from loadstone.inference.structures.structure import FittedStructure, PosteriorModel
from loadstone.storage.schema import SavedOptimum

_REMEDIES = Confirmatory.remedies._replace(easier="a model with fewer free parameters")


@dataclass(frozen=True, eq=False)
class PathStructure(FittedStructure):
    """It is fitted as the anchored table, and reported on the scale that the text sets."""

    paths: ParameterTable
    optimum: Optimum
    """Of the anchored table."""

    @cached_property
    def fitted(self) -> ParameterTable:
        """The anchored table."""
        return anchored(self.paths)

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

    def _gaussian(self, draws: xr.Dataset) -> StructuralDraws:
        written = flat(draws, names.PARAMETERS, names.PARAMETER)
        return StructuralDraws(converted(written, self.paths, self.fitted), self.fitted, self._rows)

    def _reported(self, unknowns: Array, empty: xr.Dataset) -> xr.Dataset:
        written = converted(unknowns, self.fitted, self.paths)
        draws = empty.assign({names.PARAMETERS: unflat(empty, written, names.PARAMETER)})
        return with_reported(draws, self.table, self.paths)

    @cached_property
    def _rows(self) -> Rows:
        table = self.table
        given = None if table.frame is None else table.frame.to_numpy()[:, self.paths.is_covariate]
        return Rows(table.groups_of(None), given)
