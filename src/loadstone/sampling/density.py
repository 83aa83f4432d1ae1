"""A model's log-density as a graph, and what a compiler makes of it."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.replace import clone_replace, graph_replace

from loadstone.core.arrays import Array
from loadstone.models.tensors import Point, Tensor

RECORDED = "recorded"


@dataclass(frozen=True)
class Density:
    """What NUTS samples, and what it records of each draw."""

    unknowns: list[Tensor]
    """The unconstrained variables, in float64. A position holds them one after another."""
    shapes: list[tuple[int, ...]]
    start: Array
    """A position at which the density can be evaluated."""
    logp: Tensor
    recorded: Tensor
    """One vector, of length `n_recorded`."""
    n_recorded: int

    @classmethod
    def of(cls, model: pm.Model, point: Point, outputs: list[Tensor], n_recorded: int) -> Self:
        """Return a model's density. `point` gives a value to each of its value variables."""
        graphs = [model.logp(), pt.concatenate([each.ravel() for each in outputs])]
        # A sampler's position is always float64, but a user's variable may not be.
        widened = {
            value: value.type.clone(dtype="float64")(value.name)
            for value in model.value_vars
            if value.dtype != "float64"
        }
        if widened:
            graphs = graph_replace(graphs, {k: v.astype(k.dtype) for k, v in widened.items()})
        logp, recorded = (each.astype("float64") for each in graphs)
        unknowns = [widened.get(value, value) for value in model.value_vars]
        shapes = [point[each.name].shape for each in unknowns]
        return cls(unknowns, shapes, _joined(unknowns, point), logp, recorded, n_recorded)

    @property
    def size(self) -> int:
        """The length of a position."""
        return len(self.start)

    def position(self, point: Point) -> Array:
        """Return the values of the unknowns as one vector."""
        return _joined(self.unknowns, point)

    def split(self, position: Array) -> list[Array]:
        """Return the values of the unknowns, as views of a position."""
        ends = np.cumsum([int(np.prod(shape)) for shape in self.shapes])
        parts = np.split(position, ends[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def with_gradient(self) -> list[Tensor]:
        """Return the log-density, and its gradient as one vector."""
        stable = rewrite_pregrad(clone_replace(self.logp))  # It would rewrite ours in place.
        return [stable, pt.concatenate([each.ravel() for each in pt.grad(stable, self.unknowns)])]


def _joined(unknowns: list[Tensor], point: Point) -> Array:
    return np.concatenate([point[each.name].ravel() for each in unknowns], dtype=float)


class Compiled(Protocol):
    """A density that nutpie can sample."""

    def log_density(self, position: Array) -> tuple[float, Array]:
        """Return the value and the gradient as nutpie gets them; −∞ for a divergence."""

    def starting_at(self, position: Array) -> Any:
        """Return nutpie's model, for a chain that starts here."""
