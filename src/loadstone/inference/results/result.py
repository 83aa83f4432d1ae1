"""What the rest of the package asks of a fit's result, whichever method made it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr

from loadstone.analytic.draws import ModelDraws
from loadstone.core.arrays import Array
from loadstone.core.progress import Stages
from loadstone.core.settings import Naming, Settings
from loadstone.inference.alignment.orientation import renamed
from loadstone.inference.diagnosis import Convergence
from loadstone.inference.structures.structure import FittedStructure
from loadstone.tables.table import Table

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, eq=False)
class Result(ABC):
    """The parameters of a model of a table, with their uncertainty."""

    structure: FittedStructure
    settings: Settings
    draws: xr.Dataset
    """The aligned posterior or, with no chain and draw, the point estimate."""
    sample_stats: xr.Dataset | None = None
    convergence: Convergence | None = None
    sampled_density: xr.Dataset | None = None
    """The log-likelihood that NUTS used at a few draws. Files of format 1 do not have it."""

    @staticmethod
    @abstractmethod
    def check_size(table: Table, settings: Settings) -> None:
        """Refuse, before any work, a table or an effort that is too large for this method."""

    @classmethod
    @abstractmethod
    def fitted(
        cls,
        structure: FittedStructure,
        settings: Settings,
        priors: Mapping[str, Any],
        stages: Stages,
    ) -> tuple[Self, list[str]]:
        """Go on from the optima of the likelihood. Return the result, and any warnings."""

    @classmethod
    @abstractmethod
    def from_tree(cls, structure: FittedStructure, settings: Settings, idata: xr.DataTree) -> Self:
        """Undo `groups`."""

    @abstractmethod
    def groups(self) -> dict[str, xr.Dataset]:
        """Return the result as ArviZ's groups."""

    @abstractmethod
    def following(self, idata: xr.DataTree) -> Self:
        """Return the result that a tree holds after its user has changed it."""

    @abstractmethod
    def rotated(self, settings: Settings) -> Self:
        """Return the result in the rotation of these settings."""

    @abstractmethod
    def sampled_model(self, priors: Mapping[str, Any]) -> "pm.Model | None":
        """Declare again the PyMC model that was sampled, if one was."""

    @property
    @abstractmethod
    def failure(self) -> str | None:
        """Why the fit did not converge, or None if it did."""

    @property
    @abstractmethod
    def draw_labels(self) -> dict[str, np.ndarray]:
        """The chain and draw coordinates of anything that is simulated from this result."""

    @property
    @abstractmethod
    def with_errors(self) -> xr.Dataset:
        """`draws`, with whatever else `interval` and `summary` need."""

    @property
    @abstractmethod
    def why_no_intervals(self) -> str | None:
        """A sentence on why there are no intervals, or None if there are."""

    @abstractmethod
    def measure(self, quantity: Callable[[ModelDraws], Array], probability: float) -> Array:
        """Return a function of the parameters in four rows: its value, its sd, and its interval."""

    @staticmethod
    @abstractmethod
    def interval(
        with_errors: xr.Dataset, name: str, probability: float
    ) -> tuple[xr.DataArray, xr.DataArray]:
        """Return the ends of a variable's interval."""

    @staticmethod
    @abstractmethod
    def summary(with_errors: xr.Dataset, name: str, probability: float) -> dict[str, Array]:
        """Return the columns that `Fit.summary` shows for a variable."""

    @property
    def table(self) -> Table:
        """The table that was fitted."""
        return self.structure.table

    @cached_property
    def stacked(self) -> ModelDraws:
        """The draws, for the closed forms."""
        return self.structure.stack(self.draws)

    def relabelled(self, naming: Naming | None) -> Self:
        """Return the result with its factors named, signed and ordered so; or else as fitted."""
        settings = replace(self.settings, relabelled=naming)
        draws = renamed(self.draws, self.settings.naming, settings.naming)
        return replace(self, settings=settings, draws=draws)
