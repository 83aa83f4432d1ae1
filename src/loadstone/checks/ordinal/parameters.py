"""Check an ordinal model's draws of the parameters, against the gradient with z integrated out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from loadstone.analytic.draws import Draws
from loadstone.analytic.gaussian.gradient import Gradient
from loadstone.analytic.ordinal.draws import ROUGH, OrdinalDraws
from loadstone.analytic.ordinal.gradient import (
    likelihood_gradient,
    thresholds_prior_gradient,
    unbounded_thresholds,
)
from loadstone.analytic.patterns import Mask
from loadstone.checks.parameters import (
    Sampled,
    Target,
    judge_unknowns,
    outside_the_model,
    unknowns_of,
)
from loadstone.core.arrays import Array
from loadstone.core.names import CHAIN, DRAW, INTERCEPT, LOADINGS, NOISE_VARIANCE, THRESHOLDS
from loadstone.core.specification import Specification
from loadstone.core.threads import single_threaded
from loadstone.inference.draws import stack_model
from loadstone.judges.series import LEAST_DRAWS
from loadstone.judges.stein import Unknowns, impossible
from loadstone.judges.verdict import Verdict

_WORK = 2e6  # cells × draws


def check_draws(
    sampled: Sampled,
    target: Target,
    alpha: float,
    rng: np.random.Generator,
    notes: Sequence[str] = (),
) -> Verdict:
    """Judge every parameter. The gradient is costly, so in a large table the draws are thinned."""
    draws, _, divergences = sampled
    x = target.table.rows("An ordinal model").to_numpy()
    whole = stack_ordinal(draws, target.specification)
    categories = whole.categories
    if (broken := outside_the_ordinal_model(whole, target)) is not None:
        return broken
    some = thinned(draws, _WORK / x.size)
    stacked = stack_ordinal(some, target.specification)
    with single_threaded():
        gradient = likelihood_gradient(stacked, x, ROUGH, rng)
    prior_in_loadings, prior_in_thresholds = thresholds_prior_gradient(stacked)
    by_loadings = gradient.loadings + prior_in_loadings
    by_thresholds = gradient.thresholds + prior_in_thresholds
    gaussian = Gradient(by_loadings, gradient.log_noise_variance, gradient.intercept)

    found = {LOADINGS: unknowns_of(LOADINGS, stacked, gaussian, target)}
    labels = [f"'{label}'" for label in categories.threshold_labels]
    unbounded = unbounded_thresholds(stacked.thresholds, by_thresholds, categories)
    found[THRESHOLDS] = Unknowns(THRESHOLDS, labels, *unbounded)
    if not categories.is_ordinal.all():
        for name in (NOISE_VARIANCE, INTERCEPT):
            of_all = unknowns_of(name, stacked, gaussian, target)
            found[name] = of_all and _entries(of_all, ~categories.is_ordinal)
    found |= target.structure.correlations(stacked, by_loadings)
    note = f"The gradient was integrated over z, with {ROUGH.size} random points a row."
    if len(stacked) < len(whole):
        note += f" That took {len(stacked):,} of the {len(whole):,} draws, evenly spaced."
    shape = some.sizes[CHAIN], some.sizes[DRAW]
    watched = _watched(whole).reshape(shape[0], draws.sizes[DRAW], -1)
    return judge_unknowns(found, shape, target.priors, divergences, alpha, [note, *notes], watched)


def quantities(draws: Draws) -> dict[str, Array]:
    """Return what calibration ranks of the parameters other than Λ and Φ."""
    assert isinstance(draws, OrdinalDraws)
    found = {
        "the first threshold": draws.thresholds[:, 0],
        "the last threshold": draws.thresholds[:, -1],
    }
    if len(continuous := np.flatnonzero(~draws.categories.is_ordinal)):
        found["a noise variance"] = draws.noise_variance[:, continuous[0]]
        found["an intercept"] = draws.intercept[:, continuous[0]]
    return found


def stack_ordinal(draws: xr.Dataset, specification: Specification) -> OrdinalDraws:
    """Stack the draws of an ordinal model, with its link."""
    stacked = stack_model(draws, specification)
    assert isinstance(stacked, OrdinalDraws)
    return stacked


def thinned(draws: xr.Dataset, affordable: float) -> xr.Dataset:
    """Return about as many draws as are affordable, and never too few to judge."""
    count = draws.sizes[CHAIN] * draws.sizes[DRAW]
    step = max(int(count / max(affordable, LEAST_DRAWS)), 1)
    return draws.isel({DRAW: slice(None, None, step)})


def outside_the_ordinal_model(draws: OrdinalDraws, target: Target) -> Verdict | None:
    """Return a failure if some draws have parameters that an ordinal model rules out."""
    is_ordinal = draws.categories.is_ordinal
    if (draws.noise_variance[:, is_ordinal] != 1).any():
        return impossible(NOISE_VARIANCE)
    if draws.intercept[:, is_ordinal].any():
        return impossible(INTERCEPT)
    if (np.diff(draws.categories.by_column(draws.thresholds, np.nan)) <= 0).any():
        return impossible(THRESHOLDS)
    return outside_the_model(draws, target)


def _entries(unknowns: Unknowns, kept: Mask) -> Unknowns:
    along = unknowns.correlated_along
    return replace(
        unknowns,
        labels=[label for label, is_kept in zip(unknowns.labels, kept, strict=True) if is_kept],
        values=unknowns.values[:, kept],
        gradient=unknowns.gradient[:, kept],
        correlated_along=None if along is None else along[kept],
    )


def _watched(draws: OrdinalDraws) -> Array:
    """Return quantities that show how the chains mix, and that no rotation changes."""
    return np.hstack([draws.noise_variance / draws.implied_variance, draws.thresholds])
