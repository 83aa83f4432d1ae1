from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy import stats

from loadstone import analytic
from loadstone.analytic.estimation.families import CommonNoise, SeparateNoise
from loadstone.analytic.gaussian import gradient
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.sufficient.moments import Moments
from loadstone.analytic.sufficient.statistics import Statistics
from tests.helpers import parameters, problems, rows, slope


def assert_is_the_gradient(found, log_density, theta):
    arrays = theta.loadings, np.log(theta.noise_variance), theta.intercept

    def at(loadings, log_noise, intercept):
        return log_density(analytic.Parameters(loadings, np.exp(log_noise), intercept))

    for place, ours in enumerate([found.loadings, found.log_noise_variance, found.intercept]):
        expected = slope(lambda v, i=place: at(*arrays[:i], v, *arrays[i + 1 :]), arrays[place])
        assert_allclose(ours[0], expected, rtol=1e-5, atol=1e-5)


@given(problems())
def test_the_likelihoods_gradient_matches_finite_differences_of_the_dense_gaussian(problem):
    theta, x = problem
    found = gradient.likelihood_gradient(ParameterDraws.of(theta), Statistics.of(x))
    assert_is_the_gradient(found, lambda at: analytic.marginal(at).log_density(x).sum(), theta)


def test_moments_alone_give_the_gradient_however_far_the_rows_are_from_zero():
    theta = parameters(0)
    x = rows(theta, 50)
    far = replace(ParameterDraws.of(theta), intercept=theta.intercept[None] + 1e8)
    found = gradient.likelihood_gradient(far, Statistics(Moments.of(x + 1e8)))
    assert_is_the_gradient(found, lambda at: analytic.marginal(at).log_density(x).sum(), theta)


def test_each_of_many_draws_gets_its_own_gradient():
    sets = [ParameterDraws.of(parameters(seed, p=12, q=4)) for seed in range(30)]
    fields = ("loadings", "noise_variance", "intercept", "factor_correlation")
    draws = ParameterDraws(*(np.concatenate([getattr(s, name) for s in sets]) for name in fields))
    statistics = Statistics.of(rows(parameters(0, p=12, q=4), 900, missing=0.3))
    apart = [gradient.likelihood_gradient(each, statistics).loadings[0] for each in sets]
    assert_allclose(gradient.likelihood_gradient(draws, statistics).loadings, apart)


def test_integrating_the_intercept_out_is_one_gaussian_over_all_cells():
    theta = parameters(0, p=4)
    x = rows(theta, 7)
    x -= x.mean(axis=0)
    prior_sd = np.array([0.5, 1, 2, 3])

    def log_density(at):
        within = np.kron(np.eye(7), analytic.marginal(at).covariance)
        shared = np.kron(np.ones((7, 7)), np.diag(prior_sd**2))
        return stats.multivariate_normal(cov=within + shared).logpdf(x.ravel())

    draws = ParameterDraws.of(theta)
    found = gradient.likelihood_gradient_without_intercept(draws, Moments.of(x), prior_sd)
    assert_is_the_gradient(found, log_density, theta)


def test_the_default_priors_of_loadings_and_intercept_are_scipys_matrix_t_and_normal():
    theta = parameters(0)
    matrix_t = stats.matrix_t(np.zeros((6, 2)), np.eye(6), np.eye(2), df=4)
    expected = slope(matrix_t.logpdf, theta.loadings)
    assert_allclose(gradient.loadings_prior_gradient(theta.loadings), expected, rtol=1e-6)
    expected = slope(lambda at: stats.norm.logpdf(at).sum(), theta.intercept)
    assert_allclose(gradient.intercept_prior_gradient(theta.intercept), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "prior"),
    [
        (SeparateNoise(), stats.invgamma(1, scale=0.1)),
        (CommonNoise(), stats.lognorm(2, scale=np.exp(-1))),
    ],
)
def test_the_default_prior_of_the_noise_is_scipys_with_the_jacobian_of_the_log(family, prior):
    noise = np.array([0.01, 0.4, 3])
    expected = slope(lambda at: np.sum(prior.logpdf(np.exp(at)) + at), np.log(noise))
    assert_allclose(family.noise_prior_gradient(noise), expected, atol=1e-6)
