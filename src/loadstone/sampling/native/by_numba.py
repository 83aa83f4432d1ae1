"""Any node of a graph as a step, through PyTensor's numba implementation of it.

Each node is compiled apart, and cached on disk under its fingerprint, so models share its code.
"""

import warnings
from functools import cache
from itertools import batched
from typing import Any
from weakref import WeakKeyDictionary

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from numba.extending import overload
from nutpie.compile_pymc import address_as_void_pointer
from pytensor.graph.basic import Constant
from pytensor.link.numba.cache import NUMBA_CACHE_PATH, compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_funcify, numba_typify
from pytensor.link.utils import fgraph_to_python
from pytensor.scalar import ScalarType

from loadstone.models.kernels import Kernel
from loadstone.models.tensors import AnyVariable, Node
from loadstone.sampling.native.cache import fingerprint, verified
from loadstone.sampling.native.lowering import Arrays, contiguous
from loadstone.sampling.native.machine import DIVERGENCE, ERROR, SUCCESS, Step

# The table holds each input's address and shape, and then each output's. For an output that has no
# address yet, the function writes its shape there. numba would turn an exception into a success,
# so none may escape. Its `flat` skips some arrays without axes, so `ravel` is used.
_FUNCTION = f"""
def function(table):
    t = carray(table, {{length}})
    arrays = {{arrays}}
    try:
        results = evaluate(*arrays)
    except Exception:
        return {DIVERGENCE}
    {{outputs}}
    return {SUCCESS}
"""
_OUTPUT = f"""
    result = results[{{number}}]
    if t[{{entry}}] == 0:
        ({{shape}}) = result.shape
    elif {{differs}}:
        return {ERROR}
    else:
        out = carray(pointer(t[{{entry}}]), result.size, np.{{dtype}})
        for i, value in enumerate(result.ravel()):
            out[i] = value
"""

_OBJECT_MODE = "Numba will use object mode"  # How PyTensor says that it has no code for a node.
_LONGEST_IN_CODE = 64  # elements of a constant

_by_key: dict[str, Any] = {}
_by_node: WeakKeyDictionary[Node, Any] = WeakKeyDictionary()


class NeedsPythonError(Exception):
    """numba could run the node only by calling Python, whose exceptions it cannot catch."""


def lower(node: Node, inputs: list[Any], varies: list[bool]) -> tuple[Arrays, list[Step]]:
    """Return the arrays that hold a node's outputs, and the steps that keep them current.

    The outputs get the shapes that they have at these inputs. Should a shape later differ, the
    last step returns `ERROR`.
    """
    if node not in _by_node:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", _OBJECT_MODE)
            try:
                _by_node[node] = _function(*_apart(node))
            except UserWarning as warning:
                raise NeedsPythonError from warning
    function = _by_node[node]
    steps: list[Step] = []
    arguments: list[int | np.ndarray] = []
    for variable, array, changes in zip(node.inputs, inputs, varies, strict=True):
        if not _is_in_code(variable):
            packed = contiguous(steps, array) if changes else np.asarray(array, order="C")
            arguments += [packed, *array.shape]

    n_axes = [getattr(each.type, "ndim", 0) for each in node.outputs]
    trial = Step(function, arguments + [0] * (len(n_axes) + sum(n_axes)))
    if any(step.run() != SUCCESS for step in [*steps, trial]):
        raise NotImplementedError(f"{node.op} fails at the start, so its shapes are not known.")
    outputs = []
    for variable, ndim in zip(node.outputs, n_axes, strict=True):
        shape = trial.table[len(arguments) + 1 :][:ndim].tolist()
        outputs.append(np.zeros(shape, variable.type.dtype))
        arguments += [outputs[-1], *shape]
    return outputs, [*steps, Step(function, arguments)]


def _is_in_code(variable: AnyVariable) -> bool:
    """Tell a constant that may shape the code from data, which numba could not cache."""
    is_data = isinstance(variable, pt.TensorConstant) and variable.data.size > _LONGEST_IN_CODE
    return isinstance(variable, Constant) and not is_data


