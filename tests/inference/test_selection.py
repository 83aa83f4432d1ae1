import numpy as np
import pytest

import loadstone
from loadstone import analytic
from tests.helpers import parameters, rows, with_correlations


@pytest.mark.parametrize("method", ["ml", pytest.param("nuts", marks=pytest.mark.slow)])
def test_pure_noise_has_no_factors(method):
    found = loadstone.select(
        np.random.default_rng(0).standard_normal((300, 6)), 2, method=method, seed=1
    )
    assert found.n_factors == 0
    assert list(found.table.index) == [("fa", 0), ("fa", 1), ("fa", 2)]


@pytest.mark.parametrize(
    ("q", "missing", "method"),
    [
        (1, 0, "ml"),
        (2, 0.1, "ml"),
        (4, 0, "ml"),
        pytest.param(2, 0.01, "nuts", marks=pytest.mark.slow),
    ],
)
def test_every_criterion_recovers_the_true_number(q, missing, method):
    theta = analytic.Parameters(np.kron(np.eye(q), np.full((5, 1), 0.7)), 0.5)
    found = loadstone.select(rows(theta, 500, missing), q + 1, method=method, seed=1)
    assert list(found.choices.values()) == [q] * 3
    assert "agree" in found.reason


@pytest.mark.slow
def test_on_bfi_the_criteria_disagree_and_it_says_so(bfi_complete):
    found = loadstone.select(bfi_complete, 9, method="ml", seed=1)
    assert found.choices["parallel analysis"] == 5
    assert found.choices["BIC"] == 8
    assert "disagree: parallel analysis chooses 5, BIC chooses 8" in found.reason
    assert "Recommended" in str(found)
    titles = [axis.get_title() for axis in loadstone.plots.selection(found).axes]
    assert titles[:2] == ["parallel analysis: 5", "BIC: 8"]
    assert found.n_factors == 5


@pytest.mark.slow
def test_a_choice_at_the_ceiling_of_the_search_is_not_offered_as_an_optimum(bfi):
    found = loadstone.select(bfi.corr(), n_rows=2800, seed=1)
    assert (found.n_factors, found.ceiling) == (5, 8)
    assert "BIC chooses 8 or more" in found.reason
    assert loadstone.plots.selection(found).axes[1].get_title() == "BIC: 8 or more"
    assert "at least 3 factors" in loadstone.select(bfi.corr(), 3, n_rows=2800).reason


@pytest.mark.slow
def test_the_search_goes_on_while_every_factor_is_major():
    """The factors correlate so highly that parallel analysis sees one."""
    loadings = np.kron(np.eye(9), np.full((3, 1), 0.8))
    covariance = loadings @ (0.75 + 0.25 * np.eye(9)) @ loadings.T + 0.36 * np.eye(27)
    found = loadstone.select(covariance, n_rows=5000)
    assert (found.choices["parallel analysis"], found.n_factors) == (1, 9)


def test_a_pair_of_like_columns_is_no_major_factor():
    loadings = np.kron(np.eye(2), np.full((6, 1), 0.7))
    covariance = loadings @ loadings.T + 0.51 * np.eye(12)
    covariance[0, 1] = covariance[1, 0] = 0.7
    found = loadstone.select(covariance, 4, n_rows=3000)
    assert (found.choices["BIC"], found.n_factors) == (3, 2)


@pytest.mark.slow
def test_a_borderline_factor_gets_one_answer_and_is_called_close():
    """The third eigenvalue is set to that of noise, where any seed could tip it."""

    def table(size):
        loadings = np.kron(np.diag([0.7, 0.6, size]), np.ones((4, 1)))
        common = loadings @ loadings.T
        return with_correlations(common + np.diag(1 - np.diag(common)), 200)

    clear = loadstone.select(table(0.5), 4, method="ml", seed=0)
    assert clear.warnings == ()
    borderline = table(np.sqrt((clear.eigenvalues.loc[3, "noise"] - 1) / 3))
    found = [loadstone.select(borderline, 3, method="ml", seed=seed) for seed in range(4)]
    assert len({(each.n_factors, each.eigenvalues.loc[3, "noise"]) for each in found}) == 1
    assert "factor 3 is too close to call" in found[0].warnings[0]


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
