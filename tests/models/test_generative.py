import arviz_stats
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors
from scipy import stats

import loadstone
from loadstone import InputError, analytic, models
from loadstone.models.evaluation import draw_forward, observed_log_density
from loadstone.models.tensors import INTERPRETED
from tests.helpers import assert_same_mean, covariances, parameters, problems, rows

QUIET = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 1, "chains": 4}


def evaluate(model, graph, **point):
    function = pytensor.function(
        model.value_vars, graph, mode=INTERPRETED, on_unused_input="ignore"
    )
    return function(**point)


@pytest.mark.parametrize("declare", [models.ppca, models.factor_analysis])
@pytest.mark.parametrize("marginalize", [False, True])
def test_variables_have_named_dimensions_and_the_tables_labels(holzinger, declare, marginalize):
    model = declare(holzinger, 2, marginalize=marginalize)
    expected = {
        "x": ("obs", "feature"),
        "loadings": ("feature", "factor"),
        "noise_variance": ("feature",),
        "intercept": ("feature",),
    } | ({} if marginalize else {"z": ("obs", "factor")})
    assert {name: dims for name, dims in model.named_vars_to_dims.items() if dims} == expected
    assert model.coords["feature"] == tuple(holzinger.columns)
    assert model.coords["factor"] == ("F1", "F2")


@pytest.mark.parametrize("missing", [0, 0.3])
def test_the_explicit_model_is_equations_3_1_and_3_2_over_the_observed_cells(missing):
    theta = parameters(0)
    x, z = rows(theta, 9, missing), np.random.default_rng(1).standard_normal((9, 2))
    model = models.factor_analysis(x, parameters=theta)
    given_z = stats.norm(theta.intercept + z @ theta.loadings.T, np.sqrt(theta.noise_variance))
    assert [variable.name for variable in model.free_RVs] == ["z"]
    assert_allclose(
        evaluate(model, model.logp(), z=z),
        stats.norm.logpdf(z).sum() + np.nansum(given_z.logpdf(x)),
    )


@settings(max_examples=12)
@given(problems())
def test_the_marginal_model_is_equation_3_6_by_row_and_through_the_scatter_matrix(problem):
    theta, x = problem
    model, exact = (
        models.factor_analysis(x, parameters=theta, marginalize=True),
        analytic.log_density(theta, x),
    )
    assert_allclose(observed_log_density(model), exact, atol=1e-10)
    assert_allclose(evaluate(model, rewrite_pregrad(model.logp())), exact.sum(), atol=1e-9)


def test_a_sampler_of_the_marginal_model_never_sees_the_rows():
    model = models.factor_analysis(rows(parameters(0), 5000), 2, marginalize=True)
    constants = [v.data for v in ancestors([rewrite_pregrad(model.logp())]) if hasattr(v, "data")]
    assert max(map(np.size, constants)) <= 7 * 6


@pytest.mark.parametrize(
    ("declare", "sampler"),
    [(models.ppca, "nutpie"), (models.factor_analysis, "pymc")],
)
@pytest.mark.slow
def test_plain_sampling_of_z_passes_validation(declare, sampler):
    theta = parameters(0, ppca=declare is models.ppca)
    x = rows(theta, 30, missing=0.2 if sampler == "pymc" else 0)
    trace = pm.sample(
        500, tune=400, model=declare(x, parameters=theta), nuts_sampler=sampler, cores=1, **QUIET
    )
    loadstone.validate(trace, x, theta).assert_passed()
    loadstone.validate(trace).assert_passed()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "marginalize"),
    [({"n_factors": 2}, True), ({"structure": {"a": [0, 1, 2], "b": [3, 4, 5]}}, False)],
    ids=["exploratory", "confirmatory, explicit z"],
)
def test_fit_gives_the_posterior_that_pm_sample_gives_for_the_declared_model(options, marginalize):
    # So few rows that the prior and the Jacobian matter. JAX compiles far sooner than numba.
    theta = analytic.Parameters(np.kron(np.eye(2), np.ones((3, 1))) * 0.9, 0.25)
    x = rows(theta, 30)
    fit = loadstone.fit(x, **options, draws=3000, seed=1)
    assert fit.idata["sample_stats"].attrs["n_pinned"] == options.get("n_factors", 0)
    with models.factor_analysis(x, **options, marginalize=marginalize):
        trace = pm.sample(3000, tune=500, nuts_sampler="numpyro", target_accept=0.95, **QUIET)

    def invariants(posterior):
        """Return ΛΦΛᵀ + Ψ, its squares, and μ."""
        loadings = posterior["loadings"].data
        if "factor_correlation" in posterior:
            phi = np.where(np.eye(2), 1, posterior["factor_correlation"].data[..., None])
            loadings = loadings @ np.linalg.cholesky(phi)
        uncorrelated = posterior.to_dataset().assign(
            loadings=(posterior["loadings"].dims, loadings)
        )
        first = covariances(uncorrelated)
        return np.dstack([first, first**2, posterior["intercept"]])

    assert_same_mean(invariants(trace.posterior), invariants(fit.idata.posterior))


