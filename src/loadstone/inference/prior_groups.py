"""A fit's priors, as ArviZ's groups: their draws, their predictions and their density."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from loadstone.core import limits, names
from loadstone.core.errors import InputError
from loadstone.core.names import CHAIN, DRAW, FEATURE, OBS
from loadstone.core.settings import Naming
from loadstone.core.wording import listing
from loadstone.inference.alignment.orientation import renamed
from loadstone.inference.draws import unflat
from loadstone.inference.solution import Solution
from loadstone.models.priors.own import Priors, stands_alone
from loadstone.models.tensors import Tensor
from loadstone.tables.frames import coordinate


def prior_draws(solution: Solution, draws: int, rng: np.random.Generator) -> xr.Dataset:
    """Draw the parameters from their priors, in the data's units and with the same variables."""
    if solution.settings.priors and not solution.priors:
        raise InputError("A file holds no replaced priors, so they cannot be drawn from.")
    settings = solution.settings
    limits.check_chains(1, draws, len(solution.table.columns) * settings.specification.n_factors)
    prior = solution.structure.posterior_model(settings, solution.priors).prior_draws(draws, rng)
    labels = {CHAIN: [0], DRAW: np.arange(draws), FEATURE: coordinate(solution.table.columns)}
    if names.THRESHOLDS in prior:
        labels[names.THRESHOLD] = solution.draws[names.THRESHOLD].to_numpy()
    return prior_like_posterior(prior.assign_coords(labels), solution)


def prior_like_posterior(prior: xr.Dataset, solution: Solution) -> xr.Dataset:
    """Add the derived variables, and name the factors as the posterior does."""
    settings = solution.settings
    prior = solution.structure.posterior_model(settings, solution.priors).with_derived(prior)
    return renamed(prior, Naming.plain(settings.specification.factors), settings.naming)


def prior_predictive(
    prior: xr.Dataset, solution: Solution, draws: int, rng: np.random.Generator
) -> xr.Dataset:
    """Simulate a table like the fitted one from each of the first draws of the prior."""
    rows = solution.table.rows("The prior predictive")
    prior = prior.isel({DRAW: slice(draws)})
    limits.check_stored(prior.sizes[DRAW] * rows.size, "Ask for fewer draws.")
    stacked = solution.structure.stack(prior)
    x = np.array(list(stacked.simulations(len(rows), rng)))
    labels = {dim: prior[dim] for dim in (CHAIN, DRAW, FEATURE)} | {OBS: coordinate(rows.index)}
    return xr.Dataset({names.X: unflat(prior, x, OBS, FEATURE)}, labels)


def log_prior(solution: Solution) -> xr.Dataset:
    """Return each draw's log-density under each prior, on the standardised scale."""
    solution = solution.relabelled(None)
    model = solution.structure.posterior_model(
        solution.settings, _known(solution.priors_at_draws())
    )
    reported = {k: unflat(solution.draws, v) for k, v in model.log_priors(solution.draws).items()}
    return xr.Dataset(reported, {dim: solution.draws[dim] for dim in (CHAIN, DRAW)})


def _known(priors: Mapping[str, Tensor | None]) -> Priors:
    """Return a user's priors, or refuse if the density of one cannot be had."""
    if lost := [name for name, prior in priors.items() if prior is None]:
        raise InputError(
            f"The prior of {listing(lost)} cannot be evaluated: a file holds no replaced priors, "
            "and a rotation loses the orientation that a prior favours."
        )
    known = {name: prior for name, prior in priors.items() if prior is not None}
    if nested := [name for name, prior in known.items() if not stands_alone(prior)]:
        raise InputError(
            f"The prior of {listing(nested)} has unknowns of its own, which a fit does not keep. "
            "Use loadstone.sample, and then pm.stats.compute_log_prior."
        )
    return known
