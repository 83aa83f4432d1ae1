"""A prior's density and its gradient at many draws, as PyMC gives them."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph.replace import vectorize_graph

from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.models.priors.own import as_model, stands_alone
from loadstone.models.tensors import Tensor, double_precision, gradients, interpret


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
    with double_precision():
        model = as_model(prior, shape)
        (variable,) = model.free_RVs
        (coordinates,) = model.value_vars
        (parameter,) = model.replace_rvs_by_values([variable])
        slope = pt.tensor(shape=shape)
        (gradient,) = gradients(model.logp() + pt.sum(slope * parameter), [coordinates])

        draws = pt.tensor(shape=(None, *shape), dtype=variable.dtype)
        slopes = pt.tensor(shape=(None, *shape))
        unbounded = one = variable.type()
        if transform := model.rvs_to_transforms[variable]:
            unbounded = transform.forward(one, *variable.owner.inputs)
        if unbounded.type.shape[-1:] != shape[-1:] and prior.owner.op.ndim_supp:
            return None
        unbounded = vectorize_graph(unbounded, {one: draws})
        at_draws = vectorize_graph(gradient, {coordinates: unbounded, slope: slopes})
        with np.errstate(all="ignore"):  # The judge is told of draws outside the prior's bounds.
            found = interpret([draws, slopes], [unbounded, at_draws])(values, likelihood_gradient)
    return found[0].astype(float), found[1].astype(float)
