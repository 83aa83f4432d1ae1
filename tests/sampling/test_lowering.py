"""Each kind of node on arrays, as steps of a program, against PyTensor's own in Python."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose
from pytensor.raise_op import Assert
from pytensor.tensor.blas import BatchedDot
from pytensor.tensor.linalg.summary import SLogDet

from loadstone.sampling.native.machine import DIVERGENCE, SUCCESS
from loadstone.sampling.native.program import Program
from tests.models.helpers import assert_as_in_pytensor, by_program, without_numba

# Lengths of 40 make loops that are long enough to be optimised.
LENGTHS = st.sampled_from([3, 1, 2, 40, 5, 0])
SHAPES = st.lists(LENGTHS, max_size=3).map(tuple)
FULL_SHAPES = st.lists(LENGTHS.filter(bool), min_size=1, max_size=3).map(tuple)
REDUCTIONS = [pt.sum, pt.prod, pt.all, pt.any]


class Inputs(dict):
    """The values of a graph's inputs."""

    def __init__(self, data):
        self.draw = data.draw
        self.rng = np.random.default_rng(data.draw(st.integers(0, 1000)))

    def holding(self, value):
        """Return a tensor with this value, whose axes lie in memory in any order and direction."""
        order = self.draw(st.permutations(range(value.ndim)))
        steps = tuple(slice(None, None, self.draw(st.sampled_from([1, -1]))) for _ in order)
        stored = np.array(value.transpose(order)[steps], order="C")
        variable = pt.tensor(dtype=stored.dtype, shape=stored.shape)
        self[variable] = stored
        return variable[steps].transpose(np.argsort(order).tolist()) if order else variable

    def random(self, shape, dtype="float64"):
        values = self.rng.normal(0, 1 if "float" in dtype else 50, shape)
        return self.holding(np.asarray(values > -60 if dtype == "bool" else values).astype(dtype))

    def check(self, *outputs):
        with without_numba():
            assert_as_in_pytensor(list(outputs), self, atol=1e-11)


INPUTS = st.builds(Inputs, st.data())


@given(INPUTS, SHAPES)
def test_operands_broadcast(inputs, shape):
    def operand():
        own = [inputs.draw(st.sampled_from([length, 1])) for length in shape]
        return inputs.random(own[inputs.draw(st.integers(0, len(shape))) :])

    x, y, z = operand(), operand(), operand()
    inputs.check(pt.where(x > y, z, x * y), pt.alloc(x, 2, *shape) - y)


@given(INPUTS, SHAPES, st.sampled_from(["float64", "int8", "bool"]))
def test_reductions_over_any_axes(inputs, shape, dtype):
    x = inputs.random(shape, dtype)
    axes = [axis for axis in range(len(shape)) if inputs.draw(st.booleans())]
    inputs.check(*(reduce(x, axis=axes) for reduce in REDUCTIONS), x.sum())


@given(INPUTS, FULL_SHAPES, st.sampled_from([np.nan, np.inf, -np.inf, 0]))
def test_an_awkward_value_passes_through_a_reduction(inputs, shape, awkward):
    values = inputs.rng.normal(size=shape)
    values.flat[inputs.rng.integers(values.size)] = awkward
    x = inputs.holding(values)
    inputs.check(*(reduce(x, axis=-1) for reduce in [*REDUCTIONS, pt.max, pt.min]))


def test_single_precision_is_summed_in_double():
    x = pt.fvector()
    with without_numba():
        assert by_program([x.sum()], {x: np.float32([1e8, 1, -1e8])}) == [1]


@given(INPUTS, FULL_SHAPES)
def test_running_sums_and_products(inputs, shape):
    x = inputs.random(shape)
    axis = inputs.draw(st.sampled_from([None, *range(len(shape))]))
    inputs.check(pt.cumsum(x, axis), pt.cumprod(x, axis))


@given(INPUTS, FULL_SHAPES)
def test_joining_splitting_and_reshaping(inputs, shape):
    axis = inputs.draw(st.integers(0, len(shape) - 1))
    lengths = inputs.draw(st.lists(LENGTHS, min_size=2, max_size=3))
    shapes = [(*shape[:axis], length, *shape[axis + 1 :]) for length in lengths]
    whole = pt.concatenate(
        [inputs.random(shapes[0], "int8"), *map(inputs.random, shapes[1:])], axis
    )
    x = inputs.random(shape)
    inputs.check(
        whole,
        *pt.split(whole, lengths[::-1], n_splits=len(lengths), axis=axis),
        x.reshape(shape[::-1]),
        pt.specify_shape(x.ravel()[:, None], (None, 1)),
        pt.stack([x.sum(), x.shape[0], inputs.random(())]),
    )


@given(INPUTS, LENGTHS, LENGTHS, st.integers(-2, 2))
def test_diagonals(inputs, m, n, offset):
    inputs.check(pt.diagonal(inputs.random((m, 2, n)), offset, 0, 2))


@st.composite
def indices(draw, shape):
    """Return an index of numbers and slices, in which some axes may get arrays or a mask."""
    index = []
    for length in shape[: draw(st.integers(1, len(shape)))]:
        places = st.integers(-length, length - 1)
        chosen = arrays.arrays(int, st.sampled_from([(3,), (2, 1)]), elements=places)
        index.append(draw(places | st.slices(length) | chosen))
    return draw(st.just(tuple(index)) | arrays.arrays(bool, shape[: len(index)]))


