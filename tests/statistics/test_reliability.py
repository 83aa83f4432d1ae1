"""Omega, the factor's share, alpha and determinacy, against simulations that know z."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import loadstone
from tests.statistics.tables import equicorrelated, fit_ml, simulated, structure_of

CROSSED = np.kron(np.eye(2), np.full((3, 1), 0.8))
CROSSED[5] = 0.5, 1.1
OPPOSED = equicorrelated(2, -0.6)


def _keys(fit, factor):
    row = fit.reliability().loc[factor]
    columns = fit.loadings.index
    return columns.isin(row["columns"]) - 2.0 * columns.isin(row["reversed"])


def _squared_correlation(one, other):
    return np.corrcoef(one, other)[0, 1] ** 2


@pytest.mark.parametrize("rotation", ["varimax", "quartimax", "promax"])
def test_a_scale_has_one_omega_under_every_rotation(bfi_complete, rotation):
    table = fit_ml(bfi_complete, 5, rotation=rotation).reliability()
    (row,) = (row for _, row in table.iterrows() if "E2" in row["columns"])
    assert row["columns"] == ["E1", "E2", "E3", "E4", "E5"]
    assert row["omega"] == pytest.approx(0.789, abs=5e-4)
    assert row["factor_share"] < row["omega"]


@pytest.mark.parametrize("method", ["ml", pytest.param("nuts", marks=pytest.mark.slow)])
def test_omega_of_opposed_factors_with_a_cross_loading_is_the_true_one(method):
    x = simulated(CROSSED, 0.45, 2000, OPPOSED).x
    fit = loadstone.fit(x, structure=structure_of(CROSSED), method=method, seed=1)
    z, common, x = simulated(CROSSED, 0.45, 400_000, OPPOSED, seed=1)
    for j, (factor, row) in enumerate(fit.reliability(0.999).iterrows()):
        keys = _keys(fit, factor)
        omega = _squared_correlation(x @ keys, common @ keys)
        share = _squared_correlation(x @ keys, z[:, j])
        assert row["omega_lower"] < omega < row["omega_upper"] < row["omega_lower"] + 0.06
        assert row["factor_share_lower"] < share < row["factor_share_upper"] < 1


def test_hierarchical_omega_is_a_bifactor_models_name_for_the_factors_share():
    loadings = np.column_stack([np.full(12, 0.6), np.kron(np.eye(3), np.full((4, 1), 0.5))])
    x = simulated(loadings, 0.6, 1000).x
    table = fit_ml(x, structure=structure_of(loadings), correlated=False).reliability()
    assert_allclose(table["omega_hierarchical"], table["factor_share"])
