"""A prior's density and its gradient at many draws, which only PyMC can give for a user's own."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph.replace import vectorize_graph

from loadstone.core.arrays import Array
from loadstone.models.priors import stands_alone
from loadstone.models.tensors import Tensor, double_precision, interpret


def add_prior_gradient(
    prior: Tensor, values: Array, likelihood_gradient: Array, some_fixed: bool = False
) -> tuple[Array, Array] | None:
    """Return draws in PyMC's unbounded coordinates, and the log-posterior's gradient in those.

    Draws are along the first axis. The result is None if the prior has unknowns of its own, or
    ties the entries together: so that there are fewer coordinates than entries or, if
    `some_fixed`, at all.
    """
    if not stands_alone(prior) or (some_fixed and prior.owner.op.ndim_supp):
        return None
    shape = values.shape[1:]
    with double_precision(), pm.Model(model=None) as model:
        size = shape[: len(shape) - prior.owner.op.ndim_supp]
        variable = model.register_rv(change_dist_size(prior, size), "parameter")
        (coordinates,) = model.value_vars
        (parameter,) = model.replace_rvs_by_values([variable])
        slope = pt.tensor(shape=shape)
        gradient = pt.grad(model.logp() + pt.sum(slope * parameter), coordinates)

        draws = pt.tensor(shape=(None, *shape), dtype=variable.dtype)
        slopes = pt.tensor(shape=(None, *shape))
        unbounded = one = variable.type()
        if transform := model.rvs_to_transforms[variable]:
            unbounded = transform.forward(one, *variable.owner.inputs)
        if unbounded.type.shape[-1:] != shape[-1:] and prior.owner.op.ndim_supp:
            return None
        unbounded = vectorize_graph(unbounded, {one: draws})
        gradients = vectorize_graph(gradient, {coordinates: unbounded, slope: slopes})
        with np.errstate(all="ignore"):  # The judge is told of draws outside the prior's bounds.
            found = interpret([draws, slopes], [unbounded, gradients])(values, likelihood_gradient)
    return found[0].astype(float), found[1].astype(float)
