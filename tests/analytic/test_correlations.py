import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from loadstone import analytic
from loadstone.analytic.estimation import correlations
from loadstone.analytic.estimation.families import CommonNoise, SeparateNoise
from loadstone.analytic.estimation.free_parameters import FreeParameters
from loadstone.analytic.gaussian.gradient import likelihood_gradient
from loadstone.analytic.sufficient.statistics import Statistics
from tests.helpers import parameters, rows, slope


def _correlation(coordinates, q):
    root = correlations.root_at(coordinates, q)
    return root @ root.T


@given(st.integers(0, 10**6), st.integers(2, 5))
def test_the_prior_of_the_coordinates_is_lkj_with_its_jacobian(seed, q):
    at = np.random.default_rng(seed).normal(0, 0.5, q * (q - 1) // 2)
    assert_allclose(correlations.coordinates_of(_correlation(at, q)), at)

    def log_density(coordinates):
        steps = 1e-5 * np.eye(len(at))
        changes = [
            _correlation(coordinates + h, q) - _correlation(coordinates - h, q) for h in steps
        ]
        jacobian = np.array(changes)[:, *np.tril_indices(q, -1)]
        return np.linalg.slogdet(_correlation(coordinates, q))[1] + np.linalg.slogdet(jacobian)[1]

    assert_allclose(correlations.prior_gradient_at(at, q), slope(log_density, at, 1e-3), atol=1e-4)


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([SeparateNoise(), CommonNoise()]))
def test_the_gradient_of_the_free_parameters_is_that_of_equation_3_6(seed, correlated, family):
    rng = np.random.default_rng(seed)
    x = rows(parameters(seed, 5, 3), 30, 0.1, seed)
    unknowns = FreeParameters(rng.random((5, 3)) < 0.6, correlated, family, Statistics.of(x))
    at = rng.normal(0, 0.5, unknowns.size)
    draws = unknowns.draws(at[None])
    assert_allclose(unknowns.vectors(draws)[0], at, atol=1e-10)

    def height(vector):
        (theta,) = unknowns.draws(vector[None])
        return analytic.log_density(theta, x).sum()

    exact = unknowns.slopes(draws, likelihood_gradient(draws, unknowns.statistics))[0]
    assert_allclose(exact, slope(height, at), atol=1e-5)
