import tracemalloc

import mpmath
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy import stats

from loadstone import InputError, analytic
from tests.helpers import parameters, problems, rows


def test_posterior_of_a_case_worked_by_hand():
    mean, covariance = analytic.posterior(analytic.Parameters([1, 0.5, 0.5], 1), [1, 1, 1])
    assert_allclose(mean, [[0.8]])
    assert_allclose(covariance, [[[0.4]]])


@given(problems())
def test_posterior_matches_conditioning_the_joint_gaussian(problem):
    theta, x = problem
    joint, q = analytic.joint(theta), theta.n_factors
    for row, mean, covariance in zip(x, *analytic.posterior(theta, x), strict=True):
        seen = np.flatnonzero(~np.isnan(row))
        exact = joint.conditional(list(q + seen), row[seen]).marginal(range(q))
        assert_allclose(mean, exact.mean, atol=1e-10)
        assert_allclose(covariance, exact.covariance, atol=1e-10)


@given(problems())
def test_log_density_matches_the_dense_marginal(problem):
    theta, x = problem
    assert_allclose(
        analytic.log_density(theta, x), analytic.marginal(theta).log_density(x), atol=1e-10
    )


def test_simulated_rows_follow_the_joint_and_the_marginal():
    theta, n = parameters(0), 100_000
    both, joint = np.hstack(analytic.simulate(theta, n, seed=0)), analytic.joint(theta)
    variance = np.diag(joint.covariance)
    assert (np.abs(both.mean(axis=0) - joint.mean) < 4 * np.sqrt(variance / n)).all()
    error = np.sqrt((np.outer(variance, variance) + joint.covariance**2) / n)
    assert (np.abs(np.cov(both.T) - joint.covariance) < 4.5 * error).all()
    assert_allclose(analytic.marginal(theta).covariance, joint.covariance[2:, 2:])


@given(problems())
def test_any_change_of_factor_axes_moves_z_and_leaves_x_alone(problem):
    theta, x = problem
    q = theta.n_factors
    axes = np.eye(q) + np.tril(np.random.default_rng(q).standard_normal((q, q)), -1)
    turned = analytic.Parameters(
        theta.loadings @ np.linalg.inv(axes),
        theta.noise_variance,
        theta.intercept,
        factor_correlation=axes @ axes.T,
    )
    before, after = analytic.posterior(theta, x), analytic.posterior(turned, x)
    assert_allclose(after.mean, before.mean @ axes.T, atol=1e-9)
    assert_allclose(after.covariance, axes @ before.covariance @ axes.T, atol=1e-9)
    assert_allclose(analytic.log_density(turned, x), analytic.log_density(theta, x), atol=1e-9)


def _in_sixty_digits(theta, row):
    seen = ~np.isnan(row)
    with mpmath.workdps(60):
        loadings = mpmath.matrix(theta.loadings[seen])
        deviation = mpmath.matrix(row[seen]) - mpmath.matrix(theta.intercept[seen])
        marginal = loadings * loadings.T + mpmath.diag(theta.noise_variance[seen].tolist())
        inverse = marginal**-1
        covariance = mpmath.eye(theta.n_factors) - loadings.T * inverse * loadings
        quadratic = (deviation.T * inverse * deviation)[0]
        density = -(mpmath.log(mpmath.det(2 * mpmath.pi * marginal)) + quadratic) / 2
        mean = loadings.T * inverse * deviation
        return np.array(mean, float).ravel(), np.array(covariance.tolist(), float), float(density)


@pytest.mark.filterwarnings("ignore:__array__:DeprecationWarning")
@pytest.mark.parametrize("small", [1e-4, 1e-8, 1e-12])
@pytest.mark.parametrize("n_small", [1, 2, 4, 8])
@pytest.mark.parametrize("missing", [0, 0.3])
def test_results_keep_eight_digits_however_small_the_noise(small, n_small, missing):
    base = parameters(n_small, p=8, q=3)
    noise = np.where(np.random.default_rng(0).permutation(8) < n_small, small, base.noise_variance)
    theta = analytic.Parameters(base.loadings, noise, base.intercept)
    x = rows(theta, 6, missing)
    results = zip(*analytic.posterior(theta, x), analytic.log_density(theta, x), strict=True)
    for row, result in zip(x, results, strict=True):
        for ours, exact in zip(result, _in_sixty_digits(theta, row), strict=True):
            assert np.linalg.norm(ours - exact) <= 1e-8 * np.linalg.norm(exact)


@pytest.mark.parametrize("function", [analytic.posterior, analytic.log_density])
def test_no_p_by_p_matrix_is_formed(function):
    p = 20_000
    theta = parameters(0, p)
    x = rows(theta, 3, missing=0.1)
    tracemalloc.start()
    function(theta, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < p * p


def test_complete_rows_share_one_covariance_in_memory():
    theta = parameters(0)
    covariance = analytic.posterior(theta, rows(theta, 50)).covariance
    assert covariance.shape == (50, 2, 2)
    assert covariance.strides[0] == 0


def test_an_empty_row_keeps_the_prior():
    theta, x = parameters(0), np.full((1, 6), np.nan)
    mean, covariance = analytic.posterior(theta, x)
    assert_allclose(mean, 0)
    assert_allclose(covariance[0], np.eye(2))
    assert analytic.log_density(theta, x) == 0


def test_a_masked_cell_is_missing():
    theta = analytic.Parameters([1, 0.5], 1)
    density = analytic.log_density(theta, np.ma.masked_equal([[1.0, -99]], -99))
    assert_allclose(density, stats.norm(0, np.sqrt(2)).logpdf(1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: analytic.Parameters(np.ones((3, 1)), 0), "noise_variance must be positive"),
        (lambda: analytic.Parameters(np.ones((3, 1)), [1, -1, 1]), "holds -1"),
        (lambda: analytic.Parameters(np.ones((3, 1)), [1, 1]), "each of the 3 rows"),
        (lambda: analytic.Parameters([1, np.inf], 1), "loadings must be finite"),
        (lambda: analytic.Parameters(np.ones((2, 2, 2)), 1), r"\(features, factors\)"),
        (lambda: analytic.Parameters([1j, 1], 1), "real numbers"),
        (lambda: analytic.posterior(parameters(0), np.ones((4, 5))), r"\(rows, 6\)"),
        (lambda: analytic.posterior(parameters(0, p=2), [[1, 2], [3, np.inf]]), "row 1, column 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@given(problems())
def test_a_prior_mean_of_z_is_conditioning_the_shifted_joint_gaussian(problem):
    theta, x = problem
    q = theta.n_factors
    z_mean = np.random.default_rng(0).standard_normal((len(x), q))
    mean, _ = analytic.posterior(theta, x, z_mean=z_mean)
    density = analytic.log_density(theta, x, z_mean=z_mean)
    centred = analytic.joint(theta)
    for n, (row, m) in enumerate(zip(x, z_mean, strict=True)):
        joint = analytic.Gaussian(
            centred.mean + np.append(m, theta.loadings @ m), centred.covariance
        )
        seen = np.flatnonzero(~np.isnan(row))
        assert_allclose(mean[n], joint.conditional(q + seen, row[seen]).mean[:q], atol=1e-9)
        assert_allclose(
            density[n], joint.log_density(np.append(np.full(q, np.nan), row))[0], atol=1e-9
        )
