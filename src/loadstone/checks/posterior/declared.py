"""A model as it was declared, evaluated by PyTensor alone: with no kernel or compiler of ours."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.model.transform.conditioning import change_value_transforms
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.mode import Mode
from pytensor.gradient import NullTypeGradError

from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.wording import listing
from loadstone.models.kernels import without_kernels
from loadstone.models.tensors import INTERPRETED, Point, Tensor, random_behind, replaced, shape_of
from loadstone.sampling.density import NO_DENSITY, model_error

_WORTH_COMPILING = 3.0  # seconds of interpreting


class Evaluated(NamedTuple):
    """A model at one position."""

    log_density: float
    """With the Jacobian of PyMC's transforms; −∞ where the position is impossible."""
    gradient: Array
    values: Mapping[str, Array]
    """Its free variables and its deterministics."""


class Declared:
    """A model's density in PyMC's unbounded coordinates. A position holds them one after another.

    `calls` says about how often it will be evaluated, which decides whether that is compiled.
    """

    def __init__(self, model: pm.Model, calls: int) -> None:
        _refuse_what_has_no_gradient(model)
        self.model = model = _with_angles_unrolled(model)
        fixed = [v for v in model.deterministics if not _is_random(v, model)]
        self.variables: list[Tensor] = [*model.free_RVs, *fixed]
        self.unknowns: list[Tensor] = [model.rvs_to_values[each] for each in model.free_RVs]
        free, unbounded = _forward(model)
        self._forward = _Function(free, unbounded, calls)
        graphs = [
            *_with_gradient(model, self.unknowns),
            *model.replace_rvs_by_values(self.variables),
        ]
        self._backward = _Function(self.unknowns, graphs, calls)
        self.shapes = {str(each.name): shape_of(each) for each in self.variables}
        zeros = [np.zeros(self.shapes[each.name]) for each in model.free_RVs]
        self._shapes = [each.shape for each in self._forward.interpreted(zeros)]
        self._ends = np.cumsum([int(np.prod(shape)) for shape in self._shapes])

    def position(self, values: Point) -> Array:
        """Return the position at which the free variables have these values."""
        unbounded = self._forward([values[each.name] for each in self.model.free_RVs])
        return np.concatenate(unbounded, axis=None, dtype=float)

    def split[T: np.generic](self, position: np.typing.NDArray[T]) -> list[np.typing.NDArray[T]]:
        """Return each free variable's part of a position."""
        starts = [0, *self._ends[:-1]]
        parts = zip(starts, self._ends, self._shapes, strict=True)
        return [position[start:end].reshape(shape) for start, end, shape in parts]

    @property
    def places(self) -> dict[str, np.typing.NDArray[np.intp]]:
        """Where in a position each free variable's coordinates lie."""
        parts = self.split(np.arange(self._ends[-1]))
        return {each.name: part for each, part in zip(self.model.free_RVs, parts, strict=True)}

    def at(self, position: Array) -> Evaluated:
        """Evaluate the model."""
        try:
            log_density, gradient, *values = self._backward(self.split(position))
        except NO_DENSITY:
            return Evaluated(-np.inf, np.full_like(position, np.nan), {})
        except Exception as error:
            raise model_error(error) from error
        height = float(log_density) if np.isfinite(log_density) else -np.inf
        return Evaluated(height, gradient, dict(zip(self.shapes, values, strict=True)))


class _Function:
    """A graph that is interpreted, unless its first calls show that compiling it would pay."""

    def __init__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], calls: int) -> None:
        self._inputs = inputs
        self._outputs = outputs
        self._calls = calls
        self._seconds: list[float] = []
        self._function = self._interpreted = self._made(INTERPRETED)

    def interpreted(self, arguments: Sequence[Array]) -> list[Array]:
        with np.errstate(all="ignore"):
            return list(self._interpreted(*arguments))

    def __call__(self, arguments: Sequence[Array]) -> list[Array]:
        started = time.thread_time()
        with np.errstate(all="ignore"):
            results: list[Array] = self._function(*arguments)
        if len(self._seconds) < 3:
            self._seconds.append(time.thread_time() - started)
            if len(self._seconds) == 3 and min(self._seconds) * self._calls > _WORTH_COMPILING:
                self._function = self._made("NUMBA")
        return results

    def _made(self, mode: Mode | str) -> pytensor.compile.Function:
        # An inner graph would go to the C compiler whatever the mode, and take seconds there.
        with pytensor.config.change_flags(cxx=""):
            function: pytensor.compile.Function = pytensor.function(
                self._inputs,
                self._outputs,
                mode=mode,
                on_unused_input="ignore",
                allow_input_downcast=True,
            )
        return function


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
    return [logp, pt.concatenate([pt.as_tensor(each).ravel() for each in parts]).astype("float64")]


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
