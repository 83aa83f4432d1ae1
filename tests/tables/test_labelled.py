import numpy as np
import pandas as pd
import pyreadstat
import pytest

import loadstone
from loadstone import InputError
from loadstone.api.reading import read_table
from loadstone.tables.intake import as_table

ANSWERS = {1: "Never", 2: "Rarely", 3: "At times", 4: "Often", 5: "Mostly", 6: "Always"}


@pytest.fixture(params=["sav", "zsav"])
def survey(request, bfi, tmp_path):
    """bfi as SPSS holds it: with an ID, demographics, labels and declared codes for missing."""
    rng = np.random.default_rng(0)
    items = list(bfi.columns)
    frame = bfi.fillna({"A1": 98}).fillna(9).reset_index(drop=True)
    frame.insert(0, "id", 1000.0 + rng.permutation(len(bfi)))
    frame["gender"] = rng.integers(1, 3, len(bfi))
    frame["age"] = rng.integers(9, 80, len(bfi))
    frame["when"] = pd.Timestamp("2024-01-31")
    path = tmp_path / f"survey.{request.param}"
    pyreadstat.write_sav(
        frame,
        path,
        column_labels={"A1": "Gleichgültig", "gender": "Gender"},
        variable_value_labels=dict.fromkeys(items, ANSWERS),
        missing_ranges={name: [9, {"lo": 97, "hi": 99}] for name in items},
        variable_measure=dict.fromkeys(items, "ordinal") | {"gender": "nominal", "age": "scale"},
        compress=request.param == "zsav",
    )
    return path


def test_an_spss_file_gives_the_fit_of_its_items_at_the_first_try(survey, bfi):
    with pytest.warns(UserWarning, match="not declared ordinal.*'gender', 'age'.*declares missing"):
        frame = read_table(survey)
    np.testing.assert_array_equal(frame, bfi)
    assert frame.index.name == "id"
    assert frame.index.dtype == "int64"
    assert frame.attrs["loadstone"]["labels"] == {"A1": "Gleichgültig"}
    fit = loadstone.fit(frame, 5, method="ml")
    assert fit.warnings == []
    assert list(fit.left_out) == ["id", "gender", "age", "when"]


def test_a_background_variable_is_told_from_the_items_by_its_answers(bfi, tmp_path):
    frame = bfi.loc[:, "A1":"A5"].assign(education=bfi["C1"])
    answers = dict.fromkeys(frame, ANSWERS) | {"education": {1: "School", 6: "Doctorate"}}
    answers["A1"] = {7 - code: text for code, text in ANSWERS.items()}
    pyreadstat.write_sav(frame, tmp_path / "t.sav", variable_value_labels=answers)
    with pytest.warns(UserWarning, match="share the items' answers: 'education'"):
        assert list(read_table(tmp_path / "t.sav")) == list(frame)[:5]
    assert list(read_table(tmp_path / "t.sav", columns="*")) == list(frame)

    unlabelled = frame.assign(age=20 + bfi["C2"], A6=bfi["C3"])
    pyreadstat.write_sav(unlabelled, tmp_path / "t.sav", variable_value_labels=answers)
    with pytest.warns(UserWarning, match="items' answers: 'education', 'age'"):
        assert list(read_table(tmp_path / "t.sav")) == [*list(frame)[:5], "A6"]

    each_its_own = {name: {1: f"No {name}", 6: f"Much {name}"} for name in frame}
    pyreadstat.write_sav(frame, tmp_path / "t.sav", variable_value_labels=each_its_own)
    assert list(read_table(tmp_path / "t.sav")) == list(frame)


def test_a_declared_code_holds_only_in_its_own_column(survey):
    with pytest.warns(UserWarning, match="declares missing"):
        frame = read_table(survey, columns=["A*", "age"])
    assert frame["age"].min() == 9
    assert frame["A2"].max() == 6


def test_stata_categories_are_read_as_their_codes_and_its_missing_values_as_missing(tmp_path):
    frame = pd.DataFrame({"worry": [6, 1, "a", 4], "score": [0.5, np.nan, 2, 3]})
    pyreadstat.write_dta(
        frame,
        tmp_path / "survey.dta",
        column_labels={"worry": "I worry"},
        variable_value_labels={"worry": ANSWERS},
        missing_user_values={"worry": ["a"]},
    )
    read = read_table(tmp_path / "survey.dta")
    np.testing.assert_array_equal(read, [[6, 0.5], [1, np.nan], [np.nan, 2], [4, 3]])
    assert as_table(read).labels == {"worry": "I worry"}


def test_ordered_categories_from_another_writer_keep_their_order(tmp_path):
    worry = pd.Categorical(["Often", "Never", None, "Always"], ANSWERS.values(), ordered=True)
    pd.DataFrame({"worry": worry, "b": [1, 5, 2, 2]}).to_stata(
        tmp_path / "t.dta", write_index=False
    )
    np.testing.assert_array_equal(read_table(tmp_path / "t.dta")["worry"], [3, 0, np.nan, 5])


def test_a_file_cut_short_is_refused(survey):
    survey.write_bytes(survey.read_bytes()[:-5000])
    with pytest.raises(InputError, match="cannot be read as a file of SPSS"):
        read_table(survey)


@pytest.mark.parametrize("label", ["Don't know", "don’t know", "Refused", "N/A", "Not applicable"])
@pytest.mark.parametrize("code", [0, 7, 9])
def test_a_code_labelled_as_no_answer_is_named_once_by_the_fit(bfi, tmp_path, label, code):
    frame = bfi.loc[:, "N1":"N5"].fillna(code)
    answers = dict.fromkeys(frame, ANSWERS | {code: label})
    pyreadstat.write_sav(frame, tmp_path / "t.sav", variable_value_labels=answers)
    (warning,) = loadstone.fit(read_table(tmp_path / "t.sav"), 1, method="ml").warnings
    assert f"{code} is labelled" in warning
    assert f"--missing={code}." in warning
    mended = read_table(tmp_path / "t.sav", missing=code)
    assert loadstone.fit(mended, 1, method="ml").warnings == []


def test_no_opinion_in_the_middle_of_a_scale_is_an_answer(bfi, tmp_path):
    frame = bfi.loc[:, "N1":"N5"]
    answers = dict.fromkeys(frame, ANSWERS | {3: "No opinion"})
    pyreadstat.write_sav(frame, tmp_path / "t.sav", variable_value_labels=answers)
    assert loadstone.fit(read_table(tmp_path / "t.sav"), 1, method="ml").warnings == []
