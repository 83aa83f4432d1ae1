"""The one call: from a table to a fit."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from loadstone.analytic.estimation.families import family_of
from loadstone.api.arguments import describe_priors, fit_orientation
from loadstone.api.result import Fit
from loadstone.api.structures import specified
from loadstone.core.arguments import Seed, as_count
from loadstone.core.categories import Ordinal
from loadstone.core.errors import ConvergenceWarning, InputError
from loadstone.core.progress import showing
from loadstone.core.settings import Sampling, Settings, as_seed
from loadstone.core.specification import Specification
from loadstone.core.specifying import Names, as_request, columns_named
from loadstone.core.structural.scaling import allows_anchors
from loadstone.core.structure import Listing, check_arguments
from loadstone.core.threads import in_turn
from loadstone.inference.solution import solve
from loadstone.tables.frames import Data
from loadstone.tables.intake import OrdinalColumns, listed_table, lost_markers, without_unchosen
from loadstone.tables.screening import usable
from loadstone.tables.table import Table


@in_turn
def fit(
    data: Data | Table,
    n_factors: int | None = None,
    model: str = "fa",
    method: str = "nuts",
    rotation: str | None = None,
    draws: int = Sampling.draws,
    chains: int = Sampling.chains,
    seed: Seed = None,
    *,
    structure: str | Listing | None = None,
    correlated: bool | None = None,
    group: str | None = None,
    equal: Names = (),
    free: Names = (),
    weights: None = None,
    robust: bool = False,
    ordinal: Ordinal = False,
    n_rows: int | None = None,
    drop_unusable: bool = False,
    standardize: bool = False,
    normalize: bool | None = None,
    target: ArrayLike | None = None,
    priors: Mapping[str, Any] | None = None,
    marginalize: bool = True,
    sampler: str = "nutpie",
    tune: int = Sampling.tune,
    target_accept: float = Sampling.target_accept,
    progress: bool | None = None,
) -> Fit:
    """Fit factor analysis, probabilistic PCA or a structural model.

    Parameters
    ----------
    data : array, DataFrame or Dask collection of shape (N, p)
        NaN marks a missing cell. No row is dropped, and nothing is filled in.
    n_factors : int
        The number of factors, q. `select` helps to choose it. With a structure, leave it out.
    model : {"fa", "ppca"}
        Factor analysis gives each column its own noise variance; PPCA gives them one.
    method : {"nuts", "ml", "wls"}
        The posterior by NUTS, maximum likelihood or, for ordinal columns, diagonally weighted least
        squares on polychoric correlations (lavaan's WLSMV).
    rotation : str, optional
        Any of `analytic.rotate`; by default varimax. If the prior of the loadings favours an
        orientation, as a sparse one does, only signs and order are matched by default; under a
        structure, only signs. `Fit.rotate` changes it with no new sampling.
    draws, chains : int
        The number of draws in each chain, and of chains.
    seed : int, optional
        The same seed gives the same result. One is drawn and recorded if none is given.
    structure : dict or str, optional
        For a confirmatory model: each factor's name, with the columns that load on it, as in
        ``{"visual": ["x1", "x2", "x3"], ...}``. All other loadings are zero, and a column that is
        not listed is left out. Each factor's first column loads positively. Or else text in
        lavaan's syntax, with the meaning that its ``sem()`` gives it, as in
        ``"visual =~ x1 + x2 + x3; visual ~ age; x1 ~~ x2"``.
    correlated : bool, optional
        Whether the structure's factors correlate, as they do by default. A bifactor model's do not.
    group : str, optional
        The column that divides the rows into groups, each of which gets its own parameters. The
        reference is the first category of an ordered Categorical, or else the first row's group.
    equal : str or list of str
        What to hold equal across the groups: any of "loadings", "intercepts", "residuals",
        "residual.covariances", "means", "lv.variances", "lv.covariances" and "regressions".
    free : str or list of str
        The exceptions to `equal`, such as ``"x3 ~ 1"`` or ``"visual =~ x2"``.
    weights : None
        Sampling weights are not supported, and any are refused.
    robust : bool
        Whether maximum likelihood gives sandwich standard errors and a scaled test, which hold for
        rows that are not Gaussian (lavaan's MLR). The estimates are the same.
    ordinal : bool or list
        The columns that are ratings, votes or other ordered categories: True for all. They get a
        probit model, and the others stay continuous. A column's categories are its distinct
        numbers, False and True, or those of an ordered pandas Categorical.
    n_rows : int, optional
        Says that `data` is the covariance or correlation matrix of this many rows.
    drop_unusable : bool
        Whether to leave out empty, constant and duplicated columns, and not refuse them.
    standardize : bool
        Whether PPCA gives each column unit variance first. Factor analysis is the same either way.
    normalize, target
        As for `analytic.rotate`. A DataFrame's rows are matched to the columns by name.
    priors : dict, optional
        Distributions such as ``pm.HalfNormal.dist(1)``, or tensors made of them, for the
        standardised data, under any of the keys "loadings", "noise_variance" and "intercept". A
        structural model also has "slopes", "factor_variance" and "factor_mean".
    marginalize : bool
        Whether to integrate z out. If not, z is sampled too, far more slowly. An ordinal model
        always samples z, and this says whether to discard its draws.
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
    check_arguments(structure, n_factors, correlated)
    request = as_request(structure, correlated, group, equal, free)
    if weights is not None:
        raise InputError("Sampling weights are not supported: every row counts once.")
    if request is None and n_factors is None:
        raise InputError("Give n_factors, or a structure. loadstone.select helps to choose.")
    q = 0 if n_factors is None else as_count(n_factors, "n_factors")
    specification = Specification(model, q, bool(standardize))
    sampling = Sampling.checked(
        marginalize=marginalize,
        sampler=sampler,
        draws=draws,
        tune=tune,
        chains=chains,
        target_accept=target_accept,
    )
    scales = OrdinalColumns.of(
        data, ordinal, n_rows, set(columns_named(request)) if request else None
    )
    table = listed_table(scales.as_numbers(data), n_rows, request)
    table = scales.recorded_in(usable(table, family_of(specification), drop_unusable, scales.names))
    table, unchosen = without_unchosen(table) if method == "wls" else (table, [])
    specification = replace(specification, categories=table.categories)
    if request is not None:
        specification = specified(specification, request, table, allows_anchors(priors or {}))
    priors = dict(priors or {})
    described = describe_priors(priors, specification, len(table.columns))
    orientation = fit_orientation(rotation, normalize, target, table.columns, specification, priors)
    settings = Settings(
        specification, method, as_seed(seed), orientation, sampling, described, robust=bool(robust)
    )
    settings.check()
    with showing(progress) as stages:
        solution = solve(table, settings, priors, stages)
    cautions = (*solution.cautions, *lost_markers(request, table), *unchosen)
    result = Fit(replace(solution, cautions=cautions))
    if not result.converged:
        warnings.warn(result.warnings[0], ConvergenceWarning, stacklevel=3)
    return result
