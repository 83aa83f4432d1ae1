from functools import partial

import numpy as np
import pymc as pm
import pytensor
import pytest
import xarray as xr
from scipy import stats

import loadstone
from benchmarks import baselines, validator, verdicts
from loadstone import InputError, analytic, validate_parameters
from loadstone.presentation.verdicts import briefly
from tests.checks.gibbs import PRIORS, gibbs
from tests.helpers import rows

X = rows(analytic.Parameters(np.kron(np.eye(2), np.ones((3, 1))), 0.7, [2, 0, -1, 1, 1, 0]), 40)


@pytest.fixture(scope="module")
def right():
    return gibbs(X, 0)


@pytest.fixture
def draws(holzinger_fit):
    return holzinger_fit.idata["posterior"].to_dataset()


def test_a_right_gibbs_sampler_passes_and_is_told_which_side_is_independent(right):
    verdict = validate_parameters(right, X, priors=PRIORS)
    verdict.assert_passed()
    assert "came from PyMC" in " ".join(verdict.notes)


@pytest.mark.parametrize("slip", PRIORS)
def test_a_wrong_update_fails_and_the_verdict_points_at_its_parameter(slip):
    verdict = validate_parameters(gibbs(X, 0, slip=slip), X, priors=PRIORS)
    assert verdict.status == "fail"
    assert f"the {slip} of" in verdict.findings[0]


@pytest.mark.parametrize("name", PRIORS)
def test_a_prior_that_is_not_the_samplers_fails(right, name):
    others = {key: prior for key, prior in PRIORS.items() if key != name}
    assert validate_parameters(right, X, priors=others).status == "fail"


def test_no_rotation_of_any_draw_changes_the_verdict(draws, holzinger):
    turns = stats.ortho_group.rvs(3, 4000, random_state=0).reshape(4, 1000, 3, 3)
    turned = draws.assign(loadings=draws["loadings"].copy(data=draws["loadings"].data @ turns))
    before, after = (validate_parameters(each, holzinger).checks for each in (draws, turned))
    np.testing.assert_allclose(after["score"], before["score"], rtol=1e-6)


@pytest.mark.parametrize(
    ("error", "words"),
    [
        ("Spread × 1.05", "spread too widely"),
        ("Loadings × 1.005", "size of the loadings"),
        ("Noise × 1.005", "noise_variance of all columns together lie .* too high"),
        ("One noise variance up 0.2 sd", "noise_variance of column 'x5' lie .* too high"),
    ],
)
def test_a_small_error_fails_and_is_described(draws, holzinger, error, words):
    verdict = validate_parameters(verdicts.ERRORS[error](draws), holzinger)
    assert verdict.status == "fail"
    with pytest.raises(AssertionError, match=words.replace(" ", r"\s+")):
        verdict.assert_passed()


def test_an_error_as_large_as_the_stated_detectable_one_is_seen(draws, holzinger):
    size = validate_parameters(draws, holzinger).checks.loc["overall spread", "detectable"]
    assert size < 0.06
    assert (
        validate_parameters(verdicts.widened(draws, (1 + size) ** 0.5), holzinger).status == "fail"
    )


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda values: values[:, :50], "too few"),
        (lambda values: values[:1, :1], "too few"),
        (lambda values: np.repeat(values[:, :1], 500, axis=1), "stuck|poorly"),
        (lambda values: validator.lazy(values, 0.99, np.random.default_rng(0)), "too poorly"),
    ],
)
def test_poor_chains_are_inconclusive(right, spoil, words):
    verdict = validate_parameters({k: spoil(v) for k, v in right.items()}, X, priors=PRIORS)
    assert verdict.status == "inconclusive"
    with pytest.raises(AssertionError, match=words):
        verdict.assert_passed()


def test_a_divergence_is_inconclusive(holzinger_fit, holzinger):
    idata = holzinger_fit.idata.copy(deep=True)
    idata["sample_stats"]["diverging"][0, 0] = True
    assert validate_parameters(idata, holzinger).status == "inconclusive"


