"""Maximum likelihood of a table of parameters, on hard tables and on wrong requests."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import loadstone
from loadstone import InputError
from tests.contract.kinds import round_trip
from tests.helpers import ABILITIES, HEYWOOD, with_correlations
from tests.structural.cases import LAVAAN, data_of, estimated

TEXT = LAVAAN["plain"]["model"]
PUPILS = data_of("plain")
GAPS = data_of("gaps")
NUMBERS = ["estimate", "se", "standardized"]


def ml(structure, data=PUPILS, **options):
    return loadstone.fit(data, structure=structure, method="ml", seed=1, **options)


def rows_of(fit):
    return fit.parameter_table().set_index(["lhs", "op", "rhs"])


@pytest.mark.parametrize("data", [PUPILS, GAPS], ids=["complete", "gaps"])
def test_a_dict_and_the_general_search_give_one_fit(data):
    fast, general = ml(ABILITIES, data), ml(TEXT.replace("x2", "a*x2"), data)
    assert "parameters" in general.idata["estimate"]
    assert_allclose(fast.parameter_table()[NUMBERS], general.parameter_table()[NUMBERS], atol=2e-4)
    assert_allclose(fast.fit_indices(), general.fit_indices(), rtol=1e-4)
    assert_allclose(fast.scores(), general.scores(), atol=1e-4)
    assert_allclose(fast.log_density(), general.log_density(), atol=1e-3)
    assert_allclose(fast.summary(), general.summary().loc[fast.summary().index], atol=1e-4)
    numbers = [each.reliability().select_dtypes("number") for each in (fast, general)]
    assert_allclose(*numbers, atol=1e-4)


def test_a_path_model_is_least_squares():
    found = rows_of(ml("x4 ~ x1 + age + sex"))
    design = np.column_stack([PUPILS[["x1", "age", "sex"]], np.ones(len(PUPILS))])
    slopes, (squares,), *_ = np.linalg.lstsq(design, PUPILS["x4"])
    errors = np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * squares / len(PUPILS))
    ours = found.loc["x4"].loc[["~", "~1"]]
    assert_allclose(ours["estimate"], slopes, rtol=1e-6)
    assert_allclose(ours["se"], errors, rtol=1e-6)


def test_no_result_depends_on_the_units_or_on_how_far_a_covariate_lies_from_zero():
    text = TEXT + "\nvisual + textual + speed ~ age + sex\nx7 ~~ x8"
    options = {"group": "school", "equal": ["loadings", "intercepts"]}
    odd = GAPS.assign(x1=1e6 * GAPS["x1"], x5=1e-6 * GAPS["x5"] + 1e-3, age=GAPS["age"] + 2000)
    plain, scaled = ml(text, GAPS, **options), ml(text, odd, **options)
    assert scaled.converged
    assert_allclose(scaled.fit_indices()["chi_square"], plain.fit_indices()["chi_square"])
    one, other = (each.parameter_table().query("op != '~1' and se > 0") for each in (plain, scaled))
    assert_allclose(one["standardized"], other["standardized"], atol=1e-5)
    assert_allclose(one["estimate"] / one["se"], other["estimate"] / other["se"], rtol=1e-3)
    tests = [each.modification_indices().query("op == '~~'") for each in (plain, scaled)]
    assert_allclose(*(each["modification_index"][:5] for each in tests), rtol=1e-4)


def test_a_weak_first_column_changes_only_the_unstandardised_numbers():
    noisy = PUPILS.assign(weak=0.15 * PUPILS["x4"] + np.random.default_rng(0).normal(size=301))
    text = "f =~ {}\nv =~ x1 + x2 + x3\nv ~ b*f\ntwice := 2*b"
    weak = ml(text.format("weak + x4 + x5 + x6"), noisy)
    strong = ml(text.format("x4 + weak + x5 + x6"), noisy)
    assert weak.converged
    assert any("'weak' sets the scale of factor 'f'" in each for each in weak.warnings)
    ours, theirs = rows_of(weak), rows_of(strong)
    assert_allclose(ours["standardized"], theirs["standardized"][ours.index], atol=1e-5)
    assert_allclose(weak.scores(), strong.scores(), atol=1e-5)
    assert_allclose(round_trip(weak).scores(), weak.scores())
    ratio = theirs["estimate"]["f", "=~", "weak"]
    assert ours["estimate"]["f", "=~", "x4"] == pytest.approx(1 / ratio, rel=1e-4)
    assert ours["estimate"]["twice"].item() == pytest.approx(
        2 * theirs["estimate"]["v", "~", "f"] / ratio, rel=1e-4
    )


def test_a_matrix_and_a_dask_table_give_the_fit_of_the_rows():
    text = LAVAAN["covariates"]["model"]
    numbers = PUPILS.drop(columns="school")
    expected = estimated("covariates").parameter_table()
    of_blocks = ml(text, dd.from_pandas(PUPILS, npartitions=3)).parameter_table()
    assert_allclose(of_blocks[NUMBERS], expected[NUMBERS], atol=1e-6)
    of_matrix = ml(text, numbers.cov(ddof=0), n_rows=301).parameter_table()
    assert_allclose(of_matrix[NUMBERS], expected.query("op != '~1'")[NUMBERS], atol=1e-6)


def test_a_negative_variance_is_estimated_and_reported():
    fit = ml("f =~ a + l*b + c", pd.DataFrame(HEYWOOD, columns=list("abc")))
    assert fit.converged
    assert rows_of(fit)["estimate"]["a", "~~", "a"] == pytest.approx(1 - 0.8 * 0.7 / 0.5)
    assert "residual variance of 'a' is negative" in fit.warnings[0]


def test_factors_that_correlate_beyond_one_are_reported():
    correlation = np.kron([[0.4, 0.45], [0.45, 0.4]], np.ones((3, 3))) + 0.6 * np.eye(6)
    data = pd.DataFrame(with_correlations(correlation, 200), columns=list("abcdef"))
    fit = ml("one =~ a + l*b + c\ntwo =~ d + e + f", data)
    assert fit.factor_correlation.iloc[0, 1] == pytest.approx(0.45 / 0.4)
    assert "'one', 'two', or of their residuals, is singular" in fit.warnings[0]


def test_what_columns_that_never_meet_leave_open_has_no_standard_error():
    data = PUPILS.copy()
    data.loc[:149, ["x1", "x2", "x3"]] = data.loc[150:, ["x4", "x5", "x6"]] = np.nan
    found = rows_of(ml("v =~ x1 + a*x2 + x3\nt =~ x4 + x5 + x6", data))
    assert list(found.index[found["se"].isna()]) == [("v", "~~", "t")]


def test_a_model_with_no_maximum_says_so():
    correlation = [[1, 0.5, 0.5], [0.5, 1, 0], [0.5, 0, 1]]
    data = pd.DataFrame(with_correlations(correlation, 200), columns=list("abc"))
    with pytest.warns(loadstone.ConvergenceWarning, match="did not converge"):
        fit = ml("f =~ a + l*b + c", data)
    assert fit.modification_indices().empty
    assert fit.parameter_table().query("label == 'l'")["se"].isna().all()


@pytest.mark.parametrize(
    ("text", "options", "named"),
    [
        ("f =~ NA*x1 + x2 + x3", {}, "'f =~ x1', 'f =~ x2', 'f =~ x3', 'f ~~ f' can change"),
        ("f =~ x1 + x2 + x3\nf ~ 1", {}, "'f ~ 1', 'x1 ~ 1', 'x2 ~ 1', 'x3 ~ 1' can change"),
        ("f =~ x1 + x2 + x3\nx1 ~~ x2", {}, "'x1 ~~ x2'.* needs 1 more"),
        ("x1 ~ x2\nx2 ~ x1", {}, "'x1 ~ x2', 'x2 ~ x1'"),
        (TEXT + "\ng =~ visual + textual\ng ~~ 0*speed", {}, "'g =~ textual'"),
        ("f =~ c(1, NA)*x1 + x2 + x3", {"group": "school"}, r"'f =~ x1 \(Grant-White\)'"),
    ],
)
def test_a_model_that_is_not_identified_is_refused_with_the_parameters_at_fault(
    text, options, named
):
    with pytest.raises(InputError, match=f"not identified: .*{named}"):
        ml(text, **options)


SCHOOL = {"group": "school"}


@pytest.mark.parametrize(
    ("text", "data", "options", "message"),
    [
        (TEXT, PUPILS, {"group": "shool"}, "one column named 'shool'"),
        (TEXT, PUPILS, {"group": "x1"}, "makes the groups, so it cannot be modelled"),
        (TEXT, PUPILS, {"group": "age"}, "in group '.*', but each group needs 3"),
        (TEXT, PUPILS, {"group": PUPILS["school"]}, "must be the name of a column"),
        (TEXT, PUPILS[:100], SCHOOL, "only one value"),
        (TEXT, PUPILS.assign(school=PUPILS["school"][1:]), SCHOOL, "gives no group to 1 row"),
        (TEXT, PUPILS.assign(x2=PUPILS["x2"][:156]), SCHOOL, "'x2' is .* in group 'Grant-White'"),
        (TEXT, PUPILS, {"equal": "loadings"}, "give group too"),
        (TEXT, PUPILS, SCHOOL | {"equal": "loading"}, "Each of equal must be one of"),
        (TEXT, PUPILS, SCHOOL | {"free": "x3 ~ 1"}, "give equal too"),
        (TEXT, PUPILS, SCHOOL | {"equal": "loadings", "free": "x3 ~ 1"}, "does not hold equal"),
        (TEXT, PUPILS, SCHOOL | {"equal": "loadings", "free": "x3"}, "free names parameters"),
        (TEXT, PUPILS, {"weights": "age"}, "Sampling weights are not supported"),
        (TEXT, PUPILS.round(), SCHOOL | {"ordinal": ["x1"]}, "Groups of ordinal columns"),
        (TEXT, PUPILS, SCHOOL | {"model": "ppca"}, "give them one label"),
        (TEXT, PUPILS, SCHOOL | {"rotation": "varimax"}, "cannot be rotated"),
        (TEXT, PUPILS, {"n_factors": 2}, "n_factors is 2, but the structure has 3"),
        (None, PUPILS, SCHOOL | {"n_factors": 2}, "Groups need a structure"),
        (TEXT, PUPILS.replace({"Pasteur": " "}), SCHOOL, "gives no group to 156 rows"),
        (
            "x4 ~ c",
            PUPILS.assign(c=pd.Categorical(PUPILS.index % 3)),
            {},
            "categories with no order",
        ),
        ("x4 ~ x1", GAPS, {}, "covariate 'x1' has missing cells"),
        ("x4 ~ x1 + x2 + s", PUPILS.eval("s = x1 + x2"), {}, "linearly dependent"),
        (
            "x4 ~ x1 + c",
            PUPILS.assign(c=1),
            {"drop_unusable": True},
            "remove it from the structure",
        ),
        ("x4 ~ x1 + 0*1", PUPILS.iloc[:, :9].cov(), {"n_rows": 301}, "holds no means"),
        (TEXT, PUPILS.iloc[:, :9].cov(), SCHOOL | {"n_rows": 301}, "Groups need the rows"),
        ("f =~ x1 + x2 + x3\nx1 ~~ 0*x1\nx2 ~~ 0*x2", PUPILS, {}, "no covariance matrix"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_request_that_cannot_be_met_is_refused_with_its_cause(text, data, options, message):
    with pytest.raises(InputError, match=message):
        ml(text, data, **options)


def test_numbered_columns_can_hold_the_groups():
    numbered = PUPILS.set_axis(range(12), axis=1)
    fit = ml({"f": [0, 1, 2], "g": [3, 4, 5]}, numbered, group=9)
    assert_allclose(fit.scores(numbered[-3:]), fit.scores()[-3:])


def test_a_factor_with_the_name_of_a_column_is_told_apart_from_it():
    table = ml({"x1": ["x1", "x2", "x3"]}).parameter_table()
    assert list(table["lhs"][:4]) == ["x1 (factor)"] * 3 + ["x1"]


def test_a_group_with_no_more_rows_than_columns_is_named():
    with warnings.catch_warnings(action="ignore", category=loadstone.ConvergenceWarning):
        fit = ml(
            "f =~ x1 + x2 + x3 + x4", PUPILS[:160], group="school", equal=["loadings", "residuals"]
        )
    assert any("Group 'Grant-White' has 4 rows for 4 columns" in each for each in fit.warnings)


def test_new_rows_are_scored_in_their_own_groups():
    fit = round_trip(estimated("scalar"))
    new = PUPILS.iloc[[300, 0, 200], ::-1]
    assert_allclose(fit.scores(new), fit.scores().loc[new.index])
    assert_allclose(fit.scores(PUPILS.loc[300]), fit.scores().loc[[300]])
    assert not np.allclose(fit.scores(new.assign(school="Pasteur")), fit.scores(new))
    with pytest.raises(InputError, match="holds 'Other', but the fitted groups are"):
        fit.scores(new.assign(school="Other"))
    with pytest.raises(InputError, match="one column named 'school'"):
        fit.scores(new.drop(columns="school"))
