"""Simulation-based calibration of the sampling in `fit`, or of a user's own."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from loadstone.analytic.draws import Draws
from loadstone.checks.fits import checks_of
from loadstone.checks.structures import structure_checks
from loadstone.core import limits, names
from loadstone.core.arguments import Seed, as_count, as_probability
from loadstone.core.arrays import Array
from loadstone.core.categories import Categories
from loadstone.core.errors import InputError
from loadstone.core.progress import Stages, showing
from loadstone.core.settings import Orientation, Sampling, Settings, as_seed
from loadstone.core.specification import Specification
from loadstone.core.structure import Listing, Structure, as_lists, check_arguments
from loadstone.core.symmetry import SIGNS
from loadstone.core.threads import single_threaded
from loadstone.core.wording import counted
from loadstone.inference.draws import stack_model
from loadstone.inference.optima import find_optima
from loadstone.inference.posterior.standardized import StandardizedModel, standard_prior_draws
from loadstone.judges.parameter_draws import collect_parameters
from loadstone.judges.ranks import validate_ranks
from loadstone.judges.series import doubts_of
from loadstone.judges.sources import AnyDraws, count_divergences, groups_of
from loadstone.judges.verdict import Verdict
from loadstone.models.priors.families import family_of
from loadstone.models.priors.own import Priors, checked_priors
from loadstone.tables.intake import as_table

_MOST_UNCONVERGED = 0.2

type Sampler = Callable[[Array, int], AnyDraws]


def calibrate(
    model: str = "fa",
    n_factors: int = 2,
    *,
    structure: Listing | None = None,
    correlated: bool | None = None,
    categories: Sequence[int] | None = None,
    n_rows: int = 25,
    n_features: int = 6,
    runs: int = 200,
    priors: Priors | None = None,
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
    categories : list of int, optional
        For an ordinal model: each column's number of categories, or 0 if it is continuous. They
        then give n_features. The categories are numbered from 0.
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
    orientation = Orientation()
    if structure is not None:
        structure = as_lists(structure)
        p = len({str(column) for columns in structure.values() for column in columns})
        listed = Structure.of(structure, range(p), correlated)
        q = len(listed.factors)
        specification = Specification(model, q, structure=listed)
        orientation = Orientation(SIGNS)
    elif categories is not None:
        p = len(categories)
    if categories is not None:
        specification = replace(specification, categories=_numbered(categories, p))
    sampling = Sampling.checked(draws=draws)
    settings = Settings(specification, "nuts", as_seed(seed), orientation, sampling)
    priors = checked_priors(priors, family_of(specification), p, q)

    rng = np.random.default_rng(settings.seed)
    prior = standard_prior_draws(specification, range(p), priors, runs, rng)
    stacked = stack_model(prior, specification)
    truths = [stacked[run : run + 1] for run in range(runs)]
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
    quantities = list(_quantities(truths[0], specification, np.full((1, p), np.nan)))
    return validate_ranks(np.array(ranks), quantities, alpha, doubts, [note])


def _numbered(counts: Sequence[int], p: int) -> Categories:
    counts = [as_count(count, "Each of categories", least=0) for count in counts]
    if len(counts) != p or 1 in counts or not any(counts):
        raise InputError(
            f"categories needs a number for each of {p} columns: at least 2, or 0 in some."
        )
    limits.check_categories(max(counts), str(np.argmax(counts)))
    scales = tuple({str(k): float(k) for k in range(count)} for count in counts)
    return Categories(tuple(range(p)), scales)


def _as_fit_does(settings: Settings, priors: Priors, x: Array, seed: int) -> xr.DataTree:
    table = replace(as_table(x), categories=settings.specification.categories)
    optima = find_optima(table, settings.specification)
    settings = replace(settings, seed=seed)
    model = StandardizedModel(table, settings, optima, priors, standardize=False)
    posterior, _ = model.sample(Stages())
    groups = {"posterior": posterior.draws, "sample_stats": posterior.sample_stats}
    return xr.DataTree.from_dict(groups)


def _run(
    sampler: Sampler,
    specification: Specification,
    n_rows: int,
    truth: Draws,
    seed: int,
) -> tuple[Array, bool]:
    """Return the true values' ranks among the draws, and whether those mixed well enough."""
    rng = np.random.default_rng([seed, 1])
    (x,) = truth.simulations(n_rows, rng)
    groups = groups_of(sampler(x.copy(), seed))
    draws, _ = collect_parameters(groups, {})
    wanted = truth.loadings.shape[1:]
    if (shape := draws[names.LOADINGS].shape[2:]) != wanted:
        raise InputError(f"The sampler's loadings have shape {shape}, not {wanted}.")
    sampled = stack_model(draws, specification)
    true, drawn = (
        np.column_stack(list(_quantities(each, specification, x).values()))
        for each in (truth, sampled)
    )
    ranks = (np.sum(drawn < true, axis=0) + rng.random(true.size)) / (len(drawn) + 1)
    by_chain = drawn.reshape(draws.sizes[names.CHAIN], -1, true.size)
    return ranks, not doubts_of(by_chain, count_divergences(groups))


def _quantities(draws: Draws, specification: Specification, x: Array) -> dict[str, Array]:
    """Return the quantities to rank. None depends on how the factors were aligned."""
    loadings = draws.uncorrelated_loadings
    noise = draws.noise_variance
    strengths = np.linalg.svd(loadings / np.sqrt(noise)[:, :, None], compute_uv=False)
    quantities = {
        "the log-likelihood": draws.log_likelihoods(x).sum(axis=1),
        "the strongest factor": strengths[:, 0],
        "the weakest factor": strengths[:, -1],
        "a variance": np.sum(loadings[:, 0] ** 2, axis=1) + noise[:, 0],
        "a covariance": np.sum(loadings[:, 0] * loadings[:, 1], axis=1),
    }
    quantities |= checks_of(specification).quantities(draws)
    return quantities | structure_checks(specification).quantities(draws)
