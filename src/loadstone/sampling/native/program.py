"""A graph as a list of steps over arrays that are laid out once.

While a chain runs, only the position changes. So every shape, every index and all that follows
from the data alone is worked out beforehand, in NumPy. Most nodes that are left become a view or
a few small loops, which compile in milliseconds; numba compiles the others, each apart.
What numba cannot compile runs in Python.
"""

from contextlib import suppress
from typing import Any

from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.scalar import Composite
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.shape import Shape, Shape_i

from loadstone.core.arrays import Array
from loadstone.models.tensors import AnyVariable, Node
from loadstone.sampling.native import by_numba, by_python
from loadstone.sampling.native.by_python import Failures, held, is_numeric, performed
from loadstone.sampling.native.lowering import contiguous, lower
from loadstone.sampling.native.machine import Step


class Program:
    """The steps that bring `results` up to date with the arrays of the unknowns.

    It owns the arrays between the two, so it serves one thread. Making one raises
    NotImplementedError if the graph cannot be run in this way.
    """

    def __init__(
        self,
        outputs: list[AnyVariable],
        unknowns: dict[AnyVariable, Array],
        data: dict[AnyVariable, Any],
        failures: Failures | None = None,
    ) -> None:
        self._failures = failures or Failures((), [])
        self.steps: list[Step] = []
        results, _ = self._trace(outputs, unknowns | data, set(unknowns))
        self.results = [contiguous(self.steps, each) for each in results]

    def _trace(
        self, outputs: list[AnyVariable], values: dict[AnyVariable, Any], varying: set[AnyVariable]
    ) -> tuple[list[Any], list[bool]]:
        """Return the outputs' arrays, and whether each changes with the position."""
        for each in graph_inputs(outputs):
            if isinstance(each, Constant):
                values[each] = held(each, each.data)
        for node in toposort(outputs):
            inputs = [values[each] for each in node.inputs]
            results, varies = self._node(node, inputs, [each in varying for each in node.inputs])
            values.update(zip(node.outputs, results, strict=True))
            varying.update(_chosen(node.outputs, varies))
        return [values[each] for each in outputs], [each in varying for each in outputs]

    def _node(
        self, node: Node, inputs: list[Any], varies: list[bool]
    ) -> tuple[list[Any], list[bool]]:
        op = node.op
        if isinstance(op, OpFromGraph):
            values = dict(zip(op.inner_inputs, inputs, strict=True))
            return self._trace(op.inner_outputs, values, set(_chosen(op.inner_inputs, varies)))
        if op.destroy_map:
            raise NotImplementedError(f"{op} would overwrite an array that is read again.")
        is_fixed = not any(varies) or isinstance(op, Shape | Shape_i)
        if is_fixed and not _is_slow_in_python(node):
            return performed(node, inputs), [False] * len(node.outputs)
        if not all(is_numeric(each) for each in node.outputs):
            raise NotImplementedError(op)
        results, steps = self._lower(node, inputs, varies)
        for step in steps:  # numba's nodes need real inputs, to show their outputs' shapes.
            step.run()
        if not is_fixed:
            self.steps += steps
        return results, [not is_fixed] * len(results)

    def _lower(
        self, node: Node, inputs: list[Any], varies: list[bool]
    ) -> tuple[list[Any], list[Step]]:
        """Return a node's arrays and steps, in the fastest way that can run it."""
        with suppress(NotImplementedError):
            return lower(node, inputs, varies)
        with suppress(by_numba.NeedsPythonError):
            return by_numba.lower(node, inputs, varies)
        return by_python.lower(node, inputs, self._failures)


def _is_slow_in_python(node: Node) -> bool:
    """Tell whether Python would run a node one element at a time."""
    is_fused = isinstance(node.op, Elemwise) and isinstance(node.op.scalar_op, Composite)
    return is_fused and not all(node.outputs[0].type.broadcastable)


def _chosen(variables: list[AnyVariable], choices: list[bool]) -> list[AnyVariable]:
    return [each for each, choice in zip(variables, choices, strict=True) if choice]
