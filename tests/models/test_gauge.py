import pytest
from numpy.testing import assert_allclose

from tests.helpers import parameters, rows
from tests.models.helpers import in_gauge, interpret


@pytest.mark.parametrize("n_pinned", [0, 1, 2, 3])
def test_the_gauge_reaches_any_parameters_up_to_rotation(n_pinned):
    theta = parameters(0, p=7, q=3)
    model, point = in_gauge(theta, rows(theta, 20), n_pinned)
    graphs = model.replace_rvs_by_values([model["loadings"], model["intercept"]])
    loadings, intercept = interpret(model, graphs)(**point)
    assert_allclose(loadings @ loadings.T, theta.loadings @ theta.loadings.T, atol=1e-12)
    assert_allclose(intercept, theta.intercept)
