from itertools import combinations

import numpy as np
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


@pytest.mark.parametrize("n_pinned", [1, 2, 3])
def test_the_jacobian_is_the_volume_of_the_unknowns_times_the_rotations_left_out(n_pinned):
    theta, rng = parameters(0, p=7, q=3), np.random.default_rng(0)
    model, point = in_gauge(theta, rows(theta, 20), n_pinned)
    function = interpret(
        model, model.replace_rvs_by_values([model["loadings"], model["gauge_jacobian"]])
    )

    def gap(unknowns):
        def at(values):
            return function(**point | {"gauge_triangle_sampled__": values})

        loadings, claimed = at(unknowns)
        steps = 1e-6 * np.eye(len(unknowns))
        columns = [(at(unknowns + step)[0] - at(unknowns - step)[0]) / 2e-6 for step in steps]
        for j, k in [pair for pair in combinations(range(3), 2) if pair[0] < n_pinned]:
            plane = np.zeros((3, 3))
            plane[j, k], plane[k, j] = 1, -1
            columns.append(loadings @ plane)
        return np.linalg.slogdet(np.reshape(columns, (21, 21)))[1] - claimed

    start = point["gauge_triangle_sampled__"]
    assert_allclose(
        [gap(start + rng.normal(0, 0.5, len(start))) for _ in range(3)], gap(start), atol=1e-6
    )
