"""A fit's priors, as ArviZ's groups: their draws, their predictions and their density."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from loadstone.analytic.ordinal.draws import OrdinalDraws
from loadstone.analytic.rotation import OBLIQUE
from loadstone.core import limits, names
from loadstone.core.errors import InputError
from loadstone.core.names import CHAIN, DRAW, FACTOR, FACTOR_PAIR, FEATURE, OBS
from loadstone.core.naming import Naming
from loadstone.core.specification import Specification
from loadstone.core.symmetry import Symmetry
from loadstone.core.wording import listing
from loadstone.inference.alignment.orientation import orient, renamed
from loadstone.inference.draws import stack, stack_for, unflat
from loadstone.inference.posterior.ordinal_model import model_class
from loadstone.inference.posterior.standardized import StandardizedModel
from loadstone.inference.solution import Solution
from loadstone.models import thresholds
from loadstone.models.evaluation import draw_forward, log_densities
from loadstone.models.families import family_of
from loadstone.models.fit_model import prior_model, standard_priors
from loadstone.models.priors import Priors, stands_alone
from loadstone.models.structures import structure_of
from loadstone.models.tensors import Tensors, double_precision
from loadstone.tables.frames import coordinate


def prior_draws(solution: Solution, draws: int, rng: np.random.Generator) -> xr.Dataset:
    """Draw the parameters from their priors, in the data's units and with the same variables."""
    if solution.settings.priors and not solution.priors:
        raise InputError("A file holds no replaced priors, so they cannot be drawn from.")
    specification = solution.settings.specification
    columns = solution.table.columns
    limits.check_chains(1, draws, len(columns) * specification.n_factors)
    standard = standard_prior_draws(specification, columns, solution.priors, draws, rng)
    prior = _standardized(solution).in_data_units(standard)
    labels = {CHAIN: [0], DRAW: np.arange(draws), FEATURE: coordinate(columns)}
    if names.THRESHOLDS in prior:
        labels[names.THRESHOLD] = solution.draws[names.THRESHOLD].to_numpy()
    return prior_like_posterior(prior.assign_coords(labels), solution)


def standard_prior_draws(
    specification: Specification,
    columns: Sequence[object],
    priors: Priors,
    draws: int,
    rng: np.random.Generator,
) -> xr.Dataset:
    """Draw the parameters of standardised columns from their priors, as one chain."""
    model = prior_model(specification, columns, priors)
    kept = [
        name
        for name in (*Tensors._fields, names.FACTOR_CORRELATION, names.THRESHOLDS)
        if name in model
    ]
    with double_precision():
        drawn = draw_forward([model[name] for name in kept], draws, rng)
    return xr.Dataset(
        {
            name: ((CHAIN, DRAW, *model.named_vars_to_dims[name]), values[None])
            for name, values in zip(kept, drawn, strict=True)
        }
    )


def prior_like_posterior(prior: xr.Dataset, solution: Solution) -> xr.Dataset:
    """Add the derived variables. Only an oblique rotation is applied, since only it makes a Φ."""
    specification = solution.settings.specification
    orientation = solution.settings.orientation
    as_drawn = Symmetry(specification.n_factors)
    how = orientation if orientation.rotation in OBLIQUE else as_drawn
    if how == as_drawn and specification.structure is None:
        uncorrelated = unflat(prior, stack(prior).uncorrelated_loadings, FEATURE, FACTOR)
        prior = prior.assign({names.LOADINGS: uncorrelated}).drop_dims(FACTOR_PAIR, errors="ignore")
    prior = orient(prior, solution.table, specification, how, solution.optima.best)
    return renamed(prior, Naming.plain(specification.factors), solution.settings.naming)


def prior_predictive(
    prior: xr.Dataset, solution: Solution, draws: int, rng: np.random.Generator
) -> xr.Dataset:
    """Simulate a table like the fitted one from each of the first draws of the prior."""
    rows = solution.table.rows("The prior predictive")
    prior = prior.isel({DRAW: slice(draws)})
    limits.check_stored(prior.sizes[DRAW] * rows.size, "Ask for fewer draws.")
    x = np.array(list(stack_for(prior, solution.table.categories).simulations(len(rows), rng)))
    labels = {dim: prior[dim] for dim in (CHAIN, DRAW, FEATURE)} | {OBS: coordinate(rows.index)}
    return xr.Dataset({names.X: unflat(prior, x, OBS, FEATURE)}, labels)


def log_prior(solution: Solution) -> xr.Dataset:
    """Return each draw's log-density under each prior, on the standardised scale."""
    solution = solution.relabelled(None)
    specification = solution.settings.specification
    family = family_of(specification)
    own = solution.priors_at_draws()
    _check_known(own)
    with double_precision():
        priors = standard_priors(own, specification, len(solution.table.columns))
    model = _standardized(solution)
    draws = solution.stacked
    values = {
        names.NOISE_VARIANCE: np.array(
            [family.noise_unknown(each) for each in draws.noise_variance / model.scale**2]
        ),
        names.INTERCEPT: (draws.intercept - model.center) / model.scale,
    }
    densities = structure_of(specification).log_priors(
        draws.loadings / model.scale[:, None], draws.factor_correlation, own.get(names.LOADINGS)
    )
    continuous = None
    if isinstance(draws, OrdinalDraws):
        continuous = ~draws.categories.is_ordinal
        densities[names.THRESHOLDS] = thresholds.log_priors(
            draws.thresholds, draws.uncorrelated_loadings, draws.categories
        )
    for name, value in values.items():
        if name in solution.draws and (continuous is None or continuous.any()):
            densities[name] = log_densities(priors[name], value, continuous)
    labels = {dim: solution.draws[dim] for dim in (CHAIN, DRAW)}
    return xr.Dataset({k: unflat(solution.draws, v) for k, v in densities.items()}, labels)


def _standardized(solution: Solution) -> StandardizedModel:
    return model_class(solution.settings.specification).of(
        solution.table, solution.settings, solution.optima, {}
    )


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
