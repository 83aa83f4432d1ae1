"""The two C functions that nutpie calls. Each runs the steps of a program, whatever the model.

nutpie panics at an error, so neither reports one. They note it in their table instead.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import cache

import numpy as np
from llvmlite import ir

from loadstone.core.arrays import Array
from loadstone.sampling.native.machine import (
    DIVERGENCE,
    DOUBLE,
    ERROR,
    INTEGER,
    POINTER,
    STEP,
    SUCCESS,
    Builder,
    Function,
    Value,
    assemble,
)
from loadstone.sampling.native.program import Program


class _Entry(IntEnum):
    """The places in a driver's table. All but the last hold addresses."""

    POSITION = 0
    DENSITY_STEPS = 1
    LOGP = 2
    GRADIENT = 3
    RECORD_STEPS = 4
    RECORDED = 5
    STATUS = 6
    """`ERROR` once the draws are not to be trusted."""


class Driver:
    """The table through which the C functions find two programs, and the position for both."""

    def __init__(self, position: Array, density: Program, record: Program) -> None:
        arrays = [position, _listed(density), *density.results, _listed(record), *record.results]
        self.table = np.array([*(each.ctypes.data for each in arrays), SUCCESS], dtype=np.int64)
        self.position = position
        self._n_recorded = record.results[0].size
        self._owners = arrays, density, record

    def log_density(self, position: Array) -> tuple[float, Array]:
        """Return the value and the gradient as nutpie gets them; −∞ for a divergence."""
        gradient = np.zeros(len(position))
        value = np.zeros(())
        status = self._call(density_function(), [len(position)], position, gradient, value)
        return float(value) if status == SUCCESS else -np.inf, gradient

    def recorded(self, position: Array) -> Array:
        """Return what nutpie records of a draw."""
        result = np.zeros(self._n_recorded)
        self._call(record_function(), [len(position), len(result)], position, result)
        return result

    def _call(self, function: Function, lengths: list[int], position: Array, *out: Array) -> int:
        arrays = np.array(position, dtype=float), *out, self.table
        arguments = [*lengths, *(each.ctypes.data for each in arrays)]
        kind = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * len(arguments))
        return int(kind(function.address)(*arguments))


def has_failed(table: np.ndarray) -> bool:
    """Tell from a driver's table whether its chain must be thrown away."""
    return bool(table[_Entry.STATUS] == ERROR)


@cache
def density_function() -> Function:
    """Return the function that gives the log-density and its gradient, if all is finite."""

    def write(
        builder: Builder, n: Value, position: Value, gradient: Value, logp: Value, table: Value
    ) -> None:
        _copy(builder, position, builder.entry(table, _Entry.POSITION, POINTER), n)
        with _on_failure(builder, table, _Entry.DENSITY_STEPS) as status:
            with builder.if_then(builder.icmp_signed("==", status, INTEGER(ERROR))):
                _note_error(builder, table)
            builder.ret(INTEGER(DIVERGENCE))
        _copy(builder, builder.entry(table, _Entry.LOGP, POINTER), logp, INTEGER(1), finite=True)
        _copy(builder, builder.entry(table, _Entry.GRADIENT, POINTER), gradient, n, finite=True)

    return assemble(write, ir.FunctionType(INTEGER, [INTEGER, *[POINTER] * 4]))


@cache
def record_function() -> Function:
    """Return the function that gives what is recorded of a draw."""

    def write(
        builder: Builder, n: Value, size: Value, position: Value, out: Value, table: Value
    ) -> None:
        _copy(builder, position, builder.entry(table, _Entry.POSITION, POINTER), n)
        with _on_failure(builder, table, _Entry.RECORD_STEPS):
            _note_error(builder, table)
            builder.ret(INTEGER(SUCCESS))
        _copy(builder, builder.entry(table, _Entry.RECORDED, POINTER), out, size)

    return assemble(write, ir.FunctionType(INTEGER, [INTEGER, INTEGER, *[POINTER] * 3]))


def _listed(program: Program) -> np.ndarray:
    """List the number of steps, and then each one's function and table."""
    pairs = [(step.function.address, step.table.ctypes.data) for step in program.steps]
    return np.array([len(pairs), *(address for pair in pairs for address in pair)], dtype=np.int64)


@contextmanager
def _on_failure(builder: Builder, table: Value, entry: _Entry) -> Iterator[Value]:
    """Run a program's steps, and what is built inside if one of them returns another status."""
    listed = builder.entry(table, entry, POINTER)
    with builder.counting(builder.entry(listed, 0)) as index:
        pair = builder.moved(listed, builder.mul(index, INTEGER(16)))
        status = builder.call_at(builder.entry(pair, 1), STEP, [builder.entry(pair, 2, POINTER)])
        with builder.if_then(builder.icmp_signed("!=", status, INTEGER(SUCCESS)), likely=False):
            yield status


def _note_error(builder: Builder, table: Value) -> None:
    builder.store(INTEGER(ERROR), builder.moved(table, INTEGER(8 * _Entry.STATUS)))


def _copy(builder: Builder, source: Value, target: Value, n: Value, finite: bool = False) -> None:
    with builder.counting(n) as index:
        offset = builder.mul(index, INTEGER(8))
        value = builder.load(builder.moved(source, offset), typ=DOUBLE)
        builder.store(value, builder.moved(target, offset))
        if finite:
            zero = builder.fsub(value, value)  # It is NaN unless the value is finite.
            builder.return_if(builder.fcmp_unordered("uno", zero, zero), INTEGER(DIVERGENCE))
