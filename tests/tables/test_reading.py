import numpy as np
import pandas as pd
import pytest

from loadstone import InputError
from loadstone.tables.reading.columns import read_table
from loadstone.tables.reading.options import Options

CLEAN = "größe,b,c\n1.5,2,-3\n0.25,,1000\n4,5.75,6\n7,1,2.5\n"
EXPECTED = pd.DataFrame(
    {"größe": [1.5, 0.25, 4, 7], "b": [2, np.nan, 5.75, 1], "c": [-3, 1000, 6, 2.5]}
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def with_first_column(name, cells):
    return "".join(
        f"{cell},{line}\n" for cell, line in zip([name, *cells], CLEAN.splitlines(), strict=True)
    )


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, Options(**options))

    return read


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
        ("Spring survey\n" + CLEAN, "--skip-rows", {"skip_rows": 1}),
        ("Spring survey,,\n,,\n" + CLEAN, "--skip-rows", {"skip_rows": 2}),
        ("Survey, spring\n" + CLEAN, "--skip-rows", {"skip_rows": 1}),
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
    assert "give --missing=-99" in read(content).notes[0]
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


@pytest.mark.parametrize("name", ["table.xlsx", "table.parquet"])
def test_a_file_that_is_not_what_its_name_says_is_named(tmp_path, name):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(InputError, match="cannot be read as"):
        read_table(tmp_path / name, Options())


def test_an_id_is_told_from_an_item_by_its_values_as_well_as_its_name(read):
    content = "ID_1,lipid,userid\n" + "".join(f"{i % 5},{i % 7},{37 * i % 60}\n" for i in range(60))
    assert read(content).left_out == {"userid": "identifies the rows"}