def _apart(node: Node) -> tuple[list[AnyVariable], list[AnyVariable]]:
    """Return the inputs and outputs of a graph of this node alone, all as tensors."""
    inputs: list[AnyVariable] = []
    arguments: list[AnyVariable] = []
    for each in node.inputs:
        if _is_in_code(each):
            arguments.append(each)
        elif isinstance(each.type, ScalarType):
            inputs.append(pt.scalar(dtype=each.type.dtype))
            arguments.append(pt.scalar_from_tensor(inputs[-1]))
        elif type(each.type) is pt.TensorType:
            # A kernel takes long to compile, so its code is made to serve every shape.
            shape = (None,) * each.type.ndim if isinstance(node.op, Kernel) else each.type.shape
            inputs.append(pt.tensor(dtype=each.type.dtype, shape=shape))
            arguments.append(inputs[-1])
        else:
            raise NotImplementedError(each.type)
    outputs = node.clone_with_new_inputs(arguments, strict=False).outputs
    return inputs, list(map(pt.as_tensor, outputs))


def _source(inputs: list[AnyVariable], outputs: list[AnyVariable]) -> str:
    arrays = []
    writes = []
    entry = 0
    for number, variable in enumerate([*inputs, *outputs], -len(inputs)):
        lengths = [f"t[{entry + 1 + axis}]" for axis in range(variable.type.ndim)]
        shape = "".join(f"{each}, " for each in lengths)
        dtype = variable.type.dtype.replace("bool", "bool_")
        if number < 0:
            arrays.append(f"carray(pointer(t[{entry}]), ({shape}), np.{dtype})")
        else:
            tests = [f"result.shape[{axis}] != {each}" for axis, each in enumerate(lengths)]
            differs = " or ".join(tests) or "False"
            fields = {"number": number, "entry": entry, "shape": shape, "differs": differs}
            writes.append(_OUTPUT.format(dtype=dtype, **fields))
        entry += 1 + variable.type.ndim
    # Python builds a tuple of over 30 items in a way that numba cannot follow.
    tuples = [f"({', '.join(some)},)" for some in batched(arrays, 30)]
    return _FUNCTION.format(length=entry, arrays=" + ".join(tuples), outputs="".join(writes))


def _function(inputs: list[AnyVariable], outputs: list[AnyVariable]) -> Any:
    """Return a C function that evaluates a graph."""
    key = fingerprint(outputs, inputs)
    if key in _by_key:
        return _by_key[key]

    @cache
    def in_python() -> Any:
        return _as_python(inputs, outputs)

    def evaluate(*arrays: Any) -> None:
        """Stand for the graph, which numba asks for only if its cache has no code."""

    @overload(evaluate, strict=False, jit_options={"no_cpython_wrapper": True})  # type: ignore[untyped-decorator]
    def _(*arrays: Any) -> Any:
        return in_python()

    scope = {"carray": numba.carray, "pointer": address_as_void_pointer, "evaluate": evaluate}
    source = _source(inputs, outputs)
    function = compile_numba_function_src(source, "function", globals() | scope, cache_key=key)
    signature = "int64(CPointer(int64))"
    if key is None or not pytensor.config.numba__cache:
        return numba.cfunc(signature)(function)
    with verified(NUMBA_CACHE_PATH, key):
        _by_key[key] = numba.cfunc(signature, cache=True)(function)
    return _by_key[key]


def _as_python(inputs: list[AnyVariable], outputs: list[AnyVariable]) -> Any:
    """Rewrite a graph, and return it as a Python function that calls numba's for its nodes."""
    # Fast-math rounds differently in fresh and in cached code, and a seed must mean one fit.
    # PyTensor's own cache on disk would only add to the time.
    with pytensor.config.change_flags(numba__fastmath=False, numba__cache=False):
        function = pytensor.function(inputs, outputs, mode="NUMBA", on_unused_input="ignore")
        graph = function.maker.fgraph
        return fgraph_to_python(graph, numba_funcify, type_conversion_fn=numba_typify)
