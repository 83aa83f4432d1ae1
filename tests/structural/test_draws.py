"""What a structural model's draws say of rows, each against its meaning."""

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy import special, stats

from loadstone.analytic.structural.draws import Rows, StructuralDraws
from loadstone.analytic.sufficient.moments import Moments
from loadstone.core import arrays
from tests.structural.dense import PROBLEMS, TEXTS, Dense, Problem

pytestmark = pytest.mark.usefixtures("_small_blocks")
few = settings(max_examples=15)
_LIMIT = 4.5  # standard errors: a false alarm in one of 1,000 tests of 150 statistics


@pytest.fixture(scope="module")
def _small_blocks():
    """Make even these few draws and rows come in several blocks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrays, "_BLOCK_CELLS", 100)
        yield


def _draws(problem):
    covariates = problem.x[:, problem.table.is_covariate]
    return StructuralDraws(problem.unknowns, problem.table, Rows(problem.groups, covariates))


def _copies(problem, count):
    return _draws(problem)[np.zeros(count, dtype=int)]


def _with_any_gaps(problem):
    """New rows may lack a covariate, or every cell."""
    problem.x[0] = np.nan
    problem.x[1, problem.table.is_covariate.argmax()] = np.nan
    return _draws(problem).for_rows(problem.groups)


def _mixture(means, variances):
    return means.mean(axis=0), np.sqrt(variances.clip(0).mean(axis=0) + means.var(axis=0))


def _given_rows(problem):
    """Return each row's mean and variance of v, with the factors in their first group's sds."""
    means = problem.by_draw_and_row(lambda model, row: model.given(row)[0])
    variances = problem.by_draw_and_row(lambda model, row: np.diag(model.given(row)[1]))
    unit = np.array([np.diag(models[0].covariance) for models in problem.models])[:, None] ** 0.5
    unit[..., problem.q :] = 1
    return means / unit, variances / unit**2


@few
@given(PROBLEMS)
def test_scores_and_imputed_cells_have_the_moments_of_the_mixture_over_draws(problem):
    draws = _with_any_gaps(problem)
    scores, cells = np.split(np.array(_mixture(*_given_rows(problem))), [problem.q], axis=2)
    assert_allclose(draws.scores(problem.x), scores, atol=1e-6)
    assert_allclose(draws.predictions(problem.x, missing_only=True), cells, atol=1e-6)


@few
@given(PROBLEMS)
def test_a_reconstruction_is_the_right_side_of_each_equation_and_keeps_the_covariates(problem):
    draws = _with_any_gaps(problem)
    is_covariate = np.isin(problem.table.variables, problem.table.covariates)

    def moments(model, row):
        mean, covariance = model.given(row)
        points = np.vstack([mean, mean + np.eye(len(mean))])
        center, *moved = np.where(is_covariate, points, model.predicted(points))
        slopes = moved - center
        return center, np.diag(slopes.T @ covariance @ slopes)

    means, variances = np.moveaxis(problem.by_draw_and_row(moments), 2, 0)[..., problem.q :]
    found = draws.predictions(problem.x, missing_only=False)
    assert_allclose(found, _mixture(means, variances), atol=1e-6)


@few
@given(PROBLEMS)
def test_a_rows_density_is_conditional_on_the_covariates_that_it_has(problem):
    draws = _with_any_gaps(problem)
    exact = problem.by_draw_and_row(Dense.log_density)
    assert_allclose(draws.log_likelihoods(problem.x), exact, atol=1e-9)
    mean_density = special.logsumexp(exact, axis=0) - np.log(problem.n_draws)
    assert_allclose(draws.log_density(problem.x), mean_density, atol=1e-9)


@pytest.mark.parametrize("text", [TEXTS[0], TEXTS[3]])
def test_draws_of_z_have_its_distribution_given_each_row(text):
    problem = Problem(text, 2, seed=1, n_draws=1, n_rows=4)
    n, q = 1000, problem.q
    z = _copies(problem, n).draw_scores(problem.x, problem.rng)
    z *= np.sqrt(np.diag(problem.models[0][0].covariance)[:q])
    for draws, row, group in zip(z.swapaxes(0, 1), problem.x, problem.groups, strict=True):
        mean, covariance = problem.models[0][group].given(row)
        _assert_gaussian(draws, mean[:q], covariance[:q, :q])


@pytest.mark.parametrize("text", TEXTS[:3])
def test_simulated_tables_keep_each_rows_group_and_covariates(text):
    problem = Problem(text, 2, seed=2, n_draws=1, n_rows=3)
    tables = np.array(list(_copies(problem, 500).simulations(3, problem.rng)))
    covariates = np.where(problem.table.is_covariate, problem.x, np.nan)
    for rows, given_, group in zip(tables.swapaxes(0, 1), covariates, problem.groups, strict=True):
        mean, covariance = problem.models[0][group].given(given_)
        _assert_gaussian(rows, mean[problem.q :], covariance[problem.q :, problem.q :])


def test_without_rows_the_covariates_are_simulated_too():
    problem = Problem(TEXTS[0], 2, seed=3, n_draws=1)
    (x,) = _draws(problem).for_rows(None).in_group(1).simulations(20_000, problem.rng)
    dense = problem.models[0][1]
    _assert_gaussian(x, dense.mean[2:], dense.covariance[2:, 2:])


@pytest.mark.parametrize("n", [5, 30])
def test_simulated_moments_are_distributed_as_those_of_simulated_rows(n):
    problem = Problem(TEXTS[0], 2, seed=4, n_draws=1)
    dense = problem.models[0][1]
    at = 2 + np.flatnonzero(problem.table.is_covariate)
    # Covariates with exactly the moments that the table holds.
    white = np.linalg.qr(np.c_[np.ones(n), problem.rng.normal(size=(n, 2))]).Q[:, 1:] * np.sqrt(n)
    covariates = dense.mean[at] + white @ np.linalg.cholesky(dense.covariance[np.ix_(at, at)]).T
    unknowns = problem.unknowns[np.zeros(500, dtype=int)]
    draws = StructuralDraws(unknowns, problem.table, Rows(None, covariates), group=1)

    def flat(each):
        return np.append(each.mean, each.covariance[np.triu_indices(len(each.mean))]).round(9)

    direct = np.array([*map(flat, draws.simulated_moments(n, None, problem.rng))])
    by_rows = np.array([flat(Moments.of(x)) for x in draws.simulations(n, problem.rng)])
    assert stats.ks_2samp(direct, by_rows).pvalue.min() > 0.001 / direct.shape[1]


@pytest.mark.parametrize("text", TEXTS[:3])
def test_reliability_and_determinacy_are_those_of_regressions_on_simulated_factors(text):
    problem = Problem(text, 2, seed=5, n_draws=1)
    n, q = 50_000, problem.q
    z, x = np.hsplit(problem.models[0][1].simulated(n, problem.rng), [q])
    weights = np.isin(problem.table.columns, list("abcd")) * problem.rng.choice([-1, 1], x.shape[1])
    total = x @ weights
    draws = _draws(problem).in_group(1)

    def explained(y, predictors):
        design = np.c_[np.ones(n), predictors]
        return (design @ np.linalg.lstsq(design, y)[0]).var(axis=0) / y.var(axis=0)

    error = _LIMIT / np.sqrt(n)  # No R² or correlation has a larger one.
    common, whole = draws.variance_of_sum(weights)
    assert_allclose(whole, total.var(), rtol=np.sqrt(2) * error)
    assert_allclose(common / whole, explained(total, z), atol=error)
    from_last = draws.variance_from_factor(weights, q - 1)
    assert_allclose(from_last / whole, explained(total, z[:, -1]), atol=error)
    assert_allclose(draws.score_variances()[0], 1 - explained(z, x), atol=error)
    assert_allclose(
        draws.correlations_with_factors()[0], np.corrcoef(x.T, z.T)[:-q, -q:], atol=error
    )


def test_the_distance_is_the_likelihood_ratio_of_a_table_near_the_model():
    problem = Problem(TEXTS[1], 2, seed=6, n_draws=1)
    draws = _draws(problem).in_group(1)
    dense = problem.models[0][1]
    x = dense.simulated(20_000, problem.rng)[:, problem.q :]
    (covariance,) = draws.covariances()
    at_model = stats.multivariate_normal.logpdf(x, dense.mean[problem.q :], covariance)
    at_best = stats.multivariate_normal.logpdf(x, x.mean(axis=0), np.cov(x.T, ddof=0))
    distance = draws.distance(covariance, Moments.of(x), np.ones_like(covariance, dtype=bool))
    assert distance == pytest.approx(2 * np.mean(at_best - at_model), rel=0.03)


def _assert_gaussian(draws, mean, covariance):
    n = len(draws)
    variance = np.diag(covariance).clip(0)
    deviations = draws - mean
    assert (abs(deviations.mean(axis=0)) <= _LIMIT * np.sqrt(variance / n) + 1e-7).all()
    error = np.sqrt((np.outer(variance, variance) + covariance**2) / n)
    assert (abs(deviations.T @ deviations / n - covariance) <= _LIMIT * error + 1e-7).all()
