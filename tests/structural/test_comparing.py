import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import loadstone
from loadstone import InputError
from tests.helpers import ABILITIES
from tests.structural.cases import LAVAAN, data_of, estimated

TEXT = LAVAAN["plain"]["model"]
STEPS = ["configural", "metric", "scalar", "strict"]
PUPILS = data_of("plain")


def ml(structure, data=PUPILS, **options):
    return loadstone.fit(data, structure=structure, method="ml", **options)


@pytest.fixture(scope="module")
def steps():
    return loadstone.invariance(PUPILS, TEXT, "school")


def test_the_steps_of_invariance_are_lavaans_fits_each_tested_against_the_one_before(steps):
    theirs = pd.DataFrame([LAVAAN[step]["indices"] for step in STEPS], STEPS)
    assert list(steps.index) == STEPS
    assert list(steps["against"][1:]) == STEPS[:-1]
    assert_allclose(steps["chi_square_diff"], theirs["chisq"].diff(), atol=1e-4)
    assert_allclose(steps["df_diff"], theirs["df"].diff())
    assert_allclose(steps["cfi_diff"], theirs["cfi"].diff(), atol=1e-5)
    assert_allclose(steps["rmsea_diff"], theirs["rmsea"].diff(), atol=1e-5)
    expected = stats.chi2.sf(theirs["chisq"].diff(), theirs["df"].diff())
    assert_allclose(steps["p_value"], expected, rtol=1e-3)


def test_the_worst_constraints_are_those_whose_release_helps_most(steps):
    assert steps.loc["metric", "worst"] == []
    assert steps.loc["scalar", "worst"][:2] == ["x3 ~ 1", "x7 ~ 1"]
    scalar = estimated("scalar").fit_indices()["chi_square"]
    for name, promised in zip(*steps.loc["scalar", ["worst", "worst_chi_square"]], strict=True):
        freed = ml(TEXT, group="school", equal=["loadings", "intercepts"], free=name)
        assert scalar - freed.fit_indices()["chi_square"] == pytest.approx(promised, rel=0.2)


def test_partial_invariance_frees_a_parameter_from_the_step_that_would_hold_it():
    table = loadstone.invariance(PUPILS, ABILITIES, "school", free=["x3 ~ 1", "x7 ~ 1"])
    assert list(table["df"]) == [48, 54, 58, 67]
    assert_allclose(table.loc["scalar", "chi_square"], LAVAAN["partial"]["indices"]["chisq"])
    assert table.loc["scalar", "worst"] == []


def test_a_first_loading_that_differs_in_one_of_three_groups_is_named_and_can_be_freed():
    rng = np.random.default_rng(0)
    loadings = np.full((1500, 5), 0.8)
    loadings[1000:, 0] = 1.3
    x = rng.standard_normal((1500, 1)) * loadings + 0.6 * rng.standard_normal((1500, 5))
    x[:, :4][rng.random((1500, 4)) < 0.1] = np.nan
    data = pd.DataFrame(x, columns=list("abcde")).assign(g=np.repeat([3.0, 1.0, 2.0], 500))
    text = "f =~ a + b + c + d + e"
    table = loadstone.invariance(data, text, "g")
    assert table.loc["metric", "worst"][0] == "f =~ a"
    with pytest.warns(UserWarning, match="Scalar, strict: .* Free 'a ~ 1' too"):
        partial = loadstone.invariance(data, text, "g", free="f =~ a")
    assert partial.loc["metric", "df_diff"] == table.loc["metric", "df_diff"] - 2
    assert partial.loc["metric", "p_value"] > 0.001 > table.loc["metric", "p_value"]


@pytest.mark.parametrize("free", [["visual =~ x2"], ["visual =~ x2", "x2 ~ 1"]])
def test_a_fit_warns_if_it_depends_on_the_reference_which_an_ordered_categorical_chooses(free):
    order = ["Grant-White", "No pupils", "Pasteur"]
    turned = PUPILS.assign(school=pd.Categorical(PUPILS["school"], order, ordered=True))
    options = {"group": "school", "equal": ["loadings", "intercepts"], "free": free}
    one, other = ml(TEXT, **options), ml(TEXT, turned, **options)
    assert list(one.loadings.index.unique("group")) == ["Pasteur", "Grant-White"]
    assert list(other.loadings.index.unique("group")) == ["Grant-White", "Pasteur"]
    gap = abs(one.fit_indices()["chi_square"] - other.fit_indices()["chi_square"])
    assert (gap > 1e-3) == ("Free 'x2 ~ 1' too" in " ".join(one.warnings)) == (len(free) == 1)


def test_a_model_is_tested_only_against_one_in_which_it_is_nested():
    table = loadstone.compare(
        {
            "dict": ml(ABILITIES),
            "covariance": estimated("residual_covariance"),
            "two others": ml(TEXT + "\nx1 ~~ x4\nx2 ~~ x5"),
            "apart": ml(ABILITIES, PUPILS.iloc[:, ::-1], correlated=False),
        }
    )
    assert list(table.index) == ["two others", "covariance", "dict", "apart"]
    assert list(table["against"].fillna("")) == ["", "", "covariance", "dict"]
    assert table["p_value"].isna().tolist() == [True, True, False, False]
    assert_allclose(table.loc["dict", "chi_square_diff"], 85.305522 - 53.272236, atol=1e-4)


