"""Fit indices, against their definitions worked out with SciPy's dense Gaussian."""

import numpy as np
import pytest

from tests.statistics.tables import fit_ml


def test_aic_and_bic_do_not_count_the_means_even_with_missing_cells(bfi, lavaan):
    expected = lavaan["bfi_with_missing_cells"]
    found = fit_ml(bfi, structure=expected["structure"]).fit_indices()
    n_parameters = 25 + 25 + 10
    assert found["aic"] == pytest.approx(-2 * expected["loglik"] + 2 * n_parameters)
    assert found["bic"] == pytest.approx(-2 * expected["loglik"] + np.log(2800) * n_parameters)
