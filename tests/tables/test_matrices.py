import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import loadstone
from loadstone import InputError
from loadstone.cli import main
from loadstone.tables.intake import as_table

LOWER = np.tri(9, dtype=bool)
HALVES = {
    "lower": lambda matrix: matrix.where(LOWER),
    "upper": lambda matrix: matrix.where(LOWER.T),
    "lower, with zeros": np.tril,
    "upper, with zeros": np.triu,
    "lower, without its ones": lambda matrix: matrix.mask(LOWER.T),
}
SIX = ["x1", "x2", "x3", "x4", "x5", "x6"]
TWO = {"visual": SIX[:3], "textual": SIX[3:]}
LAYOUTS = {
    "labelled": lambda matrix: matrix,
    "a triangle": lambda matrix: matrix.where(LOWER),
    "in another order": lambda matrix: matrix[::-1],
    "with no labels": lambda matrix: matrix.reset_index(drop=True),
    "with other labels": lambda matrix: matrix.rename(index="Test {}".format),
    "with its labels in a column": lambda matrix: matrix.reset_index(names="test"),
    "with sds below": lambda matrix: pd.concat([matrix, matrix.std().to_frame("spread").T]),
    "with sds beside": lambda matrix: matrix.assign(spread=matrix.std()),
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


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_structure_does_not_turn_a_matrix_into_people(correlations, layout):
    matrix = LAYOUTS[layout](correlations)
    with pytest.raises(InputError, match="behind it as n_rows"):
        loadstone.fit(matrix, structure=TWO, method="ml")
    ours, theirs = (
        loadstone.fit(each, structure=TWO, method="ml", n_rows=301)
        for each in (matrix, correlations.loc[SIX, SIX])
    )
    assert_allclose(ours.factor_correlation, theirs.factor_correlation)


@pytest.mark.parametrize("structure", [None, {"a": [0, 1, 2], "b": [3, 4, 5]}])
@pytest.mark.parametrize(
    "container",
    [np.asarray, dask.array.from_array, lambda x: dask.dataframe.from_pandas(pd.DataFrame(x), 2)],
)
def test_a_matrix_is_known_in_any_container(correlations, container, structure):
    with pytest.raises(InputError, match="behind it as n_rows"):
        loadstone.fit(container(correlations.to_numpy()), 2, method="ml", structure=structure)


@pytest.mark.parametrize("call", [loadstone.fit, loadstone.select])
def test_some_columns_of_a_labelled_matrix_are_no_people(correlations, call):
    with pytest.raises(InputError, match="behind it as n_rows"):
        call(correlations[SIX], 2, method="ml")


@pytest.mark.parametrize(
    "layout", ["labelled", "a triangle", "with no labels", "with other labels"]
)
@pytest.mark.parametrize(
    "line",
    [
        "fit --structure a:x[1-3] --structure b:x[4-6]",
        "fit --factors 2 --columns x[1-6]",
        "fit --exclude x9",
        "select --exclude x9",
    ],
)
def test_the_commands_ask_for_the_rows_behind_a_matrix(
    correlations, tmp_path, monkeypatch, capsys, layout, line
):
    monkeypatch.chdir(tmp_path)
    LAYOUTS[layout](correlations).to_csv("matrix.csv", index=layout != "with no labels")
    assert main([*line.split(), "matrix.csv", "--method", "ml"]) == 2
    assert "behind it as --n-rows" in capsys.readouterr().err


def test_a_column_left_out_of_a_file_takes_its_unlabelled_row_with_it(correlations, tmp_path):
    correlations.to_csv(tmp_path / "matrix.csv", index=False)
    matrix = loadstone.read_table(tmp_path / "matrix.csv", exclude="x2")
    assert_allclose(loadings(matrix), loadings(correlations.drop(index="x2", columns="x2")))


def test_rows_that_are_named_like_the_columns_are_still_rows(holzinger):
    rows = holzinger.rename(index=dict(enumerate(holzinger.columns)))
    assert loadstone.fit(rows, structure=TWO, method="ml").scores().index.equals(rows.index)


def test_numbered_people_who_answer_numbered_items_are_no_matrix():
    answers = np.vstack([np.tri(3), np.random.default_rng(0).integers(2, size=(20, 3))])
    assert as_table(pd.DataFrame(answers).rename(index=str, columns=str)).length == 23


@pytest.mark.parametrize(
    "labels",
    [
        pd.MultiIndex.from_product([range(43), range(7)]),
        pd.date_range("2024", periods=301),
        pd.interval_range(0, 301),
        pd.CategoricalIndex(["x1"] * 300 + ["x2"]),
    ],
)
def test_rows_with_any_kind_of_label_are_no_matrix(holzinger, labels):
    assert as_table(holzinger.set_axis(labels)).frame.index.equals(labels)
