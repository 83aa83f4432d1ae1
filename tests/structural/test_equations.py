"""The closed forms of a structural model, against running its equations."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from loadstone import analytic
from loadstone.analytic.structural import cells
from loadstone.analytic.structural.likelihood import Likelihood
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core.errors import InputError
from loadstone.core.structural import scaling
from tests.structural.dense import PROBLEMS, TEXTS, Dense, Problem


def _paths(problem, group):
    model = cells.matrices_at(problem.table, problem.unknowns)[0, group]
    return analytic.Paths(model.slopes, model.covariance, model.intercept, n_factors=problem.q)


@given(PROBLEMS)
def test_the_marginal_and_the_posterior_are_those_of_the_dense_joint_gaussian(problem):
    q = problem.q
    dense = problem.models[0][-1]
    paths = _paths(problem, -1)
    assert_allclose(paths.marginal().mean, dense.mean[q:], atol=1e-10)
    assert_allclose(paths.marginal().covariance, dense.covariance[q:, q:], atol=1e-10)
    x = np.vstack([problem.x, np.full_like(problem.x[0], np.nan)])
    means, covariances = map(np.array, zip(*map(dense.given, x), strict=True))
    assert_allclose(paths.posterior(x).mean, means[:, :q], atol=1e-9)
    assert_allclose(paths.posterior(x).covariance, covariances[:, :q, :q], atol=1e-9)


@given(st.integers(1, 3), st.integers(0, 2**32))
def test_a_factor_model_written_as_paths_has_its_own_posterior_and_density(q, seed):
    rng = np.random.default_rng(seed)
    p = 5
    correlation = np.corrcoef(rng.standard_normal((q, 10))).reshape(q, q)
    loadings, noise, mean = rng.normal(size=(p, q)), rng.uniform(0.1, 2, p), rng.normal(size=p)
    factors = analytic.Parameters(loadings, noise, mean, factor_correlation=correlation)
    paths = analytic.Paths(
        np.block([[np.zeros((q, q + p))], [loadings, np.zeros((p, p))]]),
        np.block([[correlation, np.zeros((q, p))], [np.zeros((p, q)), np.diag(noise)]]),
        np.append(np.zeros(q), mean),
        n_factors=q,
    )
    x = analytic.simulate(factors, 8, seed=rng).x
    x[1:][rng.random((7, p)) < 0.3] = x[0, 0] = np.nan
    for ours, theirs in zip(paths.posterior(x), analytic.posterior(factors, x), strict=True):
        assert_allclose(ours, theirs, atol=1e-10)
    assert_allclose(paths.marginal().log_density(x), analytic.log_density(factors, x), atol=1e-10)


@settings(max_examples=15)
@given(PROBLEMS)
def test_the_likelihood_and_its_gradient_are_those_of_the_rows_densities(problem):
    table, x = problem.table, problem.x
    groups = [x[problem.groups == g] for g in range(problem.n_groups)]
    likelihood = Likelihood(table, list(map(Statistics.of, groups)))
    heights, slopes = likelihood.heights_and_slopes(problem.unknowns)
    # These covariates are not the table's own, which shifts every height alike.
    exact = problem.by_draw_and_row(Dense.log_density).sum(axis=1)
    assert_allclose(heights - heights[0], exact - exact[0], atol=1e-8)

    def height(point):
        models = [Dense(table, point, g) for g in range(problem.n_groups)]
        return sum(models[g].log_density(row) for g, row in zip(problem.groups, x, strict=True))

    point = problem.unknowns[-1]
    step = 1e-6 * problem.rng.standard_normal(len(point))
    rise = (height(point + step) - height(point - step)) / 2
    assert slopes[-1] @ step == pytest.approx(rise, rel=1e-5, abs=1e-10)


@settings(max_examples=15)
@given(PROBLEMS)
def test_the_gradient_in_the_matrices_is_that_of_the_marginal_density(problem):
    paths = _paths(problem, 0)
    matrices = paths.slopes, paths.covariance, paths.intercept
    steps = [1e-7 * problem.rng.standard_normal(each.shape) for each in matrices]
    steps[1] += steps[1].T

    def height(sign):
        moved = (each + sign * step for each, step in zip(matrices, steps, strict=True))
        return analytic.Paths(*moved, n_factors=problem.q).marginal().log_density(problem.x).sum()

    rise = sum(map(np.vdot, paths.gradient(problem.x), steps))
    assert rise == pytest.approx((height(1) - height(-1)) / 2, rel=1e-5, abs=1e-10)


@pytest.mark.parametrize("n_groups", [1, 2])
def test_another_anchor_changes_neither_the_columns_nor_the_standardised_values(n_groups):
    problem = Problem(TEXTS[0], n_groups, seed=1)
    table = problem.table
    anchor = [cell.name for cell in table.cells].index("G =~ f")
    other = scaling.anchored(replace(table, anchors=((anchor, 1.0),)))
    moved = cells.converted(problem.unknowns, table, other)
    assert_allclose(cells.converted(moved, other, table), problem.unknowns)
    before, after = problem.models[0][-1], Dense(other, moved[0], n_groups - 1)
    assert after.covariance[1, 1] != pytest.approx(before.covariance[1, 1])
    assert_allclose(after.mean[2:], before.mean[2:])
    assert_allclose(after.covariance[2:, 2:], before.covariance[2:, 2:])
    assert_allclose(_standardized(other, moved), _standardized(table, problem.unknowns))


@given(PROBLEMS)
def test_standardised_paths_give_every_variable_unit_variance(problem):
    table = problem.table
    values = _standardized(table, problem.unknowns)[0]
    left = {(c.lhs, c.group): v for c, v in zip(table.cells, values, strict=True) if c.is_variance}
    fixed = []
    for cell, value in zip(table.cells, values, strict=True):
        is_correlation = cell.op == "~~" and not cell.is_variance
        sds = (
            np.sqrt(left[cell.lhs, cell.group] * left[cell.rhs, cell.group])
            if is_correlation
            else 1
        )
        fixed.append(cell._replace(unknown=-1, value=value * sds))
    standard = Dense(replace(table, cells=tuple(fixed)), None, problem.n_groups - 1)
    dense = problem.models[0][-1]
    assert_allclose(np.diag(standard.covariance), 1)
    assert_allclose(standard.mean, dense.mean / np.sqrt(np.diag(dense.covariance)), atol=1e-10)


@pytest.mark.parametrize(
    ("slopes", "covariance", "words"),
    [
        (np.zeros((2, 2)), np.eye(3), "must be square"),
        (np.zeros((2, 2)), [[1, 0.5], [0, 1]], "symmetric"),
        ([[0, 1], [1, 0]], np.eye(2), "singular"),
        (np.zeros((2, 2)), np.diag([1, -1]), "positive diagonal"),
    ],
)
def test_matrices_that_make_no_distribution_are_refused(slopes, covariance, words):
    with pytest.raises(InputError, match=words):
        analytic.Paths(slopes, covariance, n_factors=1)


def _standardized(table, unknowns):
    values = cells.cells_at(table, unknowns)
    variances = cells.matrices_at(table, unknowns).variances
    residuals = cells.residual_variances(table, values)
    return cells.standardized(table.places, values, variances, residuals)
