"""A table fitted from end to end: its optima, and then its estimate or its posterior."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from loadstone.analytic import Parameters
from loadstone.analytic.draws import ModelDraws
from loadstone.analytic.observations import Observation, observation_of
from loadstone.core import names
from loadstone.core.arguments import Seed
from loadstone.core.names import FEATURE, OBS
from loadstone.core.progress import Stages
from loadstone.core.settings import Naming, Orientation, Settings
from loadstone.core.symmetry import MATCHED
from loadstone.inference.cautions import cautions
from loadstone.inference.diagnosis import Convergence
from loadstone.inference.draws import labelled, mean_parameters
from loadstone.inference.results.kinds import kind_of
from loadstone.inference.results.result import Result
from loadstone.inference.structures.kinds import as_saved, by_likelihood, searched
from loadstone.inference.structures.structure import FittedStructure
from loadstone.storage.schema import SavedFit
from loadstone.tables.table import Table


@dataclass(frozen=True, eq=False)
class Solution:
    """The values behind a `Fit`, which the layers above read."""

    result: Result
    cautions: tuple[str, ...]
    priors: Mapping[str, Any] = field(default_factory=dict)
    """The priors that were replaced. A loaded fit has only their descriptions, in `settings`."""

    @classmethod
    def from_saved(cls, saved: SavedFit) -> Self:
        """Return the solution that a file holds."""
        result = kind_of(saved.settings).from_tree(as_saved(saved), saved.settings, saved.idata)
        return cls(result, saved.cautions)

    def to_saved(self, idata: xr.DataTree) -> SavedFit:
        """Return what a file holds of this solution, with the groups of `idata`."""
        return SavedFit(self.table, self.settings, self.structure.saved, self.cautions, idata)

    @property
    def structure(self) -> FittedStructure:
        """The model, with the optimum that its search found."""
        return self.result.structure

    @property
    def table(self) -> Table:
        """The table that was fitted."""
        return self.result.table

    @property
    def settings(self) -> Settings:
        """How it was fitted."""
        return self.result.settings

    @property
    def draws(self) -> xr.Dataset:
        """The aligned posterior or, with no chain and draw, the point estimate."""
        return self.result.draws

    @property
    def stacked(self) -> ModelDraws:
        """The draws, for the closed forms."""
        return self.result.stacked

    @property
    def with_errors(self) -> xr.Dataset:
        """The draws; or the estimate with its standard errors, if it has them."""
        return self.result.with_errors

    @property
    def sampled_density(self) -> xr.Dataset | None:
        """The log-likelihood that the sampler used at a few draws, if that was recorded."""
        return self.result.sampled_density

    @property
    def convergence(self) -> Convergence | None:
        """The chains' diagnostics, if there were chains."""
        return self.result.convergence

    @property
    def failure(self) -> str | None:
        """Why the fit did not converge, or None if it did."""
        return self.result.failure

    @property
    def warnings(self) -> list[str]:
        """What needs attention, beginning with any failure to converge."""
        return [self.failure, *self.cautions] if self.failure else list(self.cautions)

    @property
    def factors(self) -> tuple[str, ...]:
        """The factors' names."""
        return self.settings.naming.names

    @property
    def has_scores(self) -> bool:
        """Whether it has factors, and rows in memory to score."""
        return bool(self.factors) and self.table.frame is not None

    @property
    def observation(self) -> Observation:
        """The way in which the table shows x."""
        return observation_of(self.settings.specification)

    @property
    def parameters(self) -> Parameters:
        """A factor model's posterior means, or its estimate; if ordinal, those of the responses."""
        return mean_parameters(self.draws, self.table.columns)

    def for_rows(self, new: object, purpose: str) -> tuple[ModelDraws, pd.DataFrame]:
        """Return the draws as a model of new rows, or else of the fitted ones; and those rows."""
        rows = self.table.rows_or_new(new, purpose)
        return self.stacked.for_rows(self.table.groups_of(new)), rows

    def modification_indices(self) -> pd.DataFrame:
        """Return the score test of each parameter that could be freed, the largest first."""
        structure = by_likelihood(self.structure, "Modification indices")
        return structure.modification_indices(self.settings)

    def rng(self, seed: Seed = None) -> np.random.Generator:
        """Return a generator for work after the fit: by default, one that follows from its seed."""
        return np.random.default_rng([self.settings.seed, 1] if seed is None else seed)

    def groups(self) -> dict[str, xr.Dataset]:
        """Return the result, and whatever it has of a structure and of rows, as ArviZ's groups."""
        groups = self.result.groups()
        if constants := self.structure.constants(self.draws, self.settings.naming):
            groups["constant_data"] = constants
        if self.table.frame is not None:
            observed = xr.Dataset({names.X: ((OBS, FEATURE), self.table.frame.to_numpy())})
            groups["observed_data"] = labelled(observed, self.table)
        return groups

    def following(self, idata: xr.DataTree) -> Self:
        """Return this solution with the draws of a tree that its user has changed."""
        return replace(self, result=self.result.following(idata))

    def rotated(self, orientation: Orientation) -> Self:
        """Return this solution in another rotation, whose new factors have plain names."""
        settings = replace(self.settings, orientation=orientation, relabelled=None)
        return replace(self, result=self.result.rotated(settings))

    def relabelled(self, naming: Naming | None) -> Self:
        """Return this solution with its factors named, signed and ordered so; or else as fitted."""
        return replace(self, result=self.result.relabelled(naming))

    def priors_at_draws(self) -> dict[str, Any]:
        """Return each replaced prior, or None if it cannot be evaluated at these draws.

        A file holds no priors, and a rotation loses the orientation that a prior favoured.
        """
        priors = {name: self.priors.get(name) for name in self.settings.priors}
        if names.LOADINGS in self.priors and self.settings.orientation.rotation not in MATCHED:
            from loadstone.inference.posterior.standardized import symmetry_under

            p = len(self.table.columns)
            if not symmetry_under(self.settings.specification, p, self.priors).is_rotation:
                priors[names.LOADINGS] = None
        return priors


def solve(table: Table, settings: Settings, priors: Mapping[str, Any], stages: Stages) -> Solution:
    """Fit a table whose columns and settings have been checked."""
    kind = kind_of(settings)
    kind.check_size(table, settings)
    stages.begin("Searching for the best fit")
    structure = searched(table, settings)
    before = cautions(table, settings.specification, structure.doubts())
    result, after = kind.fitted(structure, settings, priors, stages)
    return Solution(result, (*before, *after), priors)
