"""The result of NUTS: aligned draws from the posterior."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr

from loadstone.analytic.draws import ModelDraws
from loadstone.analytic.observations import observation_of
from loadstone.core import limits, names
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.names import CHAIN, DRAW
from loadstone.core.progress import Stages
from loadstone.core.settings import Settings
from loadstone.inference import diagnosis
from loadstone.inference.draws import labelled
from loadstone.inference.results.result import Result
from loadstone.inference.structures.structure import FittedStructure
from loadstone.judges.convergence import mixing
from loadstone.storage import tree
from loadstone.tables.table import Table

if TYPE_CHECKING:
    import pymc as pm

WILD = 2.5  # An sd, in interquartile ranges. That of a normal is 0.74.


@dataclass(frozen=True, eq=False)
class PosteriorDraws(Result):
    """Its values are posterior means, and its intervals are equal-tailed."""

    sample_stats: xr.Dataset = field()
    convergence: diagnosis.Convergence = field()

    @staticmethod
    def check_size(table: Table, settings: Settings) -> None:
        sampling = settings.sampling
        n_incomplete = table.statistics.n_incomplete
        if n_incomplete and table.frame is None:
            raise InputError('A Dask collection with missing cells needs method="ml".')
        p = len(table.columns)
        q = settings.specification.n_factors
        observation_of(settings.specification).check_size(table.length, p, q)
        n_explicit = 0 if sampling.marginalize else len(table.rows("Sampling z"))
        limits.check_factors(q)
        limits.check_sampling(p, q, n_incomplete, n_explicit)
        limits.check_chains(sampling.chains, sampling.tune + sampling.draws, (p + n_explicit) * q)

    @classmethod
    def fitted(
        cls,
        structure: FittedStructure,
        settings: Settings,
        priors: Mapping[str, Any],
        stages: Stages,
    ) -> tuple[Self, list[str]]:
        table = structure.table
        posterior, density = structure.posterior_model(settings, priors).sample(stages)
        draws, stats, convergence, wandering, _ = posterior
        result = cls(structure, settings, labelled(draws, table), stats, convergence, density)
        doubts = observation_of(settings.specification).doubts(result.stacked, list(table.columns))
        return result, [*wandering, *doubts]

    @classmethod
    def from_tree(cls, structure: FittedStructure, settings: Settings, idata: xr.DataTree) -> Self:
        draws = tree.results(idata, "posterior")
        stats = tree.sample_stats(idata)
        convergence = diagnosis.convergence(draws, stats)
        return cls(structure, settings, draws, stats, convergence, tree.sampled_density(idata))

    def groups(self) -> dict[str, xr.Dataset]:
        groups = {"posterior": self.draws, "sample_stats": self.sample_stats}
        if self.sampled_density is not None:
            groups[names.SAMPLED_DENSITY] = self.sampled_density
        return groups

    def following(self, idata: xr.DataTree) -> Self:
        tree.check_posterior(idata, self.draws)
        return self.from_tree(self.structure, self.settings, idata)

    def rotated(self, settings: Settings) -> Self:
        draws = self.structure.turned(self.draws, settings)
        convergence = diagnosis.convergence(draws, self.sample_stats)
        return replace(self, settings=settings, draws=draws, convergence=convergence)

    def sampled_model(self, priors: Mapping[str, Any]) -> "pm.Model":
        if self.settings.priors and not priors:
            raise InputError("A file holds no replaced priors, so the model cannot be rebuilt.")
        return self.structure.posterior_model(self.settings, priors).as_sampled(self.sample_stats)

    @property
    def failure(self) -> str | None:
        return diagnosis.failure(
            self.convergence,
            self.structure.n_modes,
            self.draws.sizes[CHAIN],
            self.structure.has_surplus_factors,
            self.structure.remedies,
        )

    @property
    def draw_labels(self) -> dict[str, np.ndarray]:
        return {dim: self.draws[dim].to_numpy() for dim in (CHAIN, DRAW)}

    @property
    def with_errors(self) -> xr.Dataset:
        return self.draws

    @property
    def why_no_intervals(self) -> None:
        return None

    def measure(self, quantity: Callable[[ModelDraws], Array], probability: float) -> Array:
        values = quantity(self.stacked)
        ends = np.quantile(values, tails(probability), axis=0)
        lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
        sd = values.std(axis=0, ddof=1)
        # A ratio whose denominator comes near zero has no mean or sd: a few draws would set both.
        is_wild = (sd > WILD * (upper - lower)) & (upper > lower)
        value = np.where(is_wild, median, values.mean(axis=0))
        return np.array([value, np.where(is_wild, np.nan, sd), *ends])

    @staticmethod
    def interval(
        with_errors: xr.Dataset, name: str, probability: float
    ) -> tuple[xr.DataArray, xr.DataArray]:
        lower, upper = with_errors[name].quantile(tails(probability), (CHAIN, DRAW), skipna=False)
        return lower, upper

    @staticmethod
    def summary(with_errors: xr.Dataset, name: str, probability: float) -> dict[str, Array]:
        values = with_errors[name].to_numpy()
        lower, upper = np.quantile(values, tails(probability), axis=(0, 1))
        r_hat, ess = mixing(values)
        return {
            "mean": values.mean(axis=(0, 1)),
            "sd": values.std(axis=(0, 1), ddof=1),
            "lower": lower,
            "upper": upper,
            "ess_bulk": ess,
            "r_hat": r_hat,
        }


def tails(probability: float) -> list[float]:
    """Return the quantiles at which an equal-tailed interval ends."""
    tail = (1 - probability) / 2
    return [tail, 1 - tail]
