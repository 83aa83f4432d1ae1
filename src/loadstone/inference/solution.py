"""A table fitted from end to end: its optima, and then its estimate or its posterior."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr

from loadstone.analytic import Parameters
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.core import limits, names
from loadstone.core.arguments import Seed
from loadstone.core.errors import InputError
from loadstone.core.names import CHAIN, FACTOR, FEATURE, OBS
from loadstone.core.naming import Naming
from loadstone.core.progress import Stages
from loadstone.core.settings import Orientation, Settings
from loadstone.core.symmetry import MATCHED
from loadstone.inference import diagnosis
from loadstone.inference.alignment.orientation import orient, point_estimate, renamed
from loadstone.inference.diagnosis import Convergence
from loadstone.inference.draws import stack_for
from loadstone.inference.estimates import standard_errors
from loadstone.inference.estimates.cautions import cautions, cautions_of_draws
from loadstone.inference.estimates.optima import Optima, find_optima
from loadstone.storage import tree
from loadstone.storage.schema import SavedFit
from loadstone.tables.frames import coordinate
from loadstone.tables.table import Table

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, eq=False)
class Solution:
    """The values behind a `Fit`, which the layers above read."""

    table: Table
    settings: Settings
    optima: Optima
    cautions: tuple[str, ...]
    draws: xr.Dataset
    """The aligned posterior or, with no chain and draw, the point estimate."""
    sample_stats: xr.Dataset | None = None
    convergence: Convergence | None = None
    sampled_density: xr.Dataset | None = None
    """The log-likelihood that NUTS used at a few draws. Files of format 1 do not have it."""
    priors: Mapping[str, Any] = field(default_factory=dict)
    """The priors that were replaced. A loaded fit has only their descriptions, in `settings`."""

    @classmethod
    def from_saved(cls, saved: SavedFit) -> Self:
        """Return the solution that a file holds."""
        optima = Optima(saved.estimate, saved.supported_factors)
        draws = tree.results(saved.idata, tree.group_of(saved.settings))
        solution = cls(saved.table, saved.settings, optima, saved.cautions, draws)
        return solution._with_posterior_of(saved.idata) if saved.settings.sampled else solution

    def following(self, idata: xr.DataTree) -> Self:
        """Return this solution with the draws of a tree that its user has changed."""
        if not self.settings.sampled:
            raise tree.changed("its estimate is no longer the maximum of the likelihood")
        tree.check_posterior(idata, self.draws)
        return self._with_posterior_of(idata)

    def _with_posterior_of(self, idata: xr.DataTree) -> Self:
        draws = tree.results(idata, "posterior")
        stats = tree.sample_stats(idata)
        return replace(
            self,
            draws=draws,
            sample_stats=stats,
            convergence=diagnosis.convergence(draws, stats),
            sampled_density=tree.sampled_density(idata),
        )

    def to_saved(self, idata: xr.DataTree) -> SavedFit:
        """Return what a file holds of this solution, with the groups of `idata`."""
        optima = self.optima
        return SavedFit(
            self.table, self.settings, optima.best, optima.supported_factors, self.cautions, idata
        )

    @cached_property
    def stacked(self) -> ParameterDraws:
        """The draws, for the closed forms."""
        return stack_for(self.draws, self.settings.specification.categories)

    @property
    def factors(self) -> tuple[str, ...]:
        """The factors' names."""
        return self.settings.naming.names

    @cached_property
    def neighbourhood(self) -> xr.Dataset | str:
        """Points around a maximum-likelihood estimate; or why it has no standard errors."""
        return standard_errors.neighbourhood(self.table, self.settings, self.optima.best)

    @cached_property
    def with_errors(self) -> xr.Dataset:
        """The draws; or the estimate with its standard errors, if it has them."""
        if self.settings.sampled or isinstance(self.neighbourhood, str):
            return self.draws
        return standard_errors.with_standard_errors(
            self.draws, self.neighbourhood, self.optima.best
        )

    @property
    def parameters(self) -> Parameters:
        """The posterior means, or the estimate. For ordinal columns, those of their responses."""
        correlated = names.FACTOR_CORRELATION in self.draws
        return Parameters(
            self.stacked.loadings.mean(axis=0),
            self.stacked.noise_variance.mean(axis=0),
            self.stacked.intercept.mean(axis=0),
            factor_correlation=self.stacked.factor_correlation.mean(axis=0) if correlated else None,
            features=self.table.columns,
        )

    @property
    def failure(self) -> str | None:
        """Why the fit did not converge, or None if it did."""
        if self.convergence:
            n_optima = len(self.optima.comparable)
            chains = self.draws.sizes[CHAIN]
            surplus = self.optima.has_surplus_factors
            return diagnosis.failure(self.convergence, n_optima, chains, surplus)
        if self.optima.best.converged:
            return None
        return "The search for the maximum likelihood did not converge. Try fewer factors."

    @property
    def warnings(self) -> list[str]:
        """What needs attention, beginning with any failure to converge."""
        return [self.failure, *self.cautions] if self.failure else list(self.cautions)

    def rng(self, seed: Seed = None) -> np.random.Generator:
        """Return a generator for work after the fit: by default, one that follows from its seed."""
        return np.random.default_rng([self.settings.seed, 1] if seed is None else seed)

    def groups(self) -> dict[str, xr.Dataset]:
        """Return the results and the observed data, as ArviZ's groups."""
        if self.sample_stats is None:
            groups = {"estimate": self.draws}
        else:
            groups = {"posterior": self.draws, "sample_stats": self.sample_stats}
        if self.sampled_density is not None:
            groups[names.SAMPLED_DENSITY] = self.sampled_density
        if structure := self.settings.specification.structure:
            places = structure.places[:, self.settings.naming.order]
            held = xr.Dataset({names.STRUCTURE: ((FEATURE, FACTOR), places)})
            groups["constant_data"] = held.assign_coords(
                {k: self.draws[k] for k in (FEATURE, FACTOR)}
            )
        if self.table.frame is not None:
            observed = xr.Dataset({names.X: ((OBS, FEATURE), self.table.frame.to_numpy())})
            groups["observed_data"] = _labelled(observed, self.table)
        return groups

    def rotated(self, orientation: Orientation) -> Self:
        """Return this solution in another rotation, whose new factors have plain names."""
        settings = replace(self.settings, orientation=orientation, relabelled=None)
        if self.sample_stats is None:
            draws = point_estimate(self.table, settings, self.optima.best)
            return replace(self, settings=settings, draws=draws)
        draws = orient(
            self.draws, self.table, settings.specification, orientation, self.optima.best
        )
        convergence = diagnosis.convergence(draws, self.sample_stats)
        return replace(self, settings=settings, draws=draws, convergence=convergence)

    def relabelled(self, naming: Naming | None) -> Self:
        """Return this solution with its factors named, signed and ordered so; or else as fitted."""
        settings = replace(self.settings, relabelled=naming)
        draws = renamed(self.draws, self.settings.naming, settings.naming)
        return replace(self, settings=settings, draws=draws)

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

    def sampled_model(self) -> "pm.Model | None":
        """Declare again the PyMC model that was sampled, if one was."""
        if self.sample_stats is None:
            return None
        if self.settings.priors and not self.priors:
            raise InputError("A file holds no replaced priors, so the model cannot be rebuilt.")
        from loadstone.inference.posterior.standardized import StandardizedModel

        model = StandardizedModel(self.table, self.settings, self.optima, self.priors)
        return model.as_sampled(self.sample_stats)


