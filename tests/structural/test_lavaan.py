"""Maximum likelihood against lavaan, whose own convergence limits its values to about 1e-3."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.structural.cases import CASES, LAVAAN, estimated

WITH_MEANS = ("growth", "configural", "metric", "scalar", "strict", "partial")


@pytest.mark.parametrize("case", CASES)
def test_the_parameter_table_is_lavaans_row_for_row(case):
    ours = estimated(case).parameter_table()
    theirs = pd.DataFrame(LAVAAN[case]["estimates"])
    assert ours[["lhs", "op", "rhs"]].equals(theirs[["lhs", "op", "rhs"]])
    assert_allclose(ours["estimate"], theirs["est"], atol=2e-4, rtol=2e-4)
    assert_allclose(ours["se"], theirs["se"], atol=2e-5, rtol=3e-4)
    assert_allclose(ours["standardized"], theirs["std.all"], atol=2e-4)


@pytest.mark.parametrize("case", CASES)
def test_the_fit_indices_are_lavaans(case):
    fit = estimated(case)
    ours = fit.fit_indices()
    theirs = LAVAAN[case]["indices"]
    assert fit.converged
    assert_allclose(ours["log_likelihood"], theirs["logl"], atol=1e-5)
    assert_allclose(ours["chi_square"], theirs["chisq"], atol=2e-5)
    for name in ("df", "cfi", "tli", "rmsea"):
        assert_allclose(ours[name], theirs[name], atol=2e-6)


@pytest.mark.parametrize("case", WITH_MEANS)
def test_the_srmr_of_a_model_of_the_means_is_lavaans(case):
    assert_allclose(
        estimated(case).fit_indices()["srmr"], LAVAAN[case]["indices"]["srmr"], atol=1e-5
    )


@pytest.mark.parametrize("case", sorted(set(CASES) - set(WITH_MEANS)))
def test_the_srmr_of_another_model_leaves_out_the_means_that_lavaan_was_asked_to_count(case):
    fit = estimated(case)
    p = len(fit.loadings)
    # The means' residuals are zero, or with missing cells nearly so. They only add to the count.
    with_means = fit.fit_indices()["srmr"] * np.sqrt((p + 1) / (p + 3))
    assert_allclose(
        with_means, LAVAAN[case]["indices"]["srmr"], atol=1e-4 if case == "gaps" else 1e-5
    )


@pytest.mark.parametrize("case", [c for c in CASES if "largest_modification_indices" in LAVAAN[c]])
def test_the_largest_modification_indices_are_lavaans(case):
    theirs = pd.DataFrame(LAVAAN[case]["largest_modification_indices"])
    ours = estimated(case).modification_indices()
    assert_allclose(ours["modification_index"][: len(theirs)], theirs["mi"], rtol=5e-4)
    both = theirs.merge(ours, on=["lhs", "op", "rhs"])  # Equivalent changes tie, in any order.
    both = both[np.isclose(both["mi"], both["modification_index"], rtol=5e-4)]
    assert len(both) == len(theirs)
    assert_allclose(both["expected_change"], both["epc"], rtol=1e-3)
