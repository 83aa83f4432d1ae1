"""A model as it was declared, evaluated by PyTensor alone: with no kernel or compiler of ours."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.distributions import transforms
from pymc.model.transform.conditioning import change_value_transforms
from pymc.pytensorf import rewrite_pregrad
from pytensor.gradient import NullTypeGradError

from loadstone.checks.posterior.function import Function
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.wording import listing
from loadstone.models.kernels import without_kernels
from loadstone.models.tensors import Point, Tensor, interpret, random_behind, replaced, shape_of


class Evaluated(NamedTuple):
    """A model at some positions, which lie along the first axis of each array."""

    log_density: Array
    """With the Jacobian of PyMC's transforms; −∞ where a position is impossible."""
    gradient: Array
    values: Mapping[str, Array]
    """Its free variables and its deterministics."""


class Declared:
    """A model's density in PyMC's unbounded coordinates. A position holds them one after another.

    Only the deterministics that are `kept` are evaluated. `calls` says at about how many draws.
    """

    def __init__(self, model: pm.Model, kept: Collection[object], calls: int) -> None:
        _refuse_what_has_no_gradient(model)
        self.model = model = _with_angles_unrolled(model)
        fixed = [v for v in model.deterministics if v.name in kept and not _is_random(v, model)]
        variables = [*model.free_RVs, *fixed]
        self.shapes = {str(each.name): shape_of(each) for each in variables}
        self.unknowns: list[Tensor] = [model.rvs_to_values[each] for each in model.free_RVs]

        free, unbounded = _forward(model)
        with np.errstate(all="ignore"):
            zeros = interpret(free, unbounded)(*(np.zeros(shape_of(v)) for v in model.free_RVs))
        places = _places([each.shape for each in zeros])
        self.places = {str(v.name): each for v, each in zip(model.free_RVs, places, strict=True)}
        """Where in a position each free variable's coordinates lie."""
        size = sum(each.size for each in places)
        self._forward = Function(free, unbounded, size, calls)

        values = without_kernels(model.replace_rvs_by_values(variables))
        logp, *gradients = _with_gradient(model, self.unknowns)
        graphs = [logp, *gradients, *map(pt.as_tensor, values)]
        self._results = _places([(), (size,), *self.shapes.values()])
        self._backward = Function(self.unknowns, graphs, sum(v.size for v in self._results), calls)
        self._height = Function(self.unknowns, [logp], 1, 0)

    def positions(self, values: Point) -> Array:
        """Return the positions at which the free variables have some draws' values."""
        return self._forward([values[name] for name in self.places])

    def at(self, positions: Array) -> Evaluated:
        """Evaluate the model at some positions."""
        rows = self._backward([positions[:, each] for each in self.places.values()])
        heights, gradient, *values = (rows[:, each] for each in self._results)
        heights = np.where(np.isfinite(heights), heights, -np.inf)
        return Evaluated(heights, gradient, dict(zip(self.shapes, values, strict=True)))

    def point(self, position: Array) -> Point:
        """Return one position by the names of the unknowns, as PyMC holds a point."""
        places = zip(self.unknowns, self.places.values(), strict=True)
        return {str(unknown.name): np.asarray(position[each]) for unknown, each in places}

    def log_density(self, point: Point) -> float:
        """Evaluate the density alone, at such a point. It may be NaN."""
        return float(
            self._height([np.asarray(point[str(v.name)])[None] for v in self.unknowns]).item()
        )


def _places(shapes: Sequence[tuple[int, ...]]) -> list[NDArray[np.intp]]:
    """Return where the entries of some arrays lie, if they are laid one after another."""
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])
    parts = np.split(np.arange(ends[-1]), ends[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def _forward(model: pm.Model) -> tuple[list[Tensor], list[Tensor]]:
    """Return inputs for the free variables, and their unbounded coordinates in terms of those."""
    inputs = {variable: variable.type() for variable in model.free_RVs}
    outputs = []
    for variable, value in inputs.items():
        transform = model.rvs_to_transforms[variable]
        outputs.append(transform.forward(value, *variable.owner.inputs) if transform else value)
    # A variable's bounds may depend on other unknowns, and on what was observed.
    observed = {each: model.rvs_to_values[each] for each in model.observed_RVs}
    return list(inputs.values()), replaced(outputs, inputs | observed)


def _with_gradient(model: pm.Model, unknowns: list[Tensor]) -> list[Tensor]:
    logp = rewrite_pregrad(without_kernels([model.logp()])[0])
    if random_behind([logp]):
        raise InputError(
            "The model's log-density is random, as with a Minibatch or a Simulator, so it has no "
            "gradient to check against. Declare the model with all of its data."
        )
    try:
        parts = pt.grad(logp, unknowns, disconnected_inputs="ignore")
    except (NotImplementedError, NullTypeGradError) as error:
        raise InputError(
            "The check needs the gradient of the model's log-density, and PyTensor has none for "
            f"one of its operations: {error}"
        ) from error
    assert isinstance(parts, list)
    return [logp, *map(pt.as_tensor, parts)]


def _refuse_what_has_no_gradient(model: pm.Model) -> None:
    if not model.free_RVs:
        raise InputError("The model has no unknowns, so it has no posterior to check.")
    if labelled := [k for k, v in model.named_vars.items() if not isinstance(v, pt.TensorVariable)]:
        raise InputError(
            f"Variables of pymc.dims, such as {listing(labelled[:1])}, cannot be checked. Declare "
            "them with PyMC's ordinary distributions."
        )
    if discrete := [model.values_to_rvs[each].name for each in model.discrete_value_vars]:
        raise InputError(
            f"The check needs a gradient, and the discrete unknown {listing(discrete)} has none. "
            "Declare the model with it summed out, or with missing counts left out. The same draws "
            "of the other variables then follow that model."
        )


def _with_angles_unrolled(model: pm.Model) -> pm.Model:
    """Give each angle a coordinate that does not wrap around, which would be an edge."""
    angles = [
        each for each in model.free_RVs if model.rvs_to_transforms[each] is transforms.circular
    ]
    if not angles:
        return model
    return change_value_transforms(model, dict.fromkeys(angles, transforms.Interval(-np.pi, np.pi)))


def _is_random(deterministic: Tensor, model: pm.Model) -> bool:
    """Tell whether a deterministic also depends on a draw that is no variable of the model."""
    return not set(random_behind([deterministic], model.basic_RVs)) <= set(model.basic_RVs)
