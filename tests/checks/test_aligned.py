"""Draws of factor models: aligned ones, and ones of a model that a judge does not cover."""

from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import loadstone
from benchmarks import any_model, tables
from benchmarks import known_posteriors as known
from loadstone import InputError, analytic, models, validate_posterior
from loadstone.checks.posterior import verdict as verdicts
from loadstone.judges.sources import groups_of
from tests.checks.gibbs import PRIORS, gibbs

KINDS = [kind for kind in known.FACTOR_MODELS if kind != "Counts"]
X = tables.two_clusters(80)[:, 1:7] - 5
COVARIATE, OUTCOME = X[:, :2].T / 2 + np.random.default_rng(0).standard_normal((2, 80))


def as_dataset(draws):
    return groups_of(draws)["posterior"]


@cache
def folded(kind):
    draws = known.of_factor_model(kind, np.random.default_rng(0))
    return any_model.judge_of(known.factor_model(kind)), draws


@pytest.mark.parametrize("kind", KINDS)
def test_exact_draws_pass_once_folded_but_would_fail_if_that_were_ignored(kind, monkeypatch):
    judge, draws = folded(kind)
    judge(draws).assert_passed()
    monkeypatch.setattr(verdicts, "folds_of", lambda _: [])
    assert judge(draws).parts["loadings"].status == "fail"


def test_no_rotation_of_any_draw_changes_the_verdict():
    judge, draws = folded("Student-t noise")
    turns = stats.ortho_group.rvs(2, 4000, random_state=0).reshape(*known.SHAPE, 2, 2)
    turns[-1, -50:] = np.eye(2)  # The last draw of the pilot chooses the axes that are named.
    turned = draws | {name: draws[name] @ turns for name in ("loadings", "z")}
    assert_allclose(judge(turned).evidence["score"], judge(draws).evidence["score"], atol=0.02)


def test_a_variable_that_was_not_turned_with_the_others_fails():
    judge, draws = folded("Relevance determination")
    assert judge(draws | {"scale": draws["scale"][..., ::-1]}).status == "fail"


def test_draws_folded_by_a_symmetry_that_the_model_lacks_fail():
    rng = np.random.default_rng(0)
    with pm.Model(coords={"item": range(6), "factor": ["F1"]}):
        pm.Normal("loadings", 0.2, dims=("item", "factor"))
        loadings = rng.normal(0.2, 1, (*known.SHAPE, 6, 1))
        validate_posterior({"loadings": loadings}).assert_passed()
        signs = np.sign(loadings[:, :, :1])
        assert validate_posterior({"loadings": signs * loadings}).status == "fail"


@pytest.fixture(scope="module")
def regression():
    with pm.Model(coords={"factor": ["F1", "F2"]}) as model:
        z_mean = COVARIATE[:, None] * pm.Normal("effects", dims="factor")
        models.factor_analysis(X, 2, marginalize=True, z_mean=z_mean)
        mean, covariance = models.z_given_x()
        slopes = pm.Normal("slopes", dims="factor")
        pm.Deterministic("doubled", 2 * slopes, dims="factor")
        pm.Deterministic("first", slopes[0])
        pm.Normal("y", mean @ slopes, pt.sqrt(1 + covariance @ slopes @ slopes), observed=OUTCOME)
    with pytest.warns(UserWarning, match="'first'"):
        return any_model.judge_of(model), loadstone.sample(model, draws=500, seed=1)


def changed(idata, name, factor):
    posterior = idata["posterior"].to_dataset()
    return posterior.assign({name: factor * posterior[name]})


def test_an_outcome_and_a_covariate_pass_and_loadings_3_percent_too_large_fail(regression):
    judge, idata = regression
    verdict = judge(idata)
    verdict.assert_passed()
    assert verdict.unchecked == ("first",)
    assert judge(changed(idata, "loadings", 1.03)).parts["loadings"].status == "fail"
    assert "deterministic doubled" in judge(changed(idata, "doubled", 1.001)).findings[0]


@pytest.mark.slow
def test_an_oblique_rotation_is_undone_whichever_way_each_variable_turned(regression):
    judge, idata = regression
    names = {"like_loadings": ["slopes", "doubled"], "like_z": ["effects"]}
    oblique = loadstone.align(idata, "oblimin", **names)
    assert oblique["posterior"]["factor_correlation"].mean() > 0.3
    before, after = judge(idata), judge(oblique)
    after.assert_passed()
    unturned = before.evidence["variable"] == "noise_variance"
    assert_allclose(*(each.evidence["score"][0, unturned] for each in (before, after)), atol=1e-6)
    assert judge(changed(oblique, "factor_correlation", 0.8)).status == "fail"


def test_a_rotation_that_the_model_does_not_allow_is_inconclusive():
    judge, draws = folded("Relevance determination")
    verdict = judge(as_dataset(draws).assign_attrs(rotation="varimax"))
    assert verdict.status == "inconclusive"
    assert "a rotation changes this model's density" in verdict.findings[0]


def test_the_check_knows_what_align_rotated_and_takes_draws_left_as_sampled():
    judge, draws = folded("Relevance determination")
    as_sampled = as_dataset(draws).assign_attrs(rotation="as_sampled")
    judge(as_sampled).assert_passed()
    with pytest.warns(UserWarning, match="was not aligned"):
        rotated = loadstone.align(as_sampled, "varimax")
    assert "a rotation changes this model's density" in judge(rotated).findings[0]


