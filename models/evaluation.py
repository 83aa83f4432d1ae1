"""Run a PyMC model forward, or evaluate its likelihood, without compiling it."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph.replace import graph_replace, vectorize_graph

from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.models.tensors import INTERPRETED, Point, Tensor, double_precision, interpret


def draw_forward(variables: list[Tensor], draws: int, rng: np.random.Generator) -> list[Array]:
    """Draw variables from their generative model, ignoring whatever was observed."""
    function = pm.compile([], variables, mode=INTERPRETED, random_seed=int(rng.integers(2**31)))
    return [np.stack(each) for each in zip(*(function() for _ in range(draws)), strict=True)]


def observed_log_density(model: pm.Model) -> Array:
    """Evaluate the log-density of each observed row, in a model that has no unknowns."""
    with double_precision():
        (rows,) = model.logp(model.observed_RVs, sum=False)
        return np.asarray(interpret([], rows)())


def log_densities(prior: Tensor, values: Array, where: NDArray[np.bool_] | None = None) -> Array:
    """Return a prior's log-density at each draw along the first axis, or that of some entries."""
    if where is not None and prior.owner.op.ndim_supp:
        raise InputError("The prior ties its entries together, so the free ones have no density.")
    with double_precision():
        one = pt.tensor(shape=values.shape[1:], dtype=prior.dtype)
        draws = pt.tensor(shape=(None, *values.shape[1:]), dtype=prior.dtype)
        terms = pm.logp(prior, one)
        total = pt.sum(terms if where is None else pt.where(where, terms, 0))
        with np.errstate(all="ignore"):
            found = interpret([draws], vectorize_graph(total, {one: draws}))(values)
    return np.asarray(found, dtype=float)


def unconstrained(model: pm.Model, points: Sequence[Point]) -> list[dict[str, Array]]:
    """Take values of a model's free variables to the sampler's scale."""
    inputs = {variable: variable.type() for variable in model.free_RVs}
    outputs = []
    for variable, value in inputs.items():
        transform = model.rvs_to_transforms[variable]
        outputs.append(transform.forward(value, *variable.owner.inputs) if transform else value)
    # One variable's bounds may depend on another.
    function = interpret(list(inputs.values()), graph_replace(outputs, inputs, strict=False))
    results = []
    for point in points:
        with np.errstate(all="ignore"):
            values = function(*(point[variable.name] for variable in inputs))
        # A value outside the support of a user's prior moves to the middle of that support.
        values = [np.where(np.isfinite(value), value, 0) for value in values]
        results.append({v.name: value for v, value in zip(model.value_vars, values, strict=True)})
    return results
