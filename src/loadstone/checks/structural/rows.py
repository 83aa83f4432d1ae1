"""The checks of a structural fit that need rows: its PyMC models, and its scores."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from loadstone.analytic import Gaussian, Parameters
from loadstone.analytic.patterns import Indices
from loadstone.analytic.structural.draws import StructuralDraws
from loadstone.analytic.structural.priors import DefaultPriors
from loadstone.analytic.sufficient.moments import correlation_of
from loadstone.checks.gaussian.fit import what_was_used
from loadstone.checks.gaussian.results import result_checks
from loadstone.checks.structural.explicit import Quadratics, quadratics_of, sample_z
from loadstone.checks.structural.subject import Subject
from loadstone.core import names
from loadstone.core.arrays import Array, spaced
from loadstone.core.errors import InputError
from loadstone.core.progress import Stages
from loadstone.core.structural.table import FIXED, Cell, ParameterTable
from loadstone.core.wording import counted
from loadstone.judges.conditional import validate
from loadstone.judges.marginal import validate_marginal
from loadstone.judges.verdict import Verdict, above, combine, conclude, flattened, judge_exactly
from loadstone.models.evaluation import draw_forward, observed_log_density
from loadstone.models.generative import declare_paths
from loadstone.models.structural.rows import Rows
from loadstone.models.structural.unknowns import Unknowns
from loadstone.models.tensors import double_precision
from loadstone.tables.frames import choose_rows, coordinate

# A row costs as much as the square of the number of variables, so a large model gets fewer.
_ROWS, _CELLS = (10, 100), 1_000_000
_DRAWS_FOR_CELLS = 10
_SIMULATED_ROWS, _SIMULATED_CELLS = (200, 10_000), 2_000_000

_NEARLY_ZERO = 1e-7  # In place of a variance of zero, in its variable's units.
_CLOSE = 1e-4  # In a factor's sds.


def check_rows(
    subject: Subject,
    rows: pd.DataFrame,
    score: Callable[[pd.DataFrame], pd.DataFrame],
    alpha: float,
    rng: np.random.Generator,
    stages: Stages,
) -> tuple[dict[str, Verdict], list[str]]:
    """Return the parts that have a meaning for this fit, and notes on the others."""
    table = subject.solution.table
    stacked = subject.stacked
    is_whole = table.matching(rows).loc[:, subject.fitted.is_covariate].notna().all(axis=1)
    if not is_whole.any():
        raise InputError("Validation needs at least one row that has every covariate.")
    given = rows[is_whole.to_numpy()]
    frame = table.matching(given)
    groups = table.groups_of(given)
    groups = np.zeros(len(frame), dtype=np.intp) if groups is None else groups
    at = _rows_to_check(stacked, frame, groups)
    chosen = Rows(subject.fitted, frame.to_numpy()[at], groups[at])

    parts, notes = _check_z(stacked, chosen, score(given.iloc[at]), alpha, rng, stages)
    parts["3.6"] = _check_marginal(stacked.at_mean(), chosen, alpha, rng)
    notes.append(what_was_used(result_checks(subject.solution).values, frame, frame.iloc[at]))
    if not is_whole.all():
        notes.append("Rows that lack a covariate were left out: the model is conditional on it.")
    return parts, notes


def _rows_to_check(stacked: StructuralDraws, frame: pd.DataFrame, groups: Indices) -> Indices:
    """Return the positions of some rows of each group, among them some with missing cells."""
    table = stacked.table
    cost = (1 + len(table.factors)) * len(table.variables) ** 2
    cost *= max(len(stacked.thinned()) // _DRAWS_FOR_CELLS, 1)
    most = int(np.clip(_CELLS // cost, *_ROWS))
    members = [np.flatnonzero(groups == g) for g in np.unique(groups)]
    chosen = [rows[choose_rows(frame.iloc[rows], -(-most // len(members)))] for rows in members]
    return np.sort(spaced(np.concatenate(chosen), max(most, len(members))))


def _check_marginal(
    point: StructuralDraws, rows: Rows, alpha: float, rng: np.random.Generator
) -> Verdict:
    """Judge the marginal model's simulated rows, and its density, against equation 3.6."""
    table = point.table
    count = len(rows.values)
    n = max(
        int(np.clip(_SIMULATED_CELLS // len(table.variables) ** 2, *_SIMULATED_ROWS)), 20 * count
    )
    repeated = np.arange(n) % count
    with double_precision():
        data = Rows(table, rows.values[repeated], rows.codes[repeated])
        model = declare_paths(Unknowns(table), data, known=point.unknowns[0], apart=True)
    ((simulated,),) = draw_forward([model[names.X]], 1, rng)
    log_density = observed_log_density(model)[:count]

    parts = {}
    groups = np.unique(rows.codes).tolist()
    for g in groups:
        means, covariance = _given_covariates(point.in_group(g).mean_model().marginal(), rows)
        here = rows.codes == g
        parts[f"In group '{table.groups[g]}'"] = validate_marginal(
            _as_factor_model(covariance),
            (simulated - means[repeated])[here[repeated]],
            (rows.x - means)[here],
            log_density[here],
            alpha / len(groups),
        )
    first = next(iter(parts.values()))
    if len(table.groups) == 1:
        return first
    note = f"{n:,} rows were simulated, and {count} real rows' log-densities compared."
    return flattened(combine(first.subject, parts, [note]))


def _check_z(
    stacked: StructuralDraws,
    rows: Rows,
    scores: pd.DataFrame,
    alpha: float,
    rng: np.random.Generator,
    stages: Stages,
) -> tuple[dict[str, Verdict], list[str]]:
    """Return the parts scores and 3.7, as far as they have a meaning; and notes on the rest."""
    table = stacked.table
    point = stacked.at_mean()
    if not table.factors:
        return {}, ["The model has no factor, and so no scores or z to check."]
    padded = replace(table, cells=tuple(_padded(table, cell) for cell in table.cells))
    if not DefaultPriors(padded).allows(point.unknowns):
        return {}, [
            "The estimate has a variance or a covariance that no real variables could have. So z "
            "has no distribution, and the scores and z given x (3.7) were not checked."
        ]
    unknowns = np.vstack([point.unknowns, stacked.thinned().unknowns])  # The scores use these.
    densities = quadratics_of(replace(rows, table=padded), unknowns)
    parts = {"scores": _check_scores(scores, densities.at(slice(1, None)))}
    if zeros := [c for c, other in zip(table.cells, padded.cells, strict=True) if c != other]:
        return parts, [
            f"'{table.name_of(zeros[0])}' is fixed at 0, so z and x have no joint density, and z "
            f"given x (3.7) was not sampled. For the scores it was taken as {_NEARLY_ZERO:g} of "
            "its variable's variance."
        ]

    draws = sample_z(densities.at(0), rng, stages.sampler("Sampling z given x"))
    draws["posterior"].coords[names.OBS] = coordinate(scores.index)
    (mean,), (covariance,) = point.for_rows(rows.codes).posteriors(rows.values)
    # The judge takes a factor model and its rows, but only hands them to the formula.
    unused = _as_factor_model(np.eye(len(table.factors)))
    verdict = validate(draws, mean, unused, formula=lambda *_: (mean, covariance), alpha=alpha)
    return parts | {
        "3.7": replace(verdict, subject="sampled z given x, against its exact distribution (3.7)")
    }, []


def _check_scores(scores: pd.DataFrame, densities: Quadratics) -> Verdict:
    mean, sd = np.hsplit(scores.to_numpy(), 2)
    exact_mean, exact_variance = densities.moments()
    unit = np.maximum(exact_variance, 1)  # A factor may vary far more than in the first group.
    means = judge_exactly("means", (mean - exact_mean) / np.sqrt(unit), _CLOSE)
    variances = judge_exactly("variances", (sd**2 - exact_variance) / unit, _CLOSE)
    row, factor = divmod(means.member, mean.shape[1])
    wide = divmod(variances.member, mean.shape[1])
    explained = [
        (
            means,
            f"The score of {scores.columns[factor]} in row {scores.index[row]} lies "
            f"{abs(means.error):.2g} sd {above(means.error)} the model's mean of z.",
        ),
        (
            variances,
            f"A score of {scores.columns[wide[1]]} has the sd {sd[wide]:.4g}, where the model's z "
            f"has {np.sqrt(exact_variance[wide]):.4g}.",
        ),
    ]
    note = (
        f"{counted(len(mean), 'row')}, under {counted(len(densities.center), 'set')} of parameters."
    )
    subject = "the scores and their sds, against the density of the model with explicit z"
    return conclude(subject, explained, (), [note])


def _padded(table: ParameterTable, cell: Cell) -> Cell:
    """Give a variance that is fixed at zero a little room."""
    if cell.is_variance and cell.unknown == FIXED and cell.value == 0:
        return cell._replace(value=_NEARLY_ZERO * table.units[table.variables.index(cell.lhs)] ** 2)
    return cell


def _given_covariates(joint: Gaussian, rows: Rows) -> tuple[Array, Array]:
    """Return each row's mean of the other columns given its covariates, and their covariance."""
    given = np.flatnonzero(rows.table.is_covariate).tolist()
    if not given:
        return np.tile(joint.mean, (len(rows.values), 1)), joint.covariance
    conditionals = [joint.conditional(given, row[given]) for row in rows.values]
    return np.array([each.mean for each in conditionals]), conditionals[0].covariance


def _as_factor_model(covariance: Array) -> Parameters:
    """Write a covariance as ΛΛᵀ + Ψ, with as many factors as columns, for the judges."""
    noise = np.diag(covariance) * np.linalg.eigvalsh(correlation_of(covariance))[0] / 2
    return Parameters(np.linalg.cholesky(covariance - np.diag(noise)), noise)
