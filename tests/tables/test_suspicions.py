import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import loadstone
from loadstone.tables.intake import OrdinalColumns, as_table
from loadstone.tables.warnings.scales import unchosen_categories
from loadstone.tables.warnings.suspicions import suspicions, suspicions_of_new_rows
from tests.helpers import ROOT


def doubts(data, ordinal=False):
    return suspicions(OrdinalColumns.of(data, ordinal, None, None).recorded_in(as_table(data)))


def with_rows(table, *rows):
    return pd.concat([table, pd.DataFrame(rows)], ignore_index=True)


def two_forms():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 1)) + rng.normal(size=(600, 6))
    x[:300, 3:] = np.nan
    x[300:, :3] = np.nan
    return x


@pytest.mark.parametrize(("name", "q"), [("holzinger", 3), ("bfi", 5), ("bfi_complete", 5)])
def test_a_clean_table_gets_no_warning(request, name, q):
    assert loadstone.fit(request.getfixturevalue(name), q, method="ml").warnings == []


def test_a_lone_dissenter_in_a_vote_is_no_outlier():
    assert doubts(pd.read_csv(ROOT / "data/senate109.csv").select_dtypes("number")) == []


@pytest.mark.parametrize("name", ["holzinger", "bfi"])
@pytest.mark.parametrize(
    ("summarise", "kind"),
    [
        (lambda x: [x.sum()], "sums"),
        (lambda x: [x.sum().round()], "sums"),
        (lambda x: [x.sum()[2:]], "sums"),
        (lambda x: [x.mean()], "means"),
        (lambda x: [x.mean().round(2)], "means"),
        (lambda x: [x.mean().round(2), x.std().round(2)], "means"),
        (lambda x: [x.sum(), x.mean(), x.count()], "sums"),
    ],
)
def test_a_row_of_totals_is_found_by_its_values(request, name, summarise, kind):
    table = request.getfixturevalue(name)
    first = doubts(with_rows(table, *summarise(table)))[0]
    assert first.startswith(f"Row {len(table) + 1} (counting from 1) holds the {kind}")


def test_totals_above_the_rows_are_found_and_named_once(holzinger):
    (only,) = doubts(np.vstack([holzinger.sum(), holzinger]))
    assert only.startswith("Row 1 (counting from 1) holds the sums")


def test_someone_who_always_picks_the_middle_is_no_row_of_means():
    answers = np.random.default_rng(0).integers(1, 6, (200, 8))
    assert doubts(np.vstack([answers, 6 - answers, np.full(8, 3)])) == []


@pytest.mark.parametrize("code", [9, 8, -1, -9, 99, -999])
def test_a_code_for_missing_is_named(bfi, code):
    (only,) = doubts(bfi.fillna(code))
    assert only.startswith(f"The value {code} lies apart from all others in 24 columns ('A1', ")
    assert f"--missing={code}." in only


def test_each_of_several_codes_is_named(bfi):
    coded = bfi[:1400].fillna(8).combine_first(bfi.fillna(9))
    assert [each[:11] for each in doubts(coded)] == ["The value 8", "The value 9"]


@pytest.mark.parametrize("scale", [range(1, 10), range(-3, 4), (-1, 1), (1, 3, 5, 7, 9)])
def test_the_end_of_a_scale_is_no_code(scale):
    assert doubts(np.random.default_rng(0).choice(scale, (300, 6))) == []


def test_columns_unlike_the_items_are_named(bfi):
    rng = np.random.default_rng(0)
    n = len(bfi)
    table = bfi.assign(
        age=rng.integers(18, 23, n),
        gender=rng.integers(1, 3, n),
        weight=rng.lognormal(0, 0.3, n),
        number=1000 + rng.permutation(n),
    )
    (only,) = doubts(table)
    assert (
        ": 'age' is not on their scale of 1 to 6; 'gender' has only two values; 'weight' is not "
        "on their scale of 1 to 6; 'number' numbers the rows. "
    ) in only


def test_items_on_a_longer_scale_or_with_imputed_means_are_not_unlike_the_rest(bfi):
    longer = np.random.default_rng(0).integers(0, 11, len(bfi))
    assert doubts(bfi.assign(longer=longer, A1=bfi["A1"].fillna(2.41))) == []


