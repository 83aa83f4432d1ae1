"""Draws of the parameters with the gradient of their log-posterior, however x is observed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from loadstone.analytic.estimation.families import Family, family_of
from loadstone.analytic.gaussian import gradient as exact
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.checks import factor_unknowns
from loadstone.core.arrays import Array
from loadstone.core.names import (
    FACTOR_CORRELATION,
    INTERCEPT,
    LOADINGS,
    NOISE_VARIANCE,
)
from loadstone.core.specification import Specification
from loadstone.core.wording import listing
from loadstone.inference.solution import Solution
from loadstone.inference.units import units_of_priors
from loadstone.judges.stein import Unknowns, impossible, validate_gradients
from loadstone.judges.verdict import Verdict
from loadstone.tables.table import Table


@dataclass(frozen=True, eq=False)
class Target:
    """The posterior that some draws should follow."""

    table: Table
    specification: Specification
    priors: Mapping[str, object]
    """The priors that are not the defaults: each a PyMC distribution, or None if it is unknown."""
    priors_in_data_units: bool
    """Whether those are for x itself. The default priors are always for standardised columns."""

    @property
    def family(self) -> Family:
        """The analytic half of the family."""
        return family_of(self.specification)


class Sampled(NamedTuple):
    """A sampler's draws of the parameters."""

    draws: xr.Dataset
    unknowns: Sequence[str]
    """Which of Λ, Ψ and μ were sampled, and not fixed."""
    divergences: int | None


def as_fitted(solution: Solution) -> tuple[Sampled, Target]:
    """Return a fit's draws and their target, with the factors as the priors know them."""
    solution = solution.relabelled(None)
    assert solution.convergence is not None
    priors = solution.priors_at_draws()
    unknowns = [LOADINGS, NOISE_VARIANCE]
    if solution.table.has_means:
        unknowns.append(INTERCEPT)
    elif INTERCEPT in priors:
        unknowns = []  # Only the default prior of μ can be integrated out.
    sampled = Sampled(solution.draws, unknowns, solution.convergence.divergences)
    specification = solution.settings.specification
    return sampled, Target(solution.table, specification, priors, priors_in_data_units=False)


def outside_the_model(draws: ParameterDraws, specification: Specification) -> Verdict | None:
    """Return a failure if some draws have a noise variance or a structure that cannot be."""
    if draws.noise_variance.min() <= 0:
        return impossible(NOISE_VARIANCE)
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
