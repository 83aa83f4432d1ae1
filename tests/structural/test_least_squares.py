"""What a fit by least squares means, beyond the numbers that lavaan has too."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import loadstone
from loadstone.analytic.ordinal import polychoric
from loadstone.analytic.weighted.estimates import OrdinalEstimates, OrdinalPaths
from loadstone.analytic.weighted.least_squares import LeastSquares
from loadstone.api.result import solution_of
from loadstone.core import limits
from loadstone.inference.structures.weighted import WeightedFactors
from tests.contract.kinds import round_trip
from tests.helpers import RATED, survey
from tests.structural.adjusted_cases import TESTS, THREE, fitted, rated

CUTS = [-0.8, 0.3, 1.1]
# Two columns share noise, y4 leads to y6, and age moves the factor.
TANGLED = "f =~ y1 + y2 + y3 + y4 + y5 + y6; y1 ~~ y2; y6 ~ y4; f ~ age"
ITEMS = [f"y{i}" for i in range(1, 7)]


def wls(table, structure=None, ordinal=True, **options):
    return loadstone.fit(table, structure=structure, ordinal=ordinal, method="wls", **options)


def tangled(n, rng):
    """Return rows of that model and their factor. The factor and each response have variance 1."""
    age, z, shared, *noise = rng.standard_normal((9, n))
    z = 0.6 * age + 0.8 * z
    x = 0.7 * z + np.sqrt(0.51) * np.array(noise)
    x[:2] = 0.7 * z + 0.5 * shared + np.sqrt(0.26) * np.array(noise[:2])
    x[5] = 0.4 * z + 0.3 * x[3] + np.sqrt(1 - 0.16 - 0.09 - 2 * 0.4 * 0.3 * 0.7) * noise[5]
    return pd.DataFrame(np.digitize(x.T, CUTS), columns=ITEMS).assign(age=40 + 10 * age), z


@pytest.fixture(scope="module")
def large():
    table, z = tangled(20_000, np.random.default_rng(0))
    return wls(table, TANGLED, ITEMS, seed=1), table, z


def test_an_ordinal_column_can_predict_another_and_share_its_noise(large):
    fit, _, _ = large
    table = fit.parameter_table().set_index(["lhs", "op", "rhs"])
    truth = {("y6", "~", "y4"): 0.3, ("y1", "~~", "y2"): 0.25, ("f", "~", "age"): 0.7 * 0.06}
    found = table.loc[list(truth)]
    assert (abs(found["estimate"] - list(truth.values())) < 3 * found["se"]).all()
    assert_allclose(np.diag(fit.parameters.marginal().covariance)[:6], 1, atol=1e-5)
    assert_allclose(fit.thresholds, np.tile(CUTS, (6, 1)), atol=0.04)
    fit.validate().assert_passed()


def test_the_scores_and_reliabilities_of_a_table_are_those_of_its_true_factor(large):
    fit, table, z = large
    scores = fit.scores()
    errors = (z - scores["f"] + scores["f"].mean()) / scores["f_sd"]
    assert_allclose(errors.std(), 1, atol=0.02)
    found = fit.reliability().loc["f"]
    assert_allclose(found["determinacy"], np.corrcoef(z, scores["f"])[0, 1], atol=0.005)
    total = table[ITEMS].sum(axis=1)
    given_z = total.groupby(pd.qcut(z, 100)).transform("mean")
    assert_allclose(found["omega"], given_z.var() / total.var(), atol=0.01)
    assert_allclose(found["ave"], (5 * 0.7**2 + 0.61**2) / 6, atol=0.01)


def test_shared_noise_is_no_part_of_a_reconstruction_but_helps_to_impute(large):
    fit, table, _ = large
    rows = table[:300]
    mean, _ = fit.reconstruct(rows)
    assert mean["y1"].corr(mean["y3"]) > 0.999
    gaps = fit.impute(rows.assign(y1=np.nan)).mean["y1"] - mean["y1"]
    assert gaps.corr(rows["y2"] - mean["y2"]) > 0.5


def test_the_omega_of_a_scale_with_one_factor_is_that_factors_share(bfi):
    traits = {name: [f"{name}{i}" for i in (2, 3, 4)] for name in "ACENO"}
    found = wls(bfi[:500], traits).reliability()
    assert_allclose(found["omega"], found["factor_share"], atol=1e-4)


def test_a_list_of_factors_and_its_table_give_the_same_fit():
    listed, table = fitted("three"), wls(rated(), THREE.replace("x2", "a*x2"), TESTS)
    assert isinstance(solution_of(table).stacked, OrdinalPaths)
    for name in ("loadings", "standardized_loadings", "thresholds", "factor_correlation"):
        assert_allclose(getattr(table, name), getattr(listed, name), rtol=1e-3, atol=1e-5)
    for name in ("scores", "residual_correlations", "htmt", "log_density", "fit_indices"):
        assert_allclose(getattr(table, name)(), getattr(listed, name)(), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("case", ["exploratory", "covariates", "robust_scalar"])
def test_a_saved_or_copied_fit_gives_the_same_errors_and_indices(case):
    fit = fitted(case)
    fit.fit_indices()
    for again in (round_trip(fit), pickle.loads(pickle.dumps(fit))):
        assert again.settings == fit.settings
        pd.testing.assert_frame_equal(again.parameter_table(), fit.parameter_table())
        pd.testing.assert_series_equal(again.fit_indices(), fit.fit_indices())


def test_the_scores_beside_a_steep_column_are_those_of_a_fine_grid():
    fit = fitted("three")
    slopes = fit.loadings.sum(axis=1)
    assert slopes["x9"] > 7
    cuts = fit.thresholds.mul(np.hypot(1, slopes), axis=0).fillna(np.inf).to_numpy()
    edges = np.pad(cuts, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
    axis = np.linspace(-4.5, 4.5, 81)
    z = np.stack(np.meshgrid(axis, axis, axis, indexing="ij"), axis=-1).reshape(-1, 3)
    prior = np.exp(-np.vecdot(z @ np.linalg.inv(fit.factor_correlation), z) / 2)
    rows = rated()[TESTS][:10]
    for row, found in zip(rows.to_numpy(int), fit.scores(rows).to_numpy(), strict=True):
        low, high = (edges[range(9), row + k, None] - np.outer(slopes, axis) for k in (0, 1))
        by_factor = (special.ndtr(high) - special.ndtr(low)).reshape(3, 3, -1).prod(axis=1)
        weights = prior * np.einsum("a,b,c->abc", *by_factor).ravel()
        mean = np.average(z, axis=0, weights=weights)
        sd = np.sqrt(np.average((z - mean) ** 2, axis=0, weights=weights))
        assert_allclose((found[:3] - mean) / sd, 0, atol=0.01)
        assert_allclose(found[3:], sd, rtol=0.03)  # The approximation's stated error.


def test_a_heywood_case_stops_at_the_floor_and_a_table_passes_it():
    rows = rated(data="gaps")
    fit = wls(rows, THREE, TESTS)
    assert fit.converged
    assert "floor for column 'x9'" in " ".join(fit.warnings)
    assert_allclose(fit.uniquenesses["x9"], 0.005, atol=1e-5)
    errors = fit.summary("uniqueness")["se"]
    assert list(errors.index[errors.isna()]) == ["uniqueness[x9]"]
    fit.validate().assert_passed()

    free = fitted("pairwise")
    assert free.uniquenesses["x9"] < 0
    assert np.isnan(free.loadings.loc["x9", "speed"])
    assert "'x9' is negative" in " ".join(free.warnings)
    assert np.isfinite(free.scores()).all(axis=None)
    assert 0 < fit.fit_indices()["chi_square"] - free.fit_indices()["chi_square"] < 1


def test_factors_that_are_not_distinct_stop_at_the_bound():
    rng = np.random.default_rng(1)
    z, one, other = rng.standard_normal((3, 500, 1))
    # Each column shares more with one of the other factor's than with its own factor's.
    x = z + 0.7 * np.hstack([one, other, 0 * z] * 2) + rng.standard_normal((500, 6))
    fit = wls(pd.DataFrame(np.digitize(x, CUTS), columns=ITEMS), {"a": ITEMS[:3], "b": ITEMS[3:]})
    assert fit.converged
    assert_allclose(fit.factor_correlation.loc["a", "b"], 0.999, atol=5e-4)
    assert "are not distinct" in " ".join(fit.warnings)
    fit.validate().assert_passed()


def test_a_category_that_nobody_chose_gets_no_threshold():
    rows = rated()[TESTS[3:6]]
    declared = rows.astype(pd.CategoricalDtype(range(-1, 4), ordered=True))
    fit = wls(declared, n_factors=1)
    assert_allclose(fit.thresholds, wls(rows, n_factors=1).thresholds)
    assert "category 'x4: -1'" in " ".join(fit.warnings)


def test_a_bayesian_fit_keeps_such_a_category_and_has_the_same_test():
    solution = solution_of(wls(rated()[TESTS[:6]], n_factors=1))
    table = solution.table
    scales = [{"-1": -1.0, **scale, "9": 9.0} for scale in table.categories.scales]
    kept = replace(table, categories=replace(table.categories, scales=tuple(scales)))
    specification = replace(solution.settings.specification, categories=kept.categories)
    found = WeightedFactors.searched(kept, specification).indices()
    assert_allclose(found["srmr":], solution.structure.indices()["srmr":], rtol=1e-4, atol=1e-9)


def test_categories_that_are_text_pass_the_check():
    wls(survey(), ordinal=RATED, n_factors=2, rotation="oblimin", seed=1).validate().assert_passed()


def test_a_pair_that_shares_no_row_is_left_out_of_the_test():
    rows = rated()
    rows.loc[::2, "x1"] = rows.loc[1::2, "x4"] = np.nan
    fit = wls(rows, THREE, TESTS)
    assert fit.fit_indices()["df"] == 23
    assert "'x1' with 'x4'" in " ".join(fit.warnings)
    assert np.isnan(fit.residual_correlations().loc["x1", "x4"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"structure": f"{THREE}; x1 ~ 1"}, "no '~ 1'"),
        ({"structure": f"{THREE}; visual ~ sex", "ordinal": True}, "covariate 'sex' cannot be"),
        ({"group": "school"}, "Groups of ordinal columns"),
        ({"structure": f"{THREE}; x1 ~~ x2", "method": "nuts"}, 'use method="wls"'),
        ({"method": "ml"}, 'fitted by method="wls"'),
        ({"ordinal": False}, "robust=True"),
        ({"robust": True}, "always robust"),
        ({"draws": 10}, 'only to method="nuts"'),
    ],
)
def test_what_least_squares_cannot_do_is_refused_with_a_way_out(options, message):
    usual = {"structure": THREE, "ordinal": TESTS, "method": "wls"}
    with pytest.raises(loadstone.InputError, match=message):
        loadstone.fit(rated(), **usual | options)


def test_robust_errors_need_the_rows():
    with pytest.raises(loadstone.InputError, match="robust=True needs the rows"):
        loadstone.fit(rated(())[TESTS].cov(), 2, method="ml", n_rows=301, robust=True)


def test_past_its_limits_a_table_is_refused_or_left_untested(monkeypatch):
    monkeypatch.setattr(limits, "SCALED_TEST", 10)
    indices = wls(rated(), THREE, TESTS).fit_indices()
    assert list(indices.index) == ["n_parameters", "srmr"]
    assert "scaled test" in indices.attrs["unavailable"]
    monkeypatch.setattr(limits, "WEIGHTED_COLUMNS", 8)
    with pytest.raises(loadstone.InputError, match="8 columns in weighted least squares"):
        wls(rated(), THREE, TESTS)


def _distorted(monkeypatch, owner, name, change):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: change(original(*arguments)))


@pytest.mark.parametrize(
    ("owner", "name", "change", "part"),
    [
        (polychoric, "_most_likely", lambda rho: 0.99 * rho, "correlations"),
        (LeastSquares, "residuals", lambda r: r + 0.02 * (np.arange(len(r)) == 13), "parameters"),
        (OrdinalEstimates, "scores", lambda both: (0.9 * both[0], both[1]), "scores"),
        (OrdinalEstimates, "scores", lambda both: (both[0], 1.1 * both[1]), "scores"),
    ],
)
@pytest.mark.parametrize("more", ["", "; x1 ~~ x4"])
def test_the_check_finds_a_planted_fault(monkeypatch, owner, name, change, part, more):
    _distorted(monkeypatch, owner, name, change)
    structure = "visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6" + more
    parts = wls(rated(), structure, TESTS, seed=1).validate().parts
    assert [label for label, verdict in parts.items() if not verdict] == [part]


def test_an_items_information_is_the_variance_of_its_score():
    fit = fitted("three")
    slope, cut = fit.loadings.loc["x2", "visual"], fit.thresholds.loc["x2", 1]
    curves = fit.information().loc["visual"]
    t = slope * curves.index.to_numpy() - cut * np.hypot(1, slope)
    exact = slope**2 * np.exp(-(t**2)) / (2 * np.pi * special.ndtr(t) * special.ndtr(-t))
    assert_allclose(curves["x2"], exact)
    assert list(curves.dropna(axis=1)) == TESTS[:3]


def test_htmt_estimates_the_factors_correlation_and_skips_scales_that_overlap():
    rng = np.random.default_rng(2)
    z = rng.multivariate_normal([0, 0], [[1, -0.6], [-0.6, 1]], 20_000)
    x = np.repeat(z, 3, axis=1) * [1, -1, 1, 1, 1, 1] + rng.standard_normal((20_000, 6))
    rows = pd.DataFrame(1 * (x > 0.7), columns=ITEMS)
    assert_allclose(
        wls(rows, {"a": ITEMS[:3], "b": ITEMS[3:]}).htmt().loc["a", "b"], 0.6, atol=0.03
    )
    assert np.isnan(fitted("freer").htmt().loc["visual", "speed"])


@pytest.mark.slow
def test_intervals_cover_and_the_test_has_its_size_with_a_constraint_and_missing_cells():
    rng = np.random.default_rng(3)
    runs = 100
    covered, p_values = [], []
    for _ in range(runs):
        table, _ = tangled(800, rng)
        fit = wls(table.mask(rng.random(table.shape) < 0.05), TANGLED, ITEMS)
        rows = fit.parameter_table().set_index(["lhs", "op", "rhs"])
        rows = rows.loc[[("y6", "~", "y4"), ("y1", "~~", "y2"), ("f", "~", "age")]]
        covered.append((rows["lower"] < [0.3, 0.25, 0.042]) & (rows["upper"] > [0.3, 0.25, 0.042]))
        p_values.append(fit.fit_indices()["scaled_p_value"])
    assert_allclose(np.mean(covered, axis=0), 0.9, atol=3 * np.sqrt(0.09 / runs))
    assert_allclose(np.mean(p_values), 0.5, atol=3 * np.sqrt(1 / 12 / runs))


@pytest.mark.slow
def test_robust_intervals_cover_heavy_tailed_rows_where_plain_ones_do_not():
    rng = np.random.default_rng(4)
    runs = 100
    covered = {False: 0, True: 0}
    for _ in range(runs):
        x = rng.standard_normal((600, 1)) + rng.standard_normal((600, 5))
        x *= np.where(rng.random((600, 1)) < 0.1, np.sqrt(5.5), np.sqrt(0.5))
        for robust in covered:
            fit = loadstone.fit(x, 1, "ppca", "ml", robust=robust)
            row = fit.summary("noise_variance").iloc[0]
            covered[robust] += (row["lower"] < 1 < row["upper"]) / runs
    assert_allclose(covered[True], 0.9, atol=3 * np.sqrt(0.09 / runs))
    assert covered[False] < 0.7
