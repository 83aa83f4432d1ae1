"""Every public operation of a fit, on every kind of fit: a sound result, or a stated refusal."""

import inspect

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import loadstone
from tests.contract.kinds import KINDS, MAIN_KINDS, fresh, loaded, relabelled
from tests.contract.operations import OPERATIONS, REFUSALS

# With ordinal columns these integrate or simulate, at points that move when a factor is reversed.
_INTEGRALS = {
    "scores",
    "log_density",
    "impute",
    "category_probabilities",
    "reconstruct",
    "add_log_likelihood",
    "reliability",
}
_ROUNDING = 1e-5  # Standard errors come from finite differences.
_FEW_DRAWS = 25
_DRAWS_TO_JUDGE = 400
_CHEAP = [name for name, each in OPERATIONS.items() if not each.costly]
_COSTLY = [name for name, each in OPERATIONS.items() if each.costly]


def outcome(name, case):
    """Return an operation's sound result. It must refuse if, and only if, the fit lacks a need."""
    operation = OPERATIONS[name]
    lacking = operation.needs - case.kind.has
    if isinstance(getattr(loadstone.Fit, name, None), property):
        assert hasattr(case.fit, name) == (not lacking)
    if not lacking:
        return operation.run(case)
    with pytest.raises(loadstone.InputError, match="|".join(REFUSALS[each] for each in lacking)):
        operation.run(case)
    return None


def assert_same(one, other, tolerance):
    if isinstance(one, tuple):
        for pair in zip(one, other, strict=True):
            assert_same(*pair, tolerance)
    elif isinstance(one, pd.Series | pd.DataFrame):
        assert [list(axis) for axis in one.axes] == [list(axis) for axis in other.axes]
        assert_allclose(one, other, atol=tolerance)
    elif isinstance(one, np.ndarray):
        assert_allclose(one, other, atol=tolerance)
    else:
        assert one == other


def test_every_public_operation_has_an_entry():
    members = [*dir(loadstone.Fit), *inspect.get_annotations(loadstone.Fit)]
    public = {name for name in members if not name.startswith("_")}
    public |= {f"plots.{name}" for name in loadstone.plots.__all__}
    # The plot of a selection takes nothing from a fit.
    assert public - {"plots.selection"} == set(OPERATIONS) - {"__repr__"}


def _marked(kind):
    """Ordinal fits by NUTS take the longest, so only the plainest is among the quick tests."""
    is_slow = KINDS[kind].ordinal and "draws" in KINDS[kind].has and kind != "ordinal, rows"
    return pytest.param(kind, marks=pytest.mark.slow if is_slow else ())


@pytest.mark.parametrize("name", _CHEAP)
@pytest.mark.parametrize("kind", [_marked(kind) for kind in KINDS])
def test_a_result_is_sound_and_the_same_when_fresh_relabelled_and_loaded(kind, name):
    cases = [state(kind, _FEW_DRAWS) for state in (fresh, relabelled, loaded)]
    first, second, third = (outcome(name, case) for case in cases)
    assert_same(first, second, 0.05 if KINDS[kind].ordinal and name in _INTEGRALS else _ROUNDING)
    assert_same(second, third, _ROUNDING)


def _in_ci(kind, state):
    """The loaded fit has been through every step, and CI has time for no more than that."""
    return kind in MAIN_KINDS and state is loaded


@pytest.mark.slow
@pytest.mark.parametrize("name", _COSTLY)
@pytest.mark.parametrize(
    ("kind", "state"),
    [
        pytest.param(kind, state, marks=() if _in_ci(kind, state) else pytest.mark.study)
        for kind in KINDS
        for state in (fresh, relabelled, loaded)
    ],
)
def test_a_costly_result_is_sound(kind, state, name):
    outcome(name, state(kind, _DRAWS_TO_JUDGE))


def test_a_plot_says_why_a_fits_verdict_has_nothing_for_it():
    verdict = fresh("FA, matrix, ML", _FEW_DRAWS).verdict
    with pytest.raises(loadstone.InputError, match=r"z given x|3\.7"):
        loadstone.plots.agreement(verdict)
