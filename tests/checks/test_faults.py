import pytest

from benchmarks.faults import FAULTS, FITS, statuses
from benchmarks.planting import planted
from loadstone.core import limits
from loadstone.core.limits import check_factors

_LIMITS = "src/loadstone/core/limits.py"


@pytest.mark.parametrize("change", [("_check(q, FACTORS", "_check(q, 1"), ("RS = 100", "RS = 1")])
def test_a_planted_change_reaches_those_who_imported_the_function_and_is_then_undone(change):
    with planted(_LIMITS, *change), pytest.raises(ValueError, match="The limit is 1 factors"):
        check_factors(2)
    check_factors(limits.FACTORS)
    assert limits.FACTORS == 100


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ((_LIMITS, "no such text", ""), "no longer holds"),
        ((_LIMITS, "# Each half", "# Either half"), "changes no code"),
        (("models/gaussian/kernel.py", "deviance = 0.0", "deviance = 1.0"), "a plain function"),
    ],
)
def test_a_change_that_would_do_nothing_is_refused(change, words):
    with pytest.raises(LookupError, match=words), planted(*change):
        pass


@pytest.mark.parametrize("name", FAULTS)
def test_every_fault_still_has_its_place_in_the_source(name):
    path, right, wrong, fit = FAULTS[name]
    with planted(path, right, wrong):
        assert fit in FITS


@pytest.mark.slow
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_planted_in_the_source_fails_validation(name):
    assert "fail" in statuses(FAULTS[name].fit, FAULTS[name]).values()


# These come last, so they also show that no fault has outlived its test.
@pytest.mark.slow
@pytest.mark.parametrize("fit", FITS)
def test_without_a_fault_the_same_fits_pass(fit):
    assert set(statuses(fit).values()) == {"pass"}
