"""Any node of a graph through its own Python code: once, or as a step."""

import ctypes
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.scalar import ScalarType

from loadstone.models.tensors import AnyVariable, Node
from loadstone.sampling.native.machine import C_STEP, DIVERGENCE, ERROR, SUCCESS, Function, Step

_lock = Lock()  # Chains are threads, and a user's function may not expect that.


class Failures(NamedTuple):
    """What becomes of an exception in a step, which cannot pass through machine code."""

    harmless: tuple[type[Exception], ...]
    """These are divergences."""
    others: list[BaseException]
    """The others are collected here."""


def lower(node: Node, inputs: list[Any], failures: Failures) -> tuple[list[Any], list[Step]]:
    """Return the arrays that hold a node's outputs, and the step that keeps them current."""
    outputs = [np.array(each) for each in performed(node, inputs)]

    def call(_table: int) -> int:
        try:
            with _lock:
                results = performed(node, inputs)
            if [each.shape for each in results] != [each.shape for each in outputs]:
                return ERROR
            for output, result in zip(outputs, results, strict=True):
                output[...] = result
        except failures.harmless:
            return DIVERGENCE
        except BaseException as error:
            failures.others.append(error)
            return ERROR
        return SUCCESS

    callback = C_STEP(call)
    address = ctypes.cast(callback, ctypes.c_void_p).value
    assert address
    return outputs, [Step(Function(address), [], callback)]


def performed(node: Node, inputs: list[Any]) -> list[Any]:
    """Return a node's outputs."""
    arguments = [
        value[()] if isinstance(each.type, ScalarType) else value
        for each, value in zip(node.inputs, inputs, strict=True)
    ]
    cells: list[list[Any]] = [[None] for _ in node.outputs]
    with np.errstate(all="ignore"):
        node.op.perform(node, arguments, cells)
    return [held(each, cell[0]) for each, cell in zip(node.outputs, cells, strict=True)]


def held(variable: AnyVariable, value: Any) -> Any:
    """Return a value as a program holds it: as an array of the variable's type, if it can."""
    return np.asarray(value, variable.type.dtype) if is_numeric(variable) else value


def is_numeric(variable: AnyVariable) -> bool:
    """Tell a number or a dense array from other values, such as a slice or a sparse matrix."""
    return isinstance(variable.type, ScalarType) or type(variable.type) is pt.TensorType
