"""NUTS on structural models: it converges, and its draws mean what they say."""

from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import loadstone
from loadstone.judges.convergence import mixing
from tests.structural.cases import CASES, LAVAAN, arguments_of, data_of, estimated

PUPILS = data_of("plain")
TESTS = [f"x{i}" for i in range(1, 10)]
THREE = LAVAAN["plain"]["model"] + "\n"
RNG = np.random.default_rng(0)
WITH_NOISE = PUPILS.assign(noise=RNG.standard_normal(len(PUPILS)))
WEAK = "visual =~ noise + x1 + x2 + x3; textual =~ x4 + x5 + x6; textual ~ visual + age"


def feedback():
    a, b, u, v = RNG.standard_normal((4, 400))
    y1, y2 = np.linalg.solve([[1, -0.4], [-0.3, 1]], [0.6 * a + u, 0.6 * b + v + 0.3 * u])
    return pd.DataFrame({"a": a, "b": b, "y1": y1, "y2": y2})


HARD = {
    "no factor": (PUPILS, {"structure": "x4 ~ x1 + age; x5 ~ x4 + x1"}),
    "feedback": (feedback(), {"structure": "y1 ~ y2 + a; y2 ~ y1 + b; y1 ~~ y2"}),
    "single indicator": (PUPILS, {"structure": "v =~ x1 + x2 + x3; t =~ x4; t ~ v"}),
    "matrix": (PUPILS[TESTS].cov(), {"structure": THREE + "x7 ~~ x8", "n_rows": 301}),
    "wild units": (
        PUPILS.assign(x1=PUPILS.x1 * 1e-6, x5=PUPILS.x5 * 1e7 + 1e10, age=PUPILS.age + 1e5),
        {"structure": THREE + "visual + textual + speed ~ age"},
    ),
    "equal intercepts, and a covariate far from zero": (
        PUPILS,
        {
            "structure": "v =~ x1 + x2 + x3; v ~ age",
            "group": "school",
            "equal": ["loadings", "intercepts"],
        },
    ),
    "factors far from zero": (
        PUPILS[TESTS] + 1000,
        {"structure": THREE + "x1 + x4 + x7 ~ 0*1; visual + textual + speed ~ 1"},
    ),
}


@cache
def weak_fit():
    return loadstone.fit(WITH_NOISE, structure=WEAK, seed=1)


def assert_converged_around(fit, estimate):
    assert fit.converged
    draws = fit.idata["posterior"]["parameters"]
    lower, upper = draws.quantile([0.05, 0.95], ("chain", "draw")).to_numpy()
    point = estimate._solution.draws["parameters"].to_numpy()
    assert ((lower < point) & (point < upper)).all()


@pytest.mark.slow
def test_a_chain_of_covariances_converges_on_few_rows():
    text = "v =~ x1 + x2 + x3; t =~ x4 + x5 + x6; x2 ~~ x5 + x4; x3 ~~ x5"
    fit = loadstone.fit(PUPILS[:30], structure=text, seed=1)
    assert fit.converged
    fit.validate().assert_passed()


@pytest.mark.slow
@pytest.mark.parametrize("case", [case for case in CASES if case != "plain"])
def test_each_reference_case_converges_around_the_maximum_of_its_likelihood(case):
    assert_converged_around(
        loadstone.fit(data_of(case), seed=1, **arguments_of(case)), estimated(case)
    )


@pytest.mark.slow
@pytest.mark.parametrize("case", HARD)
def test_an_awkward_model_converges_around_the_maximum_of_its_likelihood(case):
    data, options = HARD[case]
    fits = [loadstone.fit(data, method=method, seed=1, **options) for method in ("nuts", "ml")]
    assert_converged_around(*fits)


def test_a_weak_first_column_converges_and_keeps_the_texts_scale():
    fit = weak_fit()
    assert fit.converged
    posterior = fit.idata["posterior"]
    loadings = posterior["loadings"].sel(factor="visual")
    ratio = loadings.sel(feature="x1") / loadings.sel(feature="noise")
    assert_allclose(posterior["parameters"].sel(parameter="visual =~ x1"), ratio)
    assert 0.02 < (ratio < 0).mean() < 0.98  # The chains pass through a first loading of zero.


