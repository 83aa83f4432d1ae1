import json
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from loadstone import analytic
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.measures.information import item_information
from loadstone.analytic.measures.validity import average_variance_extracted, htmt
from loadstone.analytic.ordinal.draws import OrdinalDraws
from loadstone.analytic.ordinal.polychoric import correlations
from loadstone.core.categories import Categories
from tests.helpers import ROOT, probit


@pytest.fixture(scope="module")
def in_r():
    return json.loads((ROOT / "tests/data/measures.json").read_text())


def draws_of(model):
    known = ~np.isnan(model.thresholds)
    scales = [{str(k): float(k) for k in range(n + 1) if n} for n in known.sum(axis=1)]
    categories = Categories(tuple(range(len(scales))), tuple(scales))
    responses = ParameterDraws.of(model.responses)
    return OrdinalDraws.cutting(responses, model.thresholds[known][None], categories)


@pytest.mark.parametrize("name", ["holzinger", "bfi"])
def test_the_average_variance_extracted_is_that_of_semtools(in_r, name):
    case = in_r[name]
    loadings = np.array(case["loadings"])
    units = np.arange(1.0, len(loadings) + 1)
    noise = (1 - np.sum(loadings**2, axis=1)) * units**2
    theta = analytic.Parameters(loadings * units[:, None], noise, factor_correlation=case["phi"])
    draws = ParameterDraws.of(theta)
    ours = [average_variance_extracted(draws, keys, j)[0] for j, keys in enumerate(loadings.T)]
    assert_allclose(ours, case["ave"], atol=1e-5)


def test_the_average_variance_extracted_is_what_the_factor_explains_despite_cross_loadings():
    theta = probit(0, correlated=True).responses
    x, z = (rows := analytic.simulate(theta, 100_000, seed=0)).x, rows.z
    explained = np.corrcoef(z[:, 1], x.T)[0, [1, 3, 4]] ** 2
    ours = average_variance_extracted(ParameterDraws.of(theta), np.array([1, 0, -1, 1, 0]), 1)
    # A squared correlation's standard error is at most 0.77 / √n.
    assert_allclose(ours, explained.mean(), atol=3.3 * 0.77 / np.sqrt(len(x)))


@pytest.mark.parametrize(("key", "geometric"), [("htmt", False), ("htmt2", True)])
def test_htmt_is_that_of_semtools(in_r, holzinger, bfi, key, geometric):
    ours = htmt(holzinger.corr().to_numpy(), np.kron(np.eye(3), np.ones((3, 1))), geometric)
    assert_allclose(ours, in_r["holzinger"][key], atol=1e-6)
    x = bfi.iloc[:, :10].dropna().to_numpy()
    polychoric = correlations(x, Categories.of(x, range(10), True, {})).matrix
    ours = htmt(polychoric, np.kron(np.eye(2), np.ones((5, 1))), geometric)
    assert_allclose(ours, in_r["bfi"][key], atol=1e-5)


@given(st.integers(0, 10**6), st.floats(-0.95, 0.95), st.booleans())
def test_htmt_recovers_the_size_of_the_factors_correlation(seed, phi, geometric):
    rng = np.random.default_rng(seed)
    keys = np.repeat(np.eye(2), [3, 5], axis=0) * rng.choice([-1, 1], (8, 1))
    loadings = keys * rng.uniform(0.3, 0.9, (8, 1) if geometric else 2)
    correlation = loadings @ [[1, phi], [phi, 1]] @ loadings.T
    np.fill_diagonal(correlation, 1)
    ratios = htmt(np.stack([correlation] * 2), keys, geometric)
    assert_allclose(ratios[:, 0, 1], abs(phi), atol=1e-12)


def test_htmt_passes_over_an_unknown_correlation_and_a_scale_of_one_column():
    correlation = 0.2 + 0.3 * np.kron(np.eye(2), np.ones((3, 3))) + 0.5 * np.eye(6)
    correlation[0, 3] = correlation[3, 0] = np.nan
    ratios = htmt(correlation, np.repeat(np.eye(3), [3, 2, 1], axis=0))
    assert_allclose(ratios[0], [1, 0.4, np.nan])