@pytest.mark.parametrize(
    ("change", "priors"),
    [
        (lambda draws: draws | {"noise_variance": np.log(draws["noise_variance"])}, PRIORS),
        (lambda draws: draws, PRIORS | {"loadings": pm.HalfNormal.dist(1)}),
    ],
)
def test_draws_outside_their_priors_bounds_fail(right, change, priors):
    verdict = validate_parameters(change(right), X, priors=priors)
    assert verdict.status == "fail"
    assert "outside the bounds" in verdict.findings[0]


@pytest.mark.slow
def test_a_prior_whose_density_does_not_vanish_at_its_bound_raises_no_false_alarm(holzinger):
    priors = {"noise_variance": pm.Uniform.dist(0.3, 0.9)}  # The posterior presses on both.
    fit = loadstone.fit(holzinger, 2, priors=priors, seed=1)
    fit.validate().parts["parameters"].assert_passed()


def test_other_names_columns_in_another_order_and_fixed_parameters_are_understood(draws, holzinger):
    named = draws.rename(loadings="W")
    reversed_columns = holzinger.iloc[:, ::-1]
    validate_parameters(named, reversed_columns, parameter_names={"loadings": "W"}).assert_passed()
    fixed = draws.assign(intercept=xr.DataArray(holzinger.mean().to_numpy(), dims="feature"))
    assert "intercept" not in validate_parameters(fixed, holzinger).checks.index


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": X[:, :5]}, "x has 5 columns, but the loadings have 6 rows"),
        ({"model": "ppca"}, 'these differ. Give model="fa"'),
        ({"priors": {"sigma": PRIORS["loadings"]}}, "not 'sigma'"),
        ({"draws": {"loadings": np.ones((2, 9, 6, 2))}}, "no 'noise_variance'"),
        ({"draws": dict.fromkeys(PRIORS, np.full((2, 9, 6), np.nan))}, "must be finite"),
        ({"draws": dict.fromkeys(PRIORS, np.ones(6))}, r"shape \(chain, draw"),
    ],
)
def test_bad_input_is_named(right, change, message):
    with pytest.raises(InputError, match=message):
        validate_parameters(**{"draws": right, "x": X} | change)


@pytest.mark.slow
@pytest.mark.study
def test_advi_fails_for_its_spread(holzinger):
    x = baselines.standardised(holzinger.to_numpy())
    with pm.Model():
        loadings = pm.Normal("loadings", 0, 1, shape=(9, 1), initval=np.full((9, 1), 0.5))
        noise = pm.InverseGamma("noise_variance", 1, 0.1, shape=9, initval=np.ones(9))
        intercept = pm.Normal("intercept", 0, 1, shape=9)
        pm.MvNormal("x", intercept, loadings @ loadings.T + noise * np.eye(9), observed=x)
        rate = pytensor.shared(0.02)
        advi = pm.ADVI(random_seed=1)
        advi.fit(3000, obj_optimizer=pm.adam(learning_rate=rate), progressbar=False)
        for smaller in (0.002, 0.0002):  # So that it fails for being mean-field, and not for haste.
            rate.set_value(smaller)
            advi.refine(10_000, progressbar=False)
        draws = advi.approx.sample(4000, random_seed=1)
    verdict = validate_parameters(draws, x, priors={"loadings": PRIORS["loadings"]})
    assert verdict.status == "fail"
    assert "spread too narrowly" in verdict.findings[0]


@pytest.mark.slow
@pytest.mark.study
def test_calibration_takes_a_users_sampler():
    def calibrate(slip):
        sampler = partial(gibbs, q=1, draws=400, thin=2, slip=slip)
        options = {"n_rows": 4, "n_features": 3, "runs": 150}
        return loadstone.calibrate("fa", 1, priors=PRIORS, sampler=sampler, **options)

    calibrate(None).assert_passed()
    assert calibrate("noise_variance").status == "fail"


def test_parameters_whose_priors_are_tied_are_named_as_unchecked(right):
    noise = pm.InverseGamma.dist(3, 2, shape=6)
    conjugate = {"noise_variance": noise, "loadings": pm.Normal.dist(0, noise[:, None] ** 0.5)}
    verdict = validate_parameters(right, X, priors=PRIORS | conjugate)
    assert verdict.unchecked == ("loadings", "noise_variance")
    assert "NOT the draws of 'loadings', 'noise_variance'" in briefly(verdict)
