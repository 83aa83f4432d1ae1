"""Take the data and the shapes out of a graph, so that its compiled code serves other data too."""

from collections.abc import Sequence

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import graph_inputs, toposort

from loadstone.models.tensors import AnyVariable, Tensor

_LONGEST_INDEX = 64
_LIBRARIES = ("pytensor.", "pymc.", "loadstone.")


def for_any_data(
    unknowns: Sequence[Tensor], graphs: Sequence[Tensor]
) -> tuple[list[Tensor], list[Tensor]]:
    """Return new unknowns, and the graphs with shared data and no fixed lengths but 1.

    Graphs with a user's own operation stay as they are, since that may need its inputs' shapes.
    """
    if not all(type(node.op).__module__.startswith(_LIBRARIES) for node in toposort(graphs)):
        return list(unknowns), list(graphs)
    opened = [pt.tensor(each.name, dtype=each.dtype, shape=_open(each)) for each in unknowns]
    replacements: dict[AnyVariable, AnyVariable] = dict(zip(unknowns, opened, strict=True))
    held = {}  # Equal constants share a variable, so that what follows from them can be merged.
    for each in graph_inputs(graphs):
        if isinstance(each, pt.TensorConstant) and _is_data(each.data):
            if (content := each.signature()) not in held:
                values = np.asarray(each.data, order="C")
                held[content] = pytensor.shared(values, shape=_open(each), borrow=True)
            replacements[each] = held[content]
    rebuilt = clone_replace(list(graphs), replacements, rebuild_strict=False)
    return opened, list(map(pt.as_tensor, rebuilt))


def _open(variable: Tensor) -> tuple[int | None, ...]:
    return tuple(1 if n == 1 else None for n in variable.type.shape)  # 1 may broadcast.


def _is_data(values: np.ndarray) -> bool:
    """Tell data from the round numbers and the short lists of lengths that shape a model's code."""
    if values.size == 1:
        return values.dtype.kind == "f" and not np.array_equal(values.round(3), values, True)
    return values.dtype.kind != "i" or values.ndim > 1 or values.size > _LONGEST_INDEX
