"""Simulation-based calibration of the sampling in `fit`, or of a user's own."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from loadstone import analytic
from loadstone.analytic.parameter_draws import ParameterDraws
from loadstone.core import limits, names
from loadstone.core.arguments import Seed, as_count, as_probability
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.progress import Stages, showing
from loadstone.core.settings import Orientation, Sampling, Settings, as_seed
from loadstone.core.specification import Specification
from loadstone.core.structure import Listing, Structure, check_arguments
from loadstone.core.symmetry import SIGNS
from loadstone.core.threads import single_threaded
from loadstone.core.wording import counted
from loadstone.inference.draws import stack
from loadstone.inference.optima import find_optima
from loadstone.inference.posterior import sample_posterior
from loadstone.inference.prior_groups import standard_prior_draws
from loadstone.inference.standardized import StandardizedModel
from loadstone.models.families import family_of
from loadstone.models.priors import Priors, checked_priors
from loadstone.tables.intake import as_table
from loadstone.validation.parameter_draws import collect_parameters
from loadstone.validation.ranks import validate_ranks
from loadstone.validation.series import doubts_of
from loadstone.validation.sources import AnyDraws, count_divergences, groups_of
from loadstone.validation.verdict import Verdict

# No rotation changes any of these.
_QUANTITIES = (
    "the log-likelihood",
    "the strongest factor",
    "the weakest factor",
    "a variance",
    "a covariance",
    "a noise variance",
    "an intercept",
)
# No change of sign changes these. The second is there only if the factors correlate.
_OF_A_STRUCTURE = ("the size of a loading", "the size of a factor correlation")
_MOST_UNCONVERGED = 0.2

type Sampler = Callable[[Array, int], AnyDraws]


def calibrate(
    model: str = "fa",
    n_factors: int = 2,
    *,
    structure: Listing | None = None,
    correlated: bool | None = None,
    n_rows: int = 25,
    n_features: int = 6,
    runs: int = 200,
    priors: Mapping[str, Any] | None = None,
    draws: int = 500,
    alpha: float = 0.01,
    seed: Seed = 0,
    sampler: Sampler | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Verdict:
    """Test the posterior of the parameters, gauge and starts included.

    Each run draws parameters from the prior, simulates a table, and fits it as `fit` would, except
    that it does not standardise. If the posterior is right, the true values rank uniformly among
    the draws. The model is compiled once.

    Parameters
    ----------
    model : {"fa", "ppca"}
    n_factors, n_rows, n_features : int
        The size of each table. An error in a prior or a Jacobian shows only when rows are few.
    structure, correlated
        As for `fit`, with the columns numbered from 0. They then give n_factors and n_features.
    runs : int
    priors : dict, optional
        As for `fit`.
    draws : int
        In each of 4 chains.
    alpha : float
        The most that a right posterior should risk failing.
    seed : int, optional
    sampler : callable, optional
        Your own, to test in place of `fit`'s. ``sampler(x, seed)`` returns draws in any form that
        `validate_parameters` takes. The tables come from `priors`, so give those that it assumes.
    executor : concurrent.futures.Executor, optional
        Runs the fits, with the same result. A Dask client's ``get_executor()`` serves.
    progress : bool, optional
        Whether to show a progress bar. By default, only in a terminal.
    """
    q = as_count(n_factors, "n_factors")
    p = as_count(n_features, "n_features", least=2)
    n_rows = as_count(n_rows, "n_rows", least=3)
    alpha = as_probability(alpha, "alpha")
    limits.check_repetitions(as_count(runs, "runs"), "runs")
    specification = Specification(model, q)
    check_arguments(structure, None, correlated)
    if structure is not None:
        p = len({str(column) for columns in structure.values() for column in columns})
        listed = Structure.of(structure, range(p), correlated)
        q = len(listed.factors)
        specification = Specification(model, q, structure=listed)
    orientation = Orientation(SIGNS) if specification.structure else Orientation()
    sampling = Sampling.checked(draws=draws)
    settings = Settings(specification, "nuts", as_seed(seed), orientation, sampling)
    priors = checked_priors(priors, family_of(specification), p, q)

    rng = np.random.default_rng(settings.seed)
    truths = list(stack(standard_prior_draws(specification, range(p), priors, runs, rng)))
    seeds = rng.integers(2**32, size=runs).tolist()
    run = partial(_run, sampler or partial(_as_fit_does, settings, priors), specification, n_rows)
    with showing(progress) as stages, single_threaded():
        results = executor.map(run, truths, seeds) if executor else map(run, truths, seeds)
        tracked = stages.track(results, "Fitting simulated tables", runs)
        ranks, converged = zip(*tracked, strict=True)
    # Dropping the runs that did not converge would itself bias the ranks.
    unconverged = runs - sum(converged)
    note = (
        f"{counted(runs, 'table')} of {n_rows} × {p}, with {counted(q, 'factor')}; "
        f"{unconverged} fits did not converge, and were kept. alpha is {alpha:g}."
    )
    doubts = []
    if unconverged > _MOST_UNCONVERGED * runs:
        doubts.append(
            f"{unconverged} of {runs} fits did not converge. Use more draws or more rows."
        )
    quantities = (_QUANTITIES + _OF_A_STRUCTURE)[: len(ranks[0])]
    return validate_ranks(np.array(ranks), quantities, alpha, doubts, [note])


def _as_fit_does(settings: Settings, priors: Priors, x: Array, seed: int) -> xr.DataTree:
    table = as_table(x)
    optima = find_optima(table, settings.specification)
    settings = replace(settings, seed=seed)
    model = StandardizedModel.of(table, settings, optima, priors, standardize=False)
    posterior = sample_posterior(model, Stages())
    groups = {"posterior": posterior.draws, "sample_stats": posterior.sample_stats}
    return xr.DataTree.from_dict(groups)


def _run(
    sampler: Sampler,
    specification: Specification,
    n_rows: int,
    truth: analytic.Parameters,
    seed: int,
) -> tuple[Array, bool]:
    """Return the true values' ranks among the draws, and whether those mixed well enough."""
    rng = np.random.default_rng([seed, 1])
    x = analytic.simulate(truth, n_rows, seed=rng).x
    groups = groups_of(sampler(x.copy(), seed))
    draws, _ = collect_parameters(groups, {})
    if (shape := draws[names.LOADINGS].shape[2:]) != truth.loadings.shape:
        raise InputError(f"The sampler's loadings have shape {shape}, not {truth.loadings.shape}.")
    true = _quantities(ParameterDraws.of(truth), specification, x)
    drawn = _quantities(stack(draws), specification, x)
    ranks = (np.sum(drawn < true, axis=0) + rng.random(true.size)) / (len(drawn) + 1)
    by_chain = drawn.reshape(draws.sizes[names.CHAIN], -1, true.size)
    return ranks, not doubts_of(by_chain, count_divergences(groups))


def _quantities(draws: ParameterDraws, specification: Specification, x: Array) -> Array:
    loadings = draws.uncorrelated_loadings
    noise = draws.noise_variance
    strengths = np.linalg.svd(loadings / np.sqrt(noise)[:, :, None], compute_uv=False)
    own = []
    if structure := specification.structure:
        own.append(np.abs(draws.loadings[:, structure.markers[-1], -1]))
        if structure.correlated:
            own.append(np.abs(draws.factor_correlation[:, -2, -1]))
    return np.column_stack(
        [
            draws.log_likelihoods(x).sum(axis=1),
            strengths[:, 0],
            strengths[:, -1],
            np.sum(loadings[:, 0] ** 2, axis=1) + noise[:, 0],
            np.sum(loadings[:, 0] * loadings[:, 1], axis=1),
            noise[:, 0],
            draws.intercept[:, 0],
            *own,
        ]
    )
