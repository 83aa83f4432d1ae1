"""Check draws of the parameters against the exact gradient of their log-posterior."""

from collections.abc import Sequence

import numpy as np

from loadstone.analytic.draws import Draws
from loadstone.analytic.gaussian import gradient as exact
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.checks.parameters import (
    Sampled,
    Target,
    judge_unknowns,
    outside_the_model,
    unknowns_of,
)
from loadstone.core.arrays import Array
from loadstone.core.names import CHAIN, DRAW
from loadstone.core.threads import single_threaded
from loadstone.inference.draws import stack
from loadstone.judges.verdict import Verdict


def check_draws(
    sampled: Sampled,
    target: Target,
    alpha: float,
    rng: np.random.Generator,
    notes: Sequence[str] = (),
) -> Verdict:
    """Judge each sampled parameter, given the others. This needs no random numbers."""
    draws, unknowns, divergences = sampled
    stacked = stack(draws)
    if (broken := outside_the_model(stacked, target)) is not None:
        return broken
    with single_threaded():
        likelihood = _likelihood_gradient(stacked, target)
        found = {name: unknowns_of(name, stacked, likelihood, target) for name in unknowns}
        if unknowns:
            found |= target.structure.correlations(stacked, likelihood.loadings)
        shape = draws.sizes[CHAIN], draws.sizes[DRAW]
        return judge_unknowns(found, shape, target.priors, divergences, alpha, notes)


def quantities(draws: Draws) -> dict[str, Array]:
    """Return what calibration ranks of the parameters other than Λ and Φ."""
    return {"a noise variance": draws.noise_variance[:, 0], "an intercept": draws.intercept[:, 0]}


def _likelihood_gradient(draws: ParameterDraws, target: Target) -> exact.Gradient:
    statistics = target.table.statistics
    if target.table.has_means:
        return exact.likelihood_gradient(draws, statistics)
    prior_sd = target.family.scale(statistics.variance)
    return exact.likelihood_gradient_without_intercept(draws, statistics.complete, prior_sd)
