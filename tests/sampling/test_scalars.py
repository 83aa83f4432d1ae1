"""Arithmetic on single elements in machine code, against PyTensor's own in Python."""

from contextlib import suppress
from itertools import product

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytensor.tensor.elemwise import Elemwise

from tests.models.helpers import assert_as_in_pytensor, by_program, without_numba

REALS = [0, 1e-20, 0.3, 0.5, 1, 2, 2.5, 40, 800, 1e30, np.inf]
EDGES = {
    "float64": [*REALS, *np.negative(REALS), 1e-300, -1e300, np.nan],
    "float32": [0, 0.3, -1, 2.5, np.inf, -np.inf, np.nan],
    "int64": [0, 1, -1, 2, -7, 2**53, 2**53 + 1, 2**63 - 1, -(2**63)],
    "int8": [0, 1, -1, 3, 127, -128],
    "uint8": [0, 1, 200],
    "bool": [False, True],
}
OPERATIONS = {name: op for name, op in vars(ps).items() if isinstance(op, ps.ScalarOp)}
COMPARISONS = [ps.lt, ps.le, ps.gt, ps.ge, ps.eq, ps.neq]
EXACT = [ps.add, ps.sub, ps.mul, ps.neg, ps.switch, ps.second, *COMPARISONS]
OF_REALS = [
    *(ps.abs, ps.ceil, ps.floor, ps.sign, ps.clip, ps.maximum, ps.minimum, ps.isnan, ps.isinf),
    *(ps.true_div, ps.reciprocal, ps.sqr, ps.sqrt, ps.pow, ps.sin, ps.cos, ps.tanh),
    *(ps.exp, ps.expm1, ps.log, ps.log1p, ps.log1mexp, ps.softplus, ps.sigmoid),
    *(ps.erf, ps.erfc, ps.erfcx, ps.gammaln, ps.psi),
]
OF_BITS = [ps.and_, ps.or_, ps.invert]


@pytest.fixture(autouse=True)
def _lowered():
    with without_numba():
        yield


def n_inputs(op, of_a_sum=2):
    return op.nin if op.nin > 0 else of_a_sum


def at_all_edges(dtypes):
    """Return a vector of each type, which together hold every combination of awkward values."""
    grids = np.meshgrid(*(np.array(EDGES[each], each) for each in dtypes))
    return {pt.vector(dtype=each.dtype): each.ravel() for each in grids}


def check(op, dtypes):
    values = at_all_edges(dtypes)
    assert_as_in_pytensor([Elemwise(op)(*values)], values, atol=1e-300)


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        *product(EXACT + OF_REALS, ["float64"]),
        *product(EXACT + OF_BITS, ["int64", "int8", "uint8"]),
        *product([ps.add, ps.mul, ps.switch, *COMPARISONS, *OF_BITS], ["bool"]),
    ],
    ids=str,
)
def test_a_common_operation_is_lowered_and_agrees_at_awkward_values(op, dtype):
    check(op, [dtype] * n_inputs(op, of_a_sum=3))


@pytest.mark.parametrize("name", OPERATIONS)
def test_any_operation_on_any_types_agrees_or_is_declined(name):
    op = OPERATIONS[name]
    mixed = np.random.default_rng(0).choice(list(EDGES), (3, n_inputs(op))).tolist()
    for dtypes in [[each] * n_inputs(op) for each in EDGES] + mixed:
        with suppress(NotImplementedError, TypeError):  # PyTensor refuses some types.
            check(op, dtypes)


@st.composite
def fused(draw):
    """Return a few operations in one, with constants and results of several types in between."""
    inputs = [ps.float64(), ps.float64(), ps.int8(), ps.bool()]
    constants = [ps.constant(each) for each in (np.int8(2), np.int64(2**53 + 1), -0.5, np.inf)]
    results = list(inputs)
    for op in draw(st.lists(st.sampled_from([*EXACT, ps.true_div]), min_size=2, max_size=8)):
        others = [draw(st.sampled_from(results + constants)) for _ in range(n_inputs(op) - 1)]
        arguments = [results[-1], *others]
        if op in (ps.sub, ps.neg):  # Neither takes truth values alone.
            arguments[0] = arguments[0] * constants[0]
        results.append(op(*arguments))
    return inputs, results[-2:]


@given(fused())
def test_fused_operations_agree_with_the_same_ones_apart(graph):
    inputs, outputs = graph
    values = at_all_edges([each.dtype for each in inputs])
    apart = dict(zip(inputs, values, strict=True))

    def as_tensor(scalar):
        if scalar.owner:
            return Elemwise(scalar.owner.op)(*map(as_tensor, scalar.owner.inputs))
        return apart[scalar] if scalar in apart else pt.constant(scalar.data, dtype=scalar.dtype)

    separate = [as_tensor(each) + pt.zeros_like(apart[inputs[3]]) for each in outputs]
    assert_as_in_pytensor(separate, values)
    together = by_program(Elemwise(ps.Composite(inputs, outputs))(*values), values)
    for one, other in zip(together, by_program(separate, values), strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


@pytest.mark.parametrize(
    "build", [lambda x: x.astype("int64"), lambda x: x.astype("complex128"), lambda x: x // 2]
)
def test_what_machine_code_would_not_do_exactly_is_declined(build):
    x = pt.dvector()
    with pytest.raises(NotImplementedError):
        by_program([build(x)], {x: np.ones(2)})
