"""The checks of an ordinal fit by least squares. They begin from its reported parameters.

Nothing here is shared with the search. The paths are traced afresh, slopes are taken by
differences, and a pair's probabilities by quadrature.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import linalg, special

from loadstone.core import names
from loadstone.core.arrays import Array, spaced
from loadstone.core.categories import as_labels
from loadstone.core.progress import Stages
from loadstone.core.structural.syntax import COVARIANCE, MEAN
from loadstone.core.structural.table import FIXED
from loadstone.core.threads import single_threaded
from loadstone.core.wording import counted, listing
from loadstone.inference.assessment.parameters import as_written
from loadstone.inference.solution import Solution
from loadstone.judges.verdict import (
    Check,
    Verdict,
    combine,
    conclude,
    judge,
    judge_exactly,
    notes_of,
)

SUBJECT = "this fit's computation, against integrals and simulated rows from independent code"

_NEAR = 0.05  # In standard errors, from an optimum.
_EXACT = 1e-4
_STEP = 1e-5
_MOST_PAIRS = 60
_MOST_UNKNOWNS = 300
_SIMULATED_ROWS = 8000
_FAR = 8
_NODES, _WEIGHTS = special.roots_legendre(128)

type _Explained = tuple[Check, str]


class _Reported:
    """A fit's table of parameters, with the estimates that its user is shown."""

    def __init__(self, solution: Solution) -> None:
        self.solution = solution
        self.table = solution.structure.parameter_table(solution.draws, solution.settings.naming)
        self.values = as_written(self.table, solution.stacked)[0, : len(self.table.cells)]
        self.q = len(self.table.factors)
        self.x = solution.table.rows("An ordinal model").to_numpy()
        self.correlations = solution.table.correlations
        self.categories = self.correlations.margins.categories
        self.thresholds = self.categories.by_column(solution.draws[names.THRESHOLDS].data, np.inf)

    def matrices(self, values: Array) -> tuple[Array, Array, Array]:
        """Return A, S and m."""
        op, _, row, column, _, _ = self.table.places
        slopes, residual, means = np.zeros((3, *(len(self.table.variables),) * 2))
        for matrix, here in zip(
            (slopes, residual, means),
            (~np.isin(op, [COVARIANCE, MEAN]), op == COVARIANCE, op == MEAN),
            strict=True,
        ):
            matrix[row[here], column[here]] = values[here]
        return slopes, np.where(residual == 0, residual.T, residual), np.diag(means)

    def moments(self, values: Array) -> tuple[Array, Array]:
        """Return the mean and covariance of the factors and the responses."""
        slopes, residual, intercept = self.matrices(values)
        system = linalg.lu_factor(np.eye(len(slopes)) - slopes)
        covariance = linalg.lu_solve(system, linalg.lu_solve(system, residual).T)
        return linalg.lu_solve(system, intercept), covariance

    def name(self, *columns: int) -> str:
        return listing([self.table.columns[each] for each in columns])


def check_estimate(
    solution: Solution,
    score: Callable[[pd.DataFrame], pd.DataFrame] | None,
    alpha: float,
    rng: np.random.Generator,
    stages: Stages,
) -> Verdict:
    """Check the statistics that were fitted, the estimate, and any function that gives scores."""
    fit = _Reported(solution)
    stages.begin("Checking the estimate")
    with single_threaded():
        parts = {"correlations": _check_statistics(fit), "parameters": _check_parameters(fit)}
    notes = ["The weights, the standard errors and the test were not checked."]
    _, residual, _ = fit.matrices(fit.values)
    if score and fit.q and np.linalg.eigvalsh(residual)[0] > -_STEP:
        stages.begin("Checking the scores")
        parts["scores"] = _check_scores(fit, score, alpha, rng)
    elif score and fit.q:
        notes.append("No rows could follow this improper estimate, so its scores were not checked.")
    elif fit.q:
        notes.append("The scores were not checked. Fit.validate checks them.")
    return combine(SUBJECT, parts, [*notes, *notes_of(parts)])