def test_one_group_is_nested_in_several_and_the_criteria_then_count_every_intercept():
    text = TEXT + "\nvisual + textual + speed ~ age"
    pooled = ml(text)
    table = loadstone.compare({"pooled": pooled, "apart": ml(text, group="school")})
    assert table.loc["pooled", "against"] == "apart"
    assert list(table["n_parameters"]) == [66, 33]
    assert table.loc["pooled", "aic"] == pytest.approx(pooled.fit_indices()["aic"] + 2 * 9)


@pytest.mark.parametrize(
    ("options", "column"),
    [
        ({"method": "ml"}, "chi_square"),
        ({"method": "ml", "robust": True}, "scaled_chi_square"),
        ({"method": "wls", "ordinal": True}, "scaled_chi_square"),
    ],
)
def test_a_saturated_model_has_a_chi_square_of_0_on_0_degrees_of_freedom(options, column):
    data = PUPILS[["x1", "x2", "x3"]].round().clip(2, 6)
    texts = {"saturated": "f =~ x1 + x2 + x3", "equal": "f =~ x1 + a*x2 + a*x3"}
    fits = {name: loadstone.fit(data, structure=text, **options) for name, text in texts.items()}
    table = loadstone.compare(fits)
    assert list(table.loc["saturated", [column, "df"]]) == [0, 0]
    assert table.loc["equal", "df"] == table.loc["equal", "df_diff"] == 1


def test_a_model_with_no_degrees_of_freedom_that_a_bound_keeps_from_fitting_gets_no_chi_square():
    # One factor would need a squared loading of 0.8 · 0.8 / 0.4 = 1.6.
    matrix = pd.DataFrame([[1, 0.8, 0.8], [0.8, 1, 0.4], [0.8, 0.4, 1]], list("abc"), list("abc"))
    fits = {
        model: loadstone.fit(matrix, 1, model=model, n_rows=200, method="ml")
        for model in ("fa", "ppca")
    }
    row = loadstone.compare(fits).loc["fa"]
    assert row["df"] == 0
    assert np.isnan(row["chi_square"])


def test_a_structure_is_nested_in_an_exploratory_model_but_a_further_factor_gets_no_test():
    tests = PUPILS.iloc[:, :9]
    fits = {str(q): loadstone.fit(tests, q, method="ml") for q in (2, 3)}
    table = loadstone.compare(fits | {"structure": ml(ABILITIES, tests)})
    assert table["against"].dropna().to_dict() == {"structure": "3"}


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: ml(TEXT, PUPILS[1:]), "not of the same rows"),
        (lambda: ml(TEXT, PUPILS.assign(x1=2 * PUPILS["x1"])), "not of the same rows"),
        (lambda: estimated("covariates"), "different columns: only one has 'age', 'sex'"),
        (lambda: ml(TEXT.replace("+ x9", "\nspeed ~ x9")), "only one on 'x9'"),
        (lambda: "a fit", "'other' is none"),
    ],
)
def test_fits_of_different_data_are_not_compared(other, message):
    with pytest.raises(InputError, match=message):
        loadstone.compare({"plain": estimated("plain"), "other": other()})


def test_two_correlation_matrices_of_one_size_are_not_the_same_data():
    halves = (PUPILS.iloc[start : start + 140, :9].corr() for start in (0, 140))
    fits = {str(i): ml(TEXT, each, n_rows=140) for i, each in enumerate(halves)}
    with pytest.raises(InputError, match="not of the same rows"):
        loadstone.compare(fits)


def test_each_statement_of_free_goes_to_its_own_steps():
    table = loadstone.invariance(PUPILS, TEXT, "school", free="x3 ~ 1; visual =~ x3")
    assert list(table["df"]) == [48, 53, 58, 67]


def test_a_step_that_is_not_identified_is_named_with_its_remedy():
    with pytest.raises(InputError, match=r"At the scalar step: .* 'g ~ 0\*1'"):
        loadstone.invariance(PUPILS, TEXT + "\ng =~ visual + textual + speed", "school")


def test_bayesian_fits_are_compared_by_loo_and_left_as_they_were(holzinger_fit, confirmatory_fit):
    groups = set(confirmatory_fit.idata.children)
    table = loadstone.compare({"structure": confirmatory_fit, "free": holzinger_fit})
    assert set(confirmatory_fit.idata.children) == groups
    assert list(table.index) == ["free", "structure"]
    # With many rows LOO comes near to AIC, with the nine intercepts counted.
    expected = confirmatory_fit.fit_indices()["log_likelihood"] - 30
    assert table.loc["structure", "elpd"] == pytest.approx(expected, abs=3)
    with pytest.raises(InputError, match="different methods"):
        loadstone.compare({"draws": confirmatory_fit, "estimate": estimated("plain")})
