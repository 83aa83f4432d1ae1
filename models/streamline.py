"""Make a user's graphs cheap to evaluate, and their compiled code good for other data."""

from collections.abc import Iterable

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.math import Dot

from loadstone.models.tensors import Tensor

_LONGEST_INDEX = 64


def streamlined(graphs: list[Tensor], data: Iterable[Tensor]) -> list[Tensor]:
    """Compute once what follows from the data alone, and then hold the results outside the code."""
    frozen = {
        each: pt.constant(each.get_value()) for each in data if isinstance(each, SharedVariable)
    }
    graphs = graph_replace(graphs, frozen, strict=False)
    graphs = rewrite_graph(graphs, clone=True, custom_rewrite=in2out(_vector_first))
    return _with_data_outside(list(graphs))


@node_rewriter([Dot])  # type: ignore[untyped-decorator]
def _vector_first(_graph: FunctionGraph, node: Apply) -> list[Tensor] | None:
    """Take (AB)v as A(Bv): a regression on z then costs one pass over the rows, and not q."""
    left, vector = node.inputs
    if vector.type.broadcastable[1] and left.owner and isinstance(left.owner.op, Dot):
        first, second = left.owner.inputs
        return [node.op(first, node.op(second, vector))]
    return None


def _with_data_outside(graphs: list[Tensor]) -> list[Tensor]:
    held = {
        each: pytensor.shared(np.array(each.data, order="C"), shape=each.type.shape)
        for each in graph_inputs(graphs)
        if isinstance(each, pt.TensorConstant) and _is_data(each.data)
    }
    return list(graph_replace(graphs, held)) if held else graphs


def _is_data(values: np.ndarray) -> bool:
    """Tell data from the round numbers and short indices that shape a model's code."""
    if values.dtype.kind != "f":
        return values.size > _LONGEST_INDEX
    return values.size > 1 or not np.array_equal(values.round(3), values, equal_nan=True)
