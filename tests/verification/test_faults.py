import pytest

from benchmarks.faults import FAULTS, FITS, statuses

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_planted_in_the_source_fails_validation(name):
    assert "fail" in statuses(FAULTS[name].fit, FAULTS[name]).values()


@pytest.mark.parametrize("fit", FITS)
def test_without_a_fault_the_same_fits_pass(fit):
    assert set(statuses(fit).values()) == {"pass"}
