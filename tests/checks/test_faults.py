import pytest

from benchmarks.faults import FAULTS, FITS, statuses
from tests.helpers import ROOT

# CI plants one fault for each kind of model. Each takes a process, and compiles afresh.
IN_CI = (
    "The kernel's noise × 1.05",
    "The correlations' prior is LKJ(4)",
    "No Jacobian of the thresholds' gaps",
)


def _cases(names, in_ci):
    return [pytest.param(each, marks=() if each in in_ci else pytest.mark.study) for each in names]


def test_every_fault_still_has_its_place_in_the_source():
    for fault in FAULTS.values():
        assert fault.right in (ROOT / fault.path).read_text()


@pytest.mark.slow
@pytest.mark.parametrize("name", _cases(FAULTS, IN_CI))
def test_a_fault_planted_in_the_source_fails_validation(name):
    assert "fail" in statuses(FAULTS[name].fit, FAULTS[name]).values()


@pytest.mark.slow
@pytest.mark.parametrize("fit", _cases(FITS, [FAULTS[name].fit for name in IN_CI]))
def test_without_a_fault_the_same_fits_pass(fit):
    assert set(statuses(fit).values()) == {"pass"}
