import copy
import re

import dask.dataframe as dd
import numpy as np
import pymc as pm
import pytest
from pytensor.link.c.basic import CLinker

import loadstone
from loadstone import analytic
from loadstone.analytic.estimation.profile import Profile
from loadstone.models.gaussian.observation import Explicit
from loadstone.models.gaussian.stand_ins import StandIns
from tests.helpers import HEYWOOD, rows


def test_a_fit_reports_its_parts_and_what_it_used(bfi_fit):
    verdict = bfi_fit.validate()
    verdict.assert_passed()
    assert list(verdict.parts) == ["parameters", "density", "scores", "3.6", "3.7"]
    assert not re.search(r"(?<![(\d+-])3\.[67](?![\d/%e])", str(verdict))  # Words come first.
    assert "posterior means" in verdict.notes[0]
    assert "200 spread through the 2,800; 50 of those checked have missing" in verdict.notes[0]


def failed(verdict):
    return {name for name, part in verdict.parts.items() if part.status == "fail"}


def test_a_fit_fails_if_the_model_that_it_sampled_was_wrong_even_once_saved(
    holzinger, monkeypatch, tmp_path
):
    right = StandIns.of_parts
    with monkeypatch.context() as patch:
        patch.setattr(
            StandIns, "of_parts", lambda n, mean, root, rest: right(n, mean, 1.005 * root, rest)
        )
        fit = loadstone.fit(holzinger, 3, seed=1)
    assert fit.converged
    fit.save(tmp_path / "fit.nc")
    assert failed(loadstone.load(tmp_path / "fit.nc").validate()) == {"parameters", "density"}


def test_a_fit_fails_if_the_generative_model_is_wrong(holzinger_fit, monkeypatch):
    right = Explicit.observe

    def wrong(self, x, tensors, *others):
        noisier = tensors._replace(noise_variance=1.15 * tensors.noise_variance)
        return right(self, x, noisier, *others)

    monkeypatch.setattr(Explicit, "observe", wrong)
    assert failed(holzinger_fit.validate()) == {"3.6", "3.7"}


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda scores: scores * [1, 1.1, 1, 1, 1, 1], "scores of F2 are too large"),
        (lambda scores: scores * [1, 1, 1, 1, 1, 0.9], "scores of F3, the variance"),
        (lambda scores: scores.assign(F1=scores["F1"] + 0.1), "scores of F1 lie on average"),
    ],
)
def test_a_fit_fails_if_the_scores_that_it_returns_are_wrong(
    holzinger_fit, monkeypatch, spoil, words
):
    right = loadstone.Fit.scores
    monkeypatch.setattr(loadstone.Fit, "scores", lambda fit, new: spoil(right(fit, new)))
    verdict = holzinger_fit.validate()
    assert failed(verdict) == {"scores"}
    assert words in verdict.findings[0]


@pytest.fixture(scope="module")
def matrix_fit(holzinger):
    return loadstone.fit(holzinger.cov(), 3, n_rows=301, seed=1)


def test_a_fit_without_rows_gets_the_parts_that_need_none(matrix_fit, holzinger, tmp_path):
    matrix_fit.rotate("promax").save(tmp_path / "fit.nc")
    lazy = loadstone.fit(dd.from_pandas(holzinger, 3), 2, "ppca", standardize=True, seed=1)
    for fit in (matrix_fit, loadstone.load(tmp_path / "fit.nc"), lazy):
        verdict = fit.validate()
        verdict.assert_passed()
        assert list(verdict.parts) == ["parameters", "density"]


@pytest.mark.parametrize(
    ("name", "parts"),
    [("loadings", {"parameters", "density"}), ("standardized_loadings", {"density"})],
)
def test_the_draws_that_are_judged_are_those_in_idata(matrix_fit, name, parts):
    fit = copy.deepcopy(matrix_fit)
    fit.idata["posterior"][name] = 1.01 * fit.idata["posterior"][name]
    assert failed(fit.validate()) == parts


@pytest.mark.parametrize(
    "name", ["standardized_loadings", "uniqueness", "communality", "variance_explained"]
)
def test_one_wrong_draw_of_a_standardised_value_fails(matrix_fit, name):
    fit = copy.deepcopy(matrix_fit)
    fit.idata["posterior"][name].data[0, 0] *= 1.01
    assert f"density: {name} differs" in fit.validate().findings[0]


def test_an_estimate_passes_at_its_floor_and_fails_short_of_its_optimum(holzinger, monkeypatch):
    assert loadstone.fit(np.corrcoef(HEYWOOD.T), 1, method="ml", n_rows=200).validate().passed
    climb = Profile.climb
    monkeypatch.setattr(Profile, "climb", lambda self, noise, tolerance=0: climb(self, noise, 1e-3))
    with pytest.warns(loadstone.ConvergenceWarning):
        verdict = loadstone.fit(holzinger.corr(), 3, method="ml", n_rows=301).validate()
    assert failed(verdict) == {"parameters"}
    assert "still rises along the noise_variance" in verdict.findings[0]


@pytest.mark.slow
def test_a_loaded_fit_says_which_parameter_it_cannot_judge(holzinger, tmp_path):
    priors = {"loadings": pm.Normal.dist(0, 0.01)}
    fit = loadstone.fit(holzinger.corr(), 1, n_rows=301, priors=priors, seed=1)
    assert fit.validate().checks.loc[("parameters", "loadings"), "passed"]
    fit.save(tmp_path / "fit.nc")
    verdict = loadstone.load(tmp_path / "fit.nc").validate()
    verdict.assert_passed()
    assert "'loadings' were not judged" in " ".join(verdict.notes)


@pytest.mark.parametrize("rotation", ["varimax", "oblimin"])
def test_validating_a_fit_never_waits_for_the_c_compiler(bfi, monkeypatch, rotation):
    monkeypatch.setattr(CLinker, "make_thunk", lambda *_, **__: pytest.fail("C was compiled."))
    fit = loadstone.fit(bfi, 2, method="ml", rotation=rotation, seed=1)
    fit.validate(bfi.head(20)).assert_passed()


@pytest.mark.slow
def test_a_joint_fit_is_valid_after_alignment_and_after_an_oblique_rotation():
    theta = analytic.Parameters(np.kron([[1, 0.3], [0.3, 1]], np.ones((4, 1))), 0.4, 5)
    fit = loadstone.fit(rows(theta, 60), 2, marginalize=False, draws=500, seed=1)
    assert fit.converged
    assert fit.rotate("oblimin").validate().parts["3.7, joint"].passed
    fit.validate().assert_passed()
    shuffled = fit.idata.copy(deep=True)
    shuffled["posterior"]["z"].data[:] = shuffled["posterior"]["z"].data[::-1]
    assert loadstone.validate(shuffled).status == "fail"
