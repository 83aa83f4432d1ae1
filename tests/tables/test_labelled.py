import struct

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import loadstone
from loadstone import InputError
from loadstone.api.reading import read_table
from loadstone.cli import main
from loadstone.tables.intake import as_table

ANSWERS = {1: "Never", 2: "Rarely", 3: "At times", 4: "Often", 5: "Mostly", 6: "Always"}
ITEMS = ["N1", "N2", "N3", "N4", "N5", "C5"]
SEXES = {1: "Man", 2: "Woman"}


@pytest.fixture
def people(bfi):
    """Six complete items, with sex and age."""
    items = bfi[ITEMS].dropna().head(200).reset_index(drop=True)
    rng = np.random.default_rng(0)
    return items.assign(sex=rng.integers(1, 3, 200), age=rng.integers(18, 80, 200))


def written(path, frame, **described):
    write = pyreadstat.write_dta if path.suffix == ".dta" else pyreadstat.write_sav
    write(frame, path, **described)
    return path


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
    with pytest.warns(UserWarning, match="answers: 'education', 'age'.*only by its values: 'A6'"):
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


@pytest.mark.parametrize("n_missing", [0, 1])
def test_a_missing_cell_among_whole_numbers_leaves_the_same_items(people, tmp_path, n_missing):
    frame = people.astype("Int8")
    frame.loc[frame.index < n_missing, ITEMS] = pd.NA
    answers = dict.fromkeys(ITEMS, ANSWERS) | {"sex": SEXES}
    frame.to_stata(tmp_path / "t.dta", write_index=False, value_labels=answers)
    with pytest.warns(UserWarning, match="items' answers: 'sex', 'age'"):
        read = read_table(tmp_path / "t.dta")
    np.testing.assert_array_equal(read, frame[ITEMS].astype(float))


@pytest.mark.parametrize("name", ["t.sav", "t.dta"])
@pytest.mark.parametrize(
    "own",
    [
        ANSWERS | {9: "Refused"},
        ANSWERS | {9: "keine Angabe"},
        ANSWERS | {2: "Rarley"},
        {code: f"{text.upper()} " for code, text in ANSWERS.items()},
        {1: "Never", 6: "Always"},
    ],
)
def test_an_item_whose_labels_differ_a_little_is_an_item(people, tmp_path, name, own):
    people.loc[0, ["N1", "sex"]] = 9
    answers = dict.fromkeys(ITEMS, ANSWERS) | {"N1": own, "sex": SEXES | {9: own.get(9, "Other")}}
    with pytest.warns(UserWarning, match="items' answers: 'sex', 'age'.$"):
        read = read_table(written(tmp_path / name, people, variable_value_labels=answers))
    assert list(read) == ITEMS


@pytest.mark.parametrize("level", ["nominal", "scale"])
def test_an_item_is_known_by_its_answers_whatever_level_is_declared(people, tmp_path, level):
    path = written(
        tmp_path / "t.sav",
        people.assign(partner=3 - people["sex"]),
        variable_value_labels=dict.fromkeys(ITEMS, ANSWERS) | {"sex": SEXES, "partner": SEXES},
        variable_measure=dict.fromkeys(ITEMS, "ordinal") | {"N1": level, "sex": "nominal"},
    )
    with pytest.warns(UserWarning, match="'sex', 'age', 'partner'.$"):
        assert list(read_table(path)) == ITEMS


def test_a_column_that_only_its_values_make_an_item_is_named_unless_it_is_chosen(people, tmp_path):
    levels = dict.fromkeys(ITEMS, "ordinal") | {"N1": "nominal"}
    path = written(tmp_path / "t.sav", people, variable_measure=levels)
    with pytest.warns(UserWarning, match="'sex', 'age'.*only by its values: 'N1'.*`exclude`"):
        assert list(read_table(path)) == ITEMS
    assert list(read_table(path, columns=ITEMS)) == ITEMS


@pytest.mark.parametrize("comment_length", [1, 9, 255, 256, 600])
def test_a_weight_is_left_out_with_a_warning_that_it_is_not_applied(
    people, tmp_path, comment_length
):
    frame = people[ITEMS].assign(comment="x" * comment_length, w=people["age"] / 50)
    content = bytearray(written(tmp_path / "t.sav", frame.assign(last=people["sex"])).read_bytes())
    # WEIGHT BY w. pyreadstat cannot write it. The header holds a row's length at byte 68, and the
    # weight's place in the row at byte 76 (the PSPP developers' guide, "File Header Record").
    (row_length,) = struct.unpack_from("i", content, 68)
    struct.pack_into("i", content, 76, row_length - 1)
    (tmp_path / "t.sav").write_bytes(content)
    with pytest.warns(UserWarning, match="weights the rows: 'w'.*Weights are not applied"):
        assert list(read_table(tmp_path / "t.sav")) == [*ITEMS, "last"]


@pytest.mark.parametrize(
    ("name", "shown_as"),
    [
        *(("t.sav", each) for each in ("MOYR8", "QYR8", "WKYR10", "WKDAY3", "MONTH3", "DATE11")),
        *(("t.dta", each) for each in ("%tm", "%tq", "%-tw", "%tdDD/NN/CCYY", "%dCY", "%td")),
    ],
)
@pytest.mark.parametrize("last", [20_000, 1e15])
def test_dates_are_left_out_in_any_format_and_range(people, tmp_path, name, shown_as, last):
    frame = people[ITEMS].assign(when=np.append(20_000.0 + people["age"][1:], last))
    path = written(tmp_path / name, frame, variable_format={"when": shown_as})
    with pytest.warns(UserWarning, match="^Left out, as it holds dates: 'when'.$"):
        np.testing.assert_array_equal(read_table(path), people[ITEMS])


def test_dates_in_the_first_column_label_the_rows(people, tmp_path):
    people.insert(0, "day", pd.date_range("2024-01-01", periods=200).date)
    assert read_table(written(tmp_path / "t.dta", people)).index[0] == "2024-01-01"


@pytest.mark.parametrize("name", ["t.sav", "t.dta"])
def test_a_wrongly_encoded_letter_names_the_option_that_reads_it(people, tmp_path, name):
    path = written(tmp_path / name, people, column_labels={"N1": "Bose"})
    path.write_bytes(path.read_bytes().replace(b"Bose", "Böse".encode("cp1252")))
    with pytest.raises(InputError, match="encoding='cp1252'"):
        read_table(path)
    assert read_table(path, encoding="cp1252").attrs["loadstone"]["labels"] == {"N1": "Böse"}


def test_scoring_applies_each_declared_code_in_its_own_column(people, tmp_path):
    ranges = {"N1": [-9, {"lo": 97, "hi": np.inf}], "N2": [{"lo": -np.inf, "hi": -0.5}]}
    with pytest.warns(UserWarning, match="declares missing"):
        frame = read_table(written(tmp_path / "t.sav", people, missing_ranges=ranges))
    fit = loadstone.fit(frame, 1, method="ml")
    fit.save(tmp_path / "fit.nc")
    new = people.head(2).assign(N1=[-9, 98], N2=[-9, 3], age=[98, 30])
    new.to_csv(tmp_path / "new.csv", index=False)

    paths = [str(tmp_path / name) for name in ("fit.nc", "new.csv", "scores.csv")]
    assert main(["score", *paths[:2], "--out", paths[2]]) == 0
    emptied = new.assign(N1=np.nan, N2=[np.nan, 3])
    np.testing.assert_allclose(pd.read_csv(paths[2], index_col=0), fit.scores(emptied), 1e-5)
    np.testing.assert_array_equal(read_table(paths[1], missing=fit.missing_codes), emptied)
