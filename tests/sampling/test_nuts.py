"""Where the chains start, and what they return."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_array_equal
from pytensor.raise_op import Assert

from loadstone import InputError
from tests.sampling.helpers import run


def test_a_deterministic_keeps_its_type():
    with pm.Model() as model:
        a = pm.Normal("a", shape=3)
        pm.Deterministic("is_positive", a > 0)
        pm.Deterministic("n_positive", pt.sum(a > 0))
        pm.Deterministic("small", pt.sum(a > 0).astype("int8"))
    draws, _ = run(model, {"a": np.zeros(3)})
    is_positive = draws["a"].data > 0
    assert_array_equal(draws["is_positive"].data, is_positive, strict=True)
    assert_array_equal(draws["n_positive"].data, is_positive.sum(axis=-1), strict=True)
    assert draws["small"].dtype == "int8"


SUPPORTS = {
    "a wall": lambda a: pt.where(a > 0, 0, -np.inf),
    "a logarithm": pt.log,
    "a gradient of NaN": lambda a: pt.where(a > 0, pt.sqrt(a), 0),
    "an assertion": lambda a: Assert()(-a, pt.all(a > 0)),
}


@pytest.mark.parametrize("support", SUPPORTS)
@pytest.mark.parametrize(("size", "center", "jitter"), [(30, 0.05, 1), (1, -0.5, 0.01)])
def test_a_start_outside_the_support_is_replaced(support, size, center, jitter):
    with pm.Model() as model:
        pm.Potential("support", SUPPORTS[support](pm.Normal("a", shape=size)))
    draws, _ = run(model, {"a": np.full(size, center)}, draws=20, jitter=jitter)
    assert np.isfinite(draws["a"]).all()
    assert support == "a gradient of NaN" or (draws["a"] > 0).all()


def test_a_model_with_no_start_is_refused_by_the_name_of_the_term():
    with pm.Model() as model:
        a = pm.Normal("a")
        pm.Potential("far_wall", pt.where(a > 50, 0, -np.inf))
        pm.Normal("y", 0, a - 50, observed=1)
    with pytest.raises(InputError, match=r"cannot start.*'y' raises .*sigma.*'far_wall' is -inf"):
        run(model, {"a": 0})
