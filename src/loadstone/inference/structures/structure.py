"""What the rest of the package asks of a fit's structure."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
import pandas as pd
import xarray as xr

from loadstone.analytic import Estimate
from loadstone.analytic.draws import ModelDraws
from loadstone.analytic.estimation.structures import Remedies
from loadstone.analytic.observations import PointModel
from loadstone.analytic.patterns import Mask
from loadstone.core.arrays import Array
from loadstone.core.progress import Stages
from loadstone.core.settings import Naming, Settings
from loadstone.core.specification import Specification
from loadstone.core.structural.table import ParameterTable
from loadstone.inference.structures.neighbours import Neighbours
from loadstone.storage.schema import SavedOptimum
from loadstone.tables.observed import Observed
from loadstone.tables.table import Table

if TYPE_CHECKING:
    import pymc as pm

    from loadstone.inference.posterior.sampler import AlignedDraws


class PosteriorModel(Protocol):
    """A declared model, with all that its chains need."""

    def sample(self, stages: Stages) -> tuple["AlignedDraws", xr.Dataset | None]:
        """Return the posterior as a fit reports it, and the density that some draws were given.

        Its diagnosis is of those very numbers, so that a loaded fit gets the same figures.
        """

    def as_sampled(self, sample_stats: xr.Dataset) -> "pm.Model":
        """Return the model in the coordinates in which a run sampled it."""

    def prior_draws(self, draws: int, rng: np.random.Generator) -> xr.Dataset:
        """Draw the parameters from their priors, as one chain, and in the data's units."""

    def with_derived(self, prior: xr.Dataset, /) -> xr.Dataset:
        """Give draws from the prior the variables that the posterior has."""

    def log_priors(self, draws: xr.Dataset) -> dict[str, Array]:
        """Return each draw's log-density under each prior, on the scale that the prior is for."""


@dataclass(frozen=True, eq=False)
class FittedStructure(ABC):
    """A model of a table, with the optimum that its search found."""

    table: Table
    specification: Specification

    @classmethod
    @abstractmethod
    def searched(cls, table: Table, specification: Specification) -> Self:
        """Find the optimum."""

    @property
    @abstractmethod
    def saved(self) -> SavedOptimum:
        """What a file holds of the search."""

    @property
    @abstractmethod
    def log_likelihood(self) -> float:
        """The height of the optimum. Under least squares, it is minus half the discrepancy."""

    @property
    @abstractmethod
    def converged(self) -> bool:
        """Whether the search ended at a stationary point."""

    @property
    @abstractmethod
    def remedies(self) -> Remedies:
        """What a user can change about such a structure."""

    @abstractmethod
    def doubts(self) -> list[str]:
        """Return a sentence for each way in which the optimum does not bear the model out."""

    @abstractmethod
    def estimate(self, settings: Settings) -> xr.Dataset:
        """Return the optimum, with the variables that a fit reports."""

    @abstractmethod
    def neighbours(self, settings: Settings) -> Neighbours | str:
        """Return points around the optimum; or a sentence on why it has no standard errors."""

    @abstractmethod
    def posterior_model(self, settings: Settings, priors: Mapping[str, Any]) -> PosteriorModel:
        """Declare the model for NUTS."""

    @abstractmethod
    def stack(self, draws: xr.Dataset) -> ModelDraws:
        """Return draws for the closed forms, as a model of the fitted rows."""

    @abstractmethod
    def point_model(self, draws: xr.Dataset) -> PointModel | dict[str, PointModel]:
        """Return the model at the mean of the draws; with groups, that of each."""

    @abstractmethod
    def indices(self) -> pd.Series:
        """Return every fit index that has a meaning here; attrs["unavailable"] says why no more."""

    @abstractmethod
    def parameter_table(self, draws: xr.Dataset, naming: Naming) -> ParameterTable:
        """Return the model as a table of parameters, with its factors as they are shown."""

    @abstractmethod
    def keys(self, loadings: Array, correlations: Array, naming: Naming) -> Array:
        """Return each factor's scale: 1 for a column that is added, −1 if reversed, and else 0.

        It is given the standardised loadings, and the correlations of columns with factors.
        """

    @property
    def assigned_by(self) -> str:
        """What gives a column to a factor's scale, in words."""
        return "the structure"

    @property
    def is_bifactor(self) -> bool:
        """Whether one of several factors is a general one, which lists every column."""
        return False

    @property
    def maxima(self) -> list[Estimate]:
        """The maxima of the model's own likelihood that are factor models, the best first."""
        return []

    @property
    def n_modes(self) -> int:
        """How many optima could hold a share of the posterior."""
        return 1

    @property
    def has_surplus_factors(self) -> bool:
        """Whether the model has more factors than BIC supports."""
        return False

    def at_bounds(self, estimate: xr.Dataset) -> dict[str, Mask]:
        """Mark the entries of some variables that lie at a bound, and so have no standard error."""
        return {}

    def turned(self, draws: xr.Dataset, settings: Settings) -> xr.Dataset:
        """Return draws in the rotation of these settings, if the factors can be rotated."""
        return draws

    def constants(self, draws: xr.Dataset, naming: Naming) -> xr.Dataset:
        """Return what the structure fixes, for ArviZ's constant_data."""
        return xr.Dataset()

    @cached_property
    def observed(self) -> list[Observed]:
        """What the rows of each group show."""
        return list(map(Observed, self.table.by_group))
