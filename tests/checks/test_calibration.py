import numba
import numpy as np
import pytest
from scipy import special

import loadstone
from benchmarks.calibration import sensitive, without_jacobian
from loadstone.judges.ranks import validate_ranks
from loadstone.models.gaussian.stand_ins import StandIns


@pytest.mark.slow
@pytest.mark.parametrize("model", [pytest.param("fa", marks=pytest.mark.study), "ppca"])
def test_calibration_passes_and_fails_if_the_sampler_sees_the_rows_wrongly(model, monkeypatch):
    verdict = loadstone.calibrate(model, runs=20)
    verdict.assert_passed()
    assert sum(axis.has_data() for axis in loadstone.plots.ranks(verdict).axes) == 7
    # Twenty runs can see a bias of 1.1 sd. Doubling the scatter of 25 rows moves variances by 2.4.
    right = StandIns.of_parts
    monkeypatch.setattr(
        StandIns, "of_parts", lambda n, mean, root, rest: right(n, mean, 2**0.5 * root, rest)
    )
    assert not loadstone.calibrate(model, runs=20, draws=100).checks.loc["bias", "passed"]


@pytest.mark.slow
def test_calibration_compiles_once(monkeypatch):
    assert loadstone.calibrate(runs=1).status == "inconclusive"
    monkeypatch.setattr(numba, "cfunc", lambda *_, **__: pytest.fail("It compiled again."))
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


@pytest.mark.parametrize(
    ("shift", "spread", "words"),
    [(0.5, 1, "sd below the true value"), (0, 1.4, "too narrow"), (0, 0.7, "too wide")],
)
def test_ranks_from_a_wrong_posterior_fail(shift, spread, words):
    errors = np.random.default_rng(0).standard_normal((300, 1))
    assert validate_ranks(special.ndtr(errors), ["a"], 0.01, [], []).passed
    verdict = validate_ranks(special.ndtr(shift + spread * errors), ["a"], 0.01, [], [])
    assert words in verdict.findings[0]
