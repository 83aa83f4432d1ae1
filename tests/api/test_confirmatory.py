"""The posterior of a confirmatory model, by `fit` and inside a user's model."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import loadstone
from loadstone import InputError, models
from loadstone.core.specification import Specification
from loadstone.core.structure import Structure
from loadstone.inference.posterior.standardized import standard_prior_draws
from tests.helpers import ABILITIES, assert_same_mean


def test_it_converges_near_lavaans_estimate_and_passes_every_check(confirmatory_fit, lavaan):
    expected = lavaan["holzinger_swineford"]
    assert confirmatory_fit.converged
    assert confirmatory_fit.warnings == []
    gap = confirmatory_fit.standardized_loadings - np.array(expected["standardized_loadings"])
    assert (gap.abs() <= np.array(expected["standardized_loadings_se"]) / 2).all(axis=None)
    verdict = confirmatory_fit.validate()
    verdict.assert_passed()
    assert ("parameters", "spread of factor_correlation") in verdict.checks.index
    assert list(verdict.parts) == ["parameters", "density", "scores", "3.6", "3.7"]


def _widened(values):
    return values + 0.1 * (values - values.mean(("chain", "draw")))


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("factor_correlation", lambda values: 1.03 * values),
        ("factor_correlation", _widened),
        ("loadings", lambda values: 1.01 * values),
        ("loadings", _widened),
        ("loadings", lambda values: values + 1e-3),
    ],
)
def test_spoiled_draws_fail(confirmatory_fit, holzinger, name, spoil):
    draws = confirmatory_fit.idata["posterior"].to_dataset()
    assert loadstone.validate_parameters(draws, holzinger, structure=ABILITIES).passed
    spoiled = draws.assign({name: spoil(draws[name])})
    assert loadstone.validate_parameters(spoiled, holzinger, structure=ABILITIES).status == "fail"


@pytest.mark.slow
def test_missing_cells_a_matrix_and_a_cross_loading_pass_their_checks(holzinger):
    structure = ABILITIES | {"visual": ["x9", "x1", "x2", "x3"]}
    gaps = holzinger.mask(np.random.default_rng(0).random(holzinger.shape) < 0.1)
    fit = loadstone.fit(gaps.assign(x9=-gaps["x9"]), structure=structure, seed=1)
    assert fit.converged
    assert fit.loadings.loc["x9", "visual"] > 0 > fit.loadings.loc["x1", "visual"]
    fit.relabel(flip="speed", order=["speed", "visual", "textual"]).validate().assert_passed()
    loadstone.fit(
        holzinger.cov(), structure=structure, n_rows=301, seed=1
    ).validate().assert_passed()


def test_arviz_compares_it_with_an_exploratory_fit(confirmatory_fit, holzinger_fit):
    fits = {"confirmatory": confirmatory_fit.relabel(), "exploratory": holzinger_fit.relabel()}
    table = az.compare({name: fit.add_log_likelihood() for name, fit in fits.items()})
    assert table.index[0] == "exploratory"


def test_it_saves_with_its_structure_and_its_priors(confirmatory_fit, tmp_path):
    fit = confirmatory_fit.relabel({"speed": "Gs"}, flip="Gs")
    fit.add_prior(50)
    assert set(fit.add_log_prior()["log_prior"]) >= {"loadings", "factor_correlation"}
    fit.save(tmp_path / "fit.nc")
    loaded = loadstone.load(tmp_path / "fit.nc")
    assert loaded.settings == fit.settings
    assert loaded.settings["structure"] == ABILITIES
    assert loaded.idata.identical(fit.idata)
    assert_allclose(loaded.modification_indices(), fit.modification_indices())
    assert "factor_correlation" in loaded.model
    with pytest.raises(InputError, match="cannot be rotated"):
        loaded.rotate("varimax")


def test_the_default_priors_are_student_t_and_lkj():
    structure = Structure.of({"a": [0, 1], "b": [2, 3], "c": [4, 5]}, range(6), True)
    specification = Specification("fa", 3, structure=structure)
    prior = standard_prior_draws(specification, range(6), {}, 2000, np.random.default_rng(0))
    assert stats.kstest(prior["loadings"][0, :, 4, 2], stats.t(4, 0, 0.5).cdf).pvalue > 0.001
    for pair in prior["factor_correlation"].data[0].T:
        assert stats.kstest(pair, stats.beta(2.5, 2.5, -1, 2).cdf).pvalue > 0.001


def test_signs_that_differ_between_chains_are_matched_with_the_correlations(confirmatory_fit):
    tree = confirmatory_fit.idata.copy()
    right = tree["posterior"].to_dataset()[["loadings", "noise_variance", "factor_correlation"]]
    signs = np.array([[-1, 1, 1], [1, -1, -1], [1, 1, 1], [-1, -1, 1]])
    pairs = signs[:, [0, 0, 1]] * signs[:, [1, 2, 2]]
    tree["posterior"] = right.assign(
        loadings=right["loadings"] * signs[:, None, None],
        factor_correlation=right["factor_correlation"] * pairs[:, None],
    )
    aligned = loadstone.align(tree.filter(lambda node: node.name != "prior"), "signs")["posterior"]
    for name in right:
        assert_allclose(aligned[name], right[name])


@pytest.mark.slow
def test_the_same_structure_in_a_users_model_has_the_same_posterior(holzinger, confirmatory_fit):
    with pm.Model():
        models.factor_analysis(holzinger, structure=ABILITIES, marginalize=True)
        idata = loadstone.sample(seed=1)
    assert set(idata["posterior"]) == {
        "loadings_free",
        "factor_correlation_coordinates",
        "loadings",
        "noise_variance",
        "intercept",
        "factor_correlation",
    }
    assert idata["posterior"].attrs["rotation"] == "signs"
    loadstone.validate_parameters(idata, holzinger).assert_passed()
    ours = confirmatory_fit.idata["posterior"]
    assert_same_mean(idata["posterior"]["factor_correlation"], ours["factor_correlation"])


@pytest.mark.slow
@pytest.mark.study
def test_explicit_z_and_a_users_prior_pass_their_checks(holzinger):
    priors = {"loadings": pm.HalfNormal.dist(1)}
    two = {name: ABILITIES[name] for name in ("textual", "speed")}
    fit = loadstone.fit(holzinger, structure=two, priors=priors, marginalize=False, seed=1)
    verdict = fit.validate()
    verdict.assert_passed()
    assert "3.7, joint" in verdict.parts
    assert verdict.unchecked == ()
    assert "loadings" in fit.add_log_prior()["log_prior"]


def test_a_block_refuses_what_fit_refuses(holzinger):
    with pytest.raises(InputError, match="gives no factor to column 'x7', 'x8', 'x9'"):
        models.factor_analysis(holzinger, structure={"f": list(holzinger)[:6]})
    with pytest.raises(InputError, match="not identified"):
        models.factor_analysis(holzinger, structure=ABILITIES | {"g": list(holzinger)})
