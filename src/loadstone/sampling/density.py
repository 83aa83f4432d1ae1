"""A model's log-density as a graph, and what a compiler makes of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from nutpie.sample import CompiledModel
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.replace import clone_replace, graph_replace

from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.models.tensors import AnyVariable, Point, Tensor, gradients
from loadstone.sampling.reuse import for_any_data

RECORDED = "recorded"

NO_DENSITY = (ArithmeticError, AssertionError, ValueError)
"""The errors by which a model says that a position is impossible. NUTS counts a divergence."""


@dataclass
class Density:
    """What NUTS samples, and what it records of each draw."""

    unknowns: list[Tensor]
    """The unconstrained variables, in float64. A position holds them one after another."""
    shapes: list[tuple[int, ...]]
    start: Array
    """A position at which the density can be evaluated."""
    logp: Tensor
    outputs: list[Tensor]
    """The variables that are recorded."""
    n_recorded: int
    """The number of their entries."""

    @classmethod
    def of(cls, model: pm.Model, point: Point, outputs: list[Tensor], n_recorded: int = 0) -> Self:
        """Return a model's density. `point` gives a value to each of its value variables."""
        graphs = [model.logp(), *outputs]
        # A sampler's position is always float64, but a user's variable may not be.
        widened = {
            value: value.type.clone(dtype="float64")(value.name)
            for value in model.value_vars
            if value.dtype != "float64"
        }
        if widened:
            graphs = graph_replace(graphs, {k: v.astype(k.dtype) for k, v in widened.items()})
        unknowns = [widened.get(value, value) for value in model.value_vars]
        unknowns, graphs = for_any_data(unknowns, graphs)
        logp, *outputs = (each.astype("float64") for each in graphs)
        shapes = [point[str(each.name)].shape for each in unknowns]
        return cls(unknowns, shapes, _joined(unknowns, point), logp, outputs, n_recorded)

    @property
    def size(self) -> int:
        """The length of a position."""
        return len(self.start)

    @cached_property
    def recorded(self) -> AnyVariable:
        """The outputs as one vector."""
        return _as_vector(self.outputs)

    @cached_property
    def with_gradient(self) -> list[AnyVariable]:
        """The log-density, and its gradient as one vector."""
        stable = rewrite_pregrad(clone_replace(self.logp))  # It would rewrite ours in place.
        return [stable, _as_vector(gradients(stable, self.unknowns))]

    def position(self, point: Point) -> Array:
        """Return the values of the unknowns as one vector."""
        return _joined(self.unknowns, point)

    def split(self, position: Array) -> list[Array]:
        """Return the values of the unknowns, as views of a position."""
        ends = np.cumsum([int(np.prod(shape)) for shape in self.shapes])
        parts = np.split(position, ends[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def point(self, position: Array) -> Point:
        """Return the values of the unknowns by name."""
        names = [str(each.name) for each in self.unknowns]
        return dict(zip(names, self.split(position), strict=True))


def _joined(unknowns: list[Tensor], point: Point) -> Array:
    return np.concatenate([point[str(each.name)].ravel() for each in unknowns], dtype=float)


def _as_vector(variables: list[Tensor]) -> AnyVariable:
    # A gradient has the type of the arithmetic that it comes from, which may be float32.
    return pt.as_tensor(pt.concatenate([each.ravel() for each in variables]).astype("float64"))


def model_error(error: BaseException) -> BaseException:
    """Return what to raise, now that an operation of the model has raised this."""
    if isinstance(error, MemoryError) or not isinstance(error, Exception):
        return error
    reason = str(error).partition("\n")[0]  # PyTensor appends a description of the node.
    result = InputError(
        f"An operation of the model raised {type(error).__name__}: {reason}. To say that a value "
        "is impossible, a term of the density should give -inf, and a deterministic NaN."
    )
    result.__cause__ = error
    return result


class Compiled(Protocol):
    """A density that nutpie can sample."""

    def log_density(self, position: Array) -> tuple[float, Array]:
        """Return the value and the gradient as nutpie gets them; −∞ for a divergence."""

    def starting_at(self, position: Array) -> CompiledModel:
        """Return nutpie's model, for a chain that starts here."""

    def raise_errors(self) -> None:
        """Raise any error that was met so far. nutpie cannot pass one on."""
