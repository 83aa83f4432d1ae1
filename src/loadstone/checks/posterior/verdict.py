"""The verdict on any sampler's draws of any continuous PyMC model."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from loadstone.checks.posterior.alignment import folds_of
from loadstone.checks.posterior.declared import Declared
from loadstone.checks.posterior.draws import FlawedDraws, ModelDraws
from loadstone.checks.posterior.edges import has_edge
from loadstone.core.arguments import as_probability
from loadstone.core.errors import InputError
from loadstone.core.names import CHAIN, DRAW
from loadstone.core.threads import single_threaded
from loadstone.core.wording import counted
from loadstone.judges.posterior import SUBJECT, judge_posterior
from loadstone.judges.sources import count_divergences, groups_of
from loadstone.judges.verdict import Verdict

_LIMIT = "A pass cannot show that no mode was missed, nor that the model is the one you meant."
_SUSPECTS = 3
_DRAWS_NEAR_EDGES = 100


def validate_posterior(
    draws: xr.DataTree | xr.Dataset | Mapping[str, ArrayLike],
    model: pm.Model | None = None,
    *,
    alpha: float = 0.01,
) -> Verdict:
    """Test whether draws follow the posterior of a PyMC model, by Stein's identity.

    Under right draws, certain statistics of the gradient of the model's log-density have mean zero.
    They see each unknown's location, spread, skew and dependence on the others, and they need no
    new sampling. They cannot see a mode that no chain visited, or a mistake in the model itself.

    Parameters
    ----------
    draws : DataTree, Dataset or dict of arrays
        From any sampler or approximation: each free variable on its own scale, with the dimensions
        (chain, draw, ...). Any deterministics are compared with the model's. The draws may have
        been aligned along the dimension "factor". They are read a few at a time.
    model : pymc.Model, optional
        With the data that were fitted. By default, the model that is open.
    alpha : float
        The most that a right sampler should risk failing.

    Returns
    -------
    Verdict
        With a part for each free variable. It is inconclusive if the draws are too few, mix poorly
        or diverged, or if the gradient's tails are too heavy.

    Raises
    ------
    InputError
        If the model has a discrete unknown, or its density has a hard edge or a jump that bears on
        the verdict.
    """
    alpha = as_probability(alpha, "alpha")
    if not isinstance(draws, xr.DataTree | xr.Dataset | Mapping):
        raise InputError(
            f"draws must be a DataTree, a Dataset or a dict of arrays, not {type(draws).__name__}. "
            "To check a Fit, call its own validate()."
        )
    model = pm.Model.get_context(error_if_none=False) if model is None else model
    if not isinstance(model, pm.Model):
        raise InputError(
            f"model must be the PyMC model that was sampled, not {type(model).__name__}."
        )
    groups = groups_of(draws)
    posterior = groups["posterior"]
    calls = posterior.sizes.get(CHAIN, 1) * posterior.sizes.get(DRAW, 1)
    declared = Declared(model.root, posterior.data_vars, calls)
    return check_draws(groups, declared, alpha)


def check_draws(groups: Mapping[str, xr.Dataset], declared: Declared, alpha: float) -> Verdict:
    """Judge a sampler's groups against a model that is ready to be evaluated."""
    draws = ModelDraws(groups["posterior"], declared)
    try:
        with single_threaded():
            folds = folds_of(draws)
            verdict = judge_posterior(
                draws.read, draws.shape, draws.variables, folds, count_divergences(groups), alpha
            )
    except FlawedDraws as flaw:
        return Verdict(SUBJECT, flaw.status, (flaw.finding,))
    notes = list(verdict.notes)
    if folds:
        notes.append("The model has a symmetry, so how the factors were aligned plays no part.")
    if lost := len(draws.without_gradient):
        notes.append(f"The gradient was not finite in {counted(lost, 'draw')}, left out for that.")
    if verdict.passed:
        notes.append(_LIMIT)
    elif verdict.evidence:
        _refuse_edges(draws, verdict.evidence["score"].to_numpy())
    return replace(verdict, notes=tuple(notes), unchecked=tuple(draws.unchecked))


def _refuse_edges(draws: ModelDraws, scores: np.ndarray) -> None:
    """Look for an edge along the unknowns that fared worst, since it would fail right draws too."""
    step = -(-draws.shape[1] // _DRAWS_NEAR_EDGES)
    positions = draws.declared.positions(draws.values(0, slice(None, None, step)))
    for place in np.argsort(-np.abs(scores).max(axis=0))[:_SUSPECTS]:
        if has_edge(draws.declared, positions, place):
            raise InputError(
                f"The model's density has a hard edge or a jump along '{draws.name_at(place)}', "
                "near the draws, and the check needs a smooth one. State a bound in the variable's "
                "own prior, where PyMC's transform removes it, and not by a Potential or through "
                "the support of the data."
            )
