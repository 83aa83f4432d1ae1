"""A fit's priors, as ArviZ's groups: their draws, their predictions and their density."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from loadstone.analytic.rotation import OBLIQUE
from loadstone.core import limits, names
from loadstone.core.errors import InputError
from loadstone.core.names import CHAIN, DRAW, FACTOR, FACTOR_PAIR, FEATURE, OBS
from loadstone.core.settings import Naming
from loadstone.core.specification import Specification
from loadstone.core.symmetry import Symmetry
from loadstone.core.wording import listing
from loadstone.inference.alignment.orientation import orient, renamed
from loadstone.inference.draws import flat, stack, stack_model, unflat
from loadstone.inference.posterior.standardized import in_data_units, standard_block
from loadstone.inference.solution import Solution
from loadstone.inference.units import units_of_priors
from loadstone.judges.sources import PARAMETERS
from loadstone.models.blocks import Units
from loadstone.models.evaluation import dims_of, draw_forward
from loadstone.models.priors.own import Priors, stands_alone
from loadstone.models.priors.structures import structure_of
from loadstone.models.tensors import Tensor, double_precision
from loadstone.tables.frames import coordinate


def prior_draws(solution: Solution, draws: int, rng: np.random.Generator) -> xr.Dataset:
    """Draw the parameters from their priors, in the data's units and with the same variables."""
    if solution.settings.priors and not solution.priors:
        raise InputError("A file holds no replaced priors, so they cannot be drawn from.")
    specification = solution.settings.specification
    columns = list(solution.table.columns)
    limits.check_chains(1, draws, len(columns) * specification.n_factors)
    standard = standard_prior_draws(specification, columns, solution.priors, draws, rng)
    prior = in_data_units(standard, Units(*units_of_priors(solution.table, specification)))
    labels = {CHAIN: [0], DRAW: np.arange(draws), FEATURE: coordinate(solution.table.columns)}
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
    block = standard_block(specification, columns, priors)
    variables = [block[name] for name in PARAMETERS if name in block.roles]
    with double_precision():
        drawn = draw_forward(variables, draws, rng)
    return xr.Dataset(
        {
            variable.name: ((CHAIN, DRAW, *dims_of(block.model, variable)), values[None])
            for variable, values in zip(variables, drawn, strict=True)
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
    stacked = stack_model(prior, solution.settings.specification)
    x = np.array(list(stacked.simulations(len(rows), rng)))
    labels = {dim: prior[dim] for dim in (CHAIN, DRAW, FEATURE)} | {OBS: coordinate(rows.index)}
    return xr.Dataset({names.X: unflat(prior, x, OBS, FEATURE)}, labels)


def log_prior(solution: Solution) -> xr.Dataset:
    """Return each draw's log-density under each prior, on the standardised scale."""
    solution = solution.relabelled(None)
    specification = solution.settings.specification
    own = _known(solution.priors_at_draws())
    center, scale = units_of_priors(solution.table, specification)
    stacked = stack(solution.draws)
    draws = {
        names.LOADINGS: stacked.loadings / scale[:, None],
        names.NOISE_VARIANCE: stacked.noise_variance / scale**2,
        names.INTERCEPT: (stacked.intercept - center) / scale,
        names.FACTOR_CORRELATION: stacked.factor_correlation,
    }
    if names.THRESHOLDS in solution.draws:
        draws[names.THRESHOLDS] = flat(solution.draws, names.THRESHOLDS, names.THRESHOLD)

    block = standard_block(specification, list(solution.table.columns), own)
    densities = structure_of(specification).log_priors(
        draws[names.LOADINGS], stacked.factor_correlation, own.get(names.LOADINGS)
    )
    densities |= block.observation.log_priors(block, draws)
    reported = {k: unflat(solution.draws, v) for k, v in densities.items() if k in solution.draws}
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
