import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

from loadstone import analytic
from loadstone.analytic.estimation.curvature import nearby_gradient
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.gaussian.gradient import likelihood_gradient
from loadstone.analytic.sufficient.statistics import Statistics
from tests.helpers import parameters, problems, rows

STEP = 1e-6


def assert_matches_the_exact_gradient_to_first_order(theta, x):
    """Compare the gradient, and its change along a random line on which every parameter moves."""
    rng = np.random.default_rng(0)
    point = ParameterDraws.of(theta)
    steps = STEP * np.array([[0], [1], [-1]])
    p, q = theta.loadings.shape
    sd = np.sqrt(theta.noise_variance)
    draws = ParameterDraws(
        point.loadings + (steps * sd)[:, :, None] * rng.standard_normal((p, q)),
        point.noise_variance * np.exp(steps * rng.standard_normal(p)),
        point.intercept + steps * sd * rng.standard_normal(p),
        point.factor_correlation + steps[:, :, None] * (1 - np.eye(q)),
    )
    statistics = Statistics.of(x)
    found = nearby_gradient(point, draws, statistics)
    exact = likelihood_gradient(draws, statistics)
    for name in ("loadings", "log_noise_variance", "intercept"):
        ours, theirs = getattr(found, name), getattr(exact, name)
        assert_allclose(ours[0], theirs[0], rtol=1e-7, atol=1e-7)
        change = (theirs[1] - theirs[2]) / STEP
        rounding = 1e-5 * np.abs(change).max(initial=1)
        assert_allclose((ours[1] - ours[2]) / STEP, change, atol=rounding)


@given(problems())
def test_the_second_derivatives_are_those_of_the_exact_gradient(problem):
    assert_matches_the_exact_gradient_to_first_order(*problem)


@pytest.mark.parametrize("least_noise", [0.5, 1e-3])
def test_they_hold_for_correlated_factors_many_blocks_and_a_small_noise_variance(least_noise):
    plain = parameters(0, p=40, q=3)
    noise = np.append(least_noise, plain.noise_variance[1:])
    correlation = 0.6 * np.eye(3) + 0.4
    theta = analytic.Parameters(
        plain.loadings, noise, plain.intercept, factor_correlation=correlation
    )
    assert_matches_the_exact_gradient_to_first_order(theta, rows(theta, 4000, missing=0.2))
