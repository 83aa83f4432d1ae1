"""Values of a model's unknowns at which its blocks have chosen parameters."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import optimize

from loadstone.core.arrays import Array
from loadstone.core.names import CORRELATION_COORDINATES
from loadstone.models.blocks import Block, as_free, free_behind
from loadstone.models.correlation import coordinates_at
from loadstone.models.evaluation import unconstrained
from loadstone.models.families import family_of
from loadstone.models.inputs import Known
from loadstone.models.tensors import Point, Tensor, interpret, shape_of

_MOST_STEPS = 200


def start_at(block: Block, point: Point, target: Known, n_rows: int) -> dict[str, Array]:
    """Move an unconstrained point, so that the block has the target's parameters or nearly so."""
    model = block.model
    family = family_of(block.specification)
    noise = block.get(family.noise_name)
    noise_target = family.noise_unknown(target.noise_variance)
    sd = np.sqrt(target.noise_variance)
    # Each parameter, with its target and about the sd that one row would give it.
    goals = {
        block.parameters.loadings: (target.loadings, sd[:, None]),
        block.parameters.intercept: (target.intercept, sd),
        noise: (noise_target, noise_target),
    }
    values = constrained(model, point)
    if target.factor_correlation is not None:
        values[block.get(CORRELATION_COORDINATES).name] = coordinates_at(target.factor_correlation)
    misfit = pt.zeros(())
    indirect = []
    for tensor, (value, unit) in goals.items():
        if (variable := as_free(model, tensor)) is not None and shape_of(variable) == value.shape:
            values[variable.name] = value
        else:
            misfit += n_rows * pt.sum(((tensor - value) / unit) ** 2) / 2
            indirect += free_behind(model, [tensor])
    (moved,) = unconstrained(model, [values])
    return _minimised(model, moved, misfit, list(dict.fromkeys(indirect))) if indirect else moved


def constrained(model: pm.Model, point: Point) -> dict[str, Array]:
    """Return every free and deterministic variable at an unconstrained point."""
    variables = [*model.free_RVs, *model.deterministics]
    values = interpret(model.value_vars, model.replace_rvs_by_values(variables))(**point)
    return {variable.name: value for variable, value in zip(variables, values, strict=True)}


def _minimised(
    model: pm.Model, point: Point, misfit: Tensor, variables: list[Tensor]
) -> dict[str, Array]:
    """Lower the misfit less the log prior, over some variables: a non-centred prior's, say."""
    unknowns = [model.rvs_to_values[variable] for variable in variables]
    (loss,) = model.replace_rvs_by_values([misfit])
    loss -= model.logp(variables)
    function = interpret(model.value_vars, [loss, *pt.grad(loss, unknowns)])
    shapes = {each.name: point[each.name].shape for each in unknowns}
    ends = np.cumsum([point[name].size for name in shapes])

    def at(position: Array) -> dict[str, Array]:
        parts = zip(shapes, np.split(position, ends[:-1]), strict=True)
        return {**point, **{name: part.reshape(shapes[name]) for name, part in parts}}

    def value_and_gradient(position: Array) -> tuple[float, Array]:
        with np.errstate(all="ignore"):
            value, *gradients = function(**at(position))
        return float(value), np.concatenate(gradients, axis=None, dtype=float)

    first = np.concatenate([point[name] for name in shapes], axis=None, dtype=float)
    options = {"maxiter": _MOST_STEPS}
    found = optimize.minimize(
        value_and_gradient, first, jac=True, method="L-BFGS-B", options=options
    )
    return at(found.x)
