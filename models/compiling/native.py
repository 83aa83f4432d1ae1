"""Compile a density to machine code for nutpie, once for each graph and never again for other data.

nutpie's own compiler fixes every shape in the code, and rewrites the graph in every new process,
which takes many times longer than sampling these models. Here the arrays reach the code through a
table of addresses and shapes, and the code is cached on disk under the graph's fingerprint. A
cached graph is neither differentiated nor rewritten.

This is the only module that uses private interfaces of nutpie and PyTensor. `public.py` does the
same job without them.
"""

from collections.abc import Callable
from functools import cache
from itertools import batched
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
from numba.extending import overload
from nutpie.compile_pymc import CompiledPyMCModel, address_as_void_pointer
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import graph_inputs
from pytensor.link.numba.cache import NUMBA_CACHE_PATH, compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key, numba_typify
from pytensor.link.utils import fgraph_to_python
from pytensor.tensor import TensorVariable

from loadstone.core.arrays import Array
from loadstone.models.compiling.cache import verified
from loadstone.models.compiling.density import RECORDED, Density
from loadstone.models.compiling.fingerprint import fingerprint, of_module
from loadstone.models.inverse import invert_in_place
from loadstone.models.tensors import Tensor

# nutpie reads 0 as success, 3 as a divergence and −1 as an error. numba would turn an exception
# into a 0, so none may escape.
_DENSITY = (
    "int64(uint64, CPointer(float64), CPointer(float64), CPointer(float64), voidptr)",
    """
def function(n, position, gradient, value, table):
    x, t = carray(position, n), carray(table, {length}, np.int64)
    arrays = {arrays}
    try:
        logp, slope = evaluate(*arrays)
    except Exception:
        return 3
    value[0] = total = logp.item()
    for i in range(n):
        gradient[i] = slope[i]
        total += slope[i]
    return 0 if np.isfinite(total) else 3
""",
)
_RECORD = (
    "int64(uint64, uint64, CPointer(float64), CPointer(float64), voidptr)",
    """
def function(n, size, position, out, table):
    x, t = carray(position, n), carray(table, {length}, np.int64)
    arrays = {arrays}
    try:
        (values,) = evaluate(*arrays)
    except Exception:
        return -1
    for i in range(size):
        out[i] = values[i]
    return 0
""",
)

# The source of these modules shapes the code, though no operation of theirs need be in the graph.
_MODULES = (__name__, Density.__module__, invert_in_place.__module__)
_loaded: dict[str, Any] = {}
_operations: dict[tuple[object, ...], Any] = {}


class NativeCode:
    """A density as two C functions, with the table through which they find its arrays."""

    def __init__(self, density: Density) -> None:
        graphs = [density.logp, density.recorded]
        data = [each for each in graph_inputs(graphs) if isinstance(each, SharedVariable)]
        self._density = density
        self._arrays = [np.asarray(each.get_value(borrow=True), order="C") for each in data]
        self._table = _table(density.shapes, self._arrays)
        self.function = _c_function(
            _DENSITY, density.unknowns, data, density.logp, density.with_gradient
        )
        self._record = _c_function(
            _RECORD, density.unknowns, data, density.recorded, lambda: [density.recorded]
        )

    def log_density(self, position: Array) -> tuple[float, Array]:
        """Return the value and the gradient as nutpie gets them; −∞ for a divergence."""
        gradient = np.zeros_like(position)
        value = np.zeros(1)
        pointers = map(np.ctypeslib.as_ctypes, (position, gradient, value))
        status = self.function.ctypes(len(position), *pointers, self._table.ctypes.data)
        return float(value[0]) if status == 0 else -np.inf, gradient

    def starting_at(self, position: Array) -> Any:
        """Return nutpie's model, for a chain that starts here."""
        n_recorded = self._density.n_recorded
        return CompiledPyMCModel(
            compiled_logp_func=self.function,
            compiled_expand_func=self._record,
            initial_point_func=lambda _seed: position,
            user_data=self._table,
            shared_data=dict(enumerate(self._arrays)),  # This keeps the addresses alive.
            _n_dim=self._density.size,
            n_expanded=n_recorded,
            shape_info=([RECORDED], None, [(n_recorded,)]),
            _shapes={RECORDED: (n_recorded,)},
            _coords={},
            dims={},
            shared_var_keys={},
            logp_func=None,
            expand_func=None,
        )


