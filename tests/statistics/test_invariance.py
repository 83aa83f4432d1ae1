"""Bounds hold, and a change that should not matter changes only what it must."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.helpers import matched
from tests.statistics.tables import HARD_STRUCTURE, fit_ml, hard_table, simulated

MODELS = [
    {"n_factors": 3},
    {"n_factors": 3, "rotation": "oblimin"},
    {"n_factors": 3, "model": "ppca", "standardize": True, "rotation": "promax"},
    {"structure": HARD_STRUCTURE},
]
FEW = settings(max_examples=4)
seeds = st.integers(0, 10**6)


def _errors(fit):
    errors = fit.summary("standardized_loadings")["se"].to_numpy()
    return fit.loadings * 0 + errors.reshape(fit.loadings.shape)


@FEW
@given(seeds, st.sampled_from(MODELS))
def test_units_signs_and_order_of_columns_change_only_their_own_loadings(seed, model):
    rng = np.random.default_rng(seed)
    x = hard_table(500, seed=seed)
    signs = rng.choice([-1, 1], 10)
    units = 10 ** rng.uniform(-3, 3, 10)
    one = fit_ml(x, **model)
    other = fit_ml(((x + 3) * signs * units).iloc[:, rng.permutation(10)], **model)

    loadings = other.standardized_loadings.loc[x.columns] * signs[:, None]
    turn = matched(loadings, one.standardized_loadings)
    close = {"atol": 5e-4}
    assert_allclose(loadings @ turn, one.standardized_loadings, **close)
    assert_allclose(_errors(other).loc[x.columns] @ abs(turn), _errors(one), **close)
    assert_allclose(
        turn.T @ other.factor_correlation.values @ turn, one.factor_correlation, **close
    )
    assert_allclose(other.variance_explained @ abs(turn), one.variance_explained, **close)
    assert_allclose(other.scores().iloc[:, :3] @ turn, one.scores().iloc[:, :3], atol=5e-3)
    assert_allclose(other.kmo()[x.columns], one.kmo())
    determinacy = other.reliability()["determinacy"] @ abs(turn)
    assert_allclose(determinacy, one.reliability()["determinacy"], **close)
    shift = np.isin(one.fit_indices().index, ["aic", "bic"]) * 2.0
    shift[0] = -1
    expected = one.fit_indices() + shift * 500 * np.log(units).sum()
    assert_allclose(other.fit_indices(), expected, rtol=1e-6, **close)


@FEW
@given(seeds)
def test_reversing_columns_leaves_the_reliability_of_every_scale(seed):
    x = hard_table(300, seed=seed)
    signs = np.random.default_rng(seed).choice([-1, 1], 10)
    one, other = (fit_ml(each, structure=HARD_STRUCTURE).reliability() for each in (x, x * signs))
    names = ["omega", "omega_lower", "factor_share", "factor_share_upper", "alpha", "determinacy"]
    assert_allclose(other[names], one[names], atol=1e-4)


@FEW
@given(seeds, st.sampled_from(["none", "quartimax", "promax", "oblimin", "geomin"]))
def test_a_rotation_changes_nothing_that_is_said_of_the_columns(seed, rotation):
    fit = fit_ml(hard_table(300, seed=seed), 3)
    turned = fit.rotate(rotation)
    assert turned.variance_explained.sum() == pytest.approx(fit.communalities.mean())
    assert_allclose(turned.summary("communality"), fit.summary("communality"), atol=1e-7)
    assert_allclose(turned.residual_correlations(), fit.residual_correlations(), atol=1e-9)
    assert_allclose(turned.reconstruct(), fit.reconstruct(), rtol=1e-7)


@settings(max_examples=15)
@given(seeds, st.sampled_from([20, 40, 200]), st.sampled_from(["varimax", "oblimin", "structure"]))
def test_every_interval_holds_its_estimate_and_stays_within_its_bounds(seed, n, kind):
    rng = np.random.default_rng(seed)
    loadings = np.kron(np.eye(2), np.ones((3, 1))) * rng.uniform(-2, 2, (6, 1))
    r = rng.uniform(-0.95, 0.95)
    x = simulated(loadings, rng.uniform(0.2, 1, 6), n, [[1, r], [r, 1]], seed=seed).x
    if kind == "structure":
        fit = fit_ml(x, structure={"a": list(x)[:3], "b": list(x)[3:]})
    else:
        fit = fit_ml(x, 2, rotation=kind)

    summary = fit.summary().dropna()
    assert summary.eval("lower <= estimate <= upper").all()
    bounds = {"uniqueness": (0, 1), "communality": (0, 1), "factor_correlation": (-1, 1)}
    if kind != "oblimin":  # Pattern loadings, and the shares that are made of them, have none.
        bounds |= {"standardized_loadings": (-1, 1), "variance_explained": (0, 1)}
    for name, (least, most) in bounds.items():
        rows = summary.filter(like=name, axis=0)
        assert (rows["lower"] >= least).all(), name
        assert (rows["upper"] <= most).all(), name
    assert (fit.structure_matrix.abs() <= 1).all(axis=None)

    table = fit.reliability()
    for name in ("omega", "factor_share", "determinacy"):
        rows = table.dropna(subset=f"{name}_lower")
        assert rows.eval(f"0 <= {name}_lower <= {name} <= {name}_upper <= 1").all()
    assert not table.eval("factor_share > omega + 1e-12").any()
