import arviz as az
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import loadstone
from loadstone import InputError, analytic
from tests.helpers import assert_same_mean, matched, parameters, rows


@pytest.fixture(scope="module")
def bfi_ml(bfi):
    return loadstone.fit(bfi, 5, method="ml")


@pytest.fixture(params=["bfi_fit", "bfi_ml"])
def fit(request):
    return request.getfixturevalue(request.param)


def each_draw(fit):
    draws = fit.idata["posterior"].to_dataset().stack(s=("chain", "draw")).transpose("s", ...)
    values = (draws[name].data for name in ("loadings", "noise_variance", "intercept"))
    return [analytic.Parameters(*each) for each in zip(*values, strict=True)]


def test_all_of_bfi_is_fitted_from_its_observed_cells(fit, reference):
    assert fit.converged
    assert fit.estimate.log_likelihood == pytest.approx(-112815.300, abs=5e-4)
    assert_allclose(fit.parameters.noise_variance, reference["bfi"]["uniquenesses_raw"], atol=0.02)


def test_every_row_gets_a_labelled_score_that_is_wider_where_answers_are_missing(fit, bfi):
    scores = fit.scores()
    assert scores.index.equals(bfi.index)
    assert list(scores) == [f"F{j}{end}" for end in ("", "_sd") for j in range(1, 6)]
    spread, gaps = scores.filter(like="_sd").sum(axis=1), bfi.isna().sum(axis=1)
    assert spread[gaps >= 4].min() > spread[gaps == 0].max()


def test_a_row_scores_the_same_alone_in_a_batch_and_with_its_columns_reversed(fit, bfi):
    for position in (0, int(bfi.isna().any(axis=1).argmax())):
        row, expected = bfi.iloc[[position]], fit.scores().iloc[[position]]
        for new in (row, row.iloc[0], row.iloc[:, ::-1].assign(name="text"), row.to_numpy()[0]):
            assert_allclose(fit.scores(new), expected, atol=1e-12)


def test_an_absent_column_is_named(fit, bfi):
    with pytest.raises(InputError, match="lack the fitted column 'C3'"):
        fit.scores(bfi.drop(columns="C3"))
    with pytest.raises(InputError, match="the 25 fitted columns, not 24"):
        fit.scores(np.zeros((2, 24)))


def test_an_empty_row_is_kept_and_scored_as_the_prior(holzinger):
    fit = loadstone.fit(holzinger.reindex(range(302)), 3, rotation="oblimin", seed=1)
    assert_allclose(fit.scores().loc[301], [0, 0, 0, 1, 1, 1], atol=1e-12)
    assert "Every cell is empty in 1 row" in fit.warnings[0]


def test_scores_and_densities_are_equations_3_7_and_3_6_averaged_over_the_draws(
    holzinger_fit, holzinger
):
    x, draws = (
        holzinger[:4].mask(np.eye(4, 9, 1, dtype=bool) & (np.arange(4) > 1)[:, None]),
        each_draw(holzinger_fit),
    )
    for part, used in ((x[:2], draws), (x[2:], draws[::8])):
        means, covariances = map(
            np.array, zip(*(analytic.posterior(d, part) for d in used), strict=True)
        )
        variance = np.diagonal(covariances, axis1=2, axis2=3).mean(axis=0) + means.var(axis=0)
        assert_allclose(
            holzinger_fit.scores(part), np.hstack([means.mean(axis=0), np.sqrt(variance)])
        )
    densities = [analytic.log_density(each, x) for each in draws[::8]]
    assert_allclose(
        holzinger_fit.log_density(x), special.logsumexp(densities, axis=0) - np.log(500)
    )


def test_score_draws_have_the_scores_mean_and_sd(fit, bfi):
    draws, scores = fit.score_draws(bfi[:2]), fit.scores(bfi[:2]).to_numpy()
    assert list(draws["obs"]) == ["person 0", "person 1"]
    assert_same_mean(draws, scores[:, :5])
    assert_same_mean((draws - scores[:, :5]) ** 2, scores[:, 5:] ** 2)


def test_imputing_is_conditioning_and_reconstructing_is_equation_3_3(bfi_ml, bfi):
    row, theta = bfi[bfi.isna().sum(axis=1) == 3][:1], bfi_ml.parameters
    seen = row.notna().to_numpy()[0]
    exact = analytic.marginal(theta).conditional(list(np.flatnonzero(seen)), row.iloc[0, seen])
    mean, sd = (each.to_numpy()[0] for each in bfi_ml.impute(row))
    assert_allclose(mean[~seen], exact.mean)
    assert_allclose(sd[~seen] ** 2, np.diag(exact.covariance))
    assert_allclose(mean[seen], row.iloc[0, seen])
    assert not sd[seen].any()
    z, (mean, sd) = analytic.posterior(theta, row), bfi_ml.reconstruct(row)
    assert_allclose(mean, theta.intercept + z.mean @ theta.loadings.T)
    assert_allclose(sd.iloc[0] ** 2, np.diag(theta.loadings @ z.covariance[0] @ theta.loadings.T))


