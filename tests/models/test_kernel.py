import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import graph_inputs, toposort

from benchmarks import tables
from loadstone import analytic
from loadstone.models.gaussian import complete, few_gaps, kernel, marginal
from loadstone.models.gaussian.inverse import inverse
from loadstone.models.gaussian.stand_ins import StandIns
from loadstone.models.kernels import Kernel, without_kernels
from loadstone.models.ordinal import kernel as probit
from loadstone.models.ordinal.probit import as_bounds
from loadstone.models.tensors import INTERPRETED, Tensors
from tests import helpers
from tests.helpers import problems


@pytest.fixture(scope="module")
def both_likelihoods():
    tensors = Tensors(pt.dmatrix(), pt.dvector(), pt.dvector())
    summary = StandIns(pt.dmatrix(), pt.dvector(), pt.lvector(), pt.dmatrix(), pt.dvector())
    of_one_table = kernel.log_likelihood(tensors, StandIns.of(np.eye(3)))
    data = [each for each in graph_inputs([of_one_table]) if each.name in StandIns._fields]
    fast = graph_replace(of_one_table, {each: getattr(summary, each.name) for each in data})
    totals = [fast, marginal.log_likelihood(tensors, summary)]
    return [
        pytensor.function(
            [*tensors, *summary], [total, *pt.grad(total, list(tensors))], mode=INTERPRETED
        )
        for total in totals
    ]


@given(problem=problems())
def test_the_kernel_matches_the_readable_statement_in_value_and_gradient(both_likelihoods, problem):
    theta, x = problem
    arrays = theta.loadings, theta.noise_variance, theta.intercept, *StandIns.of(x)
    fast, readable = (f(*(np.array(each, order="C") for each in arrays)) for f in both_likelihoods)
    for ours, expected in zip(fast, readable, strict=True):
        assert_allclose(ours, expected, rtol=1e-9, atol=1e-9)
    assert_allclose(fast[0], analytic.log_density(theta, x).sum(), atol=1e-9)


@given(problem=problems(), level=st.sampled_from([0, 1e4]))
def test_the_kernel_for_few_gaps_matches_the_readable_statement_however_many_there_are(
    both_likelihoods, problem, level
):
    theta, x = problem
    assume(not np.isnan(x).all(axis=0).any())  # A block refuses an empty column.
    arrays = theta.loadings, theta.noise_variance, theta.intercept + level
    stand_ins = StandIns.of(x + level)
    node = few_gaps.log_likelihood(Tensors(*map(pt.as_tensor, arrays)), stand_ins).owner
    shifted = arrays[2] - np.nanmean(x + level, axis=0)
    fast = node.op.loop()(*arrays[:2], shifted, *(each.get_value() for each in node.inputs[3:]))
    _, readable = both_likelihoods
    for ours, expected in zip(fast, readable(*arrays, *stand_ins), strict=True):
        assert_allclose(ours, expected, rtol=1e-7, atol=1e-7)


@pytest.fixture(scope="module")
def of_complete_table():
    tensors = Tensors(pt.dmatrix(), pt.dvector(), pt.dvector())
    total = complete.log_likelihood(tensors, StandIns.of(np.eye(3)))
    data = {each.name: each for each in graph_inputs([total]) if each.name in StandIns._fields}
    outputs = [total, *pt.grad(total, list(tensors))]
    function = pytensor.function(list(tensors), outputs, mode=INTERPRETED)

    def evaluate(arrays, stand_ins):
        for name, variable in data.items():
            variable.set_value(getattr(stand_ins, name))
        return function(*arrays)

    return evaluate


@given(problem=problems(), level=st.sampled_from([0, 1e4]), least=st.sampled_from([1, 1e-4]))
def test_the_graph_for_a_complete_table_matches_the_readable_statement(
    both_likelihoods, of_complete_table, problem, level, least
):
    theta, x = problem
    noise = np.append(least * theta.noise_variance[0], theta.noise_variance[1:])
    arrays = theta.loadings, noise, theta.intercept + level
    stand_ins = StandIns.of(np.nan_to_num(x) + level)
    _, readable = both_likelihoods
    pairs = zip(of_complete_table(arrays, stand_ins), readable(*arrays, *stand_ins), strict=True)
    for ours, expected in pairs:
        assert_allclose(ours, expected, rtol=1e-6, atol=1e-6)


def test_only_a_long_table_with_few_gaps_in_a_row_takes_the_kernel_for_few_gaps():
    x = tables.bfi(complete=False)
    assert few_gaps.suits(StandIns.of(x), 5)
    for other in tables.bfi(), x[:100], tables.with_gaps(x, 0.3).to_numpy():
        assert not few_gaps.suits(StandIns.of(other), 5)


def gaussian_after_an_inverse(scale, module=kernel):
    theta = helpers.parameters(0)
    loadings = theta.loadings @ inverse(scale * np.eye(theta.n_factors) + 0.1)
    tensors = Tensors(loadings, pt.sum(loadings**2, axis=1), scale * theta.intercept)
    return module.log_likelihood(tensors, StandIns.of(helpers.rows(theta, 20, missing=0.2)))


def with_few_gaps(scale):
    return gaussian_after_an_inverse(scale, few_gaps)


def probit_with_gaps(scale):
    model = helpers.probit(0, (2, 3, 0, 7, 2))
    x, draws = helpers.with_gaps(model.simulate(37, seed=0)), model._draws
    tensors = (scale * each[0] for each in (draws.loadings, draws.noise_variance, draws.intercept))
    z = scale * np.random.default_rng(0).standard_normal((2, 37))
    bounds = as_bounds(scale * draws.thresholds[0], draws.categories)
    return probit.log_likelihood(z, Tensors(*tensors), bounds, x, draws.categories)


@pytest.mark.parametrize("likelihood", [gaussian_after_an_inverse, with_few_gaps, probit_with_gaps])
def test_a_graph_keeps_its_value_and_gradient_without_its_kernels(likelihood):
    scale = pt.dscalar()
    total = likelihood(scale)
    fast = [total, pt.grad(total, scale)]
    readable = without_kernels(fast)
    assert any(isinstance(node.op, Kernel) for node in toposort(fast))
    assert not any(isinstance(node.op, Kernel) for node in toposort(readable))
    with pytensor.config.change_flags(cxx=""), np.errstate(all="ignore"):
        values = pytensor.function([scale], [*fast, *readable], mode=INTERPRETED)(1.3)
    assert_allclose(values[:2], values[2:], rtol=1e-9)
