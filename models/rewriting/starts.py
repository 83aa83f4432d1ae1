"""Values of a model's unknowns at which its blocks have chosen parameters."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import optimize

from loadstone.core.arrays import Array
from loadstone.core.names import LOADINGS
from loadstone.models.blocks import Block, Mode
from loadstone.models.evaluation import as_free, constrained, free_behind, unconstrained
from loadstone.models.priors.structures import structure_of
from loadstone.models.tensors import Point, Tensor, gradients, interpret

_MOST_STEPS = 200


def start_at(block: Block, point: Point, mode: Mode, n_rows: int) -> dict[str, Array]:
    """Move a point on the sampler's scale, so that the block has the mode's parameters.

    An unknown that is a parameter itself gets its value. Those that a user's prior puts behind a
    parameter, as a non-centred one does, are searched for.
    """
    model = block.model
    structure = structure_of(block.specification)
    standardized = mode.loadings / block.scale[:, None]
    goals = {LOADINGS: mode.loadings} | block.observation.unknowns_at(mode)
    goals |= structure.unknowns_at(standardized, mode.factor_correlation)
    values = constrained(model, point)
    placed = []
    for role, value in goals.items():
        variable = as_free(model, block.get(role))
        if variable is not None and values[str(variable.name)].shape == value.shape:
            values[str(variable.name)] = value
            placed.append(variable)
    (moved,) = unconstrained(model, [values])

    if not (sought := free_behind(model, block.parameters, known=placed)):
        return moved
    sd = np.sqrt(mode.noise_variance)
    from_one_row = sd[:, None], mode.noise_variance, sd  # About the sds that one row would leave.
    triples = zip(block.parameters, mode[:3], from_one_row, strict=True)
    squares = [pt.sum(((have - want) / unit) ** 2) for have, want, unit in triples]
    return _minimised(model, moved, n_rows * pt.add(*squares) / 2, sought)


def _minimised(
    model: pm.Model, point: Point, misfit: Tensor, variables: list[Tensor]
) -> dict[str, Array]:
    """Lower the misfit less the log prior, over some variables."""
    unknowns = [model.rvs_to_values[variable] for variable in variables]
    (loss,) = model.replace_rvs_by_values([misfit])
    loss -= model.logp(variables)
    function = interpret(model.value_vars, [loss, *gradients(loss, unknowns)])
    shapes = {each.name: point[each.name].shape for each in unknowns}
    ends = np.cumsum([point[name].size for name in shapes])

    def at(position: Array) -> dict[str, Array]:
        parts = zip(shapes, np.split(position, ends[:-1]), strict=True)
        return {**point, **{name: part.reshape(shapes[name]) for name, part in parts}}

    def value_and_gradient(position: Array) -> tuple[float, Array]:
        with np.errstate(all="ignore"):
            value, *slopes = function(**at(position))
        return float(value), np.concatenate(slopes, axis=None, dtype=float)

    first = np.concatenate([point[name] for name in shapes], axis=None, dtype=float)
    found = optimize.minimize(
        value_and_gradient, first, jac=True, method="L-BFGS-B", options={"maxiter": _MOST_STEPS}
    )
    return at(found.x)
