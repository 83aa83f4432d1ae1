import numpy as np
import pytest

from loadstone import InputError, analytic, check_derivation


def for_ppca(theta, x):
    noise, loadings = theta.noise_variance[0], theta.loadings
    inverse = np.linalg.inv(loadings.T @ loadings + noise * np.eye(theta.n_factors))
    return (x - theta.intercept) @ loadings @ inverse, noise * inverse


@pytest.mark.slow
def test_equation_3_7_passes_on_every_problem():
    verdict = check_derivation(analytic.posterior, missing=True)
    verdict.assert_passed()
    assert len(verdict.parts) == 10


@pytest.mark.slow
def test_a_formula_for_ppca_passes_there_and_fails_for_factor_analysis():
    check_derivation(for_ppca, model="ppca").assert_passed()
    statuses = {label: part.status for label, part in check_derivation(for_ppca).parts.items()}
    assert all((status == "fail") == label.startswith("fa") for label, status in statuses.items())


def test_forgetting_the_intercept_fails():
    verdict = check_derivation(lambda theta, x: for_ppca(theta, x + theta.intercept), model="ppca")
    assert verdict.status == "fail"
    assert "sampled mean" in verdict.findings[0]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda theta, x: 1 / 0, "'fa, 1 factor': The formula raised ZeroDivisionError"),
        (lambda theta, x: x, r"must return \(mean, covariance\)"),
        (lambda theta, x: (x, np.eye(1)), r"mean must have shape \(100, 1\)"),
        (lambda theta, x: (x[:, :1], np.ones(1)), "covariance must have shape"),
        (lambda theta, x: (x[:, :1], -np.eye(1)), "invalid covariance: it holds the variance -1"),
        (lambda t, x: (x @ t.loadings, np.tri(t.n_factors)), "not symmetric"),
        (lambda t, x: (x @ t.loadings, 2 - np.eye(t.n_factors)), "not positive definite"),
        (lambda t, x: (x @ t.loadings, np.eye(t.n_factors)), "missing cells: does it handle them"),
    ],
)
def test_a_broken_formula_is_told_what_is_wrong(formula, message):
    with pytest.raises(InputError, match=message):
        check_derivation(formula, missing=True)
