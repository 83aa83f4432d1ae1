import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import loadstone
from loadstone import InputError
from tests.helpers import parameters, rows


def ml(data, q=3, *arguments, **options):
    return loadstone.fit(data, q, *arguments, method="ml", **options)


@pytest.mark.parametrize("table", ["holzinger", "bfi"])
@pytest.mark.parametrize(
    "change", [lambda x: x + 1e8, lambda x: x * np.r_[1e6, np.ones(x.shape[1] - 1)]]
)
def test_offsets_and_units_leave_the_standardised_result_alone(request, table, change):
    x = request.getfixturevalue(table)
    assert_allclose(ml(change(x)).standardized_loadings, ml(x).standardized_loadings, atol=1e-4)


def test_a_rescaled_column_keeps_its_uniqueness(bfi_complete):
    fit = ml(bfi_complete.assign(A1=10 * bfi_complete["A1"]), 5)
    assert fit.uniquenesses["A1"] == pytest.approx(0.830, abs=5e-4)


def test_maximum_likelihood_is_deterministic(bfi_complete):
    one, two = (ml(bfi_complete, 5).standardized_loadings for _ in range(2))
    assert one.equals(two)
    assert_allclose((one**2).sum(), [2.687, 2.324, 2.034, 1.974, 1.556], atol=5e-4)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_standardised_ppca_is_ppca_of_the_standardised_table(missing):
    x = rows(parameters(0), 100, missing) * [1, 10, 100, 1, 1, 1]
    ours, theirs = ml(x, 2, "ppca", standardize=True), ml(x / np.nanstd(x, axis=0), 2, "ppca")
    assert_allclose(ours.scores(), theirs.scores(), atol=1e-4)
    assert ours.estimate.log_likelihood == pytest.approx(ours.log_density().sum())


def _with_cell(table, value):
    table = table.astype(object) if isinstance(value, str) else table.copy()
    table.loc[7, "x4"] = value
    return table


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: x.assign(k=0.1), "column 'k' is constant. Remove"),
        (lambda x: x.assign(k=x["x1"].where(x.index > 5) * 0 + 0.1), "column 'k' is constant"),
        (lambda x: x.assign(k=x["x2"]), "column 'k' duplicates column 'x2'. Remove"),
        (lambda x: x.assign(k=7 - 2.54 * x["x2"]), "column 'k' duplicates column 'x2'"),
        (lambda x: x.mask(x > 7).pipe(lambda y: y.assign(k=y["x2"])), "'k' duplicates column 'x2'"),
        (lambda x: x.assign(k=np.nan), "column 'k' is empty. Remove"),
        (lambda x: x.assign(k="yes"), "Column 'k' is not numeric: row 0 holds 'yes'"),
        (lambda x: x.assign(k=pd.Timestamp("2020-01-01")), "Column 'k' is not numeric"),
        (lambda x: x.assign(k=b"\xff"), "Column 'k' is not numeric"),
        (lambda x: _with_cell(x, "n/k"), "Column 'x4' is not numeric: row 7 holds 'n/k'"),
        (lambda x: _with_cell(x, -np.inf), "Column 'x4' is infinite in row 7"),
        (lambda x: x.rename(columns={"x2": "x1"}), "'x1' is repeated"),
        (lambda x: x[:1], "at least 3 rows, but there is data in 1"),
        (lambda x: x[:0], "at least 3 rows, but there is data in 0"),
        (lambda x: x[["x1"]], "at least 2 usable columns"),
        (lambda x: x["x1"], "rows by columns"),
        (lambda x: [[1, 2], [3]], "same length"),
        (lambda x: x.corr(), "like a covariance or correlation matrix"),
    ],
)
def test_an_unusable_table_is_refused_by_name(holzinger, spoil, message):
    with pytest.raises(InputError, match=message):
        loadstone.fit(spoil(holzinger), 2)


def test_unusable_columns_can_be_left_out_on_the_record(holzinger):
    fit = ml(holzinger.assign(a=1, b=holzinger["x1"], c=np.nan), drop_unusable=True)
    assert fit.left_out == {"a": "is constant", "b": "duplicates column 'x1'", "c": "is empty"}
    assert_allclose(fit.loadings, ml(holzinger).loadings, atol=1e-6)


def test_ppca_keeps_a_constant_column_and_warns_of_a_duplicate(holzinger):
    fit = ml(holzinger.assign(a=1, b=holzinger["x1"]), 2, "ppca")
    assert_allclose(fit.loadings.loc["a"], 0, atol=1e-12)
    assert "Column 'b' duplicates column 'x1'" in fit.warnings[0]


def test_other_containers_and_dtypes_give_the_same_fit(bfi):
    x = bfi.iloc[:400, :8]
    expected = ml(x, 2).loadings.to_numpy()
    masked = np.ma.masked_equal(x.fillna(-99).to_numpy(int), -99)
    for data in (
        x.to_numpy(),
        x.to_numpy().tolist(),
        x.astype("Int64"),
        x.astype("Int64").astype(object),
        x.astype("float32"),
        x.convert_dtypes(dtype_backend="pyarrow"),
        masked,
    ):
        assert_allclose(ml(data, 2).loadings, expected, atol=1e-6)


