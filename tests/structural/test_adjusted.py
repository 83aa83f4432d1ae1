"""Least squares and robust maximum likelihood, against lavaan's WLSMV and MLR."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import loadstone
from tests.structural.adjusted_cases import ADJUSTED, TESTS, THREE, fitted, rated
from tests.structural.cases import LAVAAN, data_of

NAMES = {
    "df": "df",
    "chi_square": "chisq",
    "scaled_chi_square": "chisq.scaled",
    "scaled_cfi": "cfi.scaled",
    "scaled_tli": "tli.scaled",
    "scaled_rmsea": "rmsea.scaled",
}


def beside(fit, estimates):
    """Pair each of lavaan's rows with ours. Its scaling factors of 1, with ~*~, say nothing."""
    key = ["lhs", "op", "rhs"]
    theirs = pd.DataFrame(estimates).query("op != '~*~'").rename(columns={"se": "their_se"})
    ours = fit.parameter_table()
    theirs, ours = (each.assign(rank=each.groupby(key).cumcount()) for each in (theirs, ours))
    both = theirs.merge(ours, on=[*key, "rank"])
    assert len(both) == len(theirs) == len(ours)
    return both


def assert_is_lavaans(fit, reference):
    both = beside(fit, reference["estimates"])
    assert_allclose(both["estimate"], both["est"], atol=1e-4, rtol=1e-4)
    assert_allclose(both["standardized"], both["std.all"], atol=1e-4)
    has_error = both["their_se"] > 0  # It gives an ordinal column's residual variance none.
    assert_allclose(both["se"][has_error], both["their_se"][has_error], atol=1e-5, rtol=5e-4)
    ours, theirs = fit.fit_indices(), reference["indices"]
    for name, their_name in NAMES.items() if theirs["df"] else ():
        assert_allclose(ours[name], theirs[their_name], rtol=2e-5, atol=2e-6, err_msg=name)
    if fit.settings["method"] == "wls":
        assert_allclose(ours["srmr"], theirs["srmr"], atol=1e-5)


@pytest.mark.parametrize("case", ADJUSTED["cases"])
def test_estimates_errors_and_indices_are_lavaans(case):
    assert_is_lavaans(fitted(case), ADJUSTED["cases"][case])


def test_the_five_traits_of_bfi_are_lavaans_on_either_scale():
    case = LAVAAN["ordinal"]
    rows = data_of("ordinal").dropna()
    unit_variance = "".join(f"\n{name} ~~ 1*{name}" for name in "ACENO")
    text = case["model"].replace("=~ ", "=~ NA*") + unit_variance
    assert_is_lavaans(loadstone.fit(rows, structure=text, ordinal=True, method="wls"), case)

    listed = loadstone.fit(rows, structure=case["model"], ordinal=True, method="wls")
    both = beside(listed, case["estimates"])
    assert_allclose(both["standardized"], both["std.all"], atol=1e-5)
    loadings = both.query("op == '=~'")
    labels = [f"standardized_loadings[{row.rhs}, {row.lhs}]" for row in loadings.itertuples()]
    assert_allclose(listed.summary().loc[labels, "se"], loadings["their_se"], atol=2e-6)
    for name in ("cfi", "tli", "rmsea"):
        assert_allclose(listed.fit_indices()[name], case["indices"][name], atol=1e-6)


@pytest.mark.parametrize("case", ["robust", "robust_gaps"])
def test_a_list_of_factors_and_its_table_both_have_lavaans_robust_errors(case):
    for more in ("", "\nx1 ~~ a*x1"):
        text = LAVAAN[case]["model"] + more
        fit = loadstone.fit(data_of(case), structure=text, method="ml", robust=True)
        assert_is_lavaans(fit, LAVAAN[case])


@pytest.mark.parametrize("test", ADJUSTED["differences"], ids=lambda test: test["smaller"])
def test_the_scaled_difference_is_lavaans(test):
    table = loadstone.compare({name: fitted(test[name]) for name in ("smaller", "larger")})
    row = table.loc["smaller"]
    assert (row["against"], row["df_diff"]) == ("larger", test["df"])
    assert_allclose(row["chi_square_diff"], test["chisq"], rtol=5e-5)


def test_models_that_are_not_nested_get_no_scaled_difference():
    other = THREE.replace("x3", "_").replace("x9", "x3").replace("_", "x9") + "; x1 ~~ x2"
    fit = loadstone.fit(rated(), structure=other, ordinal=TESTS, method="wls")
    table = loadstone.compare({"three": fitted("three"), "other": fit})
    assert table["p_value"].isna().all()


def test_invariance_takes_robust_fits():
    table = loadstone.invariance(rated((), "gaps"), THREE, "school", robust=True)
    for step in ("configural", "scalar"):
        theirs = ADJUSTED["cases"][f"robust_{step}"]["indices"]
        assert_allclose(table.loc[step, "scaled_chi_square"], theirs["chisq.scaled"], rtol=2e-5)
    assert_allclose(table["cfi_diff"][1:], np.diff(table["scaled_cfi"]))
    assert table["p_value"][1:].between(0, 1).all()


def test_a_robust_fit_is_not_compared_with_a_plain_one():
    plain = loadstone.fit(rated(()), structure=THREE, method="ml")
    with pytest.raises(loadstone.InputError, match="differ in robust"):
        loadstone.compare({"plain": plain, "robust": fitted("robust_freer")})
