"""The one call: from a table to a fit."""

import warnings
from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from loadstone.checks import Seed, as_count
from loadstone.diagnosis import cautions
from loadstone.errors import ConvergenceWarning
from loadstone.problem import Problem
from loadstone.progress import Stages, showing
from loadstone.result import Fit
from loadstone.settings import Settings, as_seed, as_target
from loadstone.table import Table, as_table, usable


def fit(
    data: Any,
    n_factors: int,
    model: str = "fa",
    method: str = "nuts",
    rotation: str = "varimax",
    draws: int = Settings.draws,
    chains: int = Settings.chains,
    seed: Seed = None,
    *,
    n_rows: int | None = None,
    drop_unusable: bool = False,
    standardize: bool = False,
    normalize: bool | None = None,
    target: ArrayLike | None = None,
    priors: Mapping[str, Any] | None = None,
    marginalize: bool = True,
    sampler: str = "nutpie",
    tune: int = Settings.tune,
    target_accept: float = Settings.target_accept,
    progress: bool | None = None,
) -> Fit:
    """Fit factor analysis or probabilistic PCA.

    Parameters
    ----------
    data : array, DataFrame or Dask collection of shape (N, p)
        NaN marks a missing cell. No row is dropped, and nothing is filled in.
    n_factors : int
        The number of factors, q. `select` helps to choose it.
    model : {"fa", "ppca"}
        Factor analysis gives each column its own noise variance; PPCA gives them one.
    method : {"nuts", "ml"}
        The posterior by NUTS, or maximum likelihood.
    rotation : {"varimax", "quartimax", "promax", "oblimin", "target", "none"}
        `Fit.rotate` changes it afterwards, with no new sampling.
    draws, chains : int
        The number of draws in each chain, and of chains.
    seed : int, optional
        The same seed gives the same result. One is drawn and recorded if none is given.
    n_rows : int, optional
        Says that `data` is the covariance or correlation matrix of this many rows.
    drop_unusable : bool
        Whether to leave out empty, constant and duplicated columns, and not refuse them.
    standardize : bool
        Whether PPCA gives each column unit variance first. Factor analysis is the same either way.
    normalize, target
        As for `analytic.rotate`. A DataFrame's rows are matched to the columns by name.
    priors : dict, optional
        Distributions such as ``pm.HalfNormal.dist(1)``, for the standardised data, under any of
        the keys "loadings", "noise_variance" and "intercept".
    marginalize : bool
        Whether to integrate z out. If not, z is sampled too, far more slowly.
    sampler : {"nutpie", "numpyro"}
        Whose NUTS to run. NumPyro is an optional extra.
    tune : int
        The number of warm-up draws in each chain.
    target_accept : float
        The acceptance rate that NUTS tunes its step size to.
    progress : bool, optional
        Whether to show progress bars. By default, only in a terminal.

    Warns
    -----
    ConvergenceWarning
        If the fit did not converge. It is returned all the same.
    """
    table = usable(as_table(data, n_rows), model, drop_unusable, standardize)
    q = as_count(n_factors, "n_factors")
    settings = Settings(
        n_factors=q,
        model=model,
        method=method,
        seed=as_seed(seed),
        rotation=rotation,
        normalize=normalize,
        target=as_target(rotation, target, table.columns, q),
        standardize=bool(standardize),
        marginalize=bool(marginalize),
        sampler=sampler,
        draws=draws,
        tune=tune,
        chains=chains,
        target_accept=target_accept,
        priors=_describe(priors, model, len(table.columns), q),
    )
    with showing(progress) as stages:
        result = fit_table(table, settings, stages, priors)
    return announced(result)


def announced(result: Fit) -> Fit:
    """Warn the user's code if a fit did not converge."""
    if not result.converged:
        warnings.warn(result.warnings[0], ConvergenceWarning, stacklevel=3)
    return result


def fit_table(
    table: Table, settings: Settings, stages: Stages, priors: Mapping[str, Any] | None = None
) -> Fit:
    """Fit a table whose columns and settings have been checked."""
    stages.begin("Searching the likelihood")
    problem = Problem.solve(table, settings)
    notes = cautions(table, problem.estimate, settings.model, problem.supported)
    if settings.method == "ml":
        return Fit(problem, problem.tree({"estimate": problem.point()}), notes)

    from loadstone.route import Route  # Maximum likelihood never needs to import PyMC.

    route = Route(problem, priors or {})
    if not route.invariant:
        notes.append(
            "The prior of the loadings may favour an orientation, but the draws are rotated all "
            "the same. For the loadings as sampled, give fit.model to pm.sample."
        )
    outcome = route.run(stages)
    groups = {"posterior": outcome.posterior, "sample_stats": outcome.sample_stats}
    return Fit(problem, problem.tree(groups), notes, outcome.convergence, route.model)


def _describe(priors: Mapping[str, Any] | None, model: str, p: int, q: int) -> dict[str, str]:
    if not priors:
        return {}
    from loadstone.models.priors import checked_priors, describe

    return {name: describe(prior) for name, prior in checked_priors(priors, model, p, q).items()}
