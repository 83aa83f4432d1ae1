"""Compile a density through the public interfaces of PyMC and nutpie alone.

It reads and writes no cache, so it compiles in every fit, and nutpie calls it through Python.
"""

from collections.abc import Callable
from threading import Lock
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from nutpie.compiled_pyfunc import from_pyfunc

from loadstone.core.arrays import Array
from loadstone.models.tensors import Tensor
from loadstone.sampling.density import RECORDED, Density


class PublicCode:
    """A density as two functions of PyMC's."""

    def __init__(self, density: Density) -> None:
        self._density = density
        self._with_gradient = self._compile(density.with_gradient())
        self._record = self._compile([density.recorded])

    def log_density(self, position: Array) -> tuple[float, Array]:
        """Return the value and the gradient as nutpie gets them; −∞ for a divergence."""
        try:
            value, gradient = self._with_gradient(*self._density.split(position))
        except (ArithmeticError, ValueError):  # Linear algebra refuses numbers that overflowed.
            return -np.inf, np.zeros_like(position)
        if not np.isfinite(value + gradient.sum()):
            return -np.inf, np.zeros_like(position)
        return float(value), gradient

    def starting_at(self, position: Array) -> Any:
        """Return nutpie's model, for a chain that starts here."""

        def record(position: Array) -> dict[str, Array]:
            return {RECORDED: self._record(*self._density.split(position))[0]}

        return from_pyfunc(
            self._density.size,
            make_logp_fn=lambda: self.log_density,
            make_expand_fn=lambda *_seeds: record,
            expanded_dtypes=[np.dtype(float)],
            expanded_shapes=[(self._density.n_recorded,)],
            expanded_names=[RECORDED],
            make_initial_point_fn=lambda _seed: position,
        )

    def _compile(self, outputs: list[Tensor]) -> Callable[..., Any]:
        with pytensor.config.change_flags(numba__fastmath=False, numba__cache=False):
            function = pm.compile(
                self._density.unknowns, outputs, mode="NUMBA", on_unused_input="ignore"
            )
        lock = Lock()  # Chains are threads, and a PyTensor function has one set of buffers.

        def call(*arrays: Array) -> Any:
            with lock:
                return function(*arrays)

        return call