@pytest.mark.parametrize(("marginalize", "q"), [(False, 2), (True, 2), (False, 1), (True, 1)])
def test_predictive_sampling_works(marginalize, q):
    x, interpreted = rows(parameters(0), 40, missing=0.1), {"compile_kwargs": {"mode": INTERPRETED}}
    with models.factor_analysis(x, q, marginalize=marginalize):
        trace = pm.sample_prior_predictive(200, random_seed=1, **interpreted)
        trace["posterior"] = trace["prior"]
        again = pm.sample_posterior_predictive(
            trace, random_seed=2, progressbar=False, **interpreted
        )
    prior, simulated = trace["prior"], again["posterior_predictive"]["x"]
    assert (
        simulated.dims == trace["prior_predictive"]["x"].dims == ("chain", "draw", "obs", "feature")
    )
    if marginalize:
        mean, variance = (
            prior["intercept"],
            prior["noise_variance"] + (prior["loadings"] ** 2).sum("factor"),
        )
    else:
        mean, variance = (
            prior["intercept"] + prior["z"].dot(prior["loadings"], "factor"),
            prior["noise_variance"],
        )
    assert_same_mean(((simulated - mean) ** 2 / variance).mean("obs"), np.ones(6))


@pytest.mark.slow
def test_z_can_feed_a_regression_in_a_users_model():
    theta, rng = parameters(0), np.random.default_rng(0)
    z, x = analytic.simulate(theta, 150, seed=rng)
    y = z @ [1.0, -2.0] + rng.normal(0, 0.5, 150)
    with pm.Model() as model:
        assert models.factor_analysis(x, parameters=theta) is model
        slopes = pm.Normal("slopes", 0, 3, dims="factor")
        pm.Normal("y", model["z"] @ slopes, 0.5, observed=y, dims="obs")
        trace = pm.sample(500, tune=400, nuts_sampler="nutpie", **QUIET)
    summary = arviz_stats.summary(trace, ["slopes"], kind="stats", round_to="none")
    assert (np.abs(summary["mean"] - [1, -2]) < 4 * summary["sd"]).all()
    assert (summary["sd"] < 0.2).all()


def test_the_default_prior_of_the_loadings_is_the_matrix_t_that_the_docs_state():
    x = rows(parameters(0, p=4), 50)
    model, sd = models.factor_analysis(x, 2), x.std(axis=0)
    (draws,) = draw_forward([model["loadings"]], 1500, np.random.default_rng(0))
    assert stats.kstest(draws[:, 1, 0] / sd[1], stats.t(4, scale=0.5).cdf).pvalue > 0.001
    exact = stats.matrix_t(np.zeros((4, 2)), np.diag(sd**2), np.eye(2), df=4).logpdf(draws[0])
    assert_allclose(pm.logp(model["loadings"], draws[0]).eval(mode=INTERPRETED), exact)


def test_a_prior_can_be_replaced():
    model = models.factor_analysis(
        rows(parameters(0), 20), 2, priors={"noise_variance": pm.Exponential.dist(3)}
    )
    density = pm.logp(model["noise_variance"], np.full(6, 0.5)).eval(mode=INTERPRETED)
    assert_allclose(density, np.full(6, stats.expon(scale=1 / 3).logpdf(0.5)), rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give n_factors"),
        ({"n_factors": 2, "priors": {"loadings": pm.Normal.dist(0, np.ones(6))}}, "broadcast to"),
        ({"n_factors": 0}, "at least 1"),
        ({"parameters": parameters(0)}, "PPCA has one noise variance"),
        ({"parameters": parameters(0, p=5, ppca=True)}, r"\(rows, 5\)"),
        ({"parameters": parameters(0, ppca=True), "n_factors": 3}, "n_factors is 3"),
        ({"n_factors": 1, "priors": {"sigma": None}}, "not 'sigma'"),
        ({"n_factors": 1, "priors": {"loadings": 1.0}}, "unnamed PyMC distribution"),
        ({"n_factors": 1, "priors": {"noise_variance": pm.Normal.dist()}}, "positive values"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        models.ppca(rows(parameters(0), 20), **options)


def test_our_rewrite_leaves_the_graphs_of_other_models_alone():
    with pm.Model() as model:
        mean = pm.Normal("mean", shape=3)
        inner = pt.dmatrix()
        by_row = pytensor.OpFromGraph([inner], [-(inner**2).sum(axis=1)], inline=True)
        pm.Potential("by_row", by_row(np.ones((4, 3)) - mean).sum())
        pm.MvNormal("x", mean, np.eye(3), observed=np.ones((4, 3)))

    def rewritten(graph, **options):
        return pytensor.dprint(rewrite_graph(graph, clone=True, **options), file="str")

    without_ours = {"exclude": ["_sum_from_scatter"]}
    assert rewritten(model.logp()) == rewritten(model.logp(), **without_ours)
    ours = models.factor_analysis(rows(parameters(0), 20), 2, marginalize=True).logp()
    assert rewritten(ours) != rewritten(ours, **without_ours)
