import pandas as pd
import pytest

from loadstone import InputError


def beside(cells, other=("1", "2", "4"), separator=","):
    return pd.DataFrame({"pay": cells, "b": other}).to_csv(index=False, sep=separator)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["45%", "7.5 %", "0"], [0.45, 0.075, 0]),
        (["$12", "-$3.50", "15"], [12, -3.5, 15]),
        (["12,50 €", "3 €", "1.200,00 €"], [12.5, 3, 1200]),
        (["(0.16)", "0.5", "($2.25)"], [-0.16, 0.5, -2.25]),
        (["125.5-", "3", "–2"], [-125.5, 3, -2]),
        (["1,250.5", "3", "1,000"], [1250.5, 3, 1000]),
        (["2,514", "980", "1,276"], [2514, 980, 1276]),
        (["1,250,000", "3", "1,000"], [1250000, 3, 1000]),
        (["1\u00a0250,5", "3", "1 000"], [1250.5, 3, 1000]),
        (["1'250.5", "3", "7"], [1250.5, 3, 7]),
        (["١٢", "３．５", "7"], [12, 3.5, 7]),
    ],
)
def test_a_formatted_number_is_read_with_a_note(read, cells, values):
    table = read(beside(cells))
    assert table.frame["pay"].tolist() == values
    assert table.notes[-1].startswith("Formatted numbers were read: ")


def test_the_note_shows_that_brackets_were_read_as_a_minus_sign(read):
    table = read(beside(["$5", "($2.25)", "$1"], other=["45%", "50%", "60%"]))
    assert table.notes == (
        "Formatted numbers were read: '($2.25)' as -2.25 in 'pay'; '45%' as 0.45 in 'b'.",
    )


@pytest.mark.parametrize(
    ("cells", "cell"),
    [
        (["45%", "12", "0.3"], "45%"),
        (["$12", "€3", "$4"], "€3"),
        (["1.5", "12,34.5", "2"], "12,34.5"),
        (["1", "2$5", "2"], r"2\$5"),
        (["1", "2²", "2"], "2²"),
        (["1", "(-2)", "2"], r"\(-2\)"),
    ],
)
def test_a_cell_in_another_unit_or_no_known_format_is_named(read, cells, cell):
    with pytest.raises(InputError, match=f"Column 'pay'.* holds '{cell}'"):
        read(beside(cells))


def test_another_columns_commas_do_not_make_thousands_into_fractions(read):
    content = beside(["2,514", "980", "1,276"], other=["1", "1,2", "2"])
    with pytest.raises(InputError, match=r"'pay', row 1 holds '2,514'.*could separate thousands"):
        read(content)
    assert read(content, exclude=("b",)).frame["pay"].tolist() == [2514, 980, 1276]


def test_points_that_may_separate_thousands_need_the_decimal_mark(read):
    content = beside(["2.937", "980", "1.276"], separator="\t")
    with pytest.raises(InputError, match=r"holds '2\.937'.*--decimal"):
        read(content)
    assert read(content, decimal=",").frame["pay"].tolist() == [2937, 980, 1276]
    assert read(content, decimal=".").frame["pay"].tolist() == [2.937, 980, 1.276]


@pytest.mark.parametrize("cells", [["2.937", "4.100", "1.276"], ["5", "3.456", "4"]])
def test_three_decimals_are_not_doubted_beside_numbers_of_their_size(read, cells):
    table = read(beside(cells))
    assert table.frame["pay"].tolist() == list(map(float, cells))
    assert table.notes == ()


def test_a_comma_typed_for_a_point_is_not_read_as_thousands(read):
    with pytest.raises(InputError, match="row 2 holds '3,333'"):
        read(beside(["2.5", "3,333", "1.276"]))


def test_a_missing_cell_is_no_witness_to_a_columns_format(read):
    with pytest.raises(InputError, match="could separate thousands"):
        read(beside(["2.937", "980", "."], separator="\t"))
    assert read(beside(["45%", "-99", "5%"]), missing=("-99",)).frame["pay"].sum() == 0.5
