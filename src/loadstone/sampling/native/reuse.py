"""Take a density's data and shapes out of its graph, so that its code serves other data too."""

from dataclasses import replace

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import graph_inputs

from loadstone.sampling.density import Density

_LONGEST_INDEX = 64


def for_any_data(density: Density) -> Density:
    """Return the density with shared variables for its data, and with no fixed lengths but 1."""
    graphs = [density.logp, density.recorded]
    unknowns = [
        pt.tensor(each.name, dtype=each.dtype, shape=_open(each.type.shape))
        for each in density.unknowns
    ]
    replacements = dict(zip(density.unknowns, unknowns, strict=True))
    for each in graph_inputs(graphs):
        if isinstance(each, pt.TensorConstant) and _is_data(each.data):
            values = np.array(each.data, order="C")
            replacements[each] = pytensor.shared(values, shape=_open(values.shape), borrow=True)
    logp, recorded = clone_replace(graphs, replacements, rebuild_strict=False)
    return replace(density, unknowns=unknowns, logp=logp, recorded=recorded)


def _open(shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
    return tuple(1 if length == 1 else None for length in shape)  # A length of 1 may broadcast.


def _is_data(values: np.ndarray) -> bool:
    """Tell data from the round numbers and the short lists of lengths that shape a model's code."""
    if values.size == 1:
        return values.dtype.kind == "f" and not np.array_equal(values.round(3), values, True)
    return values.dtype.kind != "i" or values.ndim > 1 or values.size > _LONGEST_INDEX
