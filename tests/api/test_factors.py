"""Names, signs and order of factors; their reliability; and comparisons between fits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import loadstone
from loadstone import InputError, analytic
from tests.helpers import ABILITIES

TURN = np.array([[0, 0, 1], [0, -1, 0], [1, 0, 0]])
NAMES = ["F3", "Spatial", "F1"]


def _relabelled(fit):
    return fit.relabel({"F2": "Spatial"}, flip=["F2"], order=NAMES)


@pytest.fixture(scope="module", params=["ml", "nuts"])
def oblique(request, holzinger):
    if request.param == "nuts":
        return request.getfixturevalue("holzinger_fit").rotate("oblimin")
    return loadstone.fit(holzinger, 3, method="ml", rotation="oblimin", seed=1)


def test_everything_follows_a_relabelling(oblique, tmp_path):
    _relabelled(oblique).save(tmp_path / "fit.nc")
    for fit in (_relabelled(oblique), loadstone.load(tmp_path / "fit.nc")):
        assert list(fit.loadings) == list(fit.reliability().index) == NAMES
        assert_allclose(fit.loadings, oblique.loadings @ TURN)
        assert_allclose(fit.structure_matrix, oblique.structure_matrix @ TURN)
        assert_allclose(
            fit.factor_correlation, TURN.T @ oblique.factor_correlation.to_numpy() @ TURN
        )
        assert_allclose(fit.variance_explained, oblique.variance_explained @ np.abs(TURN))
        scores, before = fit.scores(), oblique.scores().to_numpy()
        assert list(scores) == [*NAMES, "F3_sd", "Spatial_sd", "F1_sd"]
        assert_allclose(scores, np.hstack([before[:, :3] @ TURN, before[:, 3:] @ np.abs(TURN)]))
        assert list(fit.score_draws(fit.impute().mean[:1])["factor"]) == NAMES
        assert_allclose(
            fit.summary("factor_correlation").loc["factor_correlation[Spatial~F1]", "upper"],
            -oblique.summary("factor_correlation").loc["factor_correlation[F1~F2]", "lower"],
            atol=1e-5,  # Standard errors come from finite differences of a rotation.
        )
        assert_allclose(fit.rotate("oblimin").loadings, oblique.loadings, atol=1e-3)


def test_a_relabelled_fit_passes_its_checks_and_its_prior_follows(holzinger_fit):
    fit = holzinger_fit.rotate("oblimin")
    before = fit.add_prior(20)["prior"]["loadings"]
    relabelled = _relabelled(fit)
    assert_allclose(relabelled.idata["prior"]["loadings"], before.data @ TURN)
    relabelled.validate().assert_passed()


def test_the_structure_matrix_holds_the_correlations_of_columns_with_factors(holzinger):
    fit = loadstone.fit(holzinger, 3, method="ml", rotation="geomin")
    covariance = analytic.joint(fit.parameters).covariance
    assert_allclose(
        fit.structure_matrix, covariance[3:, :3] / np.sqrt(np.diag(covariance))[3:, None]
    )


def test_congruence_is_the_cosine_over_the_shared_columns(oblique):
    assert_allclose(np.diag(oblique.congruence(oblique)), 1)
    published = pd.DataFrame({"verbal": [3, 4, 9]}, ["x5", "x4", "not fitted"])
    own = oblique.standardized_loadings.loc[["x5", "x4"], "F1"]
    expected = own @ [0.6, 0.8] / np.linalg.norm(own)
    with pytest.warns(UserWarning, match="leaves out 'x1', .*'not fitted'"):
        assert oblique.congruence(published).loc["F1", "verbal"] == pytest.approx(expected)
    with pytest.raises(InputError, match="blank cells for 'x5'"):
        oblique.congruence(published.replace(3, np.nan))
    with pytest.raises(InputError, match="columns that both have"):
        oblique.congruence(published[2:])


def test_promax_shows_its_factors_in_descending_order(bfi_complete):
    fit = loadstone.fit(bfi_complete, 7, method="ml", rotation="promax")
    assert fit.variance_explained.is_monotonic_decreasing


@pytest.mark.parametrize("rotation", ["promax", "oblimin", "geomin"])
def test_an_oblique_rotation_of_no_loadings_is_refused(rotation):
    with pytest.raises(InputError, match="no loadings of its own"):
        loadstone.fit(np.eye(6), 2, method="ml", n_rows=100, rotation=rotation)


def test_kmo_by_column_equals_psychs(oblique, lavaan):
    assert_allclose(oblique.kmo(), lavaan["exploratory"]["kmo"], atol=1e-6)


def test_omega_and_alpha_equal_semtools_whichever_way_a_column_is_keyed(holzinger, lavaan):
    fit = loadstone.fit(holzinger.assign(x5=-holzinger["x5"]), structure=ABILITIES, method="ml")
    table = fit.reliability()
    assert table["reversed"].tolist() == [[], ["x5"], []]
    assert "omega_hierarchical" not in table
    for name in ("omega", "alpha"):
        assert_allclose(table[name], lavaan["holzinger_swineford"][name], atol=1e-5)
    assert_allclose(table["determinacy"] ** 2, 1 - fit.scores().iloc[0, 3:] ** 2)


def test_posterior_intervals_of_reliability_agree_with_the_delta_method(holzinger):
    # With this many rows the priors and skewness are gone. What is left is the Monte Carlo error
    # of a 5% quantile of 1,000 draws: 0.067 sd, or a fiftieth of the width.
    given = {"data": holzinger.cov(), "structure": ABILITIES, "n_rows": 100_000, "seed": 1}
    exact = loadstone.fit(**given, method="ml").reliability()
    sampled = loadstone.fit(**given).reliability()
    for name in ("omega", "alpha", "determinacy"):
        ends = [f"{name}_lower", name, f"{name}_upper"]
        width = exact[ends[2]] - exact[ends[0]]
        assert ((sampled[ends] - exact[ends]).abs().max(axis=1) < 4 * width / 50).all()


def test_an_exploratory_fit_says_how_it_assigned_the_columns(oblique):
    table = oblique.reliability()
    assert sorted(table["columns"]) == list(ABILITIES.values())
    assert set(table["assigned_by"]) == {"each column's largest loading"}