@pytest.mark.parametrize("as_array", [True, False])
def test_changing_the_data_afterwards_leaves_the_fit_alone(holzinger, as_array):
    array = holzinger.to_numpy(copy=True)
    data = array if as_array else pd.DataFrame(array)
    fit = ml(data)
    before = fit.scores()
    (data if as_array else data.iloc)[:, 0] = 0
    assert fit.scores().equals(before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_factors": 0}, "n_factors must be a whole number of at least 1"),
        ({"n_factors": 2.5}, "whole number"),
        (
            {"n_factors": 6},
            'at most 5 factors, but 6 were asked for. Ask for fewer, or use model="ppca"',
        ),
        ({"model": "pca"}, "one of 'fa', 'ppca'"),
        ({"method": "em"}, "one of 'nuts', 'ml'"),
        ({"rotation": "equamax"}, "one of 'none', 'varimax'"),
        ({"draws": 1}, "draws must be"),
        ({"seed": -1}, "seed must be"),
        ({"method": "ml", "marginalize": False}, 'only to method="nuts"'),
    ],
)
def test_a_bad_argument_is_named(holzinger, options, message):
    with pytest.raises(InputError, match=message):
        loadstone.fit(holzinger, **{"n_factors": 2} | options)


@pytest.mark.parametrize(
    ("shape", "missing", "options", "way_out"),
    [
        ((10, 5001), 0, {"n_factors": 1}, "5,000 columns"),
        ((300, 200), 0, {"n_factors": 101}, "100 factors"),
        ((100, 1000), 0, {"n_factors": 21}, 'method="ml"'),
        ((60_000, 100), 0.05, {"n_factors": 1}, 'incomplete rows under NUTS.*method="ml"'),
        ((30_000, 5), 0, {"n_factors": 2, "marginalize": False}, "marginalize=True"),
    ],
)
def test_past_a_limit_the_refusal_names_the_route_that_works(shape, missing, options, way_out):
    with pytest.raises(InputError, match=way_out):
        loadstone.fit(rows(parameters(0, shape[1]), shape[0], missing), **options)


@pytest.mark.parametrize("model", ["fa", "ppca"])
def test_a_covariance_matrix_gives_the_fit_of_its_rows(holzinger, model):
    ours, theirs = ml(holzinger.cov(ddof=0), 3, model, n_rows=301), ml(holzinger, 3, model)
    assert_allclose(ours.loadings, theirs.loadings, atol=1e-6)
    assert_allclose(ours.fit_indices(), theirs.fit_indices(), rtol=1e-6)


def test_a_correlation_matrix_gives_the_posterior_and_says_what_needs_rows(
    holzinger, holzinger_fit
):
    fit = loadstone.fit(holzinger.corr(), 3, n_rows=301, seed=1)
    assert fit.converged
    assert "intercept" not in fit.idata["posterior"]
    assert_allclose(fit.standardized_loadings, holzinger_fit.standardized_loadings, atol=0.015)
    for call in (
        fit.scores,
        lambda: fit.scores(holzinger),
        fit.impute,
        lambda: fit.validate(holzinger),
        fit.add_log_likelihood,
    ):
        with pytest.raises(InputError, match=r"needs the rows.* correlation matrix"):
            call()


def test_a_matrix_that_is_no_covariance_is_refused():
    with pytest.raises(InputError, match="positive definite"):
        ml(2 - np.eye(4), 1, n_rows=50)


def test_an_array_is_matched_by_position_and_never_by_a_coincidence_of_labels(holzinger):
    x = holzinger.to_numpy()
    with pytest.raises(InputError, match="the 8 fitted columns, not 9"):
        ml(x[:, 1:]).scores(x)
    reverse = pd.DataFrame(x).iloc[:, ::-1]
    assert_allclose(ml(reverse).scores(reverse.to_numpy()), ml(reverse).scores())
    padded = np.insert(x, 2, 1, axis=1)
    assert_allclose(ml(padded, drop_unusable=True).scores(padded), ml(x).scores(), atol=1e-5)


@pytest.mark.parametrize("container", [iter, tuple, pd.Index, np.array, dict.fromkeys])
def test_a_structure_takes_its_columns_from_any_iterable(holzinger, container):
    listed = {"visual": ["x3", "x2", "x1"], "speed": ["x7", "x8", "x9"]}
    fit = ml(holzinger, 2, structure={name: container(each) for name, each in listed.items()})
    assert fit.settings["structure"] == listed


def test_the_ordinal_columns_may_come_from_a_generator(bfi):
    # This refusal comes only once a listed column is known to be ordinal.
    with pytest.raises(InputError, match='fitted by method="wls", or'):
        ml(bfi, 1, structure={"f": iter(["N1", "N2", "N3"])}, ordinal=iter(["N1", "N3"]))