def _check_statistics(fit: _Reported) -> Verdict:
    column, rank = np.nonzero(fit.categories.has_threshold)
    cells = fit.x[:, column]
    shares = np.sum(cells <= fit.categories.values[column, rank], 0) / np.sum(~np.isnan(cells), 0)
    gaps = special.ndtr(fit.thresholds[column, rank]) - shares
    check = judge_exactly(names.THRESHOLDS, gaps, _EXACT)
    label = fit.categories.threshold_labels[check.member]
    explained = [(check, f"Threshold '{label}' does not give the share of rows below it.")]

    found = fit.correlations
    is_plain = found.is_known & ~found.is_smoothed & (np.abs(found.matrix) < 0.98)
    is_ordinal = fit.categories.is_ordinal
    # A continuous column comes first in its pair.
    ordered = combinations(np.argsort(is_ordinal, kind="stable"), 2)
    pairs = spaced(
        np.array([ij for ij in ordered if is_plain[ij] and is_ordinal[ij[1]]]), _MOST_PAIRS
    )
    if len(pairs):
        distances = np.array([_distance(fit, i, j) for i, j in pairs])
        check = _in_errors("correlations", distances)
        pair = fit.name(*pairs[check.member])
        explained.append(
            (check, f"The correlation of columns {pair} is not their most likely one.")
        )
    subject = "the thresholds and correlations, against the table"
    return conclude(subject, explained, (), [f"{counted(len(pairs), 'pair')} of columns."])


def _distance(fit: _Reported, i: int, j: int) -> float:
    """Return how many standard errors a correlation lies from the maximum of its likelihood."""
    own = fit.x[:, i]
    x = fit.x[~np.isnan(own) & ~np.isnan(fit.x[:, j])]
    cells, counts = np.unique(x[:, [i, j]], axis=0, return_counts=True)

    def bounds(column: int, values: Array) -> tuple[Array, Array]:
        edges = np.pad(fit.thresholds[column], 1, constant_values=(-_FAR, _FAR)).clip(max=_FAR)
        codes = np.sum(values[:, None] > fit.categories.values[column], axis=1, keepdims=True)
        return edges[codes], edges[codes + 1]

    first = (cells[:, :1] - np.nanmean(own)) / np.nanstd(own)
    weights = np.ones_like(first)
    if fit.categories.is_ordinal[i]:
        low, high = bounds(i, cells[:, 0])
        first = low + (high - low) * (_NODES + 1) / 2
        weights = _WEIGHTS * np.exp(-(first**2) / 2)

    def height(rho: float) -> float:
        low, high = ((each - rho * first) / np.sqrt(1 - rho**2) for each in bounds(j, cells[:, 1]))
        between = special.ndtr(np.minimum(high, -low)) - special.ndtr(np.minimum(low, -high))
        return float(counts @ np.log(np.sum(weights * between, axis=1)))

    behind, at, ahead = map(height, fit.correlations.matrix[i, j] + np.array([-1e-4, 0, 1e-4]))
    return float((ahead - behind) / 2 / np.sqrt(abs(2 * at - ahead - behind)))


def _check_parameters(fit: _Reported) -> Verdict:
    mean, covariance = fit.moments(fit.values)
    is_ordinal = fit.categories.is_ordinal
    sd = np.sqrt(np.abs(np.diag(covariance)))
    misses = np.where(
        is_ordinal, sd[fit.q :] - 1, (mean[fit.q :] - np.nanmean(fit.x, 0)) / sd[fit.q :]
    )
    check = judge_exactly("margins", misses, _EXACT)
    wrong = "a variance of 1" if is_ordinal[check.member] else "its mean"
    explained = [(check, f"The model does not give column {fit.name(check.member)} {wrong}.")]
    moved = _movable(fit)
    explained.append(_judge_minimum(fit, moved))
    if fit.q:
        explained.append(_judge_loadings(fit, sd))
    note = f"{counted(len(moved), 'unknown')} moved. A zero gradient shows a local optimum only."
    return conclude("the estimate, against the slopes of the discrepancy", explained, (), [note])


def _movable(fit: _Reported) -> np.ndarray:
    """Return the unknowns to move: every variance and some others, unless held at a bound."""
    op, _, row, column, unknown, _ = fit.table.places
    bounds = fit.solution.structure.at_bounds(fit.solution.draws)
    is_held = np.append(
        np.full(fit.q, np.any(bounds.get(names.FACTOR_CORRELATION, False))),
        bounds.get(names.NOISE_VARIANCE, np.zeros(fit.x.shape[1], dtype=bool)),
    )
    is_free = (unknown != FIXED) & (op != MEAN) & ~((op == COVARIANCE) & is_held[row])
    others = spaced(unknown[is_free & (row != column)], _MOST_UNKNOWNS)
    return np.union1d(unknown[is_free & (row == column)], others)