def test_a_ratio_with_no_mean_is_reported_by_its_median():
    table = weak_fit().parameter_table().set_index(["lhs", "op", "rhs"])
    draws = weak_fit().idata["posterior"]["parameters"]
    ratio, tame = table.loc["visual", "=~", "x1"], table.loc["textual", "=~", "x5"]
    assert_allclose(ratio["estimate"], draws.sel(parameter="visual =~ x1").median())
    assert np.isnan(ratio["se"])
    assert_allclose(tame["estimate"], draws.sel(parameter="textual =~ x5").mean())
    assert table["estimate"].between(table["lower"], table["upper"]).all()
    assert "has its median" in " ".join(weak_fit().table().split())


def test_the_prior_groups_have_the_manuals_priors():
    fit = weak_fit()
    fit.add_prior(500)
    fit.add_prior_predictive(3)
    fit.add_log_prior()
    names = [f"{name} ~~ {name}" for name in ("noise", *TESTS[:6])]
    variances = WITH_NOISE[["noise", *TESTS[:6]]].var(ddof=0).to_numpy()
    prior, posterior = (
        fit.idata[group]["parameters"].sel(parameter=names).to_numpy() / variances
        for group in ("prior", "posterior")
    )
    assert stats.kstest(prior.ravel(), "expon").pvalue > 0.001
    assert_allclose(fit.idata["log_prior"]["noise_variance"], -posterior.sum(axis=2))
    ages = fit.idata["prior_predictive"]["x"].sel(feature="age")
    assert_allclose(ages, np.broadcast_to(PUPILS.age, ages.shape), rtol=1e-6)
    assert "parameters" in fit.model.named_vars


def test_a_users_prior_in_fit_is_of_the_standardised_parameter():
    prior = pm.Normal.dist(0.5, 0.001)
    fit = loadstone.fit(PUPILS, structure="x4 ~ age", priors={"slopes": prior}, seed=1)
    slope = fit.idata["posterior"]["parameters"].sel(parameter="x4 ~ age").mean()
    assert_allclose(slope * PUPILS.age.std() / PUPILS.x4.std(), 0.5, atol=0.001)


@pytest.mark.slow
@pytest.mark.study
def test_explicit_z_has_the_same_posterior_and_the_scale_of_the_scores():
    options = {"structure": "visual =~ noise + x1 + x2 + x3; x4 ~ visual", "seed": 1}
    rows = WITH_NOISE.iloc[:150]
    marginal = loadstone.fit(rows, **options)
    explicit = loadstone.fit(rows, marginalize=False, **options)
    assert explicit.converged
    one, other = (fit.idata["posterior"]["loadings"].to_numpy() for fit in (marginal, explicit))
    errors = [each.std(axis=(0, 1)) / np.sqrt(mixing(each).ess_bulk) for each in (one, other)]
    assert (np.abs((one - other).mean(axis=(0, 1))) < 4.5 * np.hypot(*errors)).all()
    z = explicit.idata["posterior"]["z"].to_numpy()[..., 0]
    gaps = z.mean(axis=(0, 1)) - explicit.scores()["visual"]
    assert (np.abs(gaps) < 5 * z.std(axis=(0, 1)) / np.sqrt(mixing(z).ess_bulk)).all()


@pytest.mark.slow
def test_a_block_in_a_users_model_is_sampled_and_serves_pymcs_own_functions():
    with pm.Model() as model:
        loadstone.models.factor_analysis(
            PUPILS, structure="v =~ x1 + x2 + x3; v ~ b*age; twice := 2*b", marginalize=True
        )
        echo = pm.Normal("echo", model["defined"][0], 0.01)
        idata = loadstone.sample(seed=1)
        few = idata.isel(draw=slice(25))
        pm.compute_log_likelihood(few, progressbar=False)
        predicted = pm.sample_posterior_predictive(few, random_seed=1, progressbar=False)
    assert idata["sample_stats"].attrs["converged"]
    posterior = idata["posterior"]
    gaps = posterior[echo.name] - 2 * posterior["parameters"].sel(parameter="v ~ age")
    assert_allclose(gaps.std(), 0.01, rtol=0.15)
    assert few["log_likelihood"]["x"].shape == (4, 25, len(PUPILS))
    x = predicted["posterior_predictive"]["x"].to_numpy().reshape(-1, 3)
    assert_allclose(np.corrcoef(x.T), PUPILS[TESTS[:3]].corr(), atol=0.05)