@given(INPUTS, FULL_SHAPES)
def test_reading_and_adding_at_an_index(inputs, shape):
    x = inputs.random(shape)
    index = inputs.draw(indices(shape))
    chosen = np.empty(shape)[index].shape
    inputs.check(x[index], x[index].inc(inputs.random(chosen)), x[index].inc(inputs.random(())))


@given(INPUTS, FULL_SHAPES)
def test_setting_at_an_index_is_declined_if_a_cell_comes_twice(inputs, shape):
    index = inputs.draw(indices(shape))
    cells = np.arange(np.prod(shape)).reshape(shape)[index]
    result = inputs.random(shape)[index].set(inputs.random(cells.shape))
    if len(np.unique(cells)) == cells.size:
        inputs.check(result)
    else:
        with pytest.raises(NotImplementedError):
            inputs.check(result)


@given(INPUTS, LENGTHS, LENGTHS, LENGTHS, st.sampled_from([(), (1,), (3,), (2, 3)]))
def test_products_of_matrices_and_of_stacks(inputs, m, k, n, stack):
    left = inputs.random((*stack, m, k), inputs.draw(st.sampled_from(["float64", "bool"])))
    right = inputs.random((*stack[inputs.draw(st.integers(0, 2)) :], k, n))
    inputs.check(left @ right, right.mT @ right)
    if right.ndim == 3:
        inputs.check(BatchedDot()(right, right.mT))


@given(INPUTS, LENGTHS.filter(bool), st.sampled_from([(), (1,), (4,)]), st.booleans())
def test_solutions_and_decompositions(inputs, n, columns, lower):
    # Neither matrix is symmetric, so reading the wrong triangle shows.
    dominant = inputs.rng.uniform(-1, 1, (n, n)) / n + 3 * np.eye(n)
    a = inputs.holding(dominant)
    pivoted = inputs.holding(inputs.rng.permutation(dominant) * inputs.rng.choice([-1, 1], n))
    b = inputs.random((n, *columns))
    graphs = [
        pt.linalg.inv(pivoted),
        pt.linalg.solve(pivoted, b),
        pt.linalg.solve_triangular(a, b, lower=lower),
        pt.linalg.solve_triangular(a, b, lower=lower, unit_diagonal=True),
        pt.linalg.cholesky(a, lower=lower),
    ]
    inputs.check(*map(of_one_matrix, graphs), *SLogDet()(pivoted))


def of_one_matrix(result):
    """Take a node out of its loop over stacks, as rewriting does where there is no stack."""
    return result.owner.op.core_op(*result.owner.inputs)


def test_a_singular_matrix_gives_no_numbers():
    a = pt.dmatrix()
    b = pt.ones(2)
    solvers = pt.linalg.solve, pt.linalg.solve_triangular
    graphs = [pt.linalg.inv(a), pt.linalg.cholesky(a), *(solve(a, b) for solve in solvers)]
    with without_numba():
        *results, sign, size = by_program(
            [*map(of_one_matrix, graphs), *SLogDet()(a)], {a: np.diag([0.0, 1])}
        )
    assert all(np.isnan(each).all() for each in results)
    assert (sign, size) == (0, -np.inf)


def test_an_inner_graph_is_lowered_at_each_of_its_calls():
    x, y = pt.dvectors(2)
    inner = pytensor.OpFromGraph([x, y], [x.sum() * y, pt.exp(y)])
    with without_numba():
        outputs = [*inner(x, y), *inner(y, pt.arange(5.0, dtype="float64"))]
        assert_as_in_pytensor(outputs, {x: np.arange(2.0), y: np.arange(3.0)})


def test_a_failed_assertion_is_a_divergence():
    x = pt.dscalar()
    position = np.ones(())
    program = Program([Assert()(x, x > 0)], {x: position}, {})
    assert {step.run() for step in program.steps} == {SUCCESS}
    position[...] = -1
    assert DIVERGENCE in [step.run() for step in program.steps]


def test_broadcasting_that_pytensor_refuses_is_declined():
    x, y = pt.dvectors(2)
    with without_numba(), pytest.raises(NotImplementedError):
        by_program([x + y], {x: np.ones(1), y: np.ones(3)})


@pytest.mark.parametrize(
    "build",
    [
        lambda x: x.T[x[0].argmax()],
        lambda x: x[[0, 0]].set(x[1:]),
        lambda x: pt.maximum(x.astype("int64"), 2),
        lambda x: pt.arange(200_000.0, dtype="float64")[x.astype("int64")],
    ],
)
def test_numba_runs_what_is_declined(build):
    x = pt.dmatrix()
    assert_as_in_pytensor([build(x)], {x: np.array([[1.5, 7], [3, 0.2], [4, 9]])})


@pytest.mark.slow
def test_numba_runs_a_scan():
    x = pt.dvector()
    halving = pytensor.scan(lambda new, old: new + old / 2, x, pt.zeros(()), return_updates=False)
    assert_allclose(by_program([halving], {x: np.array([4.0, 1, 2])})[0], [4, 3, 3.5])
