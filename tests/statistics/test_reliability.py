"""Omega, the factor's share, alpha and determinacy, against simulations that know z."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import loadstone
from loadstone import analytic
from loadstone.analytic.measures import reliability as formulas
from tests.statistics.tables import (
    HARD_STRUCTURE,
    equicorrelated,
    fit_ml,
    hard_table,
    simulated,
    structure_of,
)

CROSSED = np.kron(np.eye(2), np.full((3, 1), 0.8))
CROSSED[5] = 0.5, 1.1
OPPOSED = equicorrelated(2, -0.6)


def _keys(fit, factor):
    row = fit.reliability().loc[factor]
    columns = fit.loadings.index
    return columns.isin(row["columns"]) - 2.0 * columns.isin(row["reversed"])


def _squared_correlation(one, other):
    return np.corrcoef(one, other)[0, 1] ** 2


@pytest.mark.parametrize("rotation", ["varimax", "quartimax", "promax"])
def test_a_scale_has_one_omega_under_every_rotation(bfi_complete, rotation):
    table = fit_ml(bfi_complete, 5, rotation=rotation).reliability()
    (row,) = (row for _, row in table.iterrows() if "E2" in row["columns"])
    assert row["columns"] == ["E1", "E2", "E3", "E4", "E5"]
    assert row["omega"] == pytest.approx(0.789, abs=5e-4)
    assert row["factor_share"] < row["omega"]


@pytest.mark.parametrize("method", ["ml", pytest.param("nuts", marks=pytest.mark.slow)])
def test_omega_of_opposed_factors_with_a_cross_loading_is_the_true_one(method):
    x = simulated(CROSSED, 0.45, 2000, OPPOSED).x
    fit = loadstone.fit(x, structure=structure_of(CROSSED), method=method, seed=1)
    z, common, x = simulated(CROSSED, 0.45, 400_000, OPPOSED, seed=1)
    for j, (factor, row) in enumerate(fit.reliability(0.999).iterrows()):
        keys = _keys(fit, factor)
        omega = _squared_correlation(x @ keys, common @ keys)
        share = _squared_correlation(x @ keys, z[:, j])
        assert row["omega_lower"] < omega < row["omega_upper"] < row["omega_lower"] + 0.06
        assert row["factor_share_lower"] < share < row["factor_share_upper"] < 1


def test_hierarchical_omega_is_a_bifactor_models_name_for_the_factors_share():
    loadings = np.column_stack([np.full(12, 0.6), np.kron(np.eye(3), np.full((4, 1), 0.5))])
    x = simulated(loadings, 0.6, 1000).x
    table = fit_ml(x, structure=structure_of(loadings), correlated=False).reliability()
    assert_allclose(table["omega_hierarchical"], table["factor_share"])


def test_alpha_is_the_mean_reliability_of_all_split_halves():
    x = hard_table(300)
    row = fit_ml(x, structure=HARD_STRUCTURE).reliability().loc["b"]
    assert row["reversed"] == ["x4", "x9"]
    keyed = x[row["columns"]].to_numpy() * [1, -1, 1, -1]
    total = keyed.sum(axis=1)
    halves = [keyed[:, 0] + keyed[:, other] for other in (1, 2, 3)]
    split = [4 * np.cov(half, total - half)[0, 1] / total.var(ddof=1) for half in halves]
    assert row["alpha"] == pytest.approx(np.mean(split))


def test_there_is_no_alpha_of_columns_that_never_share_a_row():
    x = simulated(np.full((4, 1), 0.7), 0.7, 400).x
    x.iloc[:200, 0] = x.iloc[200:, 1] = np.nan
    row = fit_ml(x, 1).reliability().iloc[0]
    assert row[["alpha", "alpha_lower", "alpha_upper"]].isna().all()
    assert row["omega_lower"] < 0.8 < row["omega_upper"]


def _ordinal_model(q):
    """Return skewed yes/no and three-point columns, with cross-loadings and opposed factors."""
    loadings = np.kron(np.eye(q), [[1.8], [-1.2], [1], [1.5]])
    loadings[3::4] += 0.6 * np.roll(np.eye(q), 1, axis=1)
    signs = (-1) ** np.arange(q)
    correlation = equicorrelated(q, 0.6) * np.outer(signs, signs)
    thresholds = np.tile([[1.2, np.nan], [-0.5, 0.8], [0.6, np.nan], [0.3, 1.3]], (q, 1))
    responses = analytic.Parameters(loadings, 1, factor_correlation=correlation)
    return analytic.Probit(responses, thresholds)


def _answers(model, z, rng):
    theta = model.responses
    sd = np.sqrt(1 + np.diag(theta.loadings @ theta.factor_correlation @ theta.loadings.T))
    x = z @ theta.loadings.T + rng.standard_normal((len(z), len(sd)))
    return np.sum((x / sd)[..., None] > model.thresholds, axis=2)


@pytest.mark.parametrize("q", [2, 6])
def test_ordinal_omega_is_the_correlation_of_two_sums_of_answers_from_the_same_people(q):
    model = _ordinal_model(q)
    correlation = model.responses.factor_correlation
    rng = np.random.default_rng(0)
    n = 200_000
    z, fresh = rng.multivariate_normal(np.zeros(q), correlation, (2, n))
    first, second = _answers(model, z, rng), _answers(model, z, rng)
    for j in (0, q - 1):
        keys = np.kron(np.arange(q) == j, [1, -1, 1, 1.0])
        omega = np.corrcoef(first @ keys, second @ keys)[0, 1]
        assert formulas.omega(model._draws, keys) == pytest.approx(omega, abs=2 / np.sqrt(n))
        same_factor = fresh + np.outer(z[:, j] - fresh[:, j], correlation[j])
        share = np.corrcoef(first @ keys, _answers(model, same_factor, rng) @ keys)[0, 1]
        found = formulas.factor_share(model._draws, keys, j)
        assert found == pytest.approx(share, abs=3 / np.sqrt(n))


def test_ordinal_determinacy_is_the_correlation_of_a_factor_with_its_scores():
    model = _ordinal_model(2)
    rng = np.random.default_rng(0)
    n = 400_000
    z = rng.multivariate_normal(np.zeros(2), model.responses.factor_correlation, n)
    # The exact score of a pattern of answers is the mean z of the rows that have it.
    pattern = _answers(model, z, rng) @ 3 ** np.arange(8)
    scores = pd.DataFrame(z).groupby(pattern).transform("mean")
    expected = scores.corrwith(pd.DataFrame(z))
    assert_allclose(formulas.determinacy(model._draws)[0], expected, atol=0.003)
