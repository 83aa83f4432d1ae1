"""Simulation-based calibration of the sampling in `fit`, or of a user's own."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import xarray as xr

from loadstone.analytic.draws import Draws, ModelDraws
from loadstone.checks.fits import checks_of
from loadstone.checks.structural.calibration import PathTrials
from loadstone.checks.structures import structure_checks
from loadstone.core import limits, names
from loadstone.core.arguments import Seed, as_count, as_probability
from loadstone.core.arrays import Array
from loadstone.core.categories import Categories
from loadstone.core.errors import InputError
from loadstone.core.names import GROUP
from loadstone.core.progress import Stages, showing
from loadstone.core.settings import Orientation, Sampling, Settings, as_seed
from loadstone.core.specification import Specification
from loadstone.core.specifying import Names, as_request, columns_named, with_structure
from loadstone.core.structure import Listing, as_lists, check_arguments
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

type Sampler = Callable[[Any, int], AnyDraws]


class _Trials[D: ModelDraws](Protocol):
    """How one kind of model is drawn from its prior, fitted and ranked."""

    def truths(self, runs: int, rng: np.random.Generator) -> D:
        """Draw the parameters from their priors."""

    def sample(self, x: Array, seed: int) -> dict[str, xr.Dataset]:
        """Return ArviZ's groups for one table."""

    def stack(self, groups: Mapping[str, xr.Dataset]) -> D:
        """Return a sampler's draws."""

    def quantities(self, draws: D, x: Array) -> dict[str, Array]:
        """Return the quantities to rank."""


def calibrate(
    model: str = "fa",
    n_factors: int = 2,
    *,
    structure: str | Listing | None = None,
    correlated: bool | None = None,
    n_groups: int = 1,
    equal: Names = (),
    free: Names = (),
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
        The size of each table, or of each group in it. An error in a prior or a Jacobian shows
        only when rows are few.
    structure, correlated
        As for `fit`; in a dict, the columns are numbered from 0. They then give n_factors and
        n_features. A structural model has the priors of columns with mean 0 and sd 1.
    n_groups : int
        The number of groups, which needs a structure.
    equal, free
        As for `fit`.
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
        For a structural model x is a DataFrame, with any groups in its column "group", and the
        draws hold `parameters`, as a fit's do.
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
    n_groups = as_count(n_groups, "n_groups")
    limits.check_groups(n_groups)
    check_arguments(structure, None, correlated)
    structure = structure if isinstance(structure, str | None) else as_lists(structure)
    request = as_request(structure, correlated, GROUP if n_groups > 1 else None, equal, free)
    orientation = Orientation()
    if request:
        columns = columns_named(request)
        p = len(columns)
        labels = [str(g + 1) for g in range(n_groups)] if n_groups > 1 else [""]
        in_order = columns if isinstance(structure, str) else range(p)
        specification = with_structure(specification, request, in_order, labels)
        q = specification.n_factors
        orientation = Orientation(SIGNS)
    elif categories is not None:
        p = len(categories)
    if categories is not None:
        specification = replace(specification, categories=_numbered(categories, p))
    sampling = Sampling.checked(draws=draws)
    settings = Settings(specification, "nuts", as_seed(seed), orientation, sampling)
    settings.check()
    trials: _Trials[Any]
    if specification.paths:
        trials = PathTrials.of(settings, priors or {}, n_rows, sampler)
    else:
        priors = checked_priors(priors, family_of(specification), p, q)
        trials = _FactorTrials(settings, priors, p, sampler)

    rng = np.random.default_rng(settings.seed)
    stacked: Any = trials.truths(runs, rng)
    truths = [stacked[run : run + 1] for run in range(runs)]
    seeds = rng.integers(2**32, size=runs).tolist()
    n_rows *= n_groups
    run = partial(_run, trials, n_rows)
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
    quantities = list(trials.quantities(truths[0], np.full((n_rows, p), np.nan)))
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


def _run(trials: _Trials[Any], n_rows: int, truth: ModelDraws, seed: int) -> tuple[Array, bool]:
    """Return the true values' ranks among the draws, and whether those mixed well enough."""
    rng = np.random.default_rng([seed, 1])
    (x,) = truth.simulations(n_rows, rng)
    groups = trials.sample(x.copy(), seed)
    true, drawn = (
        np.column_stack(list(trials.quantities(each, x).values()))
        for each in (truth, trials.stack(groups))
    )
    ranks = (np.sum(drawn < true, axis=0) + rng.random(true.size)) / (len(drawn) + 1)
    by_chain = drawn.reshape(groups["posterior"].sizes[names.CHAIN], -1, true.size)
    return ranks, not doubts_of(by_chain, count_divergences(groups))


@dataclass(frozen=True, eq=False)
class _FactorTrials:
    """Tables of a factor model, which are not standardised."""

    settings: Settings
    priors: Priors
    n_features: int
    sampler: Sampler | None

    def truths(self, runs: int, rng: np.random.Generator) -> Draws:
        specification = self.settings.specification
        prior = standard_prior_draws(specification, range(self.n_features), self.priors, runs, rng)
        return stack_model(prior, specification)

    def sample(self, x: Array, seed: int) -> dict[str, xr.Dataset]:
        if self.sampler:
            return groups_of(self.sampler(x, seed))
        settings = replace(self.settings, seed=seed)
        table = replace(as_table(x), categories=settings.specification.categories)
        optima = find_optima(table, settings.specification)
        model = StandardizedModel(table, settings, optima, self.priors, standardize=False)
        posterior, _ = model.sample(Stages())
        return {"posterior": posterior.draws, "sample_stats": posterior.sample_stats}

    def stack(self, groups: Mapping[str, xr.Dataset]) -> Draws:
        draws, _ = collect_parameters(groups, {})
        wanted = self.n_features, self.settings.specification.n_factors
        if (shape := draws[names.LOADINGS].shape[2:]) != wanted:
            raise InputError(f"The sampler's loadings have shape {shape}, not {wanted}.")
        return stack_model(draws, self.settings.specification)

    def quantities(self, draws: Draws, x: Array) -> dict[str, Array]:
        """None depends on how the factors were aligned."""
        specification = self.settings.specification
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