@pytest.mark.parametrize(("model", "method"), [("fa", "nuts"), ("ppca", "nuts"), ("fa", "ml")])
def test_ninety_percent_intervals_of_imputed_cells_cover_ninety_percent(model, method):
    n = 3000
    truth = rows(parameters(0, p=8, ppca=model == "ppca"), n)
    hidden = np.arange(8) == np.random.default_rng(1).integers(8, size=(n, 1))
    mean, sd = loadstone.fit(np.where(hidden, np.nan, truth), 2, model, method, seed=1).impute()
    covered = (np.abs(mean - truth) < stats.norm.ppf(0.95) * sd).to_numpy()[hidden]
    assert abs(covered.mean() - 0.9) < 3.3 * np.sqrt(0.9 * 0.1 / n)


def test_oblimin_with_missing_cells_matches_lavaan(bfi_ml, reference):
    fit, expected = bfi_ml.rotate("oblimin"), reference["bfi"]["oblimin_raw"]
    order = matched(fit.standardized_loadings, expected["loadings"])
    assert_allclose(fit.standardized_loadings @ order, expected["loadings"], atol=1e-4)
    correlations = order.T @ fit.factor_correlation.to_numpy() @ order
    assert_allclose(correlations, expected["factor_correlations"], atol=1e-4)


def test_rotated_scores_match_factanal(case):
    (x, expected), n = case, len(case[0])
    fit = loadstone.fit(x, expected["q"], method="ml")
    for name, rotation in {
        "unrotated": "none",
        "varimax_kaiser": "varimax",
        "oblimin_raw": "oblimin",
    }.items():
        ours = fit.rotate(rotation).scores(x[:5]).iloc[:, : expected["q"]] * np.sqrt((n - 1) / n)
        assert_allclose(ours, expected["fa"]["regression_scores_first5"][name], atol=1e-4)


@pytest.mark.parametrize("rotation", ["none", "quartimax", "promax", "oblimin"])
def test_a_rotation_changes_nothing_that_can_be_observed_and_can_be_undone(fit, bfi, rotation):
    turned = fit.rotate(rotation)
    assert turned.converged
    assert_allclose(turned.communalities, fit.communalities)
    assert_allclose(turned.variance_explained.sum(), fit.communalities.mean())
    assert_allclose(turned.residual_correlations(), fit.residual_correlations(), atol=1e-12)
    assert_allclose(turned.reconstruct(bfi[:20]).mean, fit.reconstruct(bfi[:20]).mean)
    assert_allclose(turned.log_density(bfi[:20]), fit.log_density(bfi[:20]))
    assert_allclose(turned.rotate("varimax").loadings, fit.loadings, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("rotation", ["promax", "oblimin"])
def test_factor_correlations_have_intervals_around_rs_values(holzinger_fit, reference, rotation):
    fit = holzinger_fit.rotate(rotation)
    summary = fit.summary("factor_correlation")
    expected = reference["holzinger"]["fa"]["rotations"][rotation.replace("min", "min_raw")]
    pairs = np.array(expected["factor_correlations"])[np.triu_indices(3, 1)]
    assert (np.abs(summary["mean"] - pairs) < summary["sd"] / 2).all()
    assert summary["sd"].between(0.04, 0.1).all()
    fit.validate().assert_passed()


def test_a_target_sets_order_and_sign_and_is_matched_by_name(fit):
    target = fit.standardized_loadings.iloc[::-1, ::-1] * [1, -1, 1, 1, -1]
    turned = fit.rotate("target", target=target).standardized_loadings
    assert_allclose(turned, target.iloc[::-1], atol=1e-6)


def test_fit_indices_match_lavaan_and_psych(case):
    x, expected = case
    ours, lavaan = (
        loadstone.fit(x, expected["q"], method="ml").fit_indices(),
        expected["fa"]["fit_lavaan"],
    )
    theirs = {
        **{name: lavaan[name] for name in ("df", "rmsea", "tli", "cfi", "aic", "bic")},
        "chi_square": lavaan["chisq"],
        "p_value": lavaan["pvalue"],
        "rmsea_lower": lavaan["rmsea.ci.lower"],
        "rmsea_upper": lavaan["rmsea.ci.upper"],
        "corrected_chi_square": expected["fa"]["test_bartlett_corrected"]["chi_square"],
        "kmo": expected["kmo"],
        "bartlett_chi_square": expected["bartlett"]["chi_square"],
    }
    assert_allclose(ours[list(theirs)], list(theirs.values()), atol=1e-5)


def test_chi_square_with_missing_cells_matches_lavaan(bfi_ml, reference):
    assert bfi_ml.fit_indices()["chi_square"] == pytest.approx(
        reference["bfi"]["chi_square"], abs=1e-4
    )


def test_residuals_are_observed_less_implied_correlations(holzinger, reference):
    loadings = np.array(reference["holzinger"]["fa"]["loadings_unrotated_std"])
    expected = (holzinger.corr() - loadings @ loadings.T) * (1 - np.eye(9))
    assert_allclose(
        loadstone.fit(holzinger, 3, method="ml").residual_correlations(), expected, atol=1e-5
    )


@pytest.mark.slow
@pytest.mark.parametrize("missing", [0, 0.1])
def test_the_predictive_check_points_at_a_pair_that_the_model_misses(missing):
    x = pd.DataFrame(rows(analytic.Parameters(np.ones(10), 1), 600, missing))
    assert loadstone.fit(x, 1, seed=1).predictive_check().p_value > 0.01
    x[[2, 7]] += 1.5 * np.random.default_rng(5).standard_normal((600, 1))
    check = loadstone.fit(x, 1, seed=1).predictive_check()
    assert check.p_value < 0.01
    assert check.pairs.index[0] == (2, 7)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["ml", "nuts"])
