"""The common nodes of a graph, as views of arrays and as steps that fill new ones."""

from functools import cache
from typing import Any

import numpy as np
import pytensor.scalar as ps
from llvmlite import ir
from pytensor.compile.ops import DeepCopyOp, TypeCastingOp
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, subtensor
from pytensor.tensor.blas import BatchedDot
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.inverse import MatrixInverse
from pytensor.tensor.linalg.solvers.general import Solve
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.linalg.summary import SLogDet
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, SpecifyShape

from loadstone.models.tensors import Node
from loadstone.sampling.native import matrices
from loadstone.sampling.native.loops import Cells, Operand, copy, loop
from loadstone.sampling.native.machine import (
    DIVERGENCE,
    INTEGER,
    POINTER,
    Builder,
    Function,
    Step,
    Value,
    assemble,
)

type Arrays = list[np.ndarray]

_REDUCTIONS = (ps.Add, ps.Mul, ps.AND, ps.OR, ps.Maximum, ps.Minimum)


def lower(node: Node, inputs: Arrays, varies: list[bool]) -> tuple[Arrays, list[Step]]:
    """Return the arrays that hold a node's outputs, and the steps that keep them current.

    `varies` tells which inputs change with the position. An index or a shape must not. Raise
    NotImplementedError for such a node, and for one that is not known here.
    """
    steps: list[Step] = []
    x = inputs[0]
    dtype = node.outputs[0].type.dtype
    match op := node.op:
        case Elemwise() | ps.ScalarOp():
            shape = _common_shape(node, inputs)
            outputs = [np.zeros(shape, each.type.dtype) for each in node.outputs]
            return outputs, loop(op.scalar_op if isinstance(op, Elemwise) else op, inputs, outputs)
        case CAReduce() if isinstance(op.scalar_op, _REDUCTIONS):
            result = _reduced(steps, op, x, dtype)
        case CumOp():
            result = _accumulated(steps, op, x, dtype)
        case basic.Join():
            result = _joined(steps, inputs, op.axis, dtype)
        case basic.MakeVector():
            result = _joined(steps, [each[None] for each in inputs], 0, dtype)
        case subtensor.IncSubtensor() | subtensor.AdvancedIncSubtensor() if not any(varies[2:]):
            result = _updated(steps, op, *inputs)
        case CheckAndRaise() if all(each.dtype == bool for each in inputs[1:]):
            return [x], [Step(_check(), [condition]) for condition in inputs[1:]]
        case _ if not any(varies[1:]) and (rearranged := _rearranged(steps, node, *inputs)):
            return rearranged, steps
        case _:
            return _linear_algebra(steps, node, inputs), steps
    return [result], steps


def _common_shape(node: Node, inputs: Arrays) -> tuple[int, ...]:
    """Broadcast as PyTensor does, whose gradients count on the axes that a type declares."""
    shape = np.broadcast_shapes(*(each.shape for each in inputs))
    for variable, array in zip(node.inputs, inputs, strict=True):
        for axis, length in enumerate(array.shape):
            if length != shape[axis] and not variable.type.broadcastable[axis]:
                raise NotImplementedError(node.op)
    return shape


def _rearranged(steps: list[Step], node: Node, x: np.ndarray, *fixed: np.ndarray) -> Arrays:
    """Return the outputs of a node that only moves the elements of x, and none for another node."""
    match op := node.op:
        case TypeCastingOp() | DeepCopyOp() | basic.ScalarFromTensor() | basic.TensorFromScalar():
            return [x]
        case DimShuffle() | SpecifyShape() | basic.Split():  # These return views.
            cells: list[Arrays] = [[x] for _ in node.outputs]
            node.op.perform(node, [x, *fixed], cells)
            return [cell[0] for cell in cells]
        case basic.ExtractDiag():
            return [x.diagonal(op.offset, op.axis1, op.axis2)]
        case basic.Alloc():
            return [np.broadcast_to(x, tuple(map(int, fixed)))]
        case Reshape():
            return [contiguous(steps, x).reshape(fixed[0])]
        case subtensor.Subtensor():
            return [_view(x, _index(op, fixed))]
        case subtensor.AdvancedSubtensor():
            chosen = Cells.of(x, _index(op, fixed))
            result = np.zeros(chosen.addresses.shape, x.dtype)
            steps += copy(chosen, result)
            return [result]
    return []


