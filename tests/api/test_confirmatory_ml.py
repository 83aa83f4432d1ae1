"""Confirmatory models by maximum likelihood, and the standard errors of any such fit."""

import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import loadstone
from benchmarks.coverage import coverage_of
from loadstone import InputError, analytic
from tests.helpers import ABILITIES, HEYWOOD, matched, with_correlations

CASES = {
    "holzinger_swineford": "holzinger",
    "holzinger_swineford_cross_loading": "holzinger",
    "bfi_with_missing_cells": "bfi",
}


def _fit(data, structure=ABILITIES, **arguments):
    return loadstone.fit(data, structure=structure, method="ml", seed=1, **arguments)


def _errors(fit):
    errors = fit.summary("standardized_loadings")["se"].to_numpy()
    return pd.DataFrame(errors.reshape(fit.loadings.shape), fit.loadings.index)


@pytest.fixture(scope="module")
def abilities(holzinger):
    return _fit(holzinger)


@pytest.mark.parametrize("name", CASES)
def test_estimates_indices_and_standard_errors_equal_lavaans(name, lavaan, request):
    expected = lavaan[name]
    fit = _fit(request.getfixturevalue(CASES[name]), expected["structure"])
    columns = expected["columns"]
    assert fit.converged
    assert list(fit.loadings) == list(expected["structure"])
    found = fit.standardized_loadings.loc[columns]
    assert_allclose(found, expected["standardized_loadings"], atol=2e-5)
    assert_allclose(_errors(fit).loc[columns], expected["standardized_loadings_se"], atol=2e-5)
    assert_allclose(fit.factor_correlation, expected["factor_correlation"], atol=2e-5)
    indices = fit.fit_indices().rename({"log_likelihood": "loglik"})
    for index in ("loglik", "chi_square", "df", "cfi", "tli", "rmsea", "srmr"):
        assert indices[index] == pytest.approx(expected[index], abs=1e-5)
    assert "corrected_chi_square" not in indices


def test_modification_indices_equal_lavaans_and_foretell_the_gain(abilities, lavaan):
    table = abilities.modification_indices()
    assert len(table) == 18
    for (cell, row), expected in zip(
        table.iterrows(),
        lavaan["holzinger_swineford"]["largest_modification_indices"],
        strict=False,
    ):
        assert cell == (expected["rhs"], expected["lhs"])
        assert row["modification_index"] == pytest.approx(expected["mi"], abs=1e-3)
    flipped = abilities.relabel(flip="visual", order=["speed", "visual", "textual"])
    assert_allclose(flipped.modification_indices().iloc[0], table.iloc[0] * [1, -1])


def test_a_bifactor_model_equals_lavaans(bfi_complete, lavaan):
    groups = {trait: [f"{trait}{i}" for i in range(1, 6)] for trait in "CEN"}
    everything = [column for columns in groups.values() for column in columns]
    fit = _fit(bfi_complete, {"g": everything, **groups}, correlated=False)
    expected = lavaan["bfi_bifactor"]
    assert fit.fit_indices()["log_likelihood"] == pytest.approx(expected["loglik"], abs=1e-3)
    assert fit.fit_indices()["df"] == expected["df"]
    turn = matched(fit.standardized_loadings, expected["standardized_loadings"])
    assert_allclose(fit.standardized_loadings @ turn, expected["standardized_loadings"], atol=1e-3)
    assert_allclose(fit.factor_correlation, np.eye(4))

    general = fit.reliability().loc["g"]
    keys = np.sign(fit.loadings["g"])
    variance = keys @ analytic.marginal(fit.parameters).covariance @ keys
    assert general["omega_hierarchical"] == pytest.approx(
        (keys @ fit.loadings["g"]) ** 2 / variance
    )
    assert general["omega"] == pytest.approx(1 - fit.parameters.noise_variance.sum() / variance)
    assert general["reversed"] == list(keys.index[keys < 0])


def test_every_kind_of_input_gives_one_fit_and_names_the_unlisted_columns(holzinger):
    two = {name: ABILITIES[name][::-1] for name in ("speed", "visual")}
    numbered = {name: [int(column[1]) - 1 for column in two[name]] for name in two}
    array = holzinger.to_numpy()
    expected = _fit(holzinger.assign(school="Pasteur"), two)
    assert expected.left_out == dict.fromkeys(
        ["x4", "x5", "x6", "school"], "is not in the structure"
    )
    assert list(expected.loadings.index) == ["x1", "x2", "x3", "x7", "x8", "x9"]
    others = [
        _fit(holzinger.cov(), two, n_rows=301),
        _fit(np.tril(holzinger.corr()), numbered, n_rows=301),
        _fit(array, numbered),
        _fit(dask.array.from_array(array, chunks=100), numbered),
        _fit(dask.dataframe.from_pandas(holzinger, npartitions=3), two),
    ]
    for fit in others:
        assert len(fit.left_out) == 3
        assert_allclose(fit.standardized_loadings, expected.standardized_loadings, atol=1e-5)
        assert_allclose(_errors(fit), _errors(expected), atol=1e-5)
    assert_allclose(others[2].scores(array), expected.scores(), atol=1e-5)
    assert_allclose(others[3].scores().compute(), expected.scores(), atol=1e-5)


