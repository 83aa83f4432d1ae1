"""Fit indices, against their definitions, and against their spread over simulated tables."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import loadstone
from loadstone.analytic.measures import indices
from tests.statistics.tables import (
    HARD_STRUCTURE,
    covariance_of,
    fit_ml,
    hard_table,
    simulated,
    with_holes,
)

WITHOUT_X9_ON_B = HARD_STRUCTURE | {"b": ["x3", "x4", "x5"]}


@pytest.mark.parametrize(
    ("arguments", "n_parameters"),
    [
        ({"structure": WITHOUT_X9_ON_B}, 11 + 3 + 10),
        ({"n_factors": 2, "rotation": "promax"}, 20 - 1 + 10),
        ({"n_factors": 2, "model": "ppca"}, 20 - 1 + 1),
    ],
)
def test_each_index_follows_its_definition(arguments, n_parameters):
    n = 400
    x = hard_table(n)
    fit = fit_ml(x, **arguments)
    sd = x.std(ddof=0).to_numpy()
    observed = x.corr().to_numpy()
    implied = covariance_of(fit) / np.outer(sd, sd)

    def height(covariance):
        standard = stats.multivariate_normal(cov=covariance).logpdf((x - x.mean()) / sd)
        return standard.sum() - n * np.log(sd).sum()

    statistic = 2 * (height(observed) - height(implied))
    null = 2 * (height(observed) - height(np.eye(10)))
    df = 55 - n_parameters
    expected = {
        "aic": -2 * height(implied) + 2 * n_parameters,
        "bic": -2 * height(implied) + np.log(n) * n_parameters,
        "chi_square": statistic,
        "df": df,
        "p_value": stats.chi2.sf(statistic, df),
        "rmsea": np.sqrt((statistic / df - 1) / n),
        "cfi": 1 - (statistic - df) / max(null - 45, statistic - df),
        "tli": (null / 45 - statistic / df) / (null / 45 - 1),
        "srmr": np.sqrt(np.mean((observed - implied)[np.triu_indices(10)] ** 2)),
    }
    found = fit.fit_indices()
    assert_allclose(found[list(expected)], list(expected.values()), rtol=1e-5)
    noncentralities = found[["rmsea_lower", "rmsea_upper"]] ** 2 * df * n
    assert_allclose(stats.ncx2.cdf(statistic, df, noncentralities), [0.95, 0.05], atol=1e-4)
    scale = np.sqrt(np.diag(implied))
    residuals = observed - implied / np.outer(scale, scale)
    assert_allclose(fit.residual_correlations(), residuals, atol=1e-8)


@given(st.floats(0, 1e9), st.floats(0, 1e9), st.integers(20, 10**9), st.integers(1, 44))
def test_rmsea_lies_in_its_interval_and_cfi_between_zero_and_one(loss, more, n, df):
    found = indices.chi_square_indices(2 * loss, df, 2 * (loss + more), 45, n)
    assert 0 <= found["rmsea_lower"] <= found["rmsea"] <= found["rmsea_upper"]
    assert 0 <= found["cfi"] <= 1
    assert 0 <= found["p_value"] <= 1


def test_aic_and_bic_do_not_count_the_means_even_with_missing_cells(bfi, lavaan):
    expected = lavaan["bfi_with_missing_cells"]
    found = fit_ml(bfi, structure=expected["structure"]).fit_indices()
    n_parameters = 25 + 25 + 10
    assert found["aic"] == pytest.approx(-2 * expected["loglik"] + 2 * n_parameters)
    assert found["bic"] == pytest.approx(-2 * expected["loglik"] + np.log(2800) * n_parameters)


def test_kmo_sets_correlations_against_those_of_regressions_residuals():
    x = hard_table(300)
    standard = stats.zscore(x.to_numpy())
    partial = np.zeros((10, 10))
    for pair in zip(*np.triu_indices(10, 1), strict=True):
        rest = np.delete(standard, pair, axis=1)
        residuals = standard[:, pair] - rest @ np.linalg.lstsq(rest, standard[:, pair])[0]
        partial[pair] = partial[pair[::-1]] = np.corrcoef(residuals.T)[0, 1] ** 2
    plain = x.corr().to_numpy() ** 2 - np.eye(10)
    fit = fit_ml(x, 1)
    assert_allclose(fit.kmo(), plain.sum(axis=0) / (plain + partial).sum(axis=0))
    assert fit.fit_indices()["kmo"] == pytest.approx(plain.sum() / (plain + partial).sum())


@pytest.mark.parametrize("missing", [0, 0.3])
def test_bartletts_test_of_independent_columns_follows_chi_square(missing):
    runs = 6
    tables = (simulated(np.zeros((6, 1)), 1, 500, seed=seed).x for seed in range(runs))
    fits = (fit_ml(with_holes(x, missing), 1, model="ppca") for x in tables)
    total = sum(fit.fit_indices()["bartlett_chi_square"] for fit in fits)
    assert 0.001 < stats.chi2.cdf(total, 15 * runs) < 0.999


@pytest.mark.parametrize("missing", [0, 0.05])
def test_a_modification_index_foretells_the_fit_with_that_loading_freed(missing):
    x = hard_table(500, missing)
    fit = fit_ml(x, structure=HARD_STRUCTURE).relabel(flip="b", order=["c", "a", "b"])
    # The score test and the likelihood ratio differ by a term in 1/√N, as do the loadings.
    for (column, factor), row in fit.modification_indices()[: 1 if missing else 2].iterrows():
        structure = HARD_STRUCTURE | {factor: [*HARD_STRUCTURE[factor], column]}
        freed = fit_ml(x, structure=structure).relabel(flip="b")
        fall = fit.fit_indices()["chi_square"] - freed.fit_indices()["chi_square"]
        assert row["modification_index"] == pytest.approx(fall, rel=0.2)
        loading = freed.standardized_loadings.loc[column, factor]
        assert row["expected_loading"] == pytest.approx(loading, rel=0.2)


@pytest.mark.parametrize("standardize", [False, True])
def test_select_gives_the_fits_own_figures_and_predicts_in_the_datas_units(standardize):
    x = hard_table(400)
    selection = loadstone.select(x, 3, method="ml", seed=1, standardize=standardize)
    row = selection.table.xs(3, level="n_factors").iloc[0]
    found = fit_ml(x, 3).fit_indices()
    assert_allclose(row[["log_likelihood", "bic"]].astype(float), found[["log_likelihood", "bic"]])
    assert_allclose(selection.eigenvalues["eigenvalue"], np.linalg.eigvalsh(x.corr())[:-5:-1])
    # Unseen rows lose about as much as there are parameters, means included.
    assert 0 < row["log_likelihood"] - row["elpd"] < 2 * (found["n_parameters"] + 10)
