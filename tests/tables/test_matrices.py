import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import loadstone
from loadstone import InputError

LOWER = np.tri(9, dtype=bool)
HALVES = {
    "lower": lambda matrix: matrix.where(LOWER),
    "upper": lambda matrix: matrix.where(LOWER.T),
    "lower, with zeros": np.tril,
    "upper, with zeros": np.triu,
    "lower, without its ones": lambda matrix: matrix.mask(LOWER.T),
}


def loadings(matrix):
    return loadstone.fit(matrix, 3, method="ml", n_rows=301).standardized_loadings


@pytest.fixture
def correlations(holzinger):
    return holzinger.corr().round(3)


@pytest.mark.parametrize("half", HALVES)
def test_a_triangle_gives_the_fit_of_the_whole_matrix(correlations, half):
    assert_allclose(loadings(HALVES[half](correlations)), loadings(correlations), atol=1e-6)


@pytest.mark.parametrize("half", HALVES)
def test_a_triangle_is_not_taken_for_nine_people(correlations, half):
    with pytest.raises(InputError, match="behind it as n_rows"):
        loadstone.fit(HALVES[half](correlations), 1, method="ml")


def test_single_precision_is_symmetric_enough(holzinger):
    matrix = np.corrcoef(holzinger.T, dtype="float32")
    assert (matrix != matrix.T).any()
    assert_allclose(loadings(matrix), loadings(holzinger.corr()), atol=1e-5)


def test_rows_are_matched_to_columns_by_name(correlations):
    expected = loadings(correlations.drop(index="x2", columns="x2"))
    pd.testing.assert_frame_equal(loadings(correlations[::-1].drop(columns="x2")), expected)


@pytest.mark.parametrize(
    ("mask", "cell", "value", "message"),
    [
        (True, ("x5", "x4"), 0.373, r"\('x4', 'x5'\) holds 0.733 and .*\('x5', 'x4'\) holds 0.373"),
        (LOWER, ("x5", "x4"), 7.33, r"\('x4', 'x5'\) holds 7.33, a correlation beyond"),
        (LOWER, ("x5", "x4"), np.nan, r"\('x4', 'x5'\) is empty"),
        (True, ("x3", "x3"), 0, r"positive diagonal, but the cell \('x3', 'x3'\) holds 0"),
    ],
)
def test_a_mistyped_cell_is_named(correlations, mask, cell, value, message):
    matrix = correlations.where(np.broadcast_to(mask, (9, 9)))
    matrix.loc[cell] = value
    with pytest.raises(InputError, match=message):
        loadings(matrix)
    with pytest.raises(InputError, match="behind it as n_rows"):
        loadstone.fit(matrix, 1, method="ml")


def test_a_negative_eigenvalue_is_given():
    r = -1.049 / 3  # Four variables that all correlate r have the eigenvalue 1 + 3r.
    with pytest.raises(InputError, match=r"not positive definite.* eigenvalue -0\.049"):
        loadings(r + (1 - r) * np.eye(4))


def test_rows_are_not_taken_for_a_matrix(holzinger):
    with pytest.raises(InputError, match=r"must be square, but has shape \(301, 9\)"):
        loadings(holzinger)