def test_the_predictive_check_sees_a_weak_factor_beside_a_strong_one(method):
    truth = analytic.Parameters(np.column_stack([np.ones(20), np.resize([0.2, -0.2], 20)]), 0.36)
    x = rows(truth, 400)
    assert loadstone.fit(x, 1, method=method, seed=1).predictive_check().p_value < 0.01
    assert loadstone.fit(x, 2, method=method, seed=1).predictive_check().p_value > 0.01


def test_loo_works_on_each_rows_marginal_likelihood_in_the_datas_units(holzinger):
    x = 10 * holzinger.mask(holzinger > 8).set_axis(["same label"] * 301)
    fits = {name: loadstone.fit(x, 3, name, seed=1) for name in ("fa", "ppca")}
    trees = {name: fit.add_log_likelihood() for name, fit in fits.items()}
    assert_allclose(
        trees["fa"]["log_likelihood"]["x"][0, 0], analytic.log_density(each_draw(fits["fa"])[0], x)
    )
    assert az.compare(trees).index[0] == "fa"
    # LOO falls short of the maximum by about the number of parameters.
    assert fits["fa"].estimate.log_likelihood - az.loo(trees["fa"]).elpd == pytest.approx(42, abs=8)


@pytest.mark.slow
@pytest.mark.parametrize(
    "plot", ["plot_trace", "plot_rank", "plot_forest", "plot_energy", "plot_ppc_dist"]
)
def test_arviz_plots_the_fit_directly(holzinger, plot):
    fit = loadstone.fit(holzinger.iloc[:, :6].mask(holzinger > 8), 2, rotation="oblimin", seed=1)
    chosen = (
        {}
        if plot in ("plot_energy", "plot_ppc_dist")
        else {"var_names": ["loadings", "factor_correlation"]}
    )
    figure = getattr(az, plot)(fit.add_posterior_predictive(), **chosen).viz["figure"].item()
    assert any(axis.has_data() for axis in figure.axes)


def test_the_summary_agrees_with_arvizs(holzinger_fit):
    ours, theirs = (
        holzinger_fit.summary(),
        az.summary(holzinger_fit.idata, ci_prob=0.9, round_to="none"),
    )
    columns = {
        "mean": "mean",
        "sd": "sd",
        "lower": "eti90_lb",
        "upper": "eti90_ub",
        "r_hat": "r_hat",
    }
    assert_allclose(ours[list(columns)], theirs.loc[ours.index, list(columns.values())], rtol=1e-3)


def test_what_needs_draws_says_so(bfi_ml):
    assert bfi_ml.model is None
    assert list(bfi_ml.summary()) == ["estimate", "se", "lower", "upper"]
    with pytest.raises(InputError, match='method="nuts"'):
        bfi_ml.add_log_likelihood()


def test_there_is_no_chi_square_where_the_table_determines_no_full_covariance(holzinger):
    forms = holzinger.copy()
    forms.iloc[:150, 0] = forms.iloc[150:, 8] = np.nan
    fit = loadstone.fit(forms, 3, method="ml")
    assert "chi_square" not in fit.fit_indices()
    assert fit.residual_correlations().isna().sum().sum() == 2
    assert ("x1", "x9") not in fit.predictive_check(5).pairs.index.tolist()
    with_total = holzinger.assign(total=holzinger.sum(axis=1)).mask(np.eye(301, 10, dtype=bool))
    assert "chi_square" not in loadstone.fit(with_total, 3, method="ml").fit_indices()
