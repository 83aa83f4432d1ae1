"""Draws of the parameters with the gradient of their log-posterior, however x is observed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import xarray as xr

from loadstone.analytic.draws import Draws
from loadstone.analytic.estimation.families import Family, family_of
from loadstone.analytic.estimation.structures import structure_of
from loadstone.analytic.gaussian import gradient as exact
from loadstone.checks.structures import StructureChecks, structure_checks
from loadstone.core.arrays import Array
from loadstone.core.names import (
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

if TYPE_CHECKING:
    from loadstone.models.tensors import Tensor


@dataclass(frozen=True, eq=False)
class Target:
    """The posterior that some draws should follow."""

    table: Table
    specification: Specification
    priors: Mapping[str, "Tensor | None"]
    """The priors that are not the defaults: each a PyMC distribution, or None if it is unknown."""
    priors_in_data_units: bool
    """Whether those are for x itself. The default priors are always for standardised columns."""

    @property
    def family(self) -> Family:
        """The analytic half of the family."""
        return family_of(self.specification)

    @property
    def structure(self) -> StructureChecks:
        """The unknowns behind Λ and Φ."""
        return structure_checks(self.specification)


class Sampled(NamedTuple):
    """A sampler's draws of the parameters."""

    draws: xr.Dataset
    unknowns: Sequence[str]
    """Which of Λ, Ψ and μ were sampled, and not fixed."""
    divergences: int | None


def as_fitted(solution: Solution) -> tuple[Sampled, Target]:
    """Return a fit's draws and their target. Any relabelling of the factors is undone."""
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


def outside_the_model(draws: Draws, target: Target) -> Verdict | None:
    """Return a failure if some draws have parameters that the model rules out."""
    if draws.noise_variance.min() <= 0:
        return impossible(NOISE_VARIANCE)
    return target.structure.violation(draws)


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
    notes = [*notes, *notes_on_priors(found, own_priors)]
    skipped = [name for name, each in found.items() if each is None]
    unknowns = [_by_chain(each, shape) for each in found.values() if each]
    return replace(
        validate_gradients(unknowns, divergences, alpha, notes, watched), unchecked=tuple(skipped)
    )


def notes_on_priors(found: Mapping[str, object | None], own_priors: Collection[str]) -> list[str]:
    """Say which parameters could not be judged, and which only with PyMC's help."""
    notes = []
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
    return notes


def unknowns_of(
    name: str, draws: Draws, likelihood: exact.Gradient, target: Target
) -> Unknowns | None:
    """Return one parameter's draws with the log-posterior's gradient; None if that is unknown."""
    of_likelihood = _in_units_of_prior(name, draws, likelihood, target)
    if name in target.priors:
        return _with_own_prior(of_likelihood, target.priors[name])
    values = of_likelihood.values
    gradient = of_likelihood.gradient
    if name == LOADINGS:
        return _with_default_prior(of_likelihood, target.specification)
    if name == INTERCEPT:
        return replace(of_likelihood, gradient=gradient + exact.intercept_prior_gradient(values))
    by_log = gradient * values + target.family.noise_prior_gradient(values)
    return replace(of_likelihood, values=np.log(values), gradient=by_log)


def _in_units_of_prior(
    name: str, draws: Draws, likelihood: exact.Gradient, target: Target
) -> Unknowns:
    """Return one parameter's draws and the likelihood's gradient, on the scale of its prior."""
    family = target.family
    center, scale = units_of_priors(target.table, target.specification)
    if name in target.priors and target.priors_in_data_units:
        center = np.zeros_like(center)
        scale = np.ones_like(scale)
    labels = [f"column {listing([label])}" for label in target.table.columns]

    if name == LOADINGS:
        found = target.structure.loadings(draws, likelihood.loadings, labels)
        by_row = scale[:, None]
        return replace(found, values=found.values / by_row, gradient=found.gradient * by_row)
    if name == INTERCEPT:
        values = (draws.intercept - center) / scale
        strongest = np.linalg.svd(draws.loadings[-1] / scale[:, None], full_matrices=False).U[:, 0]
        return Unknowns(name, labels, values, likelihood.intercept * scale, strongest)
    values = family.pooled(draws.noise_variance / scale**2) / family.pooled(np.ones_like(scale))
    if values.shape[1] < len(labels):
        labels = ["every column"]
    return Unknowns(name, labels, values, family.pooled(likelihood.log_noise_variance) / values)


def _with_default_prior(loadings: Unknowns, specification: Specification) -> Unknowns:
    """Add the gradient of the loadings' default prior."""
    gradient = loadings.gradient.copy()
    for rows, factors in structure_of(specification).blocks(len(loadings.labels)):
        block = np.s_[:, rows[:, None], factors]
        gradient[block] += exact.loadings_prior_gradient(loadings.values[block])
    return replace(loadings, gradient=gradient)


def _with_own_prior(unknowns: Unknowns, prior: "Tensor | None") -> Unknowns | None:
    """Add the gradient of a user's prior, in unbounded coordinates. Return None if unknown."""
    if prior is None:
        return None
    from loadstone.models.priors.densities import add_prior_gradient  # Default priors need no PyMC.

    some_fixed = unknowns.free is not None
    unbounded = add_prior_gradient(prior, unknowns.values, unknowns.gradient, some_fixed)
    if unbounded is None:
        return None
    values, gradient = unbounded
    if unknowns.free is not None:  # A zero may lie outside the prior's bounds.
        free = np.transpose([np.isin(range(values.shape[1]), r) for r in unknowns.free.values()])
        values, gradient = np.where(free, values, 0), np.where(free, gradient, 0)
    return replace(unknowns, values=values, gradient=gradient)


def _by_chain(unknowns: Unknowns, shape: tuple[int, int]) -> Unknowns:
    full = (*shape, *unknowns.values.shape[1:])
    return replace(
        unknowns, values=unknowns.values.reshape(full), gradient=unknowns.gradient.reshape(full)
    )