def test_dask_with_missing_cells_gives_the_same_estimate_and_errors(holzinger):
    gaps = holzinger.mask(np.random.default_rng(0).random(holzinger.shape) < 0.05)
    whole, blocks = _fit(gaps), _fit(dask.dataframe.from_pandas(gaps, npartitions=2))
    assert_allclose(blocks.summary(), whole.summary(), atol=1e-5)


def test_ppca_takes_a_structure(holzinger):
    fit = _fit(holzinger, model="ppca")
    assert np.ptp(fit.parameters.noise_variance) == 0
    assert fit.fit_indices()["df"] == 24 + 8
    assert fit.summary("noise_variance")["se"].nunique() == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"structure": {"f": ["x1", "x2", "X3"]}}, "lists 'X3', which is not among"),
        ({"structure": ABILITIES, "n_factors": 2}, "n_factors is 2, but the structure has 3"),
        ({"structure": ABILITIES, "rotation": "oblimin"}, "cannot be rotated"),
        ({"n_factors": 2, "correlated": True}, "correlated goes with structure"),
        ({}, "Give n_factors, or a structure"),
    ],
)
def test_arguments_that_contradict_each_other_are_refused(holzinger, arguments, words):
    with pytest.raises(InputError, match=words):
        loadstone.fit(holzinger, method="ml", **arguments)


def test_factors_that_are_really_one_are_named(holzinger):
    fit = _fit(holzinger, {"a": ["x1", "x4"], "b": ["x2", "x5"], "c": ["x7", "x8", "x9"]})
    assert any("factors 'a', 'b' are not distinct" in each for each in fit.warnings)


def test_an_undetermined_parameter_has_no_standard_error():
    pairs = with_correlations(np.kron(np.eye(2), [[1, 0.5], [0.5, 1]]), 100)
    fit = _fit(pairs, {"a": [0, 1], "b": [2, 3]})
    assert fit.summary("uniqueness")["se"].isna().all()
    assert_allclose(fit.summary("intercept")["se"], 0.1, rtol=1e-4)


def test_a_noise_variance_at_its_floor_has_no_standard_error():
    errors = loadstone.fit(HEYWOOD, 1, method="ml").summary("uniqueness")["se"]
    assert errors.isna().tolist() == [True, False, False]


@pytest.mark.parametrize("rotation", ["varimax", "oblimin", "none"])
@pytest.mark.slow
def test_exploratory_standard_errors_are_those_of_refitting_a_perturbed_matrix(holzinger, rotation):
    fit = loadstone.fit(holzinger.iloc[:, :6], 2, method="ml", rotation=rotation)
    root = np.linalg.cholesky(analytic.marginal(fit.parameters).covariance)

    def estimate(change):
        matrix = root @ (np.eye(6) + change) @ root.T
        return loadstone.fit(matrix, 2, "fa", "ml", rotation, n_rows=301).standardized_loadings

    # Whitened, a sample covariance has independent cells, of variance 1/N or on the diagonal 2/N.
    variance = 0
    for i, j in zip(*np.triu_indices(6), strict=True):
        step = np.zeros((6, 6))
        step[i, j] = step[j, i] = 0.005
        variance += (1 + (i == j)) / 301 * ((estimate(step) - estimate(-step)) / 0.01) ** 2
    assert_allclose(_errors(fit), np.sqrt(variance), rtol=0.005)


@pytest.mark.slow
@pytest.mark.study
def test_exploratory_intervals_cover_the_truth():
    shares = coverage_of("promax", n_rows=500, missing=0, runs=40)
    assert abs(shares.mean() - 0.9) < 3.3 * shares.std(ddof=1) / np.sqrt(len(shares))


@pytest.mark.parametrize("traits", ["AEO", "ACENO"])
def test_a_subscale_has_one_alpha_with_or_without_a_general_factor(bfi_complete, traits):
    groups = {t: [f"{t}{k}" for k in (3, 1, 2, 4, 5)] for t in traits}
    everything = [column for columns in groups.values() for column in columns]
    plain = _fit(bfi_complete, groups).reliability()
    bifactor = _fit(bfi_complete, {"g": everything, **groups}, correlated=False).reliability()
    assert_allclose(bifactor["alpha"][list(traits)], plain["alpha"])
    assert bifactor["reversed"]["O"] == ["O2", "O5"]


def test_an_estimate_at_its_bound_has_no_interval_and_no_interval_passes_a_bound():
    kinds = set()
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(300, 1)) + rng.normal(size=(300, 6))
        fit = _fit(x, {"P": [0, 1, 2], "Q": [3, 4, 5]})
        found = fit.summary("factor_correlation").iloc[0]
        is_bound = found["estimate"] > 0.997
        assert np.isnan(found["se"]) == is_bound == ("at its bound" in fit.table("html"))
        assert is_bound or found["lower"] < found["estimate"] < found["upper"] <= 1
        kinds.add(is_bound)
    assert kinds == {True, False}


def test_a_heywood_case_has_no_interval_for_its_standardised_loading():
    fit = _fit(HEYWOOD, {"f": [0, 1, 2]})
    assert _errors(fit)[0].isna().tolist() == [True, False, False]
    assert "give its factor more columns" in fit.warnings[0]


def test_a_factor_that_loses_its_first_column_says_what_sets_its_sign(bfi):
    fit = _fit(bfi.assign(A2=1), {"Agreeable": ["A2", "A1", "A3", "A4"]}, drop_unusable=True)
    assert "'A1' sets the sign of factor 'Agreeable'" in fit.warnings[-1]
