"""One kind of step for nearly all work on arrays: a nest of loops over strided operands.

Lengths, strides and addresses are read from the step's table, so that one function serves every
node that does the same arithmetic, in every model.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from typing import NamedTuple

import numpy as np
import pytensor.scalar as ps
from llvmlite import ir

from loadstone.sampling.native import scalars
from loadstone.sampling.native.machine import (
    INTEGER,
    POINTER,
    Builder,
    Function,
    Step,
    Value,
    assemble,
)

_LEAST_TO_OPTIMIZE = 1000  # elements


class Cells(NamedTuple):
    """Cells of an array in any arrangement, as advanced indexing chooses them."""

    array: np.ndarray
    addresses: np.ndarray

    @classmethod
    def of(cls, array: np.ndarray, index: object) -> "Cells":
        """Return the cells `array[index]`."""
        addresses = np.full(array.shape, array.ctypes.data, dtype=np.int64)
        for axis, stride in enumerate(array.strides):
            np.moveaxis(addresses, axis, -1)[...] += stride * np.arange(array.shape[axis])
        return cls(array, np.asarray(addresses[index]))  # type: ignore[call-overload]

    @property
    def has_repeats(self) -> bool:
        """Whether some cell is chosen twice."""
        return len(np.unique(self.addresses)) < self.addresses.size


type Operand = np.ndarray | Cells


class _Access(NamedTuple):
    """What the code knows of an operand."""

    dtype: np.dtype
    is_indirect: bool
    inner_stride: int | None


class _Axis(NamedTuple):
    length: int
    strides: tuple[int, ...]


def loop(
    op: ps.ScalarOp,
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
    combine: ps.ScalarOp | None = None,
) -> list[Step]:
    """Return the step `outputs = op(*inputs)`, or none if there are no elements.

    With `combine` it is `output = combine(output, op(*inputs))`. Outputs broadcast like inputs,
    which makes that a reduction. An output may overlap another operand only if both are `Cells`.
    """
    operands = [*inputs, *outputs]
    arrays = [each.addresses if isinstance(each, Cells) else each for each in operands]
    shape = np.broadcast_shapes(*(each.shape for each in arrays))
    if 0 in shape:
        return []
    axes = _axes(shape, [np.broadcast_to(each, shape).strides for each in arrays])
    is_long = bool(np.prod(shape) >= _LEAST_TO_OPTIMIZE)
    accesses = tuple(
        _Access(
            dtype=(operand.array if isinstance(operand, Cells) else operand).dtype,
            is_indirect=isinstance(operand, Cells),
            inner_stride=stride if is_long and stride in (0, array.itemsize) else None,
        )
        for operand, array, stride in zip(operands, arrays, axes[-1].strides, strict=True)
    )
    function = _function(op, combine, accesses, len(inputs), len(axes), is_long)
    numbers = [number for axis in axes for number in (axis.length, *axis.strides)]
    return [Step(function, [*arrays, *numbers], operands)]


def copy(source: Operand, target: Operand, combine: ps.ScalarOp | None = None) -> list[Step]:
    """Return the step `target = source`, or `target = combine(target, source)`."""
    return loop(ps.identity, [source], [target], combine)


def _axes(shape: tuple[int, ...], strides: list[tuple[int, ...]]) -> list[_Axis]:
    """Order the axes from the longest strides to the shortest, and join those that run on."""
    axes = [_Axis(n, tuple(each[i] for each in strides)) for i, n in enumerate(shape) if n > 1]
    joined: list[_Axis] = []
    for axis in sorted(axes, key=lambda axis: -sum(map(abs, axis.strides))):
        if joined and joined[-1].strides == tuple(axis.length * each for each in axis.strides):
            axis = _Axis(joined.pop().length * axis.length, axis.strides)
        joined.append(axis)
    return joined or [_Axis(1, (0,) * len(strides))]


@cache
def _function(
    op: ps.ScalarOp,
    combine: ps.ScalarOp | None,
    accesses: tuple[_Access, ...],
    n_inputs: int,
    n_axes: int,
    optimize: bool,
) -> Function:
    n = len(accesses)

    def element(builder: Builder, pointers: list[Value]) -> None:
        cells = [
            (builder.entry(pointer, 0, POINTER) if each.is_indirect else pointer, each.dtype)
            for pointer, each in zip(pointers, accesses, strict=True)
        ]
        inputs = [scalars.load(builder, *cell) for cell in cells[:n_inputs]]
        results = scalars.apply(builder, op, inputs, accesses[n_inputs].dtype)
        for result, (pointer, dtype) in zip(results, cells[n_inputs:], strict=True):
            if combine:
                so_far = scalars.load(builder, pointer, dtype)
                (result,) = scalars.apply(builder, combine, [so_far, result], dtype)
                if result.opname == "fadd":
                    result.flags.append("reassoc")  # A sum may then use vector instructions.
            scalars.store(builder, result, pointer, dtype)

    def nest(builder: Builder, table: Value, pointers: list[Value]) -> None:
        entries = [builder.entry(table, n + place) for place in range(n_axes * (n + 1))]
        for place, each in enumerate(accesses):
            if each.inner_stride is not None:
                entries[place - n] = INTEGER(each.inner_stride)
        with ExitStack() as loops:
            for first in range(0, len(entries), n + 1):
                length, *strides = entries[first : first + n + 1]
                index = loops.enter_context(builder.counting(length))
                pointers = [
                    builder.moved(pointer, builder.mul(index, stride))
                    for pointer, stride in zip(pointers, strides, strict=True)
                ]
            element(builder, pointers)

    def write(builder: Builder, table: Value) -> None:
        pointers = [builder.entry(table, place, POINTER) for place in range(n)]
        if not optimize:
            nest(builder, table, pointers)
            return
        # Only of a function's arguments can the optimiser be told that they do not overlap.
        kind = ir.FunctionType(ir.VoidType(), [POINTER] * (1 + n))
        inner = ir.Function(builder.module, kind, "nest")
        inner.linkage = "internal"
        for argument in inner.args:
            argument.add_attribute("noalias")
        body = Builder(inner.append_basic_block())
        nest(body, inner.args[0], list(inner.args[1:]))
        body.ret_void()
        builder.call(inner, [table, *pointers])

    return assemble(write, optimize=optimize)
