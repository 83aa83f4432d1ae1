import json
import re

import numpy as np
import pandas as pd
import pytest

import loadstone
from loadstone import InputError
from loadstone.tables.reading.columns import read_table
from loadstone.tables.reading.options import Options
from loadstone.tables.warnings.suspicions import suspicions

CLEAN = "größe,b,c\n1.5,2,-3\n0.25,,1000\n4,5.75,6\n7,1,2.5\n"
EXPECTED = pd.DataFrame(
    {"größe": [1.5, 0.25, 4, 7], "b": [2, np.nan, 5.75, 1], "c": [-3, 1000, 6, 2.5]}
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def with_first_column(name, cells):
    return "".join(
        f"{cell},{line}\n" for cell, line in zip([name, *cells], CLEAN.splitlines(), strict=True)
    )


def assert_clean(table):
    pd.testing.assert_frame_equal(table.frame.reset_index(drop=True), EXPECTED)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        GERMAN,
        CLEAN.replace(",", "\t"),
        GERMAN.replace(";", "\t"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.replace("\n", "\n\n  \n"),
        CLEAN.replace(",", " ,\u00a0"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", "\t").replace("\n", "\t\n").replace("\t\n", "\n", 1),
        CLEAN + ",,\n,,\n",
        CLEAN.replace("ö", "o\u0308"),
        CLEAN.replace("-", "−").replace("1000", "1E+03"),
        "\n".join('"' + line.replace(";", '","') + '"' for line in GERMAN.splitlines()),
        *(CLEAN.replace(",,", f",{marker},") for marker in ("NA", "N/A", ".", "NaN", "#N/A")),
        GERMAN.replace(";;", ";.;"),
    ],
)
def test_a_file_as_people_save_it_equals_the_clean_one(read, content):
    assert_clean(read(content))


@pytest.mark.parametrize(
    ("content", "message", "remedy"),
    [
        ("2024,,2025\n" + CLEAN, "--skip-rows", {"skip_rows": 1}),
        (CLEAN.encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        (
            CLEAN.replace(",,", ",refused,"),
            "'b'.*row 2 holds 'refused'.*--missing",
            {"missing": ("refused",)},
        ),
        (CLEAN.replace(",", ":"), "--separator", {"separator": ":"}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_mends_it(read, content, message, remedy):
    with pytest.raises(InputError, match=message):
        read(content)
    assert_clean(read(content, **remedy))


def test_a_missing_header_is_not_taken_for_names(read):
    body = CLEAN.partition("\n")[2]
    with pytest.raises(InputError, match="--no-header"):
        read(body)
    np.testing.assert_array_equal(read(body, header=False).frame, EXPECTED)
    assert list(read("5%,50%,(3)\n" + body).columns) == ["5%", "50%", "(3)"]
    with pytest.raises(InputError, match="--no-header"):
        read("5%,1\n50%,2\n")
    assert list(read("0,1,2\n" + body).columns) == ["0", "1", "2"]
    assert list(read("2019,2020,2021\n" + body, header=True).columns) == ["2019", "2020", "2021"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("b,c", "b,b"), "'b' is repeated"),
        (CLEAN.replace("4,5.75,6", "4,5.75"), "Row 3, '4,5.75', has 2 fields"),
        (CLEAN.replace("4,5.75,6", "4,5,75,6"), "Row 3.* has 4 fields"),
        (CLEAN.replace("1000", '"1,000"'), "row 2 holds '1,000'"),
        (CLEAN.replace("1000", "inf"), "'c' is infinite in row 2"),
        ('a,b\n"1,200",3\n"4,500",6\n', "could separate thousands"),
        ("a;b\n1.200;3\n4.500;6\n", "could separate thousands"),
        (with_first_column("name", ["a", "b", "c", "Total"]), "looks like a summary"),
        (with_first_column("name", ["a", "b", "c", "Std. Dev."]), "looks like a summary"),
        (with_first_column("name", ['"a', "b", 'c"', "d"]), "opens a quote"),
        ("a,b\nx,y\nz,w\n", "no column of numbers"),
        ("a,b\n", "no rows"),
        ("", "is empty"),
    ],
)
def test_nothing_is_silently_misread(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("", ["0", "1", "2", "3"]),
        ("Unnamed: 0", ["0", "1", "2", "3"]),
        ("ID", ["007", "003", "12", "12"]),
        ("subjectId", ["9", "3", "7", "5"]),
        ("respondent", ["9", "3", "7", "5"]),
        ("country", ["NA", "DE", "FR", "IT"]),
    ],
)
def test_an_id_column_labels_the_rows_and_stays_out_of_the_model(read, name, cells):
    table = read(with_first_column(name, cells))
    assert_clean(table)
    assert list(table.frame.index) == cells
    assert list(table.left_out.values()) == ["identifies the rows"]


def test_rs_header_without_a_name_for_the_rows_is_understood(read):
    assert_clean(read(with_first_column("", "abcd")[1:]))


def test_a_column_that_counts_the_rows_is_an_id_unless_it_is_chosen(read):
    content = "a,n,lipid\n" + "".join(f"{i % 3},{i + 1},{(7 * i) % 12}\n" for i in range(12))
    assert read(content).left_out == {"n": "identifies the rows"}
    assert list(read(content, columns=("n,l*",)).columns) == ["n", "lipid"]
    assert read(content, id_column="lipid").frame.index.name == "lipid"
    with pytest.raises(InputError, match="no column 'z'"):
        read(content, exclude=("z",))


def test_a_missing_value_code_is_pointed_out_until_it_is_declared(read):
    content = "a,b\n-99.0,1\n" + "1,2\n5,3\n" * 6
    assert "give --missing=-99" in suspicions(read(content))[0]
    assert read(content, missing=("-99",)).frame.isna().sum().tolist() == [1, 0]


def test_a_row_with_no_answers_between_others_is_kept(read):
    assert len(read(CLEAN.replace("4,5.75,6", ",,")).frame) == 4


def test_workbooks_and_parquet_equal_the_clean_file(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        EXPECTED.to_excel(book, sheet_name="first", na_rep="NA")
        EXPECTED.to_excel(book, sheet_name="second", index=False, startrow=2, startcol=1)
    EXPECTED.assign(note="text").set_axis(list("wxyz")).to_parquet(tmp_path / "table.parquet")
    first = read_table(tmp_path / "book.xlsx", Options())
    assert_clean(first)
    assert "--sheet" in first.notes[0]
    assert_clean(read_table(tmp_path / "book.xlsx", Options(sheet="second")))
    parquet = read_table(tmp_path / "table.parquet", Options())
    assert_clean(parquet)
    assert list(parquet.frame.index) == list("wxyz")
    assert parquet.left_out["note"] == "holds text"


@pytest.mark.parametrize("name", ["table.xlsx", "table.parquet", "table.sav", "table.dta"])
def test_a_file_that_is_not_what_its_name_says_is_named(tmp_path, name):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(InputError, match="cannot be read as"):
        read_table(tmp_path / name, Options())


def test_an_id_is_told_from_an_item_by_its_values_as_well_as_its_name(read):
    content = "ID_1,lipid,userid\n" + "".join(f"{i % 5},{i % 7},{37 * i % 60}\n" for i in range(60))
    assert read(content).left_out == {"userid": "identifies the rows"}


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("Spring survey\n" + CLEAN, "1 line above the header, beginning 'Spring survey'"),
        ("Spring survey,,\n,,\n" + CLEAN, "2 lines above the header, beginning 'Spring survey'"),
        ("Survey, spring\n" + CLEAN, "1 line above the header"),
        ("# Exported: 2024-01-31\n# Rows: 4\n" + CLEAN, "2 lines above the header"),
        ("sep=;\n" + GERMAN, "1 line above the header"),
        ("Size,Scores,Scores\n" + CLEAN, "1 line above the header"),
        (CLEAN.replace("c\n", "c\ncm,kg,\n"), "1 row under the header, with words such as 'cm'"),
        (CLEAN + "\nSource: the survey\n", "1 line of plain text below"),
    ],
)
def test_lines_around_the_table_are_skipped_with_a_note(read, content, note):
    table = read(content)
    assert_clean(table)
    assert note in table.notes[0]


def test_a_first_row_of_declared_refusals_is_no_row_of_units(read):
    table = read(CLEAN.replace("c\n", "c\n-,-,-\n"), missing=("-",))
    assert table.frame.isna().sum(axis=1).tolist() == [3, 0, 1, 0, 0]


@pytest.mark.parametrize("label", ["Overall", "Gesamt", "Total", "", None])
@pytest.mark.parametrize(("summary", "kind"), [("sum", "sums"), ("mean", "means")])
def test_a_row_of_totals_is_left_out_by_its_values(read, holzinger, label, summary, kind):
    rows = holzinger.rename(index="pupil {}".format)
    rows.loc[label or ""] = holzinger.agg(summary).round(2)
    table = read(rows.to_csv(index=label is not None))
    np.testing.assert_array_equal(table.frame, holzinger)
    assert table.notes == (f"Row 302 holds the {kind} of the other rows, and was left out.",)


def test_a_total_may_stand_below_a_blank_row_and_under_numbered_ids(read, holzinger):
    sums = ",".join(map(str, holzinger.sum()))
    table = read(holzinger.rename_axis("no").to_csv() + "," * 9 + f"\nSumme,{sums}\n")
    np.testing.assert_array_equal(table.frame, holzinger)


def test_rows_below_a_total_are_not_dropped_with_it(read, holzinger):
    rows = pd.concat([holzinger, holzinger.agg(["mean", "std"])])
    with pytest.raises(InputError, match="Row 302 holds the means"):
        read(rows.to_csv(index=False))


def test_a_name_labels_the_rows_wherever_it_stands(read):
    names = [f"pupil {letter}" for letter in "abcd"]
    frame = EXPECTED.assign(
        when=pd.date_range("2024-01-01", periods=4),
        comment=[f"it took me {minutes} minutes to finish" for minutes in range(4)],
        name=names,
    )
    table = read(frame.to_csv(index=False))
    assert list(table.frame.index) == names
    assert list(table.left_out.values()) == ["holds text", "holds text", "identifies the rows"]
    assert list(read(frame.to_csv(index=False), exclude=("name",)).frame.index) == [1, 2, 3, 4]


@pytest.mark.parametrize("layout", ["lower", "upper", "ragged", "ragged, with no corner"])
def test_a_triangle_in_a_file_is_fitted_and_is_not_taken_for_people(read, holzinger, layout):
    matrix = holzinger.corr().round(3).rename(index={"x9": "P"}, columns={"x9": "P"})
    lower = matrix.where(np.tri(9, dtype=bool))
    ragged = re.sub(",+\n", "\n", lower.to_csv())
    contents = {
        "lower": lower.to_csv(),
        "upper": lower.T.to_csv(),
        "ragged": ragged,
        "ragged, with no corner": ragged[1:],
    }
    frame = read(contents[layout]).frame
    ours, theirs = (loadstone.fit(each, 3, method="ml", n_rows=301) for each in (frame, matrix))
    pd.testing.assert_frame_equal(ours.loadings, theirs.loadings)
    with pytest.raises(InputError, match="behind it as n_rows"):
        loadstone.fit(frame, 3, method="ml")


def test_parquet_of_arrow_types_is_read_and_its_bytes_are_left_out(tmp_path):
    frame = EXPECTED.assign(count=[1, None, 3, 4]).convert_dtypes(dtype_backend="pyarrow")
    frame.assign(photo=b"\xff\xd8", tags=[["a"], [], [], []]).to_parquet(tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet", Options())
    np.testing.assert_array_equal(table.frame, EXPECTED.assign(count=[1, np.nan, 3, 4]))
    assert table.left_out == {"photo": "holds text", "tags": "holds text"}


def test_a_qualtrics_export_gives_its_answers_with_their_questions_as_labels(read):
    rows = [
        ["StartDate", "Progress", "ResponseId", "Q1", "Q2"],
        ["Start Date", "Progress", "Response ID", "Of late,\nI worry.", "2"],
        [json.dumps({"ImportId": name, "timeZone": "Z"}) for name in "abcde"],
        ["2024-01-01 10:00:00", 100, "R_1", 1, 5],
        ["2024-01-01 11:00:00", 50, "R_2", 2, ""],
    ]
    table = read(pd.DataFrame(rows).to_csv(header=False, index=False))
    assert table.frame.fillna(0).to_dict("index") == {
        "R_1": {"Q1": 1, "Q2": 5},
        "R_2": {"Q1": 2, "Q2": 0},
    }
    assert table.labels == {"Q1": "Of late, I worry.", "Q2": "2"}
    assert table.left_out["Progress"] == "is Qualtrics's own record"


def test_a_last_label_that_may_be_a_name_is_read_with_a_note(read):
    table = read(with_first_column("name", ["a", "b", "c", "Max"]))
    assert_clean(table)
    assert "labelled like a summary" in table.notes[0]
