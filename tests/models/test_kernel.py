from itertools import combinations

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

from loadstone import analytic
from loadstone.models import kernel, marginal
from loadstone.models.compiling import compile_model, log_density
from loadstone.models.gauge import Gauge
from loadstone.models.gauged import gauged_model
from loadstone.models.sampling import INTERPRETED
from loadstone.models.summary import Summary
from loadstone.models.tensors import Tensors
from tests.helpers import parameters, problems, rows


@pytest.fixture(scope="module")
def both_likelihoods():
    tensors = Tensors(pt.dmatrix(), pt.dvector(), pt.dvector())
    summary = Summary(pt.dmatrix(), pt.dvector(), pt.lvector(), pt.dmatrix(), pt.dvector())
    totals = [each.log_likelihood(tensors, summary) for each in (kernel, marginal)]
    return [
        pytensor.function(
            [*tensors, *summary], [total, *pt.grad(total, list(tensors))], mode=INTERPRETED
        )
        for total in totals
    ]


@given(problem=problems())
def test_the_kernel_matches_the_readable_statement_in_value_and_gradient(both_likelihoods, problem):
    theta, x = problem
    arrays = theta.loadings, theta.noise_variance, theta.intercept, *Summary.of(x)
    fast, readable = (f(*(np.array(each, order="C") for each in arrays)) for f in both_likelihoods)
    for ours, expected in zip(fast, readable, strict=True):
        assert_allclose(ours, expected, rtol=1e-9, atol=1e-9)
    assert_allclose(fast[0], analytic.log_density(theta, x).sum(), atol=1e-9)


def in_gauge(theta, x, n_pinned, priors=None):
    """Return the gauged model, and the point in it that stands for theta."""
    near = parameters(9, *theta.loadings.shape)
    gauge = Gauge(
        theta.loadings + 0.2 * near.loadings, near.noise_variance, near.intercept, n_pinned
    )
    model = gauged_model("fa", Summary.of(x), range(x.shape[1]), priors or {}, gauge)
    point = gauge.coordinates(theta.loadings, theta.intercept)
    return model, point | {"noise_variance_log__": np.log(theta.noise_variance)}


def interpret(model, graphs):
    return pytensor.function(model.value_vars, graphs, mode=INTERPRETED, on_unused_input="ignore")


@pytest.mark.parametrize("n_pinned", [0, 1, 2, 3])
def test_the_gauge_reaches_any_parameters_up_to_rotation(n_pinned):
    theta = parameters(0, p=7, q=3)
    model, point = in_gauge(theta, rows(theta, 20), n_pinned)
    graphs = model.replace_rvs_by_values([model["loadings"], model["intercept"]])
    loadings, intercept = interpret(model, graphs)(**point)
    assert_allclose(loadings @ loadings.T, theta.loadings @ theta.loadings.T, atol=1e-12)
    assert_allclose(intercept, theta.intercept)


@pytest.mark.parametrize("n_pinned", [1, 2, 3])
def test_the_jacobian_is_the_volume_of_the_unknowns_times_the_rotations_left_out(n_pinned):
    theta, rng = parameters(0, p=7, q=3), np.random.default_rng(0)
    model, point = in_gauge(theta, rows(theta, 20), n_pinned)
    function = interpret(
        model, model.replace_rvs_by_values([model["loadings"], model["gauge_jacobian"]])
    )

    def gap(unknowns):
        def at(values):
            return function(**point | {"gauge_triangle": values})

        loadings, claimed = at(unknowns)
        steps = 1e-6 * np.eye(len(unknowns))
        columns = [(at(unknowns + step)[0] - at(unknowns - step)[0]) / 2e-6 for step in steps]
        for j, k in [pair for pair in combinations(range(3), 2) if pair[0] < n_pinned]:
            plane = np.zeros((3, 3))
            plane[j, k], plane[k, j] = 1, -1
            columns.append(loadings @ plane)
        return np.linalg.slogdet(np.reshape(columns, (21, 21)))[1] - claimed

    start = point["gauge_triangle"]
    assert_allclose(
        [gap(start + rng.normal(0, 0.5, len(start))) for _ in range(3)], gap(start), atol=1e-6
    )


def native_density(model, point):
    compiled = compile_model(
        model, point, model.replace_rvs_by_values([*model.free_RVs, *model.deterministics]), 1
    )
    position = np.concatenate([point[variable.name] for variable in model.value_vars])
    function = compiled.compiled_logp_func
    return function, *log_density(function, compiled.user_data, position)


def test_one_compiled_function_is_the_models_own_density_for_every_shape():
    functions = set()
    for p, q, n_pinned, missing in [(6, 2, 2, 0), (9, 3, 1, 0.2), (40, 1, 1, 0)]:
        theta = parameters(p, p, q)
        model, point = in_gauge(theta, rows(theta, 25, missing), n_pinned)
        function, value, gradient = native_density(model, point)
        expected, expected_gradient = interpret(model, [model.logp(), model.dlogp()])(**point)
        assert_allclose(value, expected)
        assert_allclose(gradient, expected_gradient, atol=1e-9)
        functions.add(function)
    assert len(functions) == 1


def test_models_that_differ_by_one_constant_do_not_share_code():
    for scale in (1.0, 2.0):
        with pm.Model() as model:
            pm.Normal("a", 0, scale, shape=2)
        assert_allclose(native_density(model, {"a": np.ones(2)})[2], -1 / scale**2)