def test_a_slipped_row_is_named_by_its_position_and_never_by_its_label(holzinger):
    table = holzinger.rename(index="pupil {}".format)
    table.iloc[0] *= 10
    first = loadstone.fit(table, 3, method="ml").warnings[0]
    assert first.startswith("Row 1 (counting from 1) lies far from the others")
    assert "pupil" not in first
    squares = (table - table.mean()) ** 2
    shares = squares.iloc[0] / squares.sum()
    assert f"{shares.max():.0%} of the variance of column '{shares.idxmax()}'" in first


def test_far_rows_do_not_hide_each_other(bfi):
    x = bfi.to_numpy(copy=True)
    x[100:2100:100, 3] = 55
    (only,) = doubts(x)
    assert only.startswith("Rows 101, 201, 301, 401, 501, 601, 701, 801 and 12 more")


def test_columns_that_mostly_lie_at_a_floor_have_neither_outliers_nor_codes():
    assert doubts(np.random.default_rng(0).normal(-3.6, 2, (2000, 12)).clip(-1, 1).round(3)) == []


def test_a_far_cell_among_very_many_rows_drives_nothing():
    x = np.random.default_rng(0).normal(size=(50_000, 3))
    x[7, 0] = 30
    assert doubts(x) == []
    assert doubts(x[:500])[0].startswith("Row 8 ")


def in_blocks(x):
    return dd.from_pandas(pd.DataFrame(x), 3)


@pytest.mark.parametrize("container", [np.asarray, pytest.param(in_blocks, marks=pytest.mark.slow)])
def test_sets_of_columns_that_no_row_links_are_named(container):
    first = loadstone.fit(container(two_forms()), 1, method="ml").warnings[0]
    assert first.startswith("No row links these 2 sets of columns: 0, 1, 2; 3, 4, 5.")


def test_a_shared_column_links_two_forms():
    x = np.column_stack([two_forms(), np.arange(600)])
    assert not any("No row links" in each for each in doubts(x))


@pytest.mark.parametrize(
    ("value", "said"),
    [(9, "value 9 lies apart.*'N2'"), (-99, "--missing=-99"), (55, "fitted range in column 'N2'")],
)
def test_one_new_row_is_judged_against_the_fitted_ones(bfi, value, said):
    items = bfi.loc[:, "N1":"N5"]
    fit = loadstone.fit(items, 1, method="ml")
    fit.scores(items.head(1).assign(N2=6.5))
    with pytest.warns(UserWarning, match=said) as caught:
        fit.scores(items.head(1).assign(N2=value))
    assert len(caught) == 1


@pytest.mark.parametrize("value", [2.0000001, 2.93, 2.5])
def test_a_stray_fraction_in_an_ordinal_column_is_named(bfi, value):
    items = bfi.loc[:, "N1":"N5"].fillna({"N2": value})
    (only,) = doubts(items, ordinal=True)
    assert f"'N2' has the categories 1, 2, {value}, 3, 4, 5, 6." in only
    assert doubts(items) == []


@pytest.mark.parametrize("scale", [(1, 1.5, 2, 2.5, 3), (0, 0.33, 0.67, 1), (0, 1, 2, 5)])
def test_even_fractions_and_uneven_whole_numbers_are_plain_categories(scale):
    assert doubts(np.random.default_rng(0).choice(scale, (300, 6)), ordinal=True) == []


@pytest.mark.parametrize(("table", "ordinal"), [("holzinger", ["agrees"]), ("bfi", True)])
def test_a_yes_or_no_item_that_is_declared_ordinal_is_not_unlike_the_rest(request, table, ordinal):
    items = request.getfixturevalue(table)
    items = items.assign(agrees=1 * (items.iloc[:, 0] > 4))
    assert "'agrees' has only two values" in doubts(items)[0]
    assert doubts(items, ordinal=ordinal) == []


def test_a_category_that_no_row_has_is_named_whether_or_not_it_is_declared(bfi):
    items = bfi.loc[:, "N1":"N5"]
    items = items.assign(N1=items["N1"].replace(3, 2), N2=pd.Categorical(items["N2"], range(1, 8)))
    table = OrdinalColumns.of(items, True, None, None).recorded_in(as_table(items))
    said = unchosen_categories(table)
    assert "No row has '7' in 'N2', so the thresholds" in said
    assert "No row has '3' in 'N1', as other columns do" in said


def test_with_no_fitted_rows_in_memory_new_rows_are_judged_among_themselves(bfi):
    items = bfi.loc[:, "N1":"N5"]
    fitted = as_table(dd.from_pandas(items, 2))
    assert suspicions_of_new_rows(fitted, items) == []
    (only,) = suspicions_of_new_rows(fitted, items.fillna(-9))
    assert only.startswith("The value -9 lies apart")