def _judge_minimum(fit: _Reported, moved: np.ndarray) -> _Explained:
    """Take one step of Gauss and Newton that keeps each ordinal response's variance."""
    is_ordinal = fit.categories.is_ordinal
    upper = np.triu_indices(len(is_ordinal), 1)

    def statistics(covariance: Array) -> Array:
        variances = np.diag(covariance)
        return np.concatenate([variances[is_ordinal], variances[~is_ordinal], covariance[upper]])

    def implied(values: Array) -> Array:
        return statistics(fit.moments(values)[1][fit.q :, fit.q :])

    sd = np.sqrt(np.abs(np.diag(fit.moments(fit.values)[1])))
    op, _, row, column, unknown, _ = fit.table.places
    units = sd[row] * np.where(op == COVARIANCE, sd[column], 1 / sd[column])
    steps = (_STEP * units[unknown == each][0] * (unknown == each) for each in moved)
    slopes = np.transpose([implied(fit.values + h) - implied(fit.values - h) for h in steps])
    constraints, slopes = np.vsplit(slopes, [is_ordinal.sum()])
    root = fit.solution.table.influence.variance[-len(slopes) :] ** -0.5
    directions = linalg.orth(root[:, None] * slopes @ linalg.null_space(constraints), 1e-6)
    residuals = (statistics(fit.correlations.covariance) - implied(fit.values))[is_ordinal.sum() :]
    check = _in_errors("minimum", np.linalg.norm([root * residuals @ directions], axis=1))
    return check, f"A move of about {check.error:.2g} standard errors would fit the table better."


def _judge_loadings(fit: _Reported, sd: Array) -> _Explained:
    """Compare the loadings, on both scales, with those of the table of parameters."""
    q = fit.q
    slopes, residual, _ = fit.matrices(fit.values)
    loadings = slopes[q:, :q] * sd[:q]
    noise = np.where(fit.categories.is_ordinal, np.diag(residual)[q:], 1)
    draws = fit.solution.draws
    unit = sd[q:, None]
    gaps = np.hstack(
        [
            draws[names.STANDARDIZED_LOADINGS].data - loadings / unit,
            (draws[names.LOADINGS].data * np.sqrt(np.abs(noise))[:, None] - loadings) / unit,
        ]
    )
    # A variance that is not positive leaves its loadings without a value.
    is_void = (noise <= 0)[:, None] | np.tile(np.diag(fit.moments(fit.values)[1])[:q] <= 0, 2)
    check = judge_exactly(names.LOADINGS, np.where(is_void, 0, gaps), _EXACT)
    column = fit.name(check.member // (2 * q))
    return check, f"The loadings of column {column} are not those of the table of parameters."


def _check_scores(
    fit: _Reported,
    score: Callable[[pd.DataFrame], pd.DataFrame],
    alpha: float,
    rng: np.random.Generator,
) -> Verdict:
    """Simulate rows, and see whether their z lie about the scores as the scores' sds say."""
    q, n = fit.q, _SIMULATED_ROWS
    mean, covariance = fit.moments(fit.values)
    sd = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(sd, sd)
    v = rng.multivariate_normal(0 * mean, correlation, n, check_valid="ignore", method="eigh")
    codes = np.sum(v[:, q:, None] > fit.thresholds, axis=2)
    chosen = fit.categories.values[range(codes.shape[1]), codes]
    x = np.where(fit.categories.is_ordinal, chosen, (mean + sd * v)[:, q:])
    x[np.isnan(rng.choice(fit.x, n))] = np.nan
    rows = pd.DataFrame(x, columns=fit.solution.table.columns)
    claimed, spread = np.hsplit(score(as_labels(rows, fit.categories.as_listing())).to_numpy(), 2)
    errors = (v[:, :q] + mean[:q] / sd[:q] - claimed) / spread
    deviations = (claimed - claimed.mean(axis=0)) / claimed.std(axis=0)
    families = {
        "mean": (errors, "sd", "are too high, or too low"),
        "slope": (errors * deviations, "sd", "are shrunk too much, or too little"),
        "variance": (errors**2 - 1, "relative", "have the wrong sds"),
    }
    explained = []
    for name, (terms, unit, fault) in families.items():
        se = terms.std(axis=0, ddof=1) / np.sqrt(n)
        check = judge(name, unit, terms.mean(axis=0), se, n - 1, alpha / len(families))
        explained.append(
            (check, f"The scores of factor '{fit.table.factors[check.member]}' {fault}.")
        )
    note = f"{n:,} rows were simulated from the estimate, with missing cells like the table's."
    return conclude("the scores and their sds, against simulated z", explained, (), [note])


def _in_errors(name: str, distances: Array) -> Check:
    return judge_exactly(name, distances, _NEAR)._replace(unit="se")
