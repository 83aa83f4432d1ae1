from unittest import mock

import numpy as np
import pytensor
from numpy.testing import assert_allclose, assert_array_equal

from loadstone.core.specification import Specification
from loadstone.inference.posterior.standardized import standard_block
from loadstone.models.blocks import Mode
from loadstone.models.evaluation import unconstrained
from loadstone.models.gaussian.stand_ins import StandIns
from loadstone.models.rewriting.rewritten import Rewritten
from loadstone.models.tensors import INTERPRETED, Tensors
from loadstone.sampling.native import by_numba
from loadstone.sampling.native.machine import SUCCESS
from loadstone.sampling.native.program import Program
from tests.helpers import parameters


def in_gauge(theta, x, n_pinned, priors=None):
    """Return the gauged model, and the point in it that stands for theta."""
    near = parameters(9, *theta.loadings.shape)
    around = Mode(theta.loadings + 0.2 * near.loadings, near.noise_variance, near.intercept, None)
    specification = Specification("fa", theta.n_factors)
    block = standard_block(specification, range(x.shape[1]), priors or {}, StandIns.of(x))
    coordinates = block.observation.coordinates(block, around, n_pinned)
    values = {name: getattr(theta, name) for name in Tensors._fields}
    (point,) = unconstrained(block.model, [values])
    recorded = dict.fromkeys(["loadings", "intercept"])
    rewritten = Rewritten(block.model, [block], coordinates, point, recorded)
    start = rewritten.start(point, np.random.default_rng(0))
    return rewritten.model, unconstrained(rewritten.model, [start])[0]


def interpret(model, graphs):
    return pytensor.function(model.value_vars, graphs, mode=INTERPRETED, on_unused_input="ignore")


def without_numba():
    """Make a node that is not lowered raise NotImplementedError, where numba would compile it."""
    return mock.patch.object(by_numba, "lower", side_effect=NotImplementedError)


def by_program(outputs, values):
    """Evaluate a graph by a program that was laid out at other values, and has run before."""
    arrays = {variable: np.ones_like(value) for variable, value in values.items()}
    program = Program(outputs, arrays, {})
    for variable, value in values.items():
        arrays[variable][...] = value
    for _ in range(2):
        assert all(step.run() == SUCCESS for step in program.steps)
    for variable, value in values.items():
        assert_array_equal(arrays[variable], value)
    return program.results


def assert_as_in_pytensor(outputs, values, atol=0.0):
    """Compare a program's results with PyTensor's own, in Python: values, shapes and types."""
    found = by_program(outputs, values)
    mode = pytensor.Mode("py", None)
    function = pytensor.function(list(values), outputs, mode=mode, on_unused_input="ignore")
    with np.errstate(all="ignore"):
        expected = function(*values.values())
    for ours, theirs in zip(found, map(np.asarray, expected), strict=True):
        if theirs.dtype.kind == "f":
            rtol = 1e-12 if theirs.dtype == np.float64 else 1e-5
            assert_allclose(ours, theirs, rtol=rtol, atol=atol, strict=True)
        else:
            assert_array_equal(ours, theirs, strict=True)
