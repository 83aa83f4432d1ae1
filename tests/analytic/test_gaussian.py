import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from loadstone import InputError, analytic
from loadstone.analytic.sufficient.moments import Moments
from tests.helpers import problems

COVARIANCE = np.array([[2.0, 0.9, -0.4], [0.9, 1.0, 0.2], [-0.4, 0.2, 3.0]])
GAUSSIAN = analytic.Gaussian([1, -2, 0.5], COVARIANCE)


def test_log_density_matches_scipy():
    x = GAUSSIAN.sample(20, seed=0)
    assert_allclose(
        GAUSSIAN.log_density(x), stats.multivariate_normal(GAUSSIAN.mean, COVARIANCE).logpdf(x)
    )


def test_fit_is_the_sample_mean_and_the_covariance_with_divisor_n(holzinger):
    fit = analytic.Gaussian.fit(holzinger)
    assert_allclose(fit.mean, holzinger.mean())
    assert_allclose(fit.covariance, holzinger.cov(ddof=0))


def test_fit_with_missing_cells_reaches_lavaans_saturated_likelihood(bfi, reference):
    total = analytic.Gaussian.fit(bfi).log_density(bfi).sum()
    assert total == pytest.approx(reference["bfi"]["loglik_saturated"], abs=1e-5)


@given(problems())
def test_marginal_times_conditional_is_the_joint_density(problem):
    joint = analytic.joint(problem[0])
    (point,) = joint.sample(1, seed=0)
    known = list(range(len(point)))[::-2]
    parts = joint.marginal(known).log_density(point[known])
    parts += joint.conditional(known, point[known]).log_density(np.delete(point, known))
    assert_allclose(parts, joint.log_density(point))


def test_samples_have_the_mean_and_covariance():
    n = 100_000
    x, variance = GAUSSIAN.sample(n, seed=1), np.diag(COVARIANCE)
    assert (np.abs(x.mean(axis=0) - GAUSSIAN.mean) < 4 * np.sqrt(variance / n)).all()
    error = np.sqrt((np.outer(variance, variance) + COVARIANCE**2) / n)
    assert (np.abs(np.cov(x.T) - COVARIANCE) < 4 * error).all()


def test_an_ellipse_is_the_contour_that_encloses_its_probability():
    pair = GAUSSIAN.marginal([0, 1])
    deviations = pair.ellipse(0.9) - pair.mean
    distances = np.sum(deviations @ np.linalg.inv(pair.covariance) * deviations, axis=1)
    assert_allclose(distances, stats.chi2(2).ppf(0.9))


def test_the_graph_of_a_markov_chain_joins_only_neighbours():
    lag = np.abs(np.subtract.outer(range(5), range(5)))
    assert_array_equal(analytic.Gaussian(np.zeros(5), 0.7**lag).graph(), lag == 1)


@given(problems())
def test_moments_of_parts_add_up_to_the_moments_of_the_whole(problem):
    x = np.nan_to_num(problem[1]) + 1e6
    merged = Moments.of(x[:1]) + Moments.of(x[1:4]) + Moments.of(x[4:])
    assert merged.count == len(x)
    assert_allclose(merged.mean, x.mean(axis=0))
    assert_allclose(merged.covariance, np.cov(x.T, ddof=0).reshape(x.shape[1], -1), atol=1e-7)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: analytic.Gaussian([0, 0], [[1, 2], [2, 1]]), "positive definite"),
        (lambda: analytic.Gaussian([0, 0], [[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: analytic.Gaussian([0, 0], np.eye(3)), r"shape \(2, 2\)"),
        (lambda: GAUSSIAN.marginal([0, 3]), "from 0 to 2"),
        (lambda: GAUSSIAN.conditional([0], [1, 2]), "values must have shape"),
        (GAUSSIAN.ellipse, "needs 2 variables"),
        (lambda: analytic.Gaussian.fit(np.eye(3)), "more rows than columns"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
