"""Check draws of the parameters against the exact gradient of their log-posterior."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from loadstone.analytic.estimation.families import Family, family_of
from loadstone.analytic.estimation.structures import structure_of
from loadstone.analytic.gaussian import gradient as exact
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.checks import factor_unknowns
from loadstone.core.arrays import Array
from loadstone.core.names import (
    CHAIN,
    DRAW,
    FACTOR_CORRELATION,
    INTERCEPT,
    LOADINGS,
    NOISE_VARIANCE,
)
from loadstone.core.specification import Specification
from loadstone.core.threads import single_threaded
from loadstone.core.wording import listing
from loadstone.inference.draws import stack
from loadstone.inference.units import units_of_priors
from loadstone.judges.stein import Unknowns, impossible, validate_gradients
from loadstone.judges.verdict import Verdict
from loadstone.tables.table import Table


@dataclass(frozen=True, eq=False)
class Target:
    """The posterior that some draws should follow."""

    table: Table
    specification: Specification
    priors: Mapping[str, Any]
    """The priors that are not the defaults: each a PyMC distribution, or None if it is unknown."""
    priors_in_data_units: bool
    """Whether those are for x itself. The default priors are always for standardised columns."""

    @property
    def family(self) -> Family:
        """The analytic half of the family."""
        return family_of(self.specification)


def check_draws(
    draws: xr.Dataset,
    sampled: Sequence[str],
    target: Target,
    divergences: int | None,
    alpha: float,
    notes: Sequence[str] = (),
) -> Verdict:
    """Judge the `sampled` parameters, each given the others; and Φ, if the structure has one."""
    stacked = stack(draws)
    if stacked.noise_variance.min() <= 0:
        return impossible(NOISE_VARIANCE)
    if (broken := broken_structure(stacked, target.specification)) is not None:
        return broken
    with single_threaded():
        likelihood = _likelihood_gradient(stacked, target)
        found = {name: unknowns_of(name, stacked, likelihood, target) for name in sampled}
        if sampled and structure_of(target.specification).correlated:
            found[FACTOR_CORRELATION] = factor_unknowns.of_correlations(
                stacked, likelihood.loadings, target.specification
            )
        shape = draws.sizes[CHAIN], draws.sizes[DRAW]
        return judge_unknowns(found, shape, target.priors, divergences, alpha, notes)


def broken_structure(draws: ParameterDraws, specification: Specification) -> Verdict | None:
    """Return a failure if some draws are not of the structure at all."""
    if (structure := specification.structure) is None:
        return None
    if draws.loadings[:, ~structure.free].any():
        return impossible(LOADINGS)
    smallest = np.linalg.eigvalsh(draws.factor_correlation).min()
    if smallest <= 0 or (not structure.correlated and smallest < 1 - 1e-12):
        return impossible(FACTOR_CORRELATION)
    return None


def judge_unknowns(
    found: Mapping[str, Unknowns | None],
    shape: tuple[int, int],
    own_priors: Collection[str],
    divergences: int | None,
    alpha: float,
    notes: Sequence[str],
    watched: Array | None = None,
) -> Verdict:
    """Judge each parameter whose gradient is known, and name the others."""
    notes = list(notes)
    if skipped := [name for name, each in found.items() if each is None]:
        notes.append(
            f"The draws of {listing(skipped)} were not judged themselves, since the gradient "
            "of their prior is not known here. The others were judged given them."
        )
    if from_pymc := [name for name, each in found.items() if each and name in own_priors]:
        notes.append(
            f"The gradient of the prior of {listing(from_pymc)} came from PyMC, so there only "
            "the likelihood's side of the check is independent."
        )
    unknowns = [_by_chain(each, shape) for each in found.values() if each]
    return replace(
        validate_gradients(unknowns, divergences, alpha, notes, watched), unchecked=tuple(skipped)
    )


def _likelihood_gradient(draws: ParameterDraws, target: Target) -> exact.Gradient:
    statistics = target.table.statistics
    if target.table.has_means:
        return exact.likelihood_gradient(draws, statistics)
    prior_sd = target.family.scale(statistics.variance)
    return exact.likelihood_gradient_without_intercept(draws, statistics.complete, prior_sd)


def unknowns_of(
    name: str, draws: ParameterDraws, likelihood: exact.Gradient, target: Target
) -> Unknowns | None:
    """Return one parameter's draws with the log-posterior's gradient; None if that is unknown."""
    of_likelihood = _in_units_of_prior(name, draws, likelihood, target)
    if name in target.priors:
        return factor_unknowns.with_own_prior(of_likelihood, target.priors[name])
    values = of_likelihood.values
    gradient = of_likelihood.gradient
    if name == LOADINGS:
        return factor_unknowns.with_default_prior(of_likelihood, target.specification)
    if name == INTERCEPT:
        return replace(of_likelihood, gradient=gradient + exact.intercept_prior_gradient(values))
    by_log = gradient * values + target.family.noise_prior_gradient(values)
    return replace(of_likelihood, values=np.log(values), gradient=by_log)


def _in_units_of_prior(
    name: str, draws: ParameterDraws, likelihood: exact.Gradient, target: Target
) -> Unknowns:
    """Return one parameter's draws and the likelihood's gradient, on the scale of its prior."""
    family = target.family
    center, scale = units_of_priors(target.table, target.specification)
    if name in target.priors and target.priors_in_data_units:
        center = np.zeros_like(center)
        scale = np.ones_like(scale)
    labels = [f"column {listing([label])}" for label in target.table.columns]

    if name == LOADINGS:
        specification = target.specification
        return factor_unknowns.of_loadings(draws, likelihood.loadings, scale, specification, labels)
    if name == INTERCEPT:
        values = (draws.intercept - center) / scale
        strongest = np.linalg.svd(draws.loadings[-1] / scale[:, None], full_matrices=False).U[:, 0]
        return Unknowns(name, labels, values, likelihood.intercept * scale, strongest)
    values = family.pooled(draws.noise_variance / scale**2) / family.pooled(np.ones_like(scale))
    if values.shape[1] < len(labels):
        labels = ["every column"]
    return Unknowns(name, labels, values, family.pooled(likelihood.log_noise_variance) / values)


def _by_chain(unknowns: Unknowns, shape: tuple[int, int]) -> Unknowns:
    full = (*shape, *unknowns.values.shape[1:])
    return replace(
        unknowns, values=unknowns.values.reshape(full), gradient=unknowns.gradient.reshape(full)
    )