def _table(shapes: list[tuple[int, ...]], arrays: list[Array]) -> np.ndarray:
    """List each unknown's offset in bytes and its shape, then each array's address and shape."""
    entries: list[int] = []
    offset = 0
    for shape in shapes:
        entries += [offset, *shape]
        offset += 8 * int(np.prod(shape))
    for array in arrays:
        entries += [array.ctypes.data, *array.shape]
    return np.array(entries, dtype=np.int64)


def _source(template: str, unknowns: list[Tensor], data: list[Tensor]) -> str:
    """Fill a template with the expressions that read each array's place from the table."""
    arrays = []
    entry = 0
    for variable in [*unknowns, *data]:
        base = "np.int64(x.ctypes.data) + " if variable in unknowns else ""
        shape = "".join(f"t[{entry + 1 + axis}], " for axis in range(variable.ndim))
        arrays.append(f"carray(pointer({base}t[{entry}]), ({shape}), np.{variable.dtype})")
        entry += 1 + variable.ndim
    # Python builds a tuple of over 30 items in a way that numba cannot follow.
    tuples = [f"({', '.join(some)},)" for some in batched(arrays, 30)]
    return template.format(length=entry, arrays=" + ".join(tuples))


def _c_function(
    template: tuple[str, str],
    unknowns: list[Tensor],
    data: list[Tensor],
    graph: Tensor,
    outputs: Callable[[], list[Tensor]],
) -> Any:
    """Return a C function that evaluates `outputs`, which must follow from `graph` alone."""
    signature, body = template
    source = _source(body, unknowns, data)
    key = fingerprint(graph, [*unknowns, *data], [source, *map(of_module, _MODULES)])
    if key in _loaded:
        return _loaded[key]

    @cache
    def in_python() -> Any:
        inputs = {each: each.type() for each in data}
        return _as_python([*unknowns, *inputs.values()], clone_replace(outputs(), inputs))

    def evaluate(*arrays: Any) -> None:
        """Stand for the graph, which numba asks for only if its cache has no code."""

    @overload(evaluate, strict=False, jit_options={"no_cpython_wrapper": True})  # type: ignore[untyped-decorator]
    def _(*arrays: Any) -> Any:
        return in_python()

    scope = {"carray": numba.carray, "pointer": address_as_void_pointer, "evaluate": evaluate}
    function = compile_numba_function_src(source, "function", globals() | scope, cache_key=key)
    if key is None or not pytensor.config.numba__cache:
        return numba.cfunc(signature)(function)
    with verified(NUMBA_CACHE_PATH, key):
        _loaded[key] = numba.cfunc(signature, cache=True)(function)
    return _loaded[key]


def _as_python(inputs: list[Tensor], outputs: list[Tensor]) -> Any:
    """Rewrite a graph, and return it as a Python function that calls numba's for its nodes."""
    # Fast-math rounds differently in fresh and in cached code, and a seed must mean one fit.
    # PyTensor's own cache on disk, of each operation apart, would only add to the time.
    with pytensor.config.change_flags(numba__fastmath=False, numba__cache=False):
        graph = pm.compile(inputs, outputs, mode="NUMBA", on_unused_input="ignore").maker.fgraph
        return fgraph_to_python(graph, _operation, type_conversion_fn=numba_typify)


def _operation(op: Any, node: Any, **options: Any) -> Any:
    """Return numba's function for a node. Nodes of one kind share it, so it is compiled once."""
    function, key = numba_funcify_and_cache_key(op, node=node, **options)
    if key is None:
        return function
    # PyTensor's key tells nodes apart only together with the types of their arguments.
    types = [
        (each.dtype, each.broadcastable) if isinstance(each, TensorVariable) else each.type
        for each in (*node.inputs, *node.outputs)
    ]
    return _operations.setdefault((key, *types), function)
