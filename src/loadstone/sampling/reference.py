"""A density as PyTensor's own Python code evaluates it, with no kernel and no compiler of ours."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, TypeGuard

import numpy as np
import pytensor
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Constant, equal_computations
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.tensor.sharedvar import TensorSharedVariable

from loadstone.core.arrays import Array
from loadstone.models.kernels import without_kernels
from loadstone.models.tensors import INTERPRETED, AnyVariable, without_c
from loadstone.sampling.density import NO_DENSITY, Density, model_error

# Python would run a fused operation one element at a time.
_UNFUSED = Mode(linker="py", optimizer="fast_run").excluding("fusion", "inplace", "BlasOpt")
_REWRITTEN = _UNFUSED.including("inline_ofg_expansion")


type _Function = Callable[..., list[Array]]


class _Prepared(NamedTuple):
    """A density's graphs without their data, and the functions that were made of them."""

    graphs: list[AnyVariable]
    inputs: list[AnyVariable]
    mode: Mode
    with_gradient: _Function
    outputs: _Function


# PyTensor itself says whether a graph is one of these, so the compiler's cache has no say here.
_recent: deque[_Prepared] = deque(maxlen=8)


class Reference:
    """A density as it is written, which is quick to prepare; or as PyTensor rewrites it."""

    def __init__(self, density: Density, mode: Mode = INTERPRETED) -> None:
        self._density = density
        data = [each for each in graph_inputs([density.logp, *density.outputs]) if _is_data(each)]
        self._arrays = [each.get_value(borrow=True) for each in data]
        self._prepared = _prepare(density, data, mode)

    @cached_property
    def rewritten(self) -> "Reference":
        """The same after PyTensor's rewrites, which avoid some overflows and losses of digits."""
        return Reference(self._density, _REWRITTEN)

    @cached_property
    def uses_float32(self) -> bool:
        """Whether the model has data in single precision, or rounds some number to it."""
        variables = ancestors([self._density.logp, *self._density.outputs])
        return any(_starts_float32(each) for each in variables)

    def log_density(self, position: Array) -> tuple[float, Array]:
        """Return the value and the gradient; −∞ for a divergence."""
        try:
            value, gradient = self._evaluate(self._prepared.with_gradient, position)
        except NO_DENSITY:
            return -np.inf, np.zeros_like(position)
        except Exception as error:
            raise model_error(error) from error
        if not np.isfinite(value) or not np.isfinite(gradient).all():
            return -np.inf, np.zeros_like(position)
        return float(value), gradient

    def outputs(self, position: Array) -> list[Array]:
        """Return the values of the variables that are recorded."""
        try:
            return self._evaluate(self._prepared.outputs, position)
        except Exception as error:
            raise model_error(error) from error

    def recorded(self, position: Array) -> Array:
        """Return the outputs as one vector."""
        return np.concatenate(self.outputs(position), axis=None)

    def _evaluate(self, function: _Function, position: Array) -> list[Array]:
        with np.errstate(all="ignore"):
            values = function(*self._density.split(position), *self._arrays)
        return list(map(np.asarray, values))


def _prepare(density: Density, data: Sequence[AnyVariable], mode: Mode) -> _Prepared:
    """Return a density's functions, of its unknowns and its data. A recent one's may serve."""
    graphs: list[AnyVariable] = [density.logp, *density.outputs]
    inputs = {each: each.type() for each in (*density.unknowns, *data)}
    arguments = list(inputs.values())
    graphs = clone_replace(graphs, inputs)
    for each in _recent:
        is_alike = (each.mode, len(each.graphs), len(each.inputs)) == (
            mode,
            len(graphs),
            len(inputs),
        )
        if is_alike and equal_computations([*each.graphs], [*graphs], each.inputs, arguments):
            return each

    def function(outputs: list[AnyVariable]) -> _Function:
        with without_c():
            found: _Function = pytensor.function(
                arguments, without_kernels(outputs), mode=mode, on_unused_input="ignore"
            )
        return found

    with_gradient = function(clone_replace(density.with_gradient, inputs))
    _recent.append(_Prepared(graphs, arguments, mode, with_gradient, function(graphs[1:])))
    return _recent[-1]


def _is_data(variable: AnyVariable) -> TypeGuard[TensorSharedVariable]:
    return isinstance(variable, TensorSharedVariable)


def _starts_float32(variable: AnyVariable) -> bool:
    # PyTensor holds round constants in float32 too, which loses nothing.
    if isinstance(variable, Constant) or _dtype(variable) != "float32":
        return False
    return variable.owner is None or "float64" in map(_dtype, variable.owner.inputs)


def _dtype(variable: AnyVariable) -> str | None:
    return getattr(variable.type, "dtype", None)
