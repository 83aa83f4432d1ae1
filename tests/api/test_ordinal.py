"""Fits of ordinal columns: their answers, their checks, and hard input."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import loadstone
from loadstone import InputError, analytic, models
from loadstone.cli import main
from tests.helpers import RATED, ROOT, assert_same_mean, survey

TRAITS = {"mood": ["calm", "often", "agrees", "age"], "order": ["tidy", "plans", "votes", "age"]}


@pytest.fixture(scope="module")
def verdict(ordinal_fit):
    return ordinal_fit.validate()


def test_it_converges_and_passes_every_check(ordinal_fit, verdict):
    assert ordinal_fit.warnings == []
    verdict.assert_passed()
    assert list(verdict.parts) == ["parameters", "z given y", "scores", "model"]
    judged = set(verdict.checks.loc["parameters"].index)
    assert judged >= {"loadings", "thresholds", "noise_variance", "spread of intercept"}


def test_spoiled_draws_fail_the_parts_that_look_at_them(ordinal_fit):
    fit = ordinal_fit.relabel()
    posterior = fit.idata["posterior"]
    posterior["checked_z"] = 1.1 * posterior["checked_z"]
    posterior["standardized_loadings"] = 1.001 * posterior["standardized_loadings"]
    statuses = [part.status for part in fit.validate().parts.values()]
    assert statuses == ["pass", "fail", "fail", "fail"]
    posterior["thresholds"] = -posterior["thresholds"]
    assert "outside the bounds" in fit.validate().findings[0]


@pytest.mark.parametrize(
    ("name", "spoil"),
    [("loadings", lambda values: 1.05 * values), ("thresholds", lambda values: values + 0.02)],
)
def test_spoiled_parameters_fail(ordinal_fit, name, spoil):
    draws = ordinal_fit.idata["posterior"].to_dataset().isel(draw=slice(None, None, 5))
    spoiled = draws.assign({name: spoil(draws[name])})
    assert loadstone.validate_parameters(spoiled, survey(), ordinal=RATED).status == "fail"


def test_thresholds_give_the_observed_shares(ordinal_fit):
    thresholds = ordinal_fit.thresholds
    assert list(thresholds.index) == RATED
    assert thresholds.notna().sum(axis=1).tolist() == [4, 2, 1, 4, 2, 1]
    shares = survey()["often"].value_counts(normalize=True, sort=False).cumsum()
    assert_allclose(stats.norm.cdf(thresholds.loc["often", [1, 2]]), shares[:2], atol=0.02)
    assert "thresholds[often: never|sometimes]" in ordinal_fit.summary().index


def test_no_array_grows_with_draws_times_rows(ordinal_fit):
    posterior = ordinal_fit.idata["posterior"]
    assert "obs" not in posterior.dims
    assert posterior.sizes["checked_row"] == 50


def test_a_rows_scores_do_not_depend_on_the_other_rows_or_on_how_it_is_written(ordinal_fit):
    new = survey().iloc[[7, 3], ::-1].astype({"often": object})
    assert_frame_equal(ordinal_fit.scores(new), ordinal_fit.scores().iloc[[7, 3]], atol=1e-9)
    empty = pd.DataFrame(np.nan, [0], new.columns)
    assert ordinal_fit.scores(empty).to_numpy().tolist() == [[0, 0, 1, 1]]


def test_missing_cells_get_probabilities_whose_mean_is_the_imputed_value(ordinal_fit):
    table = ordinal_fit.category_probabilities()
    assert len(table) == survey()[RATED].isna().sum().sum()
    assert_allclose(table.sum(axis=1), 1)
    calm = table.xs("calm", level="feature")[list("12345")]
    assert_allclose(
        calm @ np.arange(1, 6), ordinal_fit.impute().mean["calm"][calm.index], atol=0.01
    )
    assert_allclose(
        table.xs("often", level="feature")[["never", "sometimes", "always"]].sum(axis=1), 1
    )


def test_the_log_likelihood_is_each_draws_integral_and_serves_loo(ordinal_fit):
    idata = ordinal_fit.relabel().add_log_likelihood()
    posterior = idata["posterior"].isel(chain=1, draw=7)
    responses = analytic.Parameters(
        posterior["loadings"].to_pandas(), posterior["noise_variance"], posterior["intercept"]
    )
    thresholds = ordinal_fit.thresholds.reindex(survey().columns).to_numpy(copy=True)
    thresholds[~np.isnan(thresholds)] = posterior["thresholds"]
    exact = analytic.Probit(responses, thresholds, ordinal_fit.settings["ordinal"]).posterior(
        survey()
    )
    assert_allclose(idata["log_likelihood"]["x"][1, 7], exact.log_likelihood, atol=0.02)
    # A well-determined model has about as many effective parameters as it has free ones: 29.
    assert 24 < az.loo(idata).p < 34


def test_the_predictive_check_passes_the_right_model_and_simulates_categories(ordinal_fit):
    assert ordinal_fit.predictive_check(100).p_value > 0.05
    assert ordinal_fit.residual_correlations().abs().max(axis=None) < 2 / np.sqrt(150)
    fit = ordinal_fit.relabel()
    fit.add_prior_predictive(5)
    fit.add_log_prior()
    idata = fit.add_posterior_predictive(2)
    for group in ("prior_predictive", "posterior_predictive"):
        assert set(np.unique(idata[group]["x"].sel(feature="calm"))) == {1, 2, 3, 4, 5}
    assert set(idata["log_prior"]) == {"loadings", "thresholds", "noise_variance", "intercept"}


def test_reliability_is_that_of_the_sum_of_the_categories(ordinal_fit):
    table = ordinal_fit.reliability()
    model = ordinal_fit.parameters
    theta = model.responses
    rng = np.random.default_rng(0)
    z = rng.standard_normal((40_000, 2))
    sd = np.sqrt(np.diag(analytic.marginal(theta).covariance))
    factor = next(j for j, columns in enumerate(table["columns"]) if "calm" in columns)
    used = survey().columns.isin(table["columns"].iloc[factor])

    def total(kept):  # Another answer from the same people, in which these factors stay the same.
        own = np.where(kept, z, rng.standard_normal(z.shape))
        x = own @ theta.loadings.T + rng.normal(0, theta.noise_variance**0.5, (len(z), 7))
        codes = np.sum((x / sd)[..., None] > model.thresholds, axis=2)
        return np.where(np.isnan(model.thresholds[:, 0]), x, codes)[:, used].sum(axis=1)

    found = table.iloc[factor]
    for name, kept in {"omega": True, "factor_share": np.arange(2) == factor}.items():
        retest = np.corrcoef(total(kept), total(kept))[0, 1]
        assert found[f"{name}_lower"] < retest < found[f"{name}_upper"]
    scores = ordinal_fit.scores().iloc[:, factor]
    assert found["determinacy_lower"] < scores.std() < found["determinacy_upper"]


def test_it_saves_whole_and_follows_a_rotation_and_new_names(ordinal_fit, tmp_path):
    fit = ordinal_fit.rotate("oblimin").relabel({"F1": "mood"}, flip="F2")
    fit.save(tmp_path / "fit.nc")
    loaded = loadstone.load(tmp_path / "fit.nc")
    assert loaded.settings == fit.settings
    assert loaded.idata.identical(fit.idata)
    assert_frame_equal(loaded.scores(survey()[:3]), fit.scores()[:3], atol=1e-9)
    assert "thresholds" in loaded.model


@pytest.mark.slow
def test_a_fit_in_another_rotation_and_with_new_names_passes_its_checks(ordinal_fit):
    ordinal_fit.rotate("oblimin").relabel({"F1": "mood"}, flip="F2").validate().assert_passed()


@pytest.mark.slow
def test_a_structure_with_every_draw_of_z_passes_its_checks():
    table = survey().assign(note="text")
    fit = loadstone.fit(table, structure=TRAITS, ordinal=RATED, marginalize=False, seed=1)
    assert fit.idata["posterior"]["z"].shape == (4, 1000, 150, 2)
    assert (fit.loadings.loc[["tidy", "plans", "votes"], "mood"] == 0).all()
    verdict = fit.validate()
    verdict.assert_passed()
    assert ("parameters", "factor_correlation") in verdict.checks.index


@pytest.mark.slow
def test_hard_columns_get_a_sound_fit_and_are_named():
    rng = np.random.default_rng(0)
    z = rng.standard_normal(200)
    table = pd.DataFrame(
        {name: np.digitize(2 * z + rng.standard_normal(200), [-2, 0, 2]) + 1 for name in "abcdef"}
    )
    table["a"] = table["a"].replace(3, 2)
    table["b"] = pd.Categorical(table["b"], range(1, 6), ordered=True)
    table["one"] = np.arange(200) == z.argsort()[150]
    table["split"] = z > 0
    table["all"] = True
    with pytest.raises(InputError, match="column 'all' is constant"):
        loadstone.fit(table, 1, ordinal=True)
    fit = loadstone.fit(table, 1, ordinal=True, drop_unusable=True, seed=1)
    fit.validate().assert_passed()
    said = " ".join(fit.warnings)
    assert "No row has '5' in 'b'" in said
    assert "No row has '3' in 'a'" in said
    assert "column 'split' almost perfectly" in said
    assert fit.left_out == {"all": "is constant"}
    with pytest.raises(InputError, match="Column 'a' holds 3, which is not among its categories"):
        fit.scores(table[:1].assign(a=3))
    assert np.isfinite(fit.scores(table[:1].assign(b=5))).all(axis=None)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"ordinal": True}, "Column 'age' has 14. different values, too many"),
        ({}, {"ordinal": ["nope"]}, "ordinal lists 'nope', which is not among"),
        ({}, {"ordinal": "calm"}, "True or a list of columns"),
        ({}, {"ordinal": False}, "'often' is not numeric, but holds ordered categories"),
        ({}, {"method": "ml"}, 'fitted by method="wls"'),
        ({}, {"sampler": "numpyro"}, "with nutpie"),
        ({}, {"model": "ppca"}, "no units for PPCA"),
        ({}, {"n_rows": 100}, "needs the rows in memory"),
        ({}, {"priors": {"noise_variance": pm.HalfNormal.dist()}}, "only 'loadings'"),
        ({"often": lambda t: t["often"].cat.as_unordered()}, {}, "'often' have no order"),
        ({"often": lambda t: t["often"].astype(str)}, {}, "'often' is not numeric"),
        ({"plans": lambda t: pd.Categorical(t["plans"], [2, 1, 0], True)}, {}, "do not rise"),
        ({"twice": lambda t: 2 * t["age"]}, {}, "'twice' duplicates column 'age'"),
    ],
)
def test_what_it_cannot_fit_is_refused_with_its_cause(change, options, message):
    with pytest.raises(InputError, match=message):
        loadstone.fit(survey().assign(**change), 2, **{"ordinal": RATED} | options)


@pytest.mark.parametrize(("shape", "q"), [((50_001, 20), 1), ((20_000, 20), 3)])
def test_past_the_size_limit_it_refuses_at_once(shape, q):
    with pytest.raises(InputError, match=r"The limit is .* fit a sample of the rows"):
        loadstone.fit(np.random.default_rng(0).integers(2, size=shape), q, ordinal=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.estimate, "no maximum-likelihood solution"),
        (lambda fit: fit.score_draws(), "marginalize=False"),
        (lambda fit: fit.validate(survey()), "leave out new"),
        (lambda fit: loadstone.validate(fit.idata), "does not hold for ordinal"),
        (lambda fit: loadstone.validate_parameters(fit.idata, fit.impute().mean), "Give ordinal"),
        (lambda fit: fit.scores(survey().assign(often="daily")), "'often' holds daily, which"),
        (lambda fit: fit.scores(survey().assign(often=1)), "'often' holds 1, which"),
    ],
)
def test_what_a_fit_cannot_give_is_said(ordinal_fit, call, message):
    with pytest.raises(InputError, match=message):
        call(ordinal_fit)


def test_a_gaussian_fit_of_few_values_mentions_the_option_once(holzinger_fit):
    fit = loadstone.fit(survey().drop(columns="often"), 1, method="ml")
    (said,) = [each for each in fit.warnings if "ordinal" in each]
    assert "3 columns with two to four values ('agrees', 'plans', 'votes')" in said
    assert holzinger_fit.warnings == []
    with pytest.raises(InputError, match="fit with ordinal=True"):
        _ = fit.thresholds


@pytest.mark.slow
def test_the_generative_model_in_a_users_own_has_the_same_posterior(ordinal_fit):
    with pm.Model():
        models.factor_analysis(survey(), 2, ordinal=RATED)
        idata = loadstone.sample(seed=1)
    loadstone.validate_parameters(idata, survey(), ordinal=RATED).assert_passed()
    for name in ("thresholds", "intercept"):
        ours = ordinal_fit.idata["posterior"][name]
        moving = ours.std(("chain", "draw")).data > 0
        assert_same_mean(idata["posterior"][name].data[..., moving], ours.data[..., moving])


@pytest.mark.slow
def test_a_users_prior_of_the_loadings_passes_its_checks():
    priors = {"loadings": pm.HalfNormal.dist(1)}
    fit = loadstone.fit(survey()[RATED[:3]], 1, ordinal=True, priors=priors, seed=1)
    verdict = fit.validate()
    verdict.assert_passed()
    assert verdict.unchecked == ()


@pytest.mark.slow
def test_neuroticism_has_the_exact_loadings(bfi, ordinal_reference):
    expected = ordinal_reference["bfi_N1_to_N5"]
    fit = loadstone.fit(bfi.filter(like="N"), 1, ordinal=True, seed=1)
    assert_allclose(fit.standardized_loadings["F1"], expected["standardized_loadings"], atol=0.01)
    assert_allclose(fit.thresholds, expected["thresholds"], atol=0.01)
    assert_allclose(fit.scores()["F1"][:5], expected["first_five_rows"]["z_mean"], atol=0.01)


@pytest.mark.slow
@pytest.mark.study
def test_the_senate_converges_to_the_reference_ideal_points(ordinal_reference):
    votes = pd.read_csv(ROOT / "data/senate109.csv").drop(columns=["name", "party", "state"])
    fit = loadstone.fit(votes, 1, ordinal=True, drop_unusable=True, seed=1)
    expected = ordinal_reference["senate109"]["ideal_points"]
    assert abs(np.corrcoef(fit.scores()["F1"], expected)[0, 1]) > 0.995
    # 544 columns' priors must leave the location and the size of z to its own: N(0, 1) in 101 rows.
    assert abs(fit.scores()["F1"].mean()) < 2 / np.sqrt(101)
    assert abs(fit.scores()["F1"].std() - 1) < 2 / np.sqrt(2 * 101)


def test_the_category_curves_add_up_to_one_and_average_to_each_categorys_share(ordinal_fit):
    panels = loadstone.plots.category_curves(ordinal_fit).axes
    assert [panel.get_title() for panel in panels] == RATED
    for panel in panels:
        z = panel.lines[0].get_xdata()
        curves = np.array([line.get_ydata() for line in panel.lines])
        assert_allclose(curves.sum(axis=0), 1)
        shares = np.average(curves, axis=1, weights=stats.norm.pdf(z))
        thresholds = ordinal_fit.thresholds.loc[panel.get_title()].dropna()
        beyond_the_axis = 2 * stats.norm.sf(z[-1])
        assert_allclose(shares.cumsum()[:-1], stats.norm.cdf(thresholds), atol=beyond_the_axis)
    assert [text.get_text() for text in panels[1].texts] == ["never", "sometimes", "always"]


def test_the_command_sends_categories_that_are_text_to_python(ordinal_fit, tmp_path, capsys):
    ordinal_fit.save(tmp_path / "fit.nc")
    survey().to_csv(tmp_path / "new.csv")
    assert main(["score", str(tmp_path / "fit.nc"), str(tmp_path / "new.csv")]) == 2
    assert "categories are text" in capsys.readouterr().err
