"""The factor model inside a user's model. Densities are interpreted, so nothing is compiled."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from loadstone import InputError, analytic, models
from loadstone.models.evaluation import draw_forward, observed_log_density
from loadstone.models.gaussian import marginal
from loadstone.models.gaussian.conditional import gain_from_mean
from loadstone.models.tensors import INTERPRETED
from tests.helpers import parameters, problems, rows, slope
from tests.models.helpers import interpret

THETA = parameters(0)
X = rows(THETA, 12)
FRAME = pd.DataFrame(X, [f"row {i}" for i in range(12)], list("abcdef"))
NAMED = analytic.Parameters(
    THETA.loadings, THETA.noise_variance, THETA.intercept, features="abcdef"
)
NOISE = pm.InverseGamma.dist(3, 2, shape=6)
CONJUGATE = {"noise_variance": NOISE, "loadings": pm.Normal.dist(0, pt.sqrt(NOISE)[:, None])}


def value(tensor):
    return tensor.eval(mode=INTERPRETED)


@settings(max_examples=12)
@given(problems(), st.booleans(), st.booleans())
def test_the_marginal_block_has_equations_3_6_and_3_7_about_any_mean_of_z(
    problem, shifted, oblique
):
    theta, x = problem
    q = theta.n_factors
    z_mean = np.random.default_rng(0).standard_normal((len(x), q)) if shifted else None
    if oblique:
        values = theta.loadings, theta.noise_variance, theta.intercept
        theta = analytic.Parameters(*values, factor_correlation=0.4 + 0.6 * np.eye(q))
    with models.factor_analysis(x, parameters=theta, marginalize=True, z_mean=z_mean) as model:
        mean, covariance = models.z_given_x()
    exact = analytic.posterior(theta, x, z_mean=z_mean)
    assert_allclose(value(mean), exact.mean, atol=1e-9)
    assert_allclose(value(covariance) + 0 * exact.covariance, exact.covariance, atol=1e-9)
    density = analytic.log_density(theta, x, z_mean=z_mean)
    assert_allclose(observed_log_density(model), density, atol=1e-9)
    if shifted:
        gain = gain_from_mean(pt.as_tensor(x), *marginal.arguments_of(model["x"]))
        assert_allclose(value(gain), np.sum(density - analytic.log_density(theta, x)), atol=1e-8)


@pytest.mark.parametrize("missing", [0, 0.3])
def test_an_outcome_on_z_given_x_is_one_more_column_in_value_and_gradient(missing):
    x = rows(THETA, 12, missing)
    y = np.random.default_rng(1).standard_normal(12)
    with pm.Model() as model:
        priors = {
            "noise_variance": pt.as_tensor(THETA.noise_variance),
            "intercept": pt.as_tensor(THETA.intercept),
            "loadings": pm.Flat.dist(),
        }
        models.factor_analysis(x, 2, marginalize=True, priors=priors)
        mean, covariance = models.z_given_x()
        b = np.array([0.5, -1])
        pm.Normal("y", mean @ b, pt.sqrt(0.3 + covariance @ b @ b), observed=y)

    def exact(loadings):
        wider = analytic.Parameters(
            [*loadings, b], [*THETA.noise_variance, 0.3], [*THETA.intercept, 0]
        )
        return analytic.log_density(wider, np.column_stack([x, y])).sum()

    density, gradient = interpret(model, [model.logp(), model.dlogp()])(THETA.loadings)
    assert_allclose(density, exact(THETA.loadings))
    assert_allclose(gradient, slope(exact, THETA.loadings).ravel(), rtol=1e-5)


@pytest.mark.parametrize("marginalize", [False, True])
def test_simulated_rows_follow_the_mean_of_z(marginalize):
    model = models.factor_analysis(X, parameters=THETA, marginalize=marginalize, z_mean=[3, -2])
    (x,) = draw_forward([model["x"]], 200, np.random.default_rng(0))
    error = np.sqrt(np.diag(analytic.marginal(THETA).covariance) / 2400)
    assert (
        np.abs(x.mean(axis=(0, 1)) - THETA.intercept - THETA.loadings @ [3, -2]) < 4 * error
    ).all()


def test_the_explicit_block_centres_z_on_any_tensor():
    z = np.random.default_rng(0).standard_normal((12, 2))
    with pm.Model() as model:
        models.factor_analysis(X, parameters=THETA, z_mean=X[:, :1] * pm.Flat("effects", shape=2))
    density = interpret(model, model.logp([model["z"]]))(effects=[1, 2], z=z)
    assert_allclose(density, stats.norm(X[:, :1] * [1, 2]).logpdf(z).sum())


def test_a_prior_may_have_unknowns_of_its_own_and_can_be_used_twice():
    scale = pm.HalfNormal.dist(1)
    priors = {"loadings": pm.Normal.dist(0, scale), "intercept": pm.Normal.dist(0, 2 * scale)}
    for _ in range(2):
        model = models.factor_analysis(X, 2, marginalize=True, priors=priors)
        assert len(model.free_RVs) == 4
        point = model.initial_point() | {"loadings_hyperparameter_1_log__": np.log(3)}
        densities = interpret(model, model.logp([model["loadings"], model["intercept"]], sum=False))
        for density, sd in zip(densities(**point), (3, 6), strict=True):
            assert_allclose(density, stats.norm(0, sd).logpdf(0))


def test_the_components_of_a_prior_are_not_taken_for_unknowns():
    mixture = pm.Mixture.dist([0.5, 0.5], [pm.Normal.dist(0, 0.1), pm.Normal.dist(0, 1)])
    priors = {
        "loadings": mixture,
        "noise_variance": pm.Truncated.dist(pm.Normal.dist(1, 1), lower=0),
    }
    assert len(models.factor_analysis(X, 2, marginalize=True, priors=priors).free_RVs) == 3


@pytest.mark.parametrize("name", ["loadings", "W"])
def test_a_prior_may_be_a_variable_of_the_model_or_a_tensor_made_of_them(name):
    with pm.Model() as model:
        own = pm.Normal(name, 0, 1, shape=(6, 2))
        sd = pm.HalfNormal("sd", 1)
        models.ppca(X, 2, marginalize=True, priors={"loadings": own, "noise_variance": sd**2})
    assert [each.name for each in model.free_RVs] == [name, "sd", "intercept"]
    point = {name: THETA.loadings, "sd_log__": np.log(0.5), "intercept": THETA.intercept}
    theta = analytic.Parameters(THETA.loadings, 0.25, THETA.intercept)
    density = interpret(model, model.logp([model["x"]]))(**point)
    assert_allclose(density, analytic.log_density(theta, X).sum())


def test_the_horseshoe_is_the_distribution_that_its_docstring_states():
    model = models.factor_analysis(X, 2, priors={"loadings": models.horseshoe(6, 2, scale=2)})
    (ours,) = draw_forward([model["loadings"][0, 0]], 2000, np.random.default_rng(0))
    rng = np.random.default_rng(1)
    width = np.abs(rng.normal(0, 0.1, 20_000) * rng.standard_t(3, 20_000))
    stated = 2 * rng.standard_normal(20_000) * width / np.sqrt(1 + width**2)
    assert stats.ks_2samp(np.abs(ours), np.abs(stated)).pvalue > 0.001


@pytest.mark.parametrize("marginalize", [False, True])
def test_x_may_be_data_that_is_changed_later(marginalize):
    z = {} if marginalize else {"z": np.ones((12, 2))}
    with pm.Model() as model:
        models.factor_analysis(pm.Data("rows", X), parameters=THETA, marginalize=marginalize)
        pm.set_data({"rows": 2 * X})
    other = models.factor_analysis(2 * X, parameters=THETA, marginalize=marginalize)
    assert_allclose(*(interpret(each, each.logp())(**z) for each in (model, other)))


def test_two_named_blocks_share_a_model_and_its_rows_in_any_order():
    with pm.Model() as model:
        assert models.factor_analysis(FRAME[["a", "b", "c"]], 1, name="first") is model
        models.ppca(FRAME[["d", "e", "f"]][::-1], 2, name="second", marginalize=True)
        assert models.z_given_x("second")[0].ndim == 2
    assert model.named_vars_to_dims["first::z"] == ("obs", "first::factor")
    assert model.coords["second::feature"] == ("d", "e", "f")
    assert_allclose(model.rvs_to_values[model["second::x"]].data, X[:, 3:])


def test_labels_decide_and_not_positions():
    exact = analytic.log_density(THETA, X)
    backward = FRAME.iloc[::-1, ::-1]
    assert_allclose(
        observed_log_density(models.factor_analysis(backward, parameters=NAMED, marginalize=True)),
        exact[::-1],
    )
    with pm.Model(coords={"obs": FRAME.index, "feature": list("cbadef")}) as model:
        models.factor_analysis(backward, parameters=NAMED, marginalize=True)
    assert_allclose(observed_log_density(model), exact)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: [models.ppca(X, 1), models.ppca(X, 1)], "name of its own"),
        (
            lambda: [models.ppca(FRAME[:9], 1), models.ppca(FRAME[3:], 1, name="b")],
            "'row 0'.* is absent",
        ),
        (lambda: models.ppca(X, 2, z_mean=np.ones((12, 3))), r"shape \(12, 2\) or \(2,\)"),
        (lambda: models.ppca(pm.Normal("a", shape=(5, 3)), 1), "x is observed"),
        (lambda: models.ppca(X, 2, priors={"loadings": pm.Normal("a")}), r"shape \(6, 2\)"),
        (lambda: models.ppca(X, 2, priors={"noise_variance": 2 * pm.Normal("a")}), "positive"),
        (lambda: [models.ppca(X, 1), models.z_given_x()], "samples z itself"),
        (lambda: [models.ppca(X, 1, name="a"), models.z_given_x()], "names 'a'"),
        (lambda: [models.ppca(FRAME[:9], 1), models.ppca(FRAME, 1, name="b")], "length 9, not 12"),
        (
            lambda: models.factor_analysis(
                X, 1, priors={"noise_variance": pm.HalfNormal.dist(1) ** 2}
            ),
            "tied together",
        ),
        (lambda: models.factor_analysis(X, 1, priors=CONJUGATE), "depends on 'noise_variance'"),
        (lambda: models.horseshoe(6, 2, scale=[1, 2]), "one number, or 6"),
    ],
)
def test_bad_input_is_named(declare, message):
    with pm.Model(), pytest.raises(InputError, match=message):
        declare()


def test_a_dimension_that_only_counts_takes_rows_by_position_and_says_so():
    with (
        pm.Model(coords={"obs": np.arange(12)}) as model,
        pytest.warns(UserWarning, match="by position"),
    ):
        models.factor_analysis(pd.DataFrame(X)[::-1], parameters=THETA, marginalize=True)
    assert_allclose(observed_log_density(model), analytic.log_density(THETA, X)[::-1])


def test_times_and_a_series_of_means_are_matched_by_name_too():
    days = pd.date_range("2020-01-01", periods=12)
    theta = analytic.Parameters(THETA.loadings[:, :1], THETA.noise_variance)
    z_mean = pd.Series(np.arange(12.0), days)
    with pm.Model(coords={"obs": days.to_numpy()}) as model:
        frame = pd.DataFrame(X, days)[::-1]
        models.factor_analysis(frame, parameters=theta, marginalize=True, z_mean=z_mean[::-1])
    assert_allclose(
        observed_log_density(model), analytic.log_density(theta, X, z_mean=z_mean.to_numpy())
    )
