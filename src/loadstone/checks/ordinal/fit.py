"""Every check of an ordinal fit. None samples again: they look at the fit's own draws."""

import numpy as np
import pandas as pd
import xarray as xr

from loadstone.analytic.ordinal.draws import AVERAGED_DRAWS, OrdinalDraws
from loadstone.analytic.ordinal.quadrature import Rule
from loadstone.checks.exact import judge_summaries
from loadstone.checks.examination import Examination
from loadstone.checks.ordinal.estimate import check_estimate
from loadstone.checks.ordinal.parameters import (
    check_draws,
    outside_the_ordinal_model,
    stack_ordinal,
    thinned,
)
from loadstone.checks.parameters import as_fitted
from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.categories import as_labels
from loadstone.core.errors import InputError
from loadstone.core.names import CHAIN, CHECKED_ROW, CHECKED_Z, DRAW, FACTOR, OBS
from loadstone.core.threads import single_threaded
from loadstone.core.wording import counted
from loadstone.inference.draws import flat
from loadstone.inference.solution import Solution
from loadstone.judges.moments import Moments, judge_moments
from loadstone.judges.series import doubts_of
from loadstone.judges.verdict import Verdict, combine, conclude, notes_of
from loadstone.tables.frames import checked_rows

SUBJECT = "this fit's computation, against integrals from independent code"

_RULE = Rule(2, 16)
_WORK = 4e5  # cells × draws


def check_fit(asked: Examination) -> Verdict:
    """Check a posterior, or an estimate by least squares."""
    solution, rows, score, alpha, rng, stages = asked
    if solution.settings.sampled:
        return _check_posterior(asked)
    if rows is not None and rows is not solution.table.frame:
        raise InputError("An ordinal estimate is checked on simulated rows, so leave out new.")
    return check_estimate(solution, None if rows is None else score, alpha, rng, stages)


def _check_posterior(asked: Examination) -> Verdict:
    """Check the draws of the parameters and of z, the scores, and the generative PyMC model."""
    from loadstone.checks.ordinal.model import check_model  # It needs PyMC.

    solution, rows, score, alpha, rng, stages = asked
    if rows is not solution.table.frame:
        raise InputError("An ordinal fit is checked by its own draws of z, so leave out new.")
    specification = solution.settings.specification
    draws = _with_checked_z(solution)
    rows = solution.table.rows("An ordinal model").iloc[draws[CHECKED_ROW].to_numpy()]
    share = alpha / 4

    stages.begin("Checking the parameters")
    fitted, target = as_fitted(solution)
    broken = outside_the_ordinal_model(stack_ordinal(fitted.draws, specification), target)
    if broken is not None:
        return combine(SUBJECT, {"parameters": broken}, ["Nothing else could then be checked."])
    parts = {"parameters": check_draws(fitted, target, share, rng)}
    stages.begin("Checking z and the scores")
    doubts = doubts_of(
        draws[CHECKED_Z].transpose(CHAIN, DRAW, ...).mean(CHECKED_ROW).data, fitted.divergences
    )
    some = thinned(draws, _WORK / rows.size)
    with single_threaded():
        parts["z given y"] = _check_z(
            some, stack_ordinal(some, specification), rows, doubts, share, rng
        )
    last = stack_ordinal(draws, specification)[-1:]
    scores = score(as_labels(rows, last.categories.as_listing()))
    parts["scores"] = _check_scores(draws, scores, doubts, share)
    z = flat(draws, CHECKED_Z, CHECKED_ROW, FACTOR)[-1]
    explained = check_model(specification, last, rows.to_numpy(), z, share, rng)
    explained.append(judge_summaries(solution))
    subject = "the generative PyMC model and the standardised values, against their formulas"
    parts["model"] = conclude(subject, explained, (), ["The model was compared at the last draw."])

    notes = [
        f"z and the scores were checked in {len(rows)} of {counted(solution.table.length, 'row')}; "
        f"{rows.isna().any(axis=1).sum()} of those have missing cells.",
        f"The parts share alpha = {alpha:g}.",
        *notes_of(parts),
    ]
    return combine(SUBJECT, parts, notes)


def _with_checked_z(solution: Solution) -> xr.Dataset:
    """Return the draws. If they hold every row's z, some of those are the ones to check."""
    draws = solution.draws
    if names.Z not in draws:
        return draws
    positions = checked_rows(solution.table.rows("An ordinal model"))
    some = draws.isel({OBS: positions}).rename({names.Z: CHECKED_Z, OBS: CHECKED_ROW})
    return some.assign_coords({CHECKED_ROW: positions})


def _check_z(
    draws: xr.Dataset,
    stacked: OrdinalDraws,
    rows: pd.DataFrame,
    doubts: list[str],
    alpha: float,
    rng: np.random.Generator,
) -> Verdict:
    z = flat(draws, CHECKED_Z, CHECKED_ROW, FACTOR)
    mean, center = np.empty((2, *z.shape))
    products = np.empty((*z.shape, z.shape[2]))
    for part in stacked.parts(rows.to_numpy(), _RULE, rng):
        cells = part.draws, part.rows
        root = np.linalg.cholesky(stacked.factor_correlation[part.draws])[:, None]
        center[cells] = np.matvec(root, part.mode.z)
        mean[cells], products[cells] = stacked.moments(part)
    products += _outer(mean - center) - _outer(mean)

    def by_chain(values: Array) -> Array:
        return values.reshape(draws.sizes[CHAIN], -1, *values.shape[1:])

    claimed = Moments(*map(by_chain, (mean, center, products)))
    explained = judge_moments(by_chain(z), claimed, "the integrals", *_labels(draws), alpha)
    note = f"{counted(len(z), 'draw')}, each against the moments at its own parameters."
    return conclude("sampled z given y, against its integrated moments", explained, doubts, [note])


def _check_scores(
    draws: xr.Dataset, scores: pd.DataFrame, doubts: list[str], alpha: float
) -> Verdict:
    """Judge the scores by z at the very draws that they average over."""
    z = flat(draws, CHECKED_Z, CHECKED_ROW, FACTOR)
    z = z[None, :: -(-len(z) // AVERAGED_DRAWS)]
    mean, sd = np.hsplit(scores.to_numpy(), 2)
    products = np.where(np.eye(sd.shape[1]), sd[:, None] ** 2, np.nan)
    claimed = Moments(mean, mean, products)
    explained = judge_moments(z, claimed, "the scores", *_labels(draws), alpha)
    subject = "the scores and their sds, against the fit's own draws of z"
    return conclude(subject, explained, doubts, [f"{counted(z.shape[1], 'draw')}."])


def _labels(draws: xr.Dataset) -> tuple[list[str], list[str]]:
    """Name the factors, and the rows by position, so that a report is safe to share."""
    rows = [f"{position + 1} (counting from 1)" for position in draws[CHECKED_ROW].to_numpy()]
    return rows, list(map(str, draws[FACTOR].to_numpy()))


def _outer(vectors: Array) -> Array:
    return vectors[..., :, None] * vectors[..., None, :]
