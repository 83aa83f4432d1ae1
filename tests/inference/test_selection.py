import numpy as np
import pytest

import loadstone
from loadstone import analytic
from tests.helpers import parameters, rows


@pytest.mark.parametrize("method", ["ml", "nuts"])
def test_pure_noise_has_no_factors(method):
    found = loadstone.select(
        np.random.default_rng(0).standard_normal((300, 6)), 2, method=method, seed=1
    )
    assert found.n_factors == 0
    assert list(found.table.index) == [("fa", 0), ("fa", 1), ("fa", 2)]


@pytest.mark.parametrize(
    ("q", "missing", "method"), [(1, 0, "ml"), (2, 0.1, "ml"), (4, 0, "ml"), (2, 0.01, "nuts")]
)
def test_every_criterion_recovers_the_true_number(q, missing, method):
    theta = analytic.Parameters(np.kron(np.eye(q), np.full((5, 1), 0.7)), 0.5)
    found = loadstone.select(rows(theta, 500, missing), q + 1, method=method, seed=1)
    assert list(found.choices.values()) == [q] * 3
    assert "agree" in found.reason


def test_on_bfi_the_criteria_disagree_and_it_says_so(bfi_complete):
    found = loadstone.select(bfi_complete, 9, method="ml", seed=1)
    assert found.choices["parallel analysis"] == 5
    assert found.choices["BIC"] == 8
    assert "disagree: parallel analysis chooses 5, BIC chooses 8" in found.reason
    assert "Recommended" in str(found)
    titles = [axis.get_title() for axis in loadstone.plots.selection(found).axes]
    assert titles == [f"{name}: {q}" for name, q in found.choices.items()]


@pytest.mark.parametrize("model", ["fa", "ppca"])
def test_it_tells_ppca_from_factor_analysis(model):
    x = rows(parameters(0, p=10, ppca=model == "ppca"), 800)
    found = loadstone.select(x, 3, ["fa", "ppca"], "ml", seed=1)
    assert (found.model, found.n_factors) == (model, 2)


def test_a_matrix_gets_the_two_criteria_that_need_no_rows(holzinger):
    found = loadstone.select(holzinger.corr(), 7, n_rows=301, seed=1)
    assert found.choices == {"parallel analysis": 3, "BIC": 3}
    assert "needs the rows" in found.warnings[0]
    assert "at most 5 factors" in found.warnings[1]


@pytest.mark.parametrize("shape", [(20, 200), (30, 30), (31, 30)])
def test_a_table_with_few_rows_can_be_weighed(shape):
    x = rows(parameters(0, p=shape[1]), shape[0])
    assert loadstone.select(x, 3, method="ml", seed=1).n_factors == 2
