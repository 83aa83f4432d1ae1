import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from loadstone import InputError, analytic
from tests.helpers import matched, parameters

CALLS = {
    "varimax_kaiser": ("varimax", None),
    "varimax_raw": ("varimax", False),
    "promax": ("promax", None),
    "oblimin_raw": ("oblimin", None),
    "oblimin_kaiser": ("oblimin", True),
}


@pytest.mark.parametrize("name", CALLS)
def test_rotations_match_r(case, name):
    (method, normalize), fa = CALLS[name], case[1]["fa"]
    rotated, expected = (
        analytic.rotate(fa["loadings_unrotated_std"], method, normalize=normalize),
        fa["rotations"][name],
    )
    assert_allclose(rotated.loadings, expected["loadings"], atol=1e-4)
    correlation = expected.get("factor_correlations", np.eye(case[1]["q"]))
    assert_allclose(rotated.factor_correlation, correlation, atol=1e-4)


def test_quartimax_matches_gparotation(reference):
    # GPArotation 2022.10-2: quartimax(L, eps=1e-10); the rows of x1, x4 and x9.
    expected = [
        [0.352564, 0.124389, 0.589659],
        [0.84412, 0.055706, 0.071868],
        [0.202426, 0.507812, 0.397372],
    ]
    rotated = analytic.rotate(reference["holzinger"]["fa"]["loadings_unrotated_std"], "quartimax")
    assert_allclose(rotated.loadings[[0, 3, 8]], expected, atol=1e-4)


@given(
    st.integers(0, 10**6),
    st.integers(1, 4),
    st.sampled_from(["varimax", "quartimax", "promax", "oblimin", "geomin"]),
)
def test_a_rotation_keeps_the_common_covariance_and_forgets_its_start(seed, q, method):
    loadings = np.kron(np.eye(q), np.ones((3, 1))) + 0.3 * parameters(seed, 3 * q, q).loadings
    pattern, correlation, matrix = analytic.rotate(loadings, method)
    assert_allclose(pattern @ correlation @ pattern.T, loadings @ loadings.T, atol=1e-10)
    assert_allclose(loadings @ matrix, pattern)
    assert_allclose(np.diag(correlation), 1)
    assert (np.diff(np.diag(correlation @ pattern.T @ pattern)) <= 0).all()
    assert (pattern.sum(axis=0) > 0).all()
    turn = np.linalg.qr(np.random.default_rng(seed).standard_normal((q, q))).Q
    assert_allclose(analytic.rotate(loadings @ turn, method).loadings, pattern, atol=1e-4)


def test_varimax_leaves_a_stationary_point_that_is_the_worst():
    simple = np.kron(np.diag([0.8, 0.8]), np.ones((3, 1)))
    turned = simple @ np.array([[1, 1], [1, -1]]) / np.sqrt(2)
    assert_allclose(np.sort(analytic.rotate(turned).loadings), np.sort(simple), atol=1e-6)


@pytest.mark.parametrize("free", [0, 0.4])
def test_a_target_that_can_be_reached_is_reached(free):
    loadings = parameters(0, p=9, q=3).loadings
    target = np.where(np.random.default_rng(0).random((9, 3)) < free, np.nan, loadings)
    turned = loadings @ stats.ortho_group.rvs(3, random_state=1)
    assert_allclose(analytic.rotate(turned, "target", target=target).loadings, loadings, atol=1e-6)


def test_a_target_and_its_method_go_together():
    with pytest.raises(InputError, match="give both"):
        analytic.rotate(np.eye(2), "varimax", target=np.eye(2))
    with pytest.raises(InputError, match=r"shape \(2, 2\)"):
        analytic.rotate(np.eye(2), "target", target=np.eye(3))


@pytest.mark.parametrize("method", ["geomin", "oblique_target"])
def test_geomin_and_the_oblique_target_match_gparotation(method, reference, lavaan):
    zeros = np.where(np.kron(np.eye(3), np.ones((3, 1))), np.nan, 0)
    loadings = reference["holzinger"]["fa"]["loadings_unrotated_std"]
    rotated = analytic.rotate(loadings, method, target=None if method == "geomin" else zeros)
    expected = lavaan["exploratory"][method]
    turn = matched(rotated.loadings, expected["loadings"])
    assert_allclose(rotated.loadings @ turn, expected["loadings"], atol=1e-4)
    correlation = turn.T @ rotated.factor_correlation @ turn
    assert_allclose(correlation, expected["factor_correlation"], atol=1e-4)


def test_an_oblique_target_must_determine_the_rotation():
    target = np.full((9, 3), np.nan)
    target[:2] = 0
    target[0, 1] = np.nan
    with pytest.raises(
        InputError, match="at least 2 cells of each factor, but fixes 1 of factor 2"
    ):
        analytic.rotate(parameters(0, 9, 3).loadings, "oblique_target", target=target)
