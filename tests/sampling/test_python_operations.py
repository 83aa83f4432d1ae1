"""An operation that only Python can run gives PyTensor's value, a divergence, or our error."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from arviz_stats import mcse
from numpy.testing import assert_allclose
from pytensor.graph.op import Op

from loadstone import InputError
from tests.sampling.helpers import run

pytestmark = pytest.mark.filterwarnings("ignore:Numba will use object mode")

ROUTES = ["native", pytest.param("public", marks=pytest.mark.slow)]


class Pull(Op):
    """A black-box likelihood, of an observation of 2 with unit variance, which may raise."""

    itypes = otypes = (pt.dscalar,)

    def __init__(self, error=None, beyond=np.inf):
        self.error, self.beyond = error, beyond

    def perform(self, node, inputs, outputs):
        if inputs[0] > self.beyond:
            raise self.error("too large")
        outputs[0][0] = np.array(-((inputs[0] - 2) ** 2) / 2)

    def pullback(self, inputs, outputs, cotangents):
        return [cotangents[0] * (2 - inputs[0])]


def pulled(*arguments, declare=pm.Potential):
    with pm.Model() as model:
        declare("pull", Pull(*arguments)(pm.Normal("a")))
    return run(model, {"a": 0}, draws=500)


def test_a_black_box_likelihood_counts():
    draws, route = pulled()
    assert route == "native"
    assert abs(draws["a"].mean() - 1) < 4 * mcse(draws["a"].data)


@pytest.mark.filterwarnings("ignore:SplineWrapper should implement")  # PyMC's own
def test_an_interpolated_prior_counts():
    with pm.Model() as model:
        pm.Interpolated("a", np.linspace(0, 1, 11), np.linspace(0, 2, 11))
    draws, route = run(model, {"a": 0.5}, draws=500)
    assert route == "native"
    assert abs(draws["a"].mean() - 2 / 3) < 4 * mcse(draws["a"].data)


@pytest.mark.parametrize(
    ("shape", "returned"),
    [
        ((), np.array),
        ((), float),
        ((), np.float32),
        ((3,), np.array),
        ((3,), list),
        ((2, 3), np.array),
    ],
)
def test_a_python_function_is_recorded_whatever_it_returns(shape, returned):
    kind = pt.TensorType("float64", (None,) * len(shape))
    twice = pytensor.wrap_py([kind], [kind])(lambda value: [returned(2 * value)])
    with pm.Model() as model:
        pm.Deterministic("twice", twice(pm.Normal("a", shape=shape)))
    draws, route = run(model, {"a": np.zeros(shape)})
    assert route == "native"
    assert_allclose(draws["twice"], 2 * draws["a"].data, rtol=1e-6)


@pytest.mark.parametrize("route", ROUTES)
def test_a_refused_value_is_a_divergence(monkeypatch, route):
    monkeypatch.setenv("LOADSTONE_COMPILER", route)
    draws, taken = pulled(ValueError, 1)
    assert taken == route
    assert 0.9 < draws["a"].max() <= 1


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("error", "beyond", "declare"),
    [(KeyError, -9, pm.Potential), (KeyError, 1, pm.Potential), (ValueError, 1, pm.Deterministic)],
)
def test_any_other_exception_is_our_error_with_its_cause(
    monkeypatch, route, error, beyond, declare
):
    monkeypatch.setenv("LOADSTONE_COMPILER", route)
    with pytest.raises(InputError, match=f"raised {error.__name__}: '?too large") as caught:
        pulled(error, beyond, declare=declare)
    assert isinstance(caught.value.__cause__, error)


def test_an_interrupt_inside_an_operation_is_passed_on():
    with pytest.raises(KeyboardInterrupt):
        pulled(KeyboardInterrupt, 1)


def test_an_exception_where_only_the_guard_looks_does_not_lose_the_draws():
    draws, route = pulled(KeyError, 4.5, declare=pm.Deterministic)
    assert route == "native"
    assert 2 * draws["a"].max() > 4.5
