"""Simulation-based calibration of the route that `fit` takes."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from loadstone import analytic
from loadstone.alignment import as_mixture
from loadstone.analytic.mixture import Mixture
from loadstone.checks import Array, Seed, as_count, as_probability, counted
from loadstone.models.gauged import prior_model
from loadstone.models.priors import Priors, checked_priors
from loadstone.models.sampling import draw_forward
from loadstone.problem import Problem
from loadstone.progress import Stages, showing
from loadstone.route import Route
from loadstone.settings import Settings, as_seed
from loadstone.table import as_table
from loadstone.threads import single_threaded
from loadstone.validation.ranks import validate_ranks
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
_MOST_UNCONVERGED = 0.2


def calibrate(
    model: str = "fa",
    n_factors: int = 2,
    *,
    n_rows: int = 25,
    n_features: int = 6,
    runs: int = 200,
    priors: Mapping[str, Any] | None = None,
    draws: int = 500,
    alpha: float = 0.01,
    seed: Seed = 0,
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
    runs : int
    priors : dict, optional
        As for `fit`.
    draws : int
        In each of 4 chains.
    alpha : float
        The most that a right posterior should risk failing.
    seed : int, optional
    executor : concurrent.futures.Executor, optional
        Runs the fits, with the same result. A Dask client's ``get_executor()`` serves.
    progress : bool, optional
        Whether to show a progress bar. By default, only in a terminal.
    """
    q, alpha = as_count(n_factors, "n_factors"), as_probability(alpha, "alpha")
    settings = Settings(q, model, "nuts", as_seed(seed), draws=draws)
    p = as_count(n_features, "n_features", least=2)
    priors, rng = checked_priors(priors, model, p, q), np.random.default_rng(settings.seed)
    _, variables = prior_model(model, range(p), q, priors)
    truths = zip(*draw_forward(list(variables), as_count(runs, "runs"), rng), strict=True)
    tasks = (
        [analytic.Parameters(*truth) for truth in truths],
        rng.integers(2**32, size=runs).tolist(),
    )
    run = partial(_run, settings, priors, as_count(n_rows, "n_rows", least=3))
    with showing(progress) as stages, single_threaded():
        results = executor.map(run, *tasks) if executor else map(run, *tasks)
        ranks, converged = zip(
            *stages.track(results, "Fitting simulated tables", runs), strict=True
        )
    # Dropping the runs that did not converge would itself bias the ranks.
    unconverged = runs - sum(converged)
    note = (
        f"{counted(runs, 'table')} of {n_rows} × {n_features}, with {counted(q, 'factor')}; "
        f"{unconverged} fits did not converge, and were kept. alpha is {alpha:g}."
    )
    doubts = [f"{unconverged} of {runs} fits did not converge. Use more draws or more rows."]
    doubts = doubts if unconverged > _MOST_UNCONVERGED * runs else []
    return validate_ranks(np.array(ranks), _QUANTITIES, alpha, doubts, [note])


def _run(
    settings: Settings, priors: Priors, n_rows: int, truth: analytic.Parameters, seed: int
) -> tuple[Array, bool]:
    rng = np.random.default_rng([seed, 1])
    x = analytic.simulate(truth, n_rows, seed=rng).x
    problem = Problem.solve(as_table(x), replace(settings, seed=seed))
    outcome = Route(problem, priors, as_given=True).run(Stages())
    values = truth.loadings, truth.noise_variance, truth.intercept, np.eye(truth.n_factors)
    true = _quantities(Mixture(*(each[None] for each in values)), x)
    drawn = _quantities(as_mixture(outcome.posterior), x)
    ranks = (np.sum(drawn < true, axis=0) + rng.random(len(_QUANTITIES))) / (len(drawn) + 1)
    return ranks, outcome.convergence.sound


def _quantities(draws: Mixture, x: Array) -> Array:
    loadings, noise = draws.loadings, draws.noise_variance
    strengths = np.linalg.svd(loadings / np.sqrt(noise)[:, :, None], compute_uv=False)
    return np.column_stack(
        [
            draws.log_likelihoods(x).sum(axis=1),
            strengths[:, 0],
            strengths[:, -1],
            np.sum(loadings[:, 0] ** 2, axis=1) + noise[:, 0],
            np.sum(loadings[:, 0] * loadings[:, 1], axis=1),
            noise[:, 0],
            draws.intercept[:, 0],
        ]
    )
