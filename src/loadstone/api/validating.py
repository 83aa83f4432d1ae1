"""Judge anyone's draws of the parameters, or a whole fit."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from loadstone.analytic.estimation.exploratory import check_columns
from loadstone.analytic.estimation.families import Family, family_of
from loadstone.api.arguments import describe_priors
from loadstone.checks.examination import Examination
from loadstone.checks.fits import check_fit, checks_of
from loadstone.checks.parameters import Sampled, Target
from loadstone.core import names
from loadstone.core.arguments import Seed, as_probability, with_columns
from loadstone.core.categories import Ordinal
from loadstone.core.errors import InputError
from loadstone.core.progress import showing
from loadstone.core.specification import Specification
from loadstone.core.structure import Listing, Structure, check_arguments
from loadstone.core.wording import listing
from loadstone.inference.solution import Solution
from loadstone.judges.assumptions import assuming, signs_of_another_model
from loadstone.judges.parameter_draws import collect_parameters
from loadstone.judges.sources import (
    ELSEWHERE,
    NOT_STRUCTURAL,
    AnyDraws,
    count_divergences,
    groups_of,
)
from loadstone.judges.verdict import Verdict
from loadstone.presentation.verdicts import with_factor_names
from loadstone.tables.frames import Data, as_frame
from loadstone.tables.intake import OrdinalColumns, as_table
from loadstone.tables.table import Table


def validate_parameters(
    draws: AnyDraws,
    x: Data,
    *,
    model: str = "fa",
    priors: Mapping[str, Any] | None = None,
    alpha: float = 0.01,
    parameter_names: Mapping[str, str] | None = None,
    name: str | None = None,
    structure: Listing | None = None,
    ordinal: Ordinal = False,
) -> Verdict:
    """Test whether draws of Λ, Ψ and μ follow their posterior given x, by Stein's identity.

    The posterior has no closed form, but the gradient of its logarithm has. Statistics of that
    gradient have mean zero under right draws. They need no alignment, and no new sampling.
    For a model other than one of ours, use `validate_posterior`.

    Parameters
    ----------
    draws : DataTree, Dataset or dict of arrays
        From any sampler: loadings (chain, draw, feature, factor), noise_variance and intercept.
        Without an intercept, it is taken as zero. A parameter that was fixed is not judged.
    x : array or DataFrame of shape (N, p)
        All the rows that were fitted. NaN marks a missing cell. Columns are matched by name.
    model : {"fa", "ppca"}
    priors : dict, optional
        The sampler's priors as PyMC distributions, as for `models.factor_analysis`, whose defaults
        apply to any that are left out.
    alpha : float
        The most that a right sampler should risk failing.
    parameter_names : dict, optional
        Other names for the parameters in `draws`, such as ``{"loadings": "W"}``.
    name : str, optional
        The block's name, if it was declared with one.
    structure : dict, optional
        For a confirmatory model, as for `fit`. Its factors correlate if the draws hold a
        factor_correlation, whose prior must be LKJ(2). A block from `models` carries its own.
    ordinal : bool or list
        As for `fit`. The draws must then hold the standardised thresholds, column after column,
        and give ordinal columns a noise variance of 1.
    """
    alpha = as_probability(alpha, "alpha")
    if isinstance(structure, str):
        raise InputError(NOT_STRUCTURAL)
    groups = groups_of(draws, block=name)
    if any(name in group for group in groups.values() for name in (names.Z_MEAN, names.HAS_Z_MEAN)):
        raise InputError(f"The gradient is that of a model without z_mean. {ELSEWHERE}")
    found, unknowns = collect_parameters(groups, parameter_names or {})
    specification = Specification(model, found.sizes[names.FACTOR])
    family = family_of(specification)
    table = _table(x, found, ordinal)
    listed = _structure(structure, groups, found, table)
    specification = replace(specification, structure=listed, categories=table.categories)
    check_columns(table.statistics, family)
    _check_noise(found, family)
    _check_thresholds(found, table)
    describe_priors(priors, specification, len(table.columns))
    notes = [] if names.INTERCEPT in found else ["The draws hold no intercept: it was taken as 0."]
    target = Target(table, specification, _separate(priors or {}), priors_in_data_units=True)
    sampled = Sampled(found, unknowns, count_divergences(groups))
    rng = np.random.default_rng(0)
    verdict = checks_of(specification).check_draws(sampled, target, alpha, rng, notes)
    signs = _signs(groups, found, target, list((parameter_names or {}).values()))
    return assuming(verdict, _assumed(target), signs)


def validate_fit(
    solution: Solution,
    new: Data | None,
    score: Callable[[pd.DataFrame], pd.DataFrame],
    alpha: float,
    seed: Seed,
    progress: bool | None,
) -> Verdict:
    """Check a fit and its function `score`: on new rows, or else on any that it was fitted to."""
    table = solution.table
    rows = table.frame if new is None else table.rows_or_new(new, "Validating new rows")
    if rows is not None and table.grouping:
        labels = np.array(table.grouping.labels, dtype=object)[table.groups_of(new)]
        rows = rows.assign(**{table.grouping.name: labels})
    with showing(progress) as stages:
        verdict = check_fit(Examination(solution, rows, score, alpha, solution.rng(seed), stages))
    return with_factor_names(verdict, solution.factors)


def _assumed(target: Target) -> str:
    given = f"the priors given for {listing(list(target.priors))} and else " * bool(target.priors)
    return (
        f"the model is {target.specification.title}, in which each row has its own independent "
        f"normal z, with {given}the default priors of models.factor_analysis"
    )


def _signs(
    groups: Mapping[str, xr.Dataset], draws: xr.Dataset, target: Target, known: list[str]
) -> list[str]:
    """Return the signs that the draws are of a model other than the target."""
    table = target.table
    z_shape = table.length, draws.sizes[names.FACTOR]
    latent = [str(k) for k, v in groups["posterior"].items() if v.shape[2:] == z_shape]
    is_number = ~table.categories.is_ordinal if table.categories else slice(None)
    numbers = table.rows_in_memory.to_numpy()[:, is_number]
    noise = draws[names.NOISE_VARIANCE].to_numpy()[..., is_number]
    signs = signs_of_another_model(groups, [*known, *latent], numbers, noise)
    if table.categories and target.priors:
        signs.append("The sampler has priors of its own, and that of thresholds cannot be given.")
    return signs


def _table(x: Data, draws: xr.Dataset, ordinal: Ordinal) -> Table:
    """Return the rows, with their columns in the order of the draws' features."""
    rows = with_columns(as_frame(x), draws.indexes.get(names.FEATURE))
    scales = OrdinalColumns.of(rows, ordinal, None, None)
    table = scales.recorded_in(as_table(scales.as_numbers(rows)))
    if len(table.columns) != draws.sizes[names.FEATURE]:
        raise InputError(
            f"x has {len(table.columns)} columns, but the loadings have "
            f"{draws.sizes[names.FEATURE]} rows."
        )
    return table


