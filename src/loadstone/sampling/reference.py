"""A density as PyTensor's own Python code evaluates it, with no kernel and no compiler of ours."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pytensor
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors

from loadstone.core.arrays import Array
from loadstone.models.kernels import without_kernels
from loadstone.models.tensors import INTERPRETED, AnyVariable
from loadstone.sampling.density import NO_DENSITY, Density, model_error

# Python would run a fused operation one element at a time.
_UNFUSED = Mode(linker="py", optimizer="fast_run").excluding("fusion", "inplace", "BlasOpt")
_REWRITTEN = _UNFUSED.including("inline_ofg_expansion")


class Reference:
    """A density as it is written, which is quick to prepare; or as PyTensor rewrites it."""

    def __init__(self, density: Density, mode: Mode = INTERPRETED) -> None:
        self._density = density
        self._with_gradient = self._function(density.with_gradient, mode)
        self._outputs = self._function(list(density.outputs), mode)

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
            value, gradient = self._with_gradient(position)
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
            return self._outputs(position)
        except Exception as error:
            raise model_error(error) from error

    def recorded(self, position: Array) -> Array:
        """Return the outputs as one vector."""
        return np.concatenate(self.outputs(position), axis=None)

    def _function(self, graphs: list[AnyVariable], mode: Mode) -> Callable[[Array], list[Array]]:
        # An inner graph would go to the C compiler whatever the mode, and take seconds there.
        with pytensor.config.change_flags(cxx=""):
            function = pytensor.function(
                self._density.unknowns, without_kernels(graphs), mode=mode, on_unused_input="ignore"
            )

        def evaluate(position: Array) -> list[Array]:
            with np.errstate(all="ignore"):
                return [np.asarray(each) for each in function(*self._density.split(position))]

        return evaluate


def _starts_float32(variable: AnyVariable) -> bool:
    # PyTensor holds round constants in float32 too, which loses nothing.
    if isinstance(variable, Constant) or _dtype(variable) != "float32":
        return False
    return variable.owner is None or "float64" in map(_dtype, variable.owner.inputs)


def _dtype(variable: AnyVariable) -> str | None:
    return getattr(variable.type, "dtype", None)
