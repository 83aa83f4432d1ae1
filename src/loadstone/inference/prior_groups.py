"""A fit's priors, as ArviZ's groups: their draws, their predictions and their density."""

from typing import Any

import numpy as np
import xarray as xr

from loadstone import analytic
from loadstone.analytic.rotation import OBLIQUE
from loadstone.core import limits, names
from loadstone.core.errors import InputError
from loadstone.core.names import CHAIN, DRAW, FACTOR, FACTOR_PAIR, FEATURE, OBS
from loadstone.core.settings import Orientation
from loadstone.core.symmetry import Symmetry
from loadstone.core.wording import listing
from loadstone.inference.draws import stack, unflat
from loadstone.inference.orientation import orient
from loadstone.inference.solution import Solution
from loadstone.inference.standardized import StandardizedModel
from loadstone.models.blocks import Block
from loadstone.models.evaluation import draw_forward
from loadstone.models.families import family_of
from loadstone.models.fit_model import prior_model, with_defaults
from loadstone.models.prior_gradient import prior_log_density
from loadstone.models.priors import stands_alone
from loadstone.models.tensors import double_precision
from loadstone.tables.frames import coordinate


def prior_draws(solution: Solution, draws: int, rng: np.random.Generator) -> xr.Dataset:
    """Draw the parameters from their priors, in the data's units and with the same variables."""
    if solution.settings.priors and not solution.priors:
        raise InputError("A file holds no replaced priors, so they cannot be drawn from.")
    specification = solution.settings.specification
    columns = solution.table.columns
    limits.check_chains(1, draws, len(columns) * specification.n_factors)
    model = prior_model(family_of(specification), columns, specification.n_factors, solution.priors)
    with double_precision():
        loadings, noise, intercept = draw_forward(list(Block(model).parameters), draws, rng)
    variables = {
        names.LOADINGS: ((CHAIN, DRAW, FEATURE, FACTOR), loadings[None]),
        names.NOISE_VARIANCE: ((CHAIN, DRAW, FEATURE), noise[None]),
        names.INTERCEPT: ((CHAIN, DRAW, FEATURE), intercept[None]),
    }
    prior = _standardized(solution).in_data_units(xr.Dataset(variables))
    labels = {CHAIN: [0], DRAW: np.arange(draws), FEATURE: coordinate(columns)}
    return prior_like_posterior(prior.assign_coords(labels), solution)


def prior_like_posterior(prior: xr.Dataset, solution: Solution) -> xr.Dataset:
    """Add the derived variables. Only an oblique rotation is applied, since only it makes a Φ."""
    specification = solution.settings.specification
    orientation = solution.settings.orientation
    how: Orientation | Symmetry = orientation
    if orientation.rotation not in OBLIQUE:
        how = Symmetry(specification.n_factors)
        uncorrelated = unflat(prior, stack(prior).uncorrelated_loadings, FEATURE, FACTOR)
        prior = prior.assign({names.LOADINGS: uncorrelated}).drop_dims(FACTOR_PAIR, errors="ignore")
    return orient(prior, solution.table, specification, how, solution.optima.best)


def prior_predictive(
    prior: xr.Dataset, solution: Solution, draws: int, rng: np.random.Generator
) -> xr.Dataset:
    """Simulate a table like the fitted one from each of the first draws of the prior."""
    rows = solution.table.rows("The prior predictive")
    prior = prior.isel({DRAW: slice(draws)})
    limits.check_stored(prior.sizes[DRAW] * rows.size, "Ask for fewer draws.")
    x = np.array([analytic.simulate(each, len(rows), seed=rng).x for each in stack(prior)])
    labels = {dim: prior[dim] for dim in (CHAIN, DRAW, FEATURE)} | {OBS: coordinate(rows.index)}
    return xr.Dataset({names.X: unflat(prior, x, OBS, FEATURE)}, labels)


def log_prior(solution: Solution) -> xr.Dataset:
    """Return each draw's log-density under each prior, on the standardised scale."""
    specification = solution.settings.specification
    family = family_of(specification)
    p = len(solution.table.columns)
    own = solution.priors_at_draws()
    _check_known(own)
    with double_precision():
        priors = with_defaults(own, family, p, specification.n_factors)
    model = _standardized(solution)
    draws = solution.stacked
    values = {
        names.LOADINGS: draws.uncorrelated_loadings / model.scale[:, None],
        names.NOISE_VARIANCE: np.array(
            [family.noise_unknown(each) for each in draws.noise_variance / model.scale**2]
        ),
        names.INTERCEPT: (draws.intercept - model.center) / model.scale,
    }
    densities = {
        name: unflat(solution.draws, prior_log_density(priors[name], value))
        for name, value in values.items()
        if name in solution.draws
    }
    return xr.Dataset(densities, {dim: solution.draws[dim] for dim in (CHAIN, DRAW)})


def _standardized(solution: Solution) -> StandardizedModel:
    return StandardizedModel.of(solution.table, solution.settings, solution.optima, {})


def _check_known(priors: dict[str, Any]) -> None:
    if lost := [name for name, prior in priors.items() if prior is None]:
        raise InputError(
            f"The prior of {listing(lost)} cannot be evaluated: a file holds no replaced priors, "
            "and a rotation loses the orientation that a prior favours."
        )
    if nested := [name for name, prior in priors.items() if not stands_alone(prior)]:
        raise InputError(
            f"The prior of {listing(nested)} has unknowns of its own, which a fit does not keep. "
            "Use loadstone.sample, and then pm.stats.compute_log_prior."
        )
