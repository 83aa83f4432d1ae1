"""A graph as a list of steps over arrays that are laid out once.

While a chain runs, only the position changes. So every shape, every index and all that follows
from the data alone is worked out beforehand, in NumPy. Most nodes that are left become a view or
a few small loops, which compile in milliseconds; numba compiles the others, each apart.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.scalar import Composite, ScalarType
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.shape import Shape, Shape_i

from loadstone.core.arrays import Array
from loadstone.models.tensors import Tensor
from loadstone.sampling.native import by_numba
from loadstone.sampling.native.lowering import contiguous, lower
from loadstone.sampling.native.machine import Step


class Program:
    """The steps that bring `results` up to date with the arrays of the unknowns.

    It owns the arrays between the two, so it serves one thread. Making one raises
    NotImplementedError if the graph cannot be run in this way.
    """

    def __init__(
        self, outputs: list[Tensor], unknowns: dict[Tensor, Array], data: dict[Tensor, Any]
    ) -> None:
        self.steps: list[Step] = []
        results, _ = self._trace(outputs, unknowns | data, set(unknowns))
        self.results = [contiguous(self.steps, each) for each in results]

    def _trace(
        self, outputs: list[Tensor], values: dict[Tensor, Any], varying: set[Tensor]
    ) -> tuple[list[Any], list[bool]]:
        """Return the outputs' arrays, and whether each changes with the position."""
        for each in graph_inputs(outputs):
            if isinstance(each, Constant):
                values[each] = _held(each, each.data)
        for node in toposort(outputs):
            inputs = [values[each] for each in node.inputs]
            results, varies = self._node(node, inputs, [each in varying for each in node.inputs])
            values.update(zip(node.outputs, results, strict=True))
            varying.update(_chosen(node.outputs, varies))
        return [values[each] for each in outputs], [each in varying for each in outputs]

    def _node(
        self, node: Apply, inputs: list[Any], varies: list[bool]
    ) -> tuple[list[Any], list[bool]]:
        op = node.op
        if isinstance(op, OpFromGraph):
            values = dict(zip(op.inner_inputs, inputs, strict=True))
            return self._trace(op.inner_outputs, values, set(_chosen(op.inner_inputs, varies)))
        if op.destroy_map:
            raise NotImplementedError(f"{op} would overwrite an array that is read again.")
        is_fixed = not any(varies) or isinstance(op, Shape | Shape_i)
        if is_fixed and not _is_slow_in_python(node):
            return _performed(node, inputs), [False] * len(node.outputs)
        if not all(_is_numeric(each) for each in node.outputs):
            raise NotImplementedError(op)
        try:
            results, steps = lower(node, inputs, varies)
        except NotImplementedError:
            results, steps = by_numba.lower(node, inputs, varies)
        for step in steps:  # numba's nodes need real inputs, to show their outputs' shapes.
            step.run()
        if not is_fixed:
            self.steps += steps
        return results, [not is_fixed] * len(results)


def _performed(node: Apply, inputs: list[Any]) -> list[Any]:
    arguments = [
        value[()] if isinstance(each.type, ScalarType) else value
        for each, value in zip(node.inputs, inputs, strict=True)
    ]
    cells = [[None] for _ in node.outputs]
    with np.errstate(all="ignore"):
        node.op.perform(node, arguments, cells)
    return [_held(each, cell[0]) for each, cell in zip(node.outputs, cells, strict=True)]


def _is_slow_in_python(node: Apply) -> bool:
    """Tell whether Python would run a node one element at a time."""
    is_fused = isinstance(node.op, Elemwise) and isinstance(node.op.scalar_op, Composite)
    return is_fused and not all(node.outputs[0].broadcastable)


def _held(variable: Tensor, value: Any) -> Any:
    return np.asarray(value, variable.dtype) if _is_numeric(variable) else value


def _is_numeric(variable: Tensor) -> bool:
    return isinstance(variable.type, ScalarType) or type(variable.type) is pt.TensorType


def _chosen(variables: list[Tensor], choices: list[bool]) -> list[Tensor]:
    return [each for each, choice in zip(variables, choices, strict=True) if choice]
