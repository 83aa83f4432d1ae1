"""Compile a PyMC model for nutpie, once for each structure and never again for other data.

nutpie's own compiler fixes every shape in the machine code, and rewrites the graph in every new
process, which takes many times longer than sampling these models. Here the arrays reach the code
through a table of addresses and shapes, and the code is cached on disk under a hash of the graph
as PyMC built it. A cached graph is neither differentiated nor rewritten.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numba.extending import overload
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.link.numba.cache import compile_numba_function_src, hash_from_pickle_dump

from loadstone.checks import Array
from loadstone.models.imports import nutpie
from loadstone.models.tensors import Tensor

VALUES = "values"

# nutpie calls these two with a position, and reads 0 as success and 3 as a divergence.
_DENSITY = (
    "int64(uint64, CPointer(float64), CPointer(float64), CPointer(float64), voidptr)",
    """
def function(n, position, gradient, value, table):
    x, t = carray(position, n), carray(table, {length}, np.int64)
    logp, slope = evaluate({arrays})
    value[0], total = logp.item(), logp.item()
    for i in range(n):
        gradient[i] = slope[i]
        total += slope[i]
    return 0 if np.isfinite(total) else 3
""",
)
_EXPAND = (
    "int64(uint64, uint64, CPointer(float64), CPointer(float64), voidptr)",
    """
def function(n, size, position, out, table):
    x, t = carray(position, n), carray(table, {length}, np.int64)
    (values,) = evaluate({arrays})
    for i in range(size):
        out[i] = values[i]
    return 0
""",
)

_WRAPPED = ("scalar_op", "core_op")
_loaded: dict[str, Any] = {}


def compile_model(
    model: pm.Model, point: Mapping[str, Array], outputs: list[Tensor], n_outputs: int
) -> Any:
    """Compile the model's log-density, and a function that gives `outputs` as one vector.

    `point` gives the shape of each value variable. The result still needs its starting point.
    """
    values, logp = model.value_vars, model.logp()
    joined = pt.concatenate([each.ravel() for each in outputs])
    data = [v for v in graph_inputs([logp, joined]) if isinstance(v, SharedVariable)]
    arrays = [np.asarray(each.get_value(borrow=True), order="C") for each in data]

    table, offset = [], 0
    for value in values:
        table += [offset, *point[value.name].shape]
        offset += point[value.name].nbytes
    for array in arrays:
        table += [array.ctypes.data, *array.shape]

    def with_gradient() -> list[Tensor]:
        stable = rewrite_pregrad(logp)
        return [stable, pt.concatenate([each.ravel() for each in pt.grad(stable, values)])]

    density = _native(_DENSITY, values, data, logp, with_gradient)
    addresses = np.array(table, dtype=np.int64)
    # The first call compiles numba's look-ups of BLAS. Finish that before chains race to do it.
    log_density(density, addresses, np.concatenate([point[v.name].ravel() for v in values]))
    return nutpie.compile_pymc.CompiledPyMCModel(
        compiled_logp_func=density,
        compiled_expand_func=_native(_EXPAND, values, data, joined, lambda: [joined]),
        user_data=addresses,
        shared_data=dict(enumerate(arrays)),  # This keeps the addresses alive.
        _n_dim=offset // 8,
        n_expanded=n_outputs,
        shape_info=([VALUES], None, [(n_outputs,)]),
        _shapes={VALUES: (n_outputs,)},
        _coords={},
        dims={},
        shared_var_keys={},
        initial_point_func=None,
        logp_func=None,
        expand_func=None,
    )


def log_density(native: Any, addresses: np.ndarray, position: Array) -> tuple[float, Array]:
    """Call a compiled density as nutpie does, and return its value and gradient."""
    gradient, value = np.empty_like(position), np.empty(1)
    pointers = map(np.ctypeslib.as_ctypes, (position, gradient, value))
    native.ctypes(len(position), *pointers, addresses.ctypes.data)
    return float(value[0]), gradient


@cache
def source_key(module: str) -> str:
    """Return a hash of a module's source, so that editing it retires its cached code."""
    return hashlib.sha256(inspect.getsource(sys.modules[module]).encode()).hexdigest()


def _native(
    template: tuple[str, str],
    values: list[Tensor],
    data: list[Tensor],
    graph: Tensor,
    outputs: Callable[[], list[Tensor]],
) -> Any:
    """Return a C function that evaluates `outputs`, which must follow from `graph` alone."""
    arrays, length = [], 0
    for position, variable in enumerate([*values, *data]):
        address = (
            f"np.int64(x.ctypes.data) + t[{length}]" if position < len(values) else f"t[{length}]"
        )
        shape = "".join(f"t[{length + 1 + axis}], " for axis in range(variable.ndim))
        arrays.append(f"carray(pointer({address}), ({shape}), np.{variable.dtype})")
        length += 1 + variable.ndim
    signature, source = template[0], template[1].format(length=length, arrays=", ".join(arrays))
    key = _structure_key(graph, [*values, *data], source)
    if key in _loaded:
        return _loaded[key]

    @cache
    def in_python() -> Any:
        inputs = {each: each.type() for each in data}
        graphs = clone_replace(outputs(), inputs)
        arguments = [*values, *inputs.values()]
        # Fast-math rounds differently in fresh and in cached code, and a seed must mean one fit.
        # PyTensor's own cache, of each operation apart, would only add to the time.
        with pytensor.config.change_flags(numba__fastmath=False, numba__cache=False):
            function = pm.compile(arguments, graphs, mode="NUMBA", on_unused_input="ignore")
        return function.vm.jit_fn.py_func

    def evaluate(*arrays: Any) -> None:
        """Stand for the graph, which numba asks for only if its cache has no code."""

    @overload(evaluate, strict=False, jit_options={"no_cpython_wrapper": True})  # type: ignore[untyped-decorator]
    def _(*arrays: Any) -> Any:
        return in_python()

    names = {
        "carray": numba.carray,
        "pointer": nutpie.compile_pymc.address_as_void_pointer,
        "np": np,
    }
    function = compile_numba_function_src(
        source, "function", {**globals(), **names, "evaluate": evaluate}, cache_key=key
    )
    native = numba.cfunc(signature, cache=bool(key) and pytensor.config.numba__cache)(function)
    if key:
        _loaded[key] = native
    return native


def _structure_key(graph: Tensor, inputs: list[Tensor], source: str) -> str | None:
    """Hash all that the machine code depends on; None if the graph has a user's own operation."""
    places: dict[Tensor, object] = {variable: i for i, variable in enumerate(inputs)}
    versions = pytensor.__version__, pm.__version__
    parts: list[object] = [source, source_key(__name__), versions, [v.type.shape for v in inputs]]

    def place(variable: Tensor) -> object:
        if isinstance(variable, Constant):
            return hash_from_pickle_dump((str(variable.type), variable.data))
        return places[variable]

    for number, node in enumerate(toposort([graph])):
        for operation in (node.op, *(getattr(node.op, name, node.op) for name in _WRAPPED)):
            module = type(operation).__module__
            if module.startswith("loadstone."):
                parts.append(source_key(module))
            elif not module.startswith(("pytensor.", "pymc.")) or hasattr(operation, "fgraph"):
                return None
        properties = {name: getattr(node.op, name) for name in getattr(node.op, "__props__", ())}
        parts.append((str(node.op), str(properties), [place(each) for each in node.inputs]))
        parts.append([str(each.type) for each in node.outputs])
        places |= {each: (number, i) for i, each in enumerate(node.outputs)}
    return hashlib.sha256(repr(parts).encode()).hexdigest()
