"""The result of maximum likelihood: one estimate, with its covariance."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr
from scipy import special

from loadstone.analytic.draws import Draws
from loadstone.analytic.estimation.structures import structure_of
from loadstone.core import limits, names
from loadstone.core.arrays import Array
from loadstone.core.progress import Stages
from loadstone.core.settings import Settings
from loadstone.inference.alignment.orientation import point_estimate
from loadstone.inference.draws import stack_model
from loadstone.inference.optima import Optima
from loadstone.inference.results import standard_errors
from loadstone.inference.results.result import Result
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

    @classmethod
    def fitted(
        cls,
        table: Table,
        settings: Settings,
        optima: Optima,
        priors: Mapping[str, Any],
        stages: Stages,
    ) -> tuple[Self, list[str]]:
        return cls(table, settings, optima, point_estimate(table, settings, optima.best)), []

    @classmethod
    def from_tree(
        cls, table: Table, settings: Settings, optima: Optima, idata: xr.DataTree
    ) -> Self:
        return cls(table, settings, optima, tree.results(idata, "estimate"))

    def groups(self) -> dict[str, xr.Dataset]:
        return {"estimate": self.draws}

    def following(self, idata: xr.DataTree) -> Self:
        # The tree shares its arrays with `draws`, so a change in place has changed those too.
        maximum = point_estimate(self.table, self.settings, self.optima.best)
        if not tree.results(idata, "estimate").equals(maximum):
            raise tree.changed("its estimate is no longer the maximum of the likelihood")
        return replace(self, draws=maximum)

    def rotated(self, settings: Settings) -> Self:
        draws = point_estimate(self.table, settings, self.optima.best)
        return replace(self, settings=settings, draws=draws)

    def sampled_model(self, priors: Mapping[str, Any]) -> None:
        return None

    @property
    def failure(self) -> str | None:
        if self.optima.best.converged:
            return None
        easier = structure_of(self.settings.specification).remedies.easier
        return f"The search for the maximum likelihood did not converge. Try {easier}."

    @property
    def draw_labels(self) -> dict[str, np.ndarray]:
        return {names.CHAIN: np.arange(1), names.DRAW: np.arange(_SIMULATED_DRAWS)}

    @cached_property
    def with_errors(self) -> xr.Dataset:
        if isinstance(near := self._neighbourhood, str):
            return self.draws
        return standard_errors.with_standard_errors(self.draws, near, self.optima.best)

    @property
    def why_no_intervals(self) -> str | None:
        return near if isinstance(near := self._neighbourhood, str) else None

    def measure(self, quantity: Callable[[Draws], Array], probability: float) -> Array:
        (value,) = quantity(self.stacked)
        error = np.full_like(value, np.nan)
        if not isinstance(near := self._neighbourhood, str):
            around = quantity(stack_model(near, self.settings.specification))
            error = standard_errors.standard_error(around, near)
        reach = _reach(probability) * error
        return np.array([value, value - reach, value + reach])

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
    def _neighbourhood(self) -> xr.Dataset | str:
        return standard_errors.neighbourhood(self.table, self.settings, self.optima.best)


def _reach(probability: float) -> float:
    """Return half the width of Wald's interval, in standard errors."""
    return float(-special.ndtri((1 - probability) / 2))


def _range(estimate: xr.Dataset, name: str) -> tuple[float | Array, float | Array]:
    """Return the least and the greatest value that a variable can take."""
    # A column's standardised loadings are correlations, unless correlated factors share it.
    is_shared = np.sum(estimate[names.LOADINGS].to_numpy() != 0, axis=1, keepdims=True) > 1
    is_unbounded = is_shared & (names.FACTOR_CORRELATION in estimate)
    if name == names.STANDARDIZED_LOADINGS:
        most = np.where(is_unbounded, np.inf, np.ones(estimate[name].shape))
        return -most, most
    if name == names.VARIANCE_EXPLAINED and not is_unbounded.any():
        return 0, 1
    return _RANGES.get(name, (-np.inf, np.inf))
