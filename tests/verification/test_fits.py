import numpy as np
import pytest
from pytensor.link.c.basic import CLinker

import loadstone
from loadstone import InputError, analytic, check_derivation
from loadstone.validation.marginal import validate_marginal
from tests.helpers import parameters, rows


def for_ppca(theta, x):
    noise, loadings = theta.noise_variance[0], theta.loadings
    inverse = np.linalg.inv(loadings.T @ loadings + noise * np.eye(theta.n_factors))
    return (x - theta.intercept) @ loadings @ inverse, noise * inverse


def test_equation_3_7_passes_on_every_problem():
    verdict = check_derivation(analytic.posterior, missing=True)
    verdict.assert_passed()
    assert len(verdict.parts) == 10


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


def test_a_fit_reports_both_equations_and_what_it_used(bfi_fit):
    verdict = bfi_fit.validate()
    verdict.assert_passed()
    assert list(verdict.parts) == ["3.6", "3.7"]
    assert "posterior means" in verdict.notes[0]
    assert "200 spread through the 2,800; 50 of those checked have missing" in verdict.notes[0]


def test_a_fit_fails_validation_if_the_pymc_model_is_wrong(holzinger_fit, monkeypatch):
    from loadstone.models import generative

    right = generative.generate

    def wrong(x, tensors, correlation):
        right(x, tensors._replace(noise_variance=tensors.noise_variance**2), correlation)

    monkeypatch.setattr(generative, "generate", wrong)
    assert [part.status for part in holzinger_fit.validate().parts.values()] == ["fail", "fail"]


@pytest.mark.parametrize("rotation", ["varimax", "oblimin"])
def test_validating_a_fit_never_waits_for_the_c_compiler(bfi, monkeypatch, rotation):
    monkeypatch.setattr(CLinker, "make_thunk", lambda *_, **__: pytest.fail("C was compiled."))
    fit = loadstone.fit(bfi, 2, method="ml", rotation=rotation, seed=1)
    fit.validate(bfi.head(20)).assert_passed()


def test_a_joint_fit_is_valid_after_alignment_and_after_an_oblique_rotation():
    theta = analytic.Parameters(np.kron([[1, 0.3], [0.3, 1]], np.ones((4, 1))), 0.4, 5)
    fit = loadstone.fit(rows(theta, 60), 2, marginalize=False, draws=500, seed=1)
    assert fit.converged
    fit.validate().parts["3.7, joint"].assert_passed()
    loadstone.validate(fit.rotate("oblimin").idata).assert_passed()
    shuffled = fit.idata.copy(deep=True)
    shuffled["posterior"]["z"].data[:] = shuffled["posterior"]["z"].data[::-1]
    assert loadstone.validate(shuffled).status == "fail"


@pytest.mark.parametrize(
    ("check", "spoil"),
    [
        ("mean", lambda x, rng: x + 0.2),
        ("variance", lambda x, rng: x + 0.4 * rng.standard_normal(x.shape)),
        ("correlation", lambda x, rng: x * [-1, 1, 1, 1, 1, 1]),
        ("shape", lambda x, rng: x * np.sqrt(18 / rng.chisquare(20, (len(x), 1)))),
    ],
)
def test_rows_that_break_equation_3_6_fail(check, spoil):
    theta = analytic.Parameters(parameters(0).loadings, parameters(0).noise_variance)
    x = rows(theta, 10_000)
    density = analytic.log_density(theta, x[:5])
    assert validate_marginal(theta, x, x[:5], density, 0.01).passed
    verdict = validate_marginal(theta, spoil(x, np.random.default_rng(1)), x[:5], density, 0.01)
    assert not verdict.checks.loc[check, "passed"]


def test_a_log_density_off_in_the_seventh_digit_fails():
    theta = parameters(0)
    x = rows(theta, 1000)
    verdict = validate_marginal(
        theta, x, x[:5], analytic.log_density(theta, x[:5]) * (1 + 1e-7), 0.01
    )
    assert "log-density of row" in verdict.findings[0]
