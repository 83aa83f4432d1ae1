import numpy as np
import pytest

import loadstone
from benchmarks.optima import random_starts
from loadstone import analytic
from loadstone.analytic.estimation.unrestricted import unrestricted
from loadstone.analytic.sufficient.moments import inverses
from loadstone.analytic.sufficient.statistics import Statistics
from tests.helpers import parameters, rows


def in_two_forms(x):
    half, p = len(x) // 2, x.shape[1] // 2
    x[:half, p:] = x[half:, :p] = np.nan
    return x, [x[:half, :p], x[half:, p:]]


def test_one_factor_is_found_in_both_of_two_unlinked_forms():
    rng = np.random.default_rng(0)
    x, _ = in_two_forms(rng.normal(size=(600, 1)) + rng.normal(size=(600, 6)))
    fit = loadstone.fit(x, 1, method="ml")
    assert fit.estimate.log_likelihood == pytest.approx(-2976.90, abs=0.005)
    assert "No row links" in fit.warnings[0]
    assert "never observed together" in fit.fit_indices().attrs["unavailable"]


@pytest.mark.parametrize("q", [1, 2, 3])
def test_unlinked_forms_reach_the_sum_of_their_own_maxima(q):
    x, forms = in_two_forms(rows(parameters(q, p=16, q=q), 600))
    apart = sum(analytic.fit_factor_analysis(form, q).log_likelihood for form in forms)
    assert analytic.fit_factor_analysis(x, q).log_likelihood == pytest.approx(apart, abs=1e-3)


def test_ppca_of_unlinked_forms_is_at_least_as_likely_as_the_truth():
    truth = parameters(0, p=8, q=1, ppca=True)
    x, _ = in_two_forms(rows(truth, 600))
    assert analytic.fit_ppca(x, 1).log_likelihood > analytic.log_density(truth, x).sum()


def test_following_only_the_promising_starts_finds_the_best_surplus_factor():
    x = rows(parameters(0, p=12), 1200, missing=0.2)
    best = analytic.fit_factor_analysis(x, 3).log_likelihood
    assert best > random_starts(x, 3, 10).max() - 0.01


@pytest.mark.parametrize("missing", [0.02, 0.3])
def test_the_full_covariance_is_that_of_em_pattern_by_pattern(missing):
    x = rows(parameters(0), 300, missing) * np.logspace(-3, 3, 6) + 100
    x[0] = np.nan
    expected = analytic.Gaussian.fit(x)
    _, covariance, log_likelihood = unrestricted(Statistics.of(x))
    np.testing.assert_allclose(covariance, expected.covariance, rtol=1e-5)
    assert log_likelihood == pytest.approx(expected.log_density(x).sum(), abs=1e-6)


def test_a_total_beside_its_parts_leaves_no_full_covariance():
    x = rows(parameters(0), 300, missing=0.02)
    assert unrestricted(Statistics.of(np.column_stack([x, x.sum(axis=1)]))) is None


@pytest.mark.parametrize("size", [0, 1, 5, 13])
def test_stacked_inverses_match_lapack(size):
    roots = np.random.default_rng(0).standard_normal((20, size, size + 3))
    matrices = roots @ roots.mT
    found, log_dets = inverses(matrices.T)
    np.testing.assert_allclose(found.T, np.linalg.inv(matrices), atol=1e-10)
    np.testing.assert_allclose(log_dets, np.linalg.slogdet(matrices)[1], atol=1e-10)
