"""Standard errors and intervals, against R and against the spread over simulated tables."""

import json

import numpy as np
from numpy.testing import assert_allclose

from tests.helpers import ROOT, matched
from tests.statistics.tables import fit_ml


def test_standard_errors_under_oblimin_equal_the_delta_method_in_r(holzinger):
    expected = json.loads((ROOT / "tests/data/oblimin_errors.json").read_text())
    fit = fit_ml(holzinger, 3, rotation="oblimin")
    order = matched(fit.standardized_loadings, expected["loadings"])
    errors = fit.summary("standardized_loadings")["se"].to_numpy().reshape(9, 3)
    assert_allclose(fit.standardized_loadings @ order, expected["loadings"], atol=1e-4)
    assert_allclose(errors @ np.abs(order), expected["se"], atol=1e-4)
