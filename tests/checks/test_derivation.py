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
    assert "means are wrong in 4 of 4 problems, and no error was seen in" in verdict.findings[0]
    assert "sampled mean" in verdict.findings[1]
    assert "ppca, 2 correlated factors" in verdict.parts
    assert "ppca, 2 factors, similar loadings" in str(verdict)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shift", "words"),
    [
        (0, "covariances are wrong in 4 of 4 problems, and no error was seen in its means."),
        (1, "means are wrong in 4 of 4 problems, and its covariances in 4."),
    ],
)
def test_the_first_finding_tells_wrong_covariances_from_wrong_means(shift, words):
    def formula(theta, x):
        mean, covariance = for_ppca(theta, x)
        return mean + shift, 2 * covariance

    assert check_derivation(formula, model="ppca").findings[0] == f"The formula's {words}"


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda theta, x: 1 / 0, "'fa, 1 factor': The formula raised ZeroDivisionError"),
        (lambda t, x: t.loadings @ x, r"x of shape \(100, 7\), .* loadings \(7, 1\)"),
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
