"""Ask a PyMC model about itself, run it forward, or evaluate it, without compiling it."""

from collections.abc import Collection, Sequence

import numpy as np
import pymc as pm
from pytensor.compile.ops import ViewOp
from pytensor.graph.traversal import ancestors
from pytensor.scalar.basic import Identity

from loadstone.core.arrays import Array
from loadstone.models.tensors import (
    INTERPRETED,
    Point,
    Tensor,
    double_precision,
    interpret,
    replaced,
)


def dims_of(model: pm.Model, variable: Tensor) -> list[str]:
    """Return the names of a variable's dimensions, making up those it lacks as ArviZ does."""
    named = model.named_vars_to_dims.get(variable.name) or [None] * variable.ndim
    return [dim or f"{variable.name}_dim_{axis}" for axis, dim in enumerate(named)]


def length_of(model: pm.Model, dim: str) -> int:
    """Return the present length of a dimension."""
    if (labels := model.coords[dim]) is not None:
        return len(labels)
    return int(model.dim_lengths[dim].eval(mode="FAST_COMPILE"))


def plain_labels(labels: Sequence[object]) -> list[object]:
    """Return labels that xarray can hold along one dimension: a MultiIndex's become text."""
    return [str(each) if isinstance(each, tuple) else each for each in labels]


def free_behind(
    model: pm.Model, tensors: Sequence[Tensor], known: Collection[Tensor] = ()
) -> list[Tensor]:
    """Return the free variables that some tensors are or depend on, given the `known` ones."""
    found = set(ancestors(tensors, blockers=known)) - set(known)
    return [variable for variable in model.free_RVs if variable in found]


def as_free(model: pm.Model, tensor: Tensor | None) -> Tensor | None:
    """Return the free variable that a tensor is, under this or another name."""
    while tensor is not None and tensor not in model.free_RVs:
        op = tensor.owner and tensor.owner.op
        is_alias = isinstance(op, ViewOp) or isinstance(getattr(op, "scalar_op", None), Identity)
        tensor = tensor.owner.inputs[0] if is_alias else None
    return tensor


def draw_forward(variables: list[Tensor], draws: int, rng: np.random.Generator) -> list[Array]:
    """Draw variables from their generative model, ignoring whatever was observed."""
    function = pm.compile([], variables, mode=INTERPRETED, random_seed=int(rng.integers(2**31)))
    return [np.stack(each) for each in zip(*(function() for _ in range(draws)), strict=True)]


def observed_log_density(model: pm.Model) -> Array:
    """Evaluate the log-density of each observed row, in a model that has no unknowns."""
    with double_precision():
        (rows,) = model.logp(model.observed_RVs, sum=False)
        return np.asarray(interpret([], rows)())


def constrained(model: pm.Model, point: Point) -> dict[str, Array]:
    """Return the model's free variables at a point on the sampler's scale."""
    values = interpret(model.value_vars, model.replace_rvs_by_values(model.free_RVs))(**point)
    return {variable.name: value for variable, value in zip(model.free_RVs, values, strict=True)}


def unconstrained(model: pm.Model, points: Sequence[Point]) -> list[dict[str, Array]]:
    """Take values of a model's free variables to the sampler's scale."""
    inputs = {variable: variable.type() for variable in model.free_RVs}
    outputs = []
    for variable, value in inputs.items():
        transform = model.rvs_to_transforms[variable]
        outputs.append(transform.forward(value, *variable.owner.inputs) if transform else value)
    # One variable's bounds may depend on another.
    function = interpret(list(inputs.values()), replaced(outputs, inputs))
    results = []
    for point in points:
        with np.errstate(all="ignore"):
            values = function(*(point[variable.name] for variable in inputs))
        # A value outside the support of a user's prior moves to the middle of that support.
        values = [np.where(np.isfinite(value), value, 0) for value in values]
        results.append({v.name: value for v, value in zip(model.value_vars, values, strict=True)})
    return results