def _linear_algebra(steps: list[Step], node: Node, inputs: Arrays) -> Arrays:
    x, y = inputs[0], inputs[-1]
    if any(each.type.dtype != "float64" for each in node.outputs):
        raise NotImplementedError(node.op)
    match op := node.op:
        case Dot() | BatchedDot() | Blockwise(core_op=Dot()):
            return [matrices.product(steps, x, y)]
        case _ if x.size == 0:  # LAPACK refuses an empty matrix.
            pass
        case MatrixInverse():
            return [matrices.solution(steps, x, np.eye(len(x)))]
        case Solve(assume_a="gen"):
            return [matrices.solution(steps, x, y)]
        case SolveTriangular():
            return [matrices.triangular_solution(steps, x, y, op.lower, op.unit_diagonal)]
        case Cholesky():
            return [matrices.cholesky(steps, x) if op.lower else matrices.cholesky(steps, x.T).T]
        case SLogDet():
            return matrices.signed_log_determinant(steps, x)
    raise NotImplementedError(op)


def contiguous(steps: list[Step], x: np.ndarray) -> np.ndarray:
    """Return an array in NumPy's usual order, copying it only if need be."""
    if x.flags.c_contiguous:
        return x
    result = np.zeros(x.shape, x.dtype)
    steps += copy(x, result)
    return result


def _reduced(steps: list[Step], op: CAReduce, x: np.ndarray, dtype: str) -> np.ndarray:
    axes = tuple(range(x.ndim)) if op.axis is None else op.axis
    shape = [1 if axis in axes else n for axis, n in enumerate(x.shape)]
    total = np.zeros(shape, op.acc_dtype or dtype)
    steps += copy(np.array(op.scalar_op.identity), total)
    steps += copy(x, total, op.scalar_op)
    result = total.astype(dtype, copy=False)
    if result is not total:
        steps += copy(total, result)
    return result.squeeze(axes)


def _accumulated(steps: list[Step], op: CumOp, x: np.ndarray, dtype: str) -> np.ndarray:
    result = np.zeros(x.shape, dtype)
    along = np.moveaxis(result, op.axis, 0)
    earlier = Cells.of(along, slice(None, -1))
    later = Cells.of(along, slice(1, None))
    steps += copy(x, result)
    steps += copy(earlier, later, ps.add if op.mode == "add" else ps.mul)
    return result


def _joined(steps: list[Step], parts: Arrays, axis: int, dtype: str) -> np.ndarray:
    result = np.zeros(np.concatenate(parts, axis).shape, dtype)
    ends = np.cumsum([each.shape[axis] for each in parts])
    for part, place in zip(parts, np.split(result, ends[:-1], axis), strict=True):
        steps += copy(part, place)
    return result


def _updated(
    steps: list[Step],
    op: subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor,
    x: np.ndarray,
    y: np.ndarray,
    *fixed: np.ndarray,
) -> np.ndarray:
    result = np.zeros(x.shape, x.dtype)
    index = _index(op, fixed)
    place: Operand
    if isinstance(op, subtensor.IncSubtensor):
        place = _view(result, index)
    else:
        place = Cells.of(result, index)
        # The last value for a cell would win, and the loops keep no order.
        if (op.set_instead_of_inc or op.ignore_duplicates) and place.has_repeats:
            raise NotImplementedError(op)
    steps += copy(x, result)
    steps += copy(y, place, None if op.set_instead_of_inc else ps.add)
    return result


def _view(x: np.ndarray, index: Any) -> np.ndarray:
    """Return `x[index]` as a view, even where it is one number."""
    with_the_rest: Any = (*index, ...)
    return np.asarray(x[with_the_rest])


def _index(op: subtensor.BaseSubtensor, fixed: tuple[np.ndarray, ...]) -> Any:
    # An array without axes would make NumPy copy, where a number gives a view.
    return tuple(subtensor.unflatten_index_variables([each[()] for each in fixed], op.idx_list))


@cache
def _check() -> Function:
    """Return the function that reports a divergence unless a condition holds."""

    def write(builder: Builder, table: Value) -> None:
        holds = builder.load(builder.entry(table, 0, POINTER), typ=ir.IntType(8))
        builder.return_if(builder.icmp_unsigned("==", holds, holds.type(0)), INTEGER(DIVERGENCE))

    return assemble(write)