def _structure(
    given: Listing | None, groups: Mapping[str, xr.Dataset], draws: xr.Dataset, table: Table
) -> Structure | None:
    correlated = names.FACTOR_CORRELATION in draws
    q = draws.sizes[names.FACTOR]
    if given is not None:
        check_arguments(given, q, correlated)
        return Structure.of(given, list(table.columns), correlated)
    places = groups.get("constant_data", xr.Dataset()).get(names.STRUCTURE)
    if places is None:
        return None
    factors = map(str, places[places.dims[-1]].to_numpy())
    return Structure.from_places(places.to_numpy(), factors, table.columns, correlated)


def _separate(priors: Mapping[str, Any]) -> dict[str, Any]:
    """Mark as unknown each prior that another depends on: its gradient alone would be wrong."""
    if not priors:
        return {}
    from loadstone.models.priors.own import depended_on  # The default priors need no PyMC.

    return dict(priors) | dict.fromkeys(depended_on(priors))


def _check_thresholds(draws: xr.Dataset, table: Table) -> None:
    needed = len(table.categories.threshold_labels) if table.categories else 0
    if (held := draws.sizes.get(names.THRESHOLD, 0)) != needed:
        raise InputError(
            f"The draws hold {held} thresholds, but the ordinal columns of x need {needed}. Give "
            f"ordinal as the model had it. {ELSEWHERE}"
        )


def _check_noise(draws: xr.Dataset, family: Family) -> None:
    noise = draws[names.NOISE_VARIANCE].to_numpy()
    tied = np.allclose(noise, noise[..., :1], atol=0)
    shared = family.n_noise_variances(noise.shape[-1]) == 1
    if shared and not tied:
        raise InputError('PPCA has one noise variance, but these differ. Give model="fa".')
    if tied and not shared and noise.std(axis=(0, 1)).any():
        raise InputError(
            'All columns have the same noise variance in each draw. Give model="ppca".'
        )
