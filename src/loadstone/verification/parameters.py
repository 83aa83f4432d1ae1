"""Check draws of the parameters against the exact gradient of their log-posterior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from loadstone.analytic import gradient as exact
from loadstone.analytic.families import Family
from loadstone.analytic.parameter_draws import ParameterDraws
from loadstone.core.names import CHAIN, DRAW, INTERCEPT, LOADINGS, NOISE_VARIANCE
from loadstone.core.threads import single_threaded
from loadstone.core.wording import listing
from loadstone.inference.draws import stack
from loadstone.tables.table import Table
from loadstone.validation.stein import Unknowns, impossible, validate_gradients
from loadstone.validation.verdict import Verdict


@dataclass(frozen=True, eq=False)
class Target:
    """The posterior that some draws should follow."""

    table: Table
    family: Family
    priors: Mapping[str, Any]
    """The priors that are not the defaults: each a PyMC distribution, or None if it is unknown."""
    priors_in_data_units: bool
    """Whether those are for x itself. The default priors are always for standardised columns."""


def check_draws(
    draws: xr.Dataset,
    sampled: Sequence[str],
    target: Target,
    divergences: int | None,
    alpha: float,
    notes: Sequence[str] = (),
) -> Verdict:
    """Judge the `sampled` parameters, each given the others."""
    stacked = stack(draws)
    if stacked.noise_variance.min() <= 0:
        return impossible(NOISE_VARIANCE)
    with single_threaded():
        likelihood = _likelihood_gradient(stacked, target)
        found = {name: _unknowns(name, stacked, likelihood, target) for name in sampled}
        shape = draws.sizes[CHAIN], draws.sizes[DRAW]
        unknowns = [_by_chain(each, shape) for each in found.values() if each]
        notes = list(notes)
        if skipped := [name for name, each in found.items() if each is None]:
            notes.append(
                f"The draws of {listing(skipped)} were not judged themselves, since the gradient "
                "of their prior is not known here. The others were judged given them."
            )
        if from_pymc := [name for name in sampled if found[name] and name in target.priors]:
            notes.append(
                f"The gradient of the prior of {listing(from_pymc)} came from PyMC, so there only "
                "the likelihood's side of the check is independent."
            )
        verdict = validate_gradients(unknowns, divergences, alpha, notes)
    return replace(verdict, unchecked=tuple(skipped))


def _likelihood_gradient(draws: ParameterDraws, target: Target) -> exact.Gradient:
    statistics = target.table.statistics
    if target.table.has_means:
        return exact.likelihood_gradient(draws, statistics)
    prior_sd = target.family.scale(statistics.variance)
    return exact.likelihood_gradient_without_intercept(draws, statistics.complete, prior_sd)


def _unknowns(
    name: str, draws: ParameterDraws, likelihood: exact.Gradient, target: Target
) -> Unknowns | None:
    """Return one parameter's draws with the log-posterior's gradient; None if that is unknown."""
    of_likelihood = _in_units_of_prior(name, draws, likelihood, target)
    if name in target.priors:
        return _with_own_prior(of_likelihood, target.priors[name])
    values = of_likelihood.values
    gradient = of_likelihood.gradient
    if name == LOADINGS:
        return replace(of_likelihood, gradient=gradient + exact.loadings_prior_gradient(values))
    if name == INTERCEPT:
        return replace(of_likelihood, gradient=gradient + exact.intercept_prior_gradient(values))
    by_log = gradient * values + target.family.noise_prior_gradient(values)
    return replace(of_likelihood, values=np.log(values), gradient=by_log)


def _in_units_of_prior(
    name: str, draws: ParameterDraws, likelihood: exact.Gradient, target: Target
) -> Unknowns:
    """Return one parameter's draws and the likelihood's gradient, on the scale of its prior."""
    statistics = target.table.statistics
    family = target.family
    center = statistics.mean
    scale = family.scale(statistics.variance)
    if name in target.priors and target.priors_in_data_units:
        center = np.zeros_like(center)
        scale = np.ones_like(scale)
    labels = [f"column {listing([label])}" for label in target.table.columns]

    if name == LOADINGS:
        values = draws.uncorrelated_loadings / scale[:, None]
        return Unknowns(name, labels, values, likelihood.loadings * scale[:, None])
    if name == INTERCEPT:
        values = (draws.intercept - center) / scale
        strongest = np.linalg.svd(draws.loadings[-1] / scale[:, None], full_matrices=False).U[:, 0]
        return Unknowns(name, labels, values, likelihood.intercept * scale, strongest)
    values = family.pooled(draws.noise_variance / scale**2) / family.pooled(np.ones_like(scale))
    if values.shape[1] < len(labels):
        labels = ["every column"]
    return Unknowns(name, labels, values, family.pooled(likelihood.log_noise_variance) / values)


def _with_own_prior(unknowns: Unknowns, prior: Any) -> Unknowns | None:
    if prior is None:
        return None
    from loadstone.models.prior_gradient import add_prior_gradient  # Default priors need no PyMC.

    unbounded = add_prior_gradient(prior, unknowns.values, unknowns.gradient)
    if unbounded is None:
        return None
    values, gradient = unbounded
    return replace(unknowns, values=values, gradient=gradient)


def _by_chain(unknowns: Unknowns, shape: tuple[int, int]) -> Unknowns:
    full = (*shape, *unknowns.values.shape[1:])
    return replace(
        unknowns, values=unknowns.values.reshape(full), gradient=unknowns.gradient.reshape(full)
    )
