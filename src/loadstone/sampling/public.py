"""Compile a density through the public interfaces of PyMC and nutpie alone.

It reads and writes no cache, so it compiles in every fit, and nutpie calls it through Python.
"""

from collections.abc import Callable
from threading import Lock

import numpy as np
import pymc as pm
import pytensor
from nutpie.compiled_pyfunc import from_pyfunc
from nutpie.sample import CompiledModel

from loadstone.core.arrays import Array
from loadstone.models.kernels import without_kernels
from loadstone.models.tensors import AnyVariable
from loadstone.sampling.density import NO_DENSITY, RECORDED, Density, model_error


class PublicCode:
    """A density as two functions of PyMC's. Without `kernels`, they hold no loop of ours."""

    def __init__(self, density: Density, kernels: bool = True) -> None:
        self._density = density
        self._kernels = kernels
        self._with_gradient = self._compile(density.with_gradient)
        self._record = self._compile([density.recorded])
        self._errors: list[Exception] = []

    def log_density(self, position: Array) -> tuple[float, Array]:
        """Return the value and the gradient as nutpie gets them; −∞ for a divergence."""
        try:
            value, gradient = self._with_gradient(position)
            if np.isfinite(value) and np.isfinite(gradient).all():
                return float(value), gradient
        except NO_DENSITY:
            pass
        except Exception as error:
            self._errors.append(error)
        return -np.inf, np.zeros_like(position)

    def starting_at(self, position: Array) -> CompiledModel:
        """Return nutpie's model, for a chain that starts here."""
        return from_pyfunc(
            self._density.size,
            make_logp_fn=lambda: self.log_density,
            make_expand_fn=lambda *_seeds: self._recorded,
            expanded_dtypes=[np.dtype(float)],
            expanded_shapes=[(self._density.n_recorded,)],
            expanded_names=[RECORDED],
            make_initial_point_fn=lambda _seed: position,
        )

    def raise_errors(self) -> None:
        """Raise the first error that an operation of the model has raised, if any has."""
        if self._errors:
            raise model_error(self._errors[0])

    def _recorded(self, position: Array) -> dict[str, Array]:
        try:
            return {RECORDED: self._record(position)[0].reshape(self._density.n_recorded)}
        except Exception as error:
            self._errors.append(error)
            return {RECORDED: np.zeros(self._density.n_recorded)}

    def _compile(self, outputs: list[AnyVariable]) -> Callable[[Array], list[Array]]:
        outputs = outputs if self._kernels else without_kernels(outputs)
        with pytensor.config.change_flags(numba__fastmath=False, numba__cache=False):
            function = pm.compile(
                self._density.unknowns, outputs, mode="NUMBA", on_unused_input="ignore"
            )
        lock = Lock()  # Chains are threads, and a PyTensor function has one set of buffers.

        def call(position: Array) -> list[Array]:
            with lock:
                return list(function(*self._density.split(position)))

        return call