def solve(
    table: Table,
    settings: Settings,
    priors: Mapping[str, Any],
    stages: Stages,
    thorough: bool = True,
) -> Solution:
    """Fit a table whose columns and settings have been checked."""
    if settings.sampled:
        check_sampling(table, settings)
    stages.begin("Searching the likelihood")
    optima = find_optima(table, settings.specification, thorough)
    notes = cautions(table, settings.specification, optima)
    if not settings.sampled:
        draws = point_estimate(table, settings, optima.best)
        return Solution(table, settings, optima, tuple(notes), draws)

    # Maximum likelihood never needs to import PyMC.
    from loadstone.inference.posterior.standardized import StandardizedModel

    posterior, density = StandardizedModel(table, settings, optima, priors).sample(stages)
    draws, stats, convergence, wandering = posterior
    notes += wandering
    draws = _labelled(draws, table)
    notes += cautions_of_draws(table, draws)
    return Solution(
        table, settings, optima, tuple(notes), draws, stats, convergence, density, priors
    )


def check_sampling(table: Table, settings: Settings) -> None:
    """Refuse, before any work, a table or an effort that is too large for NUTS."""
    sampling = settings.sampling
    n_incomplete = table.statistics.n_incomplete
    if n_incomplete and table.frame is None:
        raise InputError('A Dask collection with missing cells needs method="ml".')
    p = len(table.columns)
    q = settings.specification.n_factors
    if table.categories:
        limits.check_ordinal(table.length, p, q)
    n_explicit = 0 if sampling.marginalize else len(table.rows("Sampling z"))
    limits.check_factors(q)
    limits.check_sampling(p, q, n_incomplete, n_explicit)
    limits.check_chains(sampling.chains, sampling.tune + sampling.draws, (p + n_explicit) * q)


def _labelled(group: xr.Dataset, table: Table) -> xr.Dataset:
    """Give a group the table's own labels."""
    labels = {FEATURE: coordinate(table.columns)}
    if table.frame is not None and OBS in group.dims:
        labels[OBS] = coordinate(table.frame.index)
    return group.assign_coords(labels)
