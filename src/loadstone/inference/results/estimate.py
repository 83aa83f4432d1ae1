"""The result of maximum likelihood or least squares: one estimate, with its covariance."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr
from scipy import special

from loadstone.analytic.draws import ModelDraws
from loadstone.core import limits, names
from loadstone.core.arrays import Array
from loadstone.core.progress import Stages
from loadstone.core.settings import Settings
from loadstone.inference.results.result import Result
from loadstone.inference.structures.neighbours import NO_ROWS, Neighbours
from loadstone.inference.structures.structure import FittedStructure
from loadstone.storage import tree
from loadstone.tables.table import Table

_SIMULATED_DRAWS = 1000

# Wald's intervals end where the quantity must.
_RANGES = {
    names.FACTOR_CORRELATION: (-1, 1),
    names.NOISE_VARIANCE: (0, np.inf),
    names.UNIQUENESS: (0, 1),
    names.COMMUNALITY: (0, 1),
}


class PointEstimate(Result):
    """Its intervals are Wald's, with standard errors by the delta method."""

    @staticmethod
    def check_size(table: Table, settings: Settings) -> None:
        limits.check_factors(settings.specification.n_factors)
        if settings.robust:
            table.rows("robust=True")

    @classmethod
    def fitted(
        cls,
        structure: FittedStructure,
        settings: Settings,
        priors: Mapping[str, Any],
        stages: Stages,
    ) -> tuple[Self, list[str]]:
        return cls(structure, settings, structure.estimate(settings)), []

    @classmethod
    def from_tree(cls, structure: FittedStructure, settings: Settings, idata: xr.DataTree) -> Self:
        return cls(structure, settings, tree.results(idata, "estimate"))

    def groups(self) -> dict[str, xr.Dataset]:
        return {"estimate": self.draws}

    def following(self, idata: xr.DataTree) -> Self:
        # The tree shares its arrays with `draws`, so a change in place has changed those too.
        maximum = self.structure.estimate(self.settings)
        if not tree.results(idata, "estimate").equals(maximum):
            raise tree.changed("its estimate is no longer the optimum that the search found")
        return replace(self, draws=maximum)

    def rotated(self, settings: Settings) -> Self:
        return replace(self, settings=settings, draws=self.structure.estimate(settings))

    def sampled_model(self, priors: Mapping[str, Any]) -> None:
        return None

    @property
    def failure(self) -> str | None:
        if self.structure.converged:
            return None
        easier = self.structure.remedies.easier
        return f"The search for the best fit did not converge. Try {easier}."

    @property
    def draw_labels(self) -> dict[str, np.ndarray]:
        return {names.CHAIN: np.arange(1), names.DRAW: np.arange(_SIMULATED_DRAWS)}

    @cached_property
    def with_errors(self) -> xr.Dataset:
        if isinstance(near := self._neighbours, str):
            return self.draws
        at_bounds = self.structure.at_bounds(self.draws)
        errors = {}
        for name, variable in self.draws.items():
            error = near.standard_error(np.concatenate(near.draws[name].to_numpy()))
            error[at_bounds.get(str(name), False)] = np.nan
            errors[names.error_of(str(name))] = variable.dims, error
        return self.draws.assign(errors)

    @property
    def why_no_intervals(self) -> str | None:
        return near if isinstance(near := self._neighbours, str) else None

    def measure(self, quantity: Callable[[ModelDraws], Array], probability: float) -> Array:
        (value,) = quantity(self.stacked)
        error = np.full_like(value, np.nan)
        if not isinstance(near := self._neighbours, str):
            error = near.standard_error(quantity(self.structure.stack(near.draws)))
        reach = _reach(probability) * error
        return np.array([value, error, value - reach, value + reach])

    @staticmethod
    def interval(
        with_errors: xr.Dataset, name: str, probability: float
    ) -> tuple[xr.DataArray, xr.DataArray]:
        value = with_errors[name]
        reach = _reach(probability) * with_errors[names.error_of(name)]
        least, most = _range(with_errors, name)
        return (value - reach).clip(min=least), (value + reach).clip(max=most)

    @staticmethod
    def summary(with_errors: xr.Dataset, name: str, probability: float) -> dict[str, Array]:
        columns = {"estimate": with_errors[name]}
        if names.error_of(name) in with_errors:
            lower, upper = PointEstimate.interval(with_errors, name, probability)
            columns |= {"se": with_errors[names.error_of(name)], "lower": lower, "upper": upper}
        return {heading: values.to_numpy() for heading, values in columns.items()}

    @cached_property
    def _neighbours(self) -> Neighbours | str:
        return self.structure.neighbours(self.settings) if self.table.has_likelihood else NO_ROWS


def _reach(probability: float) -> float:
    """Return half the width of Wald's interval, in standard errors."""
    return float(-special.ndtri((1 - probability) / 2))


def _range(estimate: xr.Dataset, name: str) -> tuple[float | Array, float | Array]:
    """Return the least and the greatest value that a variable can take."""
    if names.PARAMETERS in estimate:  # As in lavaan, the search of a table keeps to no bounds.
        return -np.inf, np.inf
    # A column's standardised loadings are correlations, unless correlated factors share it.
    is_shared = np.sum(estimate[names.LOADINGS].to_numpy() != 0, axis=1, keepdims=True) > 1
    is_unbounded = is_shared & (names.FACTOR_CORRELATION in estimate)
    if name == names.STANDARDIZED_LOADINGS:
        most = np.where(is_unbounded, np.inf, np.ones(estimate[name].shape))
        return -most, most
    if name == names.VARIANCE_EXPLAINED and not is_unbounded.any():
        return 0, 1
    return _RANGES.get(name, (-np.inf, np.inf))
