"""The gradient of the default priors, against differences of the manual's formula."""

import numpy as np
import pytest
from hypothesis import example, given, settings

from loadstone.analytic.structural.priors import DefaultPriors
from loadstone.core.structural.table import FIXED
from tests.structural.dense import PROBLEMS, TEXTS, Dense, Problem


def _unknowns_at(table, position):
    """Return the unknowns at unbounded coordinates, and the log prior but for its last term."""
    unit = dict(zip(table.variables, table.units, strict=True))
    center = dict(zip(table.variables, table.centers, strict=True))
    s = 10 * (1 + max(abs(center[name]) / unit[name] for name in unit))
    variances = {(cell.lhs, cell.group): cell for cell in table.cells if cell.is_variance}
    unknowns = np.zeros_like(position)
    log_prior = 0
    for cell in sorted(
        (table.cells[i] for i in table.firsts), key=lambda each: not each.is_variance
    ):
        y = position[cell.unknown]
        if cell.is_variance:
            value, term = np.exp(y) * unit[cell.lhs] ** 2, y - np.exp(y)
        elif cell.op == "~~":
            ends = (variances[name, cell.group] for name in (cell.lhs, cell.rhs))
            product = np.prod(
                [c.value if c.unknown == FIXED else unknowns[c.unknown] for c in ends]
            )
            value, term = np.tanh(y) * np.sqrt(product), -2 * np.log(np.cosh(y))
        elif cell.op == "~1":
            value, term = center[cell.lhs] + y * unit[cell.lhs], -(y**2) / (2 * s**2)
        else:
            to, source = (cell.rhs, cell.lhs) if cell.op == "=~" else (cell.lhs, cell.rhs)
            value, term = y * unit[to] / unit[source], -(y**2) / 8
        unknowns[cell.unknown] = value
        log_prior += term
    return unknowns, log_prior


def _log_det_r(model):
    kept = (np.diag(model.residuals) > 0) & ~np.isin(model.names, model.table.covariates)
    s = model.residuals[np.ix_(kept, kept)]
    return np.log(np.linalg.det(s / np.sqrt(np.outer(np.diag(s), np.diag(s)))))


@settings(max_examples=15)
@given(PROBLEMS)
@example(Problem("F =~ a + b + c + d; a ~~ 0.2*b + r*c; c ~~ r*d; d ~~ 1*d", 2, seed=1))
def test_the_gradient_is_that_of_the_manuals_log_prior_and_of_any_likelihood(problem):
    table = problem.table
    priors = DefaultPriors(table)
    of_likelihood = problem.rng.standard_normal(problem.unknowns.shape)
    raw, by_raw = priors.raw(problem.unknowns, of_likelihood)
    position, gradient = np.empty((2, *raw.shape))
    for kind, at in priors.kinds.items():
        position[:, at], gradient[:, at] = priors.unbounded(kind, raw[:, at], by_raw[:, at])
    assert _unknowns_at(table, position[-1])[0] == pytest.approx(problem.unknowns[-1])

    def height(point):
        unknowns, log_prior = _unknowns_at(table, point)
        models = (Dense(table, unknowns, g) for g in range(problem.n_groups))
        return of_likelihood[-1] @ unknowns + log_prior + sum(map(_log_det_r, models))

    step = 1e-6 * problem.rng.standard_normal(raw.shape[1])
    rise = (height(position[-1] + step) - height(position[-1] - step)) / 2
    assert gradient[-1] @ step == pytest.approx(rise, rel=1e-6, abs=1e-12)


@pytest.mark.parametrize(("name", "value"), [("a ~~ a", -0.1), ("a ~~ d", 2), ("F ~ age", np.nan)])
def test_the_priors_rule_out_what_no_real_variables_could_have(name, value):
    problem = Problem(TEXTS[0], 1, seed=1)
    priors = DefaultPriors(problem.table)
    assert priors.allows(problem.unknowns)
    problem.unknowns[-1, problem.table.unknown_names.index(name)] = value
    assert not priors.allows(problem.unknowns)
