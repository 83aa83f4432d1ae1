import numpy as np
import pymc as pm
import pytest
from scipy import special

import loadstone
from benchmarks.calibration import sensitive, structural, without_jacobian
from benchmarks.faults import FAULTS
from benchmarks.planting import planted
from loadstone.judges.ranks import validate_ranks
from loadstone.sampling.native import code

_MODELS = {
    "factor analysis": {"model": "fa", "n_factors": 1, "n_features": 4},
    "PPCA": {"model": "ppca"},
    "confirmatory": {"structure": {"a": [0, 1, 2], "b": [2, 3, 4]}, "n_rows": 40},
    "ordinal": {"n_factors": 1, "categories": [2, 4, 3, 0]},
}


@pytest.mark.slow
@pytest.mark.parametrize("model", _MODELS)
def test_calibration_passes(model):
    verdict = loadstone.calibrate(runs=20, draws=190, **_MODELS[model])
    verdict.assert_passed()
    panels = sum(axis.has_data() for axis in loadstone.plots.ranks(verdict).axes)
    assert panels == verdict.evidence.sizes["quantity"] >= 7
    ranks_phi = "the size of a factor correlation" in verdict.evidence["quantity"]
    assert ranks_phi == (model == "confirmatory")


@pytest.mark.slow
@pytest.mark.parametrize("model", ["factor analysis", "PPCA", "confirmatory"])
def test_calibration_fails_with_a_fault_in_the_gaussian_likelihood(model):
    # Twenty runs can see a bias of 1.1 sd, so the fault is made gross.
    fault = FAULTS["A complete table's noise × 1.05"]
    with planted(fault.path, fault.right, fault.wrong.replace("1.05", "3")):
        verdict = loadstone.calibrate(runs=20, draws=190, **_MODELS[model])
    assert verdict.status == "fail", verdict
    assert not verdict.checks.loc["bias", "passed"]


@pytest.mark.slow
def test_calibration_compiles_once(monkeypatch):
    assert loadstone.calibrate(runs=1).status == "inconclusive"
    monkeypatch.setattr(code, "FunctionGraph", lambda *_, **__: pytest.fail("It compiled again."))
    assert loadstone.calibrate(runs=3, seed=1).evidence["rank"].shape == (3, 7)


@pytest.mark.slow
@pytest.mark.study
def test_calibration_sees_a_bias_without_the_gauges_jacobian_and_none_with_it():
    # The term shifts the strongest factor by 3/√(2N) = 0.6 sd; 80 runs put that at 5.4 errors.
    def calibrate():
        return loadstone.calibrate("ppca", runs=80, draws=190, **sensitive())

    assert calibrate().checks["passed"].all()
    with without_jacobian():
        verdict = calibrate()
    assert not verdict.checks.loc["bias", "passed"]
    scores = special.ndtri(verdict.evidence["rank"].sel(quantity="the strongest factor"))
    assert scores.mean() > 3 / np.sqrt(80)


@pytest.mark.slow
@pytest.mark.study
def test_calibration_passes_for_a_structural_model_with_groups():
    verdict = loadstone.calibrate(runs=20, draws=250, **structural())
    verdict.assert_passed()
    assert {"'F ~ 1 (2)'", "'F ~ age (2)'", "'a ~~ b (1)'"} <= set(
        verdict.evidence["quantity"].data
    )


@pytest.mark.parametrize(("widening", "status"), [(1, "pass"), (0.5, "fail")])
def test_a_structural_calibration_judges_a_conjugate_sampler_of_each_groups_mean(widening, status):
    def sampler(x, seed):
        sums = x.groupby("group")["y"].sum().to_numpy()
        precision = 5 + 1
        normals = np.random.default_rng(seed).standard_normal((2, 300, 2))
        return {"parameters": sums / precision + widening * normals / np.sqrt(precision)}

    priors = {"intercept": pm.Normal.dist(0, 1)}
    options = {"n_groups": 2, "n_rows": 5, "runs": 60, "priors": priors, "sampler": sampler}
    assert loadstone.calibrate(structure="y ~ 1; y ~~ 1*y", **options).status == status


@pytest.mark.parametrize(
    ("shift", "spread", "words"),
    [(0.5, 1, "sd below the true value"), (0, 1.4, "too narrow"), (0, 0.7, "too wide")],
)
def test_ranks_from_a_wrong_posterior_fail(shift, spread, words):
    errors = np.random.default_rng(0).standard_normal((300, 1))
    assert validate_ranks(special.ndtr(errors), ["a"], 0.01, [], []).passed
    verdict = validate_ranks(special.ndtr(shift + spread * errors), ["a"], 0.01, [], [])
    assert words in verdict.findings[0]
