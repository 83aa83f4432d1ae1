import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from benchmarks.optima import hard_table, random_starts
from loadstone import InputError, analytic
from tests.helpers import HEYWOOD, TWO_MODES, parameters, rows


@pytest.mark.parametrize("algorithm", ["search", "em"])
def test_factor_analysis_matches_factanal(case, algorithm):
    x, expected = case[0], case[1]["fa"]
    fit = analytic.fit_factor_analysis(x, case[1]["q"], algorithm=algorithm)
    theta, sd = fit.parameters, x.std(ddof=0).to_numpy()
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(expected["loglik"], abs=1e-5)
    assert_allclose(theta.noise_variance / sd**2, expected["uniquenesses_std"], atol=1e-4)
    assert_allclose(theta.loadings / sd[:, None], expected["loadings_unrotated_std"], atol=1e-4)
    mean, covariance = analytic.posterior(theta, x[:5])
    assert_allclose(mean, expected["posterior_unrotated"]["mean_first5"], atol=1e-4)
    assert_allclose(covariance[0], expected["posterior_unrotated"]["covariance"], atol=1e-4)
    assert_allclose(analytic.log_density(theta, x[:5]), expected["loglik_first5"], atol=1e-4)


def test_ppca_matches_r(case):
    for expected in case[1]["ppca"]:
        fit = analytic.fit_ppca(case[0], expected["q"])
        assert fit.log_likelihood == pytest.approx(expected["loglik"], abs=1e-5)
        assert_allclose(fit.parameters.noise_variance, expected["sigma2"])
        assert_allclose(fit.parameters.loadings, expected["loadings"], atol=1e-8)


@pytest.mark.parametrize("algorithm", ["search", "em"])
def test_missing_cells_give_lavaans_full_information_fit(bfi, reference, algorithm):
    fit, expected = analytic.fit_factor_analysis(bfi, 5, algorithm=algorithm), reference["bfi"]
    assert fit.log_likelihood == pytest.approx(expected["loglik"], abs=1e-5)
    assert_allclose(fit.parameters.intercept, expected["means"], atol=1e-4)
    assert_allclose(fit.parameters.noise_variance, expected["uniquenesses_raw"], atol=1e-4)
    assert_allclose(
        analytic.log_density(fit.parameters, bfi[:12]), expected["loglik_first12"], atol=1e-4
    )


@pytest.mark.parametrize("units", [1, [1, 1, 1, 1, 1000]])
def test_ppca_with_missing_cells_cannot_be_improved(units):
    x = rows(parameters(1, p=5, ppca=True), 40, missing=0.2) * units
    fit = analytic.fit_ppca(x, 2)
    theta = fit.parameters

    def loss(v):
        moved = theta.loadings + v[:10].reshape(5, 2), theta.noise_variance * np.exp(v[10])
        return -analytic.log_density(analytic.Parameters(*moved, theta.intercept + v[11:]), x).sum()

    assert fit.converged
    assert -loss(np.zeros(16)) == pytest.approx(fit.log_likelihood)
    assert -optimize.minimize(loss, np.zeros(16)).fun < fit.log_likelihood + 1e-5


@pytest.mark.parametrize("missing", [0, 0.3])
def test_em_never_lowers_the_likelihood(missing):
    history = analytic.fit_factor_analysis(
        rows(parameters(2), 300, missing), 1, algorithm="em"
    ).history
    assert history[-1] > history[0] + 1
    assert np.diff(history).min() > -1e-8


def test_wide_ppca_averages_over_all_discarded_eigenvalues_zeros_included():
    x = rows(parameters(0, p=200), 20)
    discarded = np.linalg.eigvalsh(np.cov(x.T, ddof=0))[:-2]
    assert_allclose(analytic.fit_ppca(x, 2).parameters.noise_variance, discarded.sum() / 198)


@pytest.mark.parametrize(
    ("seed", "missing"), [*((seed, 0) for seed in range(16)), *((seed, 0.2) for seed in range(3))]
)
@pytest.mark.slow
def test_no_random_start_beats_the_default_on_hard_tables(seed, missing):
    x, q = hard_table(seed, missing)
    fit = analytic.fit_factor_analysis(x, q)
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(analytic.log_density(fit.parameters, x).sum())
    assert fit.log_likelihood > random_starts(x, q, 15 if missing else 40).max() - 0.01


@pytest.mark.slow
def test_no_random_start_beats_the_default_on_a_wide_table_with_missing_cells():
    x = rows(parameters(4, p=40, q=3), 25, missing=0.1)
    assert analytic.fit_factor_analysis(x, 2).log_likelihood > random_starts(x, 2, 20).max() - 0.01


def test_a_heywood_case_stops_at_the_floor_and_says_so():
    fit = analytic.fit_factor_analysis(HEYWOOD, 1)
    assert fit.converged
    assert fit.at_floor == (0,)
    assert fit.parameters.noise_variance[0] == pytest.approx(0.005)


def test_two_equal_optima_are_both_found():
    fit = analytic.fit_factor_analysis(TWO_MODES, 1)
    assert_allclose([fit.log_likelihood, fit.rivals[0].log_likelihood], -1580.814, atol=5e-4)
    assert_allclose(fit.parameters.loadings * fit.rivals[0].parameters.loadings, 0, atol=1e-3)


@pytest.mark.parametrize(
    ("fit", "x", "q", "most"),
    [
        (analytic.fit_ppca, rows(parameters(0, p=30), 12), 11, "10 factors"),
        (analytic.fit_factor_analysis, rows(parameters(0, p=30), 12), 11, "10 factors"),
        (
            analytic.fit_ppca,
            rows(parameters(0, p=2), 50) @ parameters(1, p=12).loadings.T,
            5,
            "1 factor",
        ),
        (analytic.fit_factor_analysis, rows(parameters(0), 100), 4, "3 factors"),
    ],
)
def test_too_many_factors_are_refused_with_the_largest_usable_number(fit, x, q, most):
    with pytest.raises(InputError, match=f"at most {most}, but {q} were asked for"):
        fit(x, q)