def test_an_items_information_is_the_curvature_that_r_finds(in_r):
    item = in_r["item"]
    thresholds = np.array([item["cuts"]]) / np.hypot(item["slope"], 1)
    draws = draws_of(analytic.Probit(analytic.Parameters([item["slope"]], 1), thresholds))
    ours = item_information(draws, 0, np.array(item["z"]))
    assert_allclose(ours[0, :, 0], item["information"], rtol=1e-4)


def test_an_items_information_is_the_variance_of_its_score_with_other_factors_integrated_out():
    model = probit(0, correlated=True)
    loadings, noise = model.responses.loadings, model.responses.noise_variance
    phi = model.responses.factor_correlation
    others, weights = np.polynomial.hermite_e.hermegauss(60)

    def probabilities(z, j):
        first = phi[0, 1] * z + np.sqrt(1 - phi[0, 1] ** 2) * others
        thresholds = model.thresholds[j][~np.isnan(model.thresholds[j])]
        cuts = thresholds[:, None] * np.sqrt(loadings[j] @ phi @ loadings[j] + 1)
        below = special.ndtr(cuts - loadings[j, 0] * first - loadings[j, 1] * z)
        return np.diff(np.r_[0, below @ weights / weights.sum(), 1])

    points = np.array([-2, 0.3, 1.5])
    ours = item_information(draws_of(model), 1, points)[0]
    for (place, z), j in product(enumerate(points), [0, 1, 3, 4]):
        slopes = (probabilities(z + 1e-5, j) - probabilities(z - 1e-5, j)) / 2e-5
        assert_allclose(ours[place, j], np.sum(slopes**2 / probabilities(z, j)), rtol=1e-6)
    left = noise[2] + loadings[2, 0] ** 2 * (1 - phi[0, 1] ** 2)
    assert_allclose(ours[:, 2], (loadings[2] @ phi[1]) ** 2 / left)


def test_a_long_scales_information_is_the_precision_of_its_scores():
    rng = np.random.default_rng(0)
    slopes = rng.uniform(0.6, 1.2, 120) * rng.choice([-1, 1], 120)
    cuts = rng.normal(size=120)
    model = analytic.Probit(analytic.Parameters(slopes, 1), cuts / np.hypot(slopes, 1))
    is_yes = 0.5 * slopes + rng.normal(size=(2000, 120)) > cuts
    grid = np.linspace(-0.5, 1.5, 201)
    margins = (grid[:, None] * slopes - cuts).T[:90]
    heights = is_yes[:, :90] @ special.log_ndtr(margins) + ~is_yes[:, :90] @ special.log_ndtr(
        -margins
    )
    scores = grid[heights.argmax(axis=1)]
    ours = item_information(draws_of(model), 0, np.array([0.5]))[0, 0, :90].sum()
    assert_allclose(ours * scores.var(), 1, atol=3.3 * np.sqrt(2 / len(scores)))


def test_information_vanishes_far_from_the_thresholds():
    model = analytic.Probit(analytic.Parameters([20, 0], 1), [[-1, 1], [0, np.nan]])
    assert_allclose(item_information(draws_of(model), 0, np.array([-6, 0, 6.0])), 0, atol=1e-12)


def test_a_category_that_no_row_has_adds_no_information():
    responses = analytic.Parameters([1.2], 1)
    plain = draws_of(analytic.Probit(responses, [[0.3]]))
    wide = draws_of(analytic.Probit(responses, [[-1, 0, 1]]))
    with_empty = replace(wide, thresholds=np.array([[-np.inf, 0.3, 0.3]]))
    z = np.linspace(-3, 3, 7)
    assert_allclose(item_information(with_empty, 0, z), item_information(plain, 0, z))