def two_blocks():
    first = models.factor_analysis(X[:, :3], 1, name="a")
    effect = pm.Normal("effect", shape=(1, 1))
    models.factor_analysis(X[:, 3:], 1, name="b", marginalize=True, z_mean=first["a::z"] @ effect)


def counts():
    known.factor_model("Counts", known.factor_table("Counts", np.random.default_rng(0)))


LISTED = {"a": [0, 1, 2], "b": [3, 4, 5]}
SAMPLED = {
    "effect": two_blocks,
    "loadings": counts,
    "loadings_free": lambda: models.factor_analysis(X, structure=LISTED, marginalize=True),
    "z": lambda: models.factor_analysis(tables.few_ratings(), 1, ordinal=True),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "loadings",
        "loadings_free",
        *(pytest.param(k, marks=pytest.mark.study) for k in ("effect", "z")),
    ],
)
def test_what_sample_returns_passes_and_fails_once_spoiled(name):
    with pm.Model() as model:
        SAMPLED[name]()
    idata = loadstone.sample(model, draws=500, seed=1)
    judge = any_model.judge_of(model)
    judge(idata).assert_passed()
    spoiled = changed(idata, name, 1.1)[[each.name for each in model.free_RVs]]
    assert judge(spoiled).parts[name].status == "fail"


@pytest.fixture(scope="module")
def probit_draws():
    return known.albert_chib(np.random.default_rng(0))


def test_a_right_albert_chib_sampler_passes_and_one_with_a_slip_fails(probit_draws):
    validate_posterior(probit_draws, known.probit()).assert_passed()
    slipped = known.albert_chib(np.random.default_rng(0), prior_precision=2)
    assert validate_posterior(slipped, known.probit()).parts["loadings"].status == "fail"


def assert_sent_elsewhere(verdict, sign):
    assert verdict.status == "inconclusive"
    assert sign in verdict.findings[0]
    assert "validate_posterior" in verdict.findings[0]


def test_the_other_judges_do_not_fail_it_however_it_is_handed_to_them(probit_draws):
    x = known.ANSWERS
    priors = {"loadings": pm.Normal.dist()}
    with pytest.raises(InputError, match="validate_posterior"):
        loadstone.validate_parameters(probit_draws, x, priors=priors)

    draws = probit_draws | {"noise_variance": np.ones_like(probit_draws["intercept"])}
    assert_sent_elsewhere(loadstone.validate(draws, x), "probit")
    fixed = xr.Dataset({"noise_variance": ("item", np.ones(6))}).merge(as_dataset(probit_draws))
    assert_sent_elsewhere(loadstone.validate_parameters(fixed, x, priors=priors), "probit")
    with pytest.raises(InputError, match="validate_posterior"):
        loadstone.validate_parameters(draws, x, priors=priors, ordinal=True)

    draws["thresholds"] = -draws["intercept"] / np.hypot(1, draws["loadings"][..., 0])
    verdict = loadstone.validate_parameters(draws, x, priors=priors, ordinal=True)
    assert_sent_elsewhere(verdict, "thresholds")


def test_right_draws_of_autoregressive_factors_are_not_failed():
    """With the parameters known, z given x is one Gaussian over all rows."""
    rng = np.random.default_rng(0)
    theta = analytic.Parameters(np.full((6, 1), 0.6), 1.0)
    steps = np.eye(80) - 0.8 * np.eye(80, k=-1)
    covariance = np.linalg.inv(steps.T @ steps + 6 * 0.36 * np.eye(80))
    z = rng.multivariate_normal(covariance @ X.sum(axis=1) * 0.6, covariance, known.SHAPE)
    with pm.Model():
        factor = pm.AR("z", [0.8], init_dist=pm.Normal.dist(), shape=80)
        pm.Normal("x", 0.6 * factor[:, None], 1, observed=X)
        validate_posterior({"z": z}).assert_passed()

    with_its_unknown = {"z": z, "rho": rng.normal(0.8, 1e-6, known.SHAPE)}
    assert_sent_elsewhere(loadstone.validate(with_its_unknown, X, theta), "'rho'")
    # Nothing in z alone tells of another model, so this failure can only say what it assumed.
    alone = loadstone.validate({"z": z}, X, theta)
    assert "assumes that each row has its own independent normal z" in alone.findings[-1]


def test_a_failure_names_its_model_and_stands_beside_a_variable_that_restates_the_noise():
    draws = gibbs(X, 0, draws=500)
    wrong = draws | {"intercept": draws["intercept"] + 0.1, "tau": 1 / draws["noise_variance"]}
    verdict = loadstone.validate_parameters(wrong, X, priors=PRIORS)
    assert verdict.status == "fail"
    assert "assumes that the model is factor analysis" in verdict.findings[-1]
    assert "the priors given for 'loadings'" in verdict.findings[-1]


@pytest.mark.slow
def test_a_structural_block_passes_and_fails_once_spoiled(holzinger):
    text = "visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6; textual ~ visual"
    model = models.factor_analysis(holzinger.loc[:, "x1":"x6"], structure=text, marginalize=True)
    idata = loadstone.sample(model, draws=500, seed=1)
    judge = any_model.judge_of(model)
    judge(idata).assert_passed()
    free = [each.name for each in model.free_RVs]
    assert judge(changed(idata, free[0], 1.03)[free]).status == "fail"
