"""Structures with ordinal columns, as weighted least squares fits them."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from loadstone.analytic.ordinal.influence import Influence
from loadstone.analytic.structural.identification import check_identified
from loadstone.analytic.structural.starts import starts
from loadstone.analytic.weighted.adjusted import Adjusted
from loadstone.analytic.weighted.estimates import OrdinalEstimates, OrdinalPaths
from loadstone.analytic.weighted.factors import FactorSearch, factor_draws
from loadstone.analytic.weighted.least_squares import least_squares, objective_of
from loadstone.core import limits, names
from loadstone.core.arrays import Array
from loadstone.core.categories import Categories
from loadstone.core.names import FEATURE, THRESHOLD, THRESHOLDS
from loadstone.core.settings import Settings
from loadstone.core.specification import Specification
from loadstone.core.structural.scaling import anchored, units_of_unknowns
from loadstone.core.threads import single_threaded
from loadstone.inference.draws import flat, stack, unflat
from loadstone.inference.optima import Optima
from loadstone.inference.structures.factors import FactorStructure
from loadstone.inference.structures.indices import least_squares_indices
from loadstone.inference.structures.neighbours import Neighbours
from loadstone.inference.structures.paths import PathStructure
from loadstone.inference.structures.structure import FittedStructure
from loadstone.tables.table import Table

_NO_MINIMUM = "There are no standard errors, since the search did not converge."


@dataclass(frozen=True, eq=False)
class Weighted(FittedStructure):
    """What least squares adds to either kind of structure."""

    @property
    @abstractmethod
    def adjusted(self) -> Adjusted:
        """The optimum, with its sampling variance."""

    @property
    @abstractmethod
    def _n_unknowns(self) -> int:
        """How many unknowns the statistics must determine, those at a bound included."""

    @abstractmethod
    def _responses(self, settings: Settings, unknowns: Array, empty: xr.Dataset) -> xr.Dataset:
        """Return the variables that a fit reports of some points, but for the thresholds."""

    @property
    def df(self) -> int:
        """How many more statistics than unknowns there are."""
        return int(np.count_nonzero(self.adjusted.objective.weights)) - self._n_unknowns

    def estimate(self, settings: Settings) -> xr.Dataset:
        return self._variables(settings, self._center[None], xr.Dataset())

    def neighbours(self, settings: Settings) -> Neighbours | str:
        if not self.converged:
            return _NO_MINIMUM
        _, unit = units_of_unknowns(self.adjusted.objective.table)
        unit = np.append(unit, np.ones(len(self._center) - len(unit)))
        with single_threaded():
            axes = self.adjusted.error_axes().without_rotations(self._n_rotations)
            return Neighbours.of(
                self._center, axes, unit, lambda *each: self._variables(settings, *each)
            )

    def indices(self) -> pd.Series:
        return self._indices.copy()

    @cached_property
    def _indices(self) -> pd.Series:
        categories = self._categories
        n_margins = len(categories.column_of_threshold) - int(categories.is_ordinal.sum())
        with single_threaded():
            return least_squares_indices(self.adjusted, self._n_unknowns + n_margins, self.df)

    @property
    def _n_rotations(self) -> int:
        return 0

    @property
    def _influence(self) -> Influence:
        return self.table.influence

    @property
    def _categories(self) -> Categories:
        return self._influence.margins.categories

    @property
    def _center(self) -> Array:
        return np.append(self.adjusted.point, self._influence.margins.thresholds)

    def _variables(self, settings: Settings, vectors: Array, empty: xr.Dataset) -> xr.Dataset:
        unknowns, thresholds = np.hsplit(vectors, [len(self.adjusted.point)])
        found = self._responses(settings, unknowns, empty)
        found[THRESHOLDS] = unflat(empty, thresholds, THRESHOLD)
        return found.assign_coords({THRESHOLD: self._categories.threshold_labels})


@dataclass(frozen=True, eq=False)
class WeightedFactors(Weighted, FactorStructure):
    """An exploratory model, or a list of columns for each factor."""

    @classmethod
    def searched(cls, table: Table, specification: Specification) -> Self:
        q = specification.n_factors
        p = len(table.columns)
        listed = specification.structure
        limits.check_structure(p + (int(listed.free.sum()) if listed else p * q))
        with single_threaded():
            best = FactorSearch(specification, table.influence).estimate()
        return cls(table, specification, Optima(best, q))

    @cached_property
    def adjusted(self) -> Adjusted:
        return Adjusted(*self._model.at(self.optima.best))

    def doubts(self) -> list[str]:
        return [*self._influence.correlations.doubts(), *super().doubts()]

    def stack(self, draws: xr.Dataset) -> OrdinalEstimates:
        thresholds = flat(draws, THRESHOLDS, THRESHOLD)
        return OrdinalEstimates.cutting(stack(draws), thresholds, self._categories)

    @property
    def _n_unknowns(self) -> int:
        return len(self._model.unbounded.table.firsts) - self._n_rotations

    @property
    def _n_rotations(self) -> int:
        return self._loadings.n_rotations

    def _responses(self, settings: Settings, unknowns: Array, empty: xr.Dataset) -> xr.Dataset:
        points = factor_draws(self.adjusted.objective.table, unknowns)
        return self._reported(settings, self._model.as_probit(points), empty)

    @cached_property
    def _model(self) -> FactorSearch:
        return FactorSearch(self.specification, self._influence)


@dataclass(frozen=True, eq=False)
class WeightedPaths(Weighted, PathStructure):
    """A table of parameters. As under maximum likelihood, its search keeps to no bounds."""

    @classmethod
    def searched(cls, table: Table, specification: Specification) -> Self:
        paths = specification.paths
        assert paths
        with single_threaded():
            check_identified(paths)
            influence = table.influence
            objective = objective_of(anchored(paths), influence)
            guesses = starts(objective.table, influence.correlations.matrix)
            return cls(table, specification, paths, least_squares(objective, guesses))

    @cached_property
    def adjusted(self) -> Adjusted:
        return Adjusted(objective_of(self.fitted, self._influence), self.optimum.point)

    def doubts(self) -> list[str]:
        return [*self._influence.correlations.doubts(), *super().doubts()]

    def stack(self, draws: xr.Dataset) -> OrdinalPaths:
        thresholds = flat(draws, THRESHOLDS, THRESHOLD)
        return OrdinalPaths.of(self._gaussian(draws), thresholds, self._categories)

    @property
    def _n_unknowns(self) -> int:
        return len(self.paths.firsts)

    def _responses(self, settings: Settings, unknowns: Array, empty: xr.Dataset) -> xr.Dataset:
        """Give an ordinal column's loadings as its probit's, if it has any noise to divide by."""
        found = self._reported(unknowns, empty)
        noise = found[names.NOISE_VARIANCE]
        is_ordinal = xr.DataArray(self._categories.is_ordinal, dims=FEATURE)
        variance = noise.where(noise > 0).where(is_ordinal, 1)
        loadings = found[names.LOADINGS]
        return found.assign(
            {
                names.LOADINGS: (loadings / variance**0.5).where(loadings != 0, 0),
                names.NOISE_VARIANCE: noise / variance,
            }
        )
