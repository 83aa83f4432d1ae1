"""Add parameters to the current model as unknowns, with whatever their priors depend on."""

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size

from loadstone.core.errors import InputError
from loadstone.core.wording import listing
from loadstone.models.evaluation import length_of
from loadstone.models.priors.own import Priors, depended_on, unknowns_behind, with_shape
from loadstone.models.tensors import Dims, Tensor, is_random, replaced, shape_of


def declare_parameter(name: str, prior: Tensor, dims: tuple[str, ...]) -> Tensor:
    """Declare one parameter: as a random variable if its prior is a distribution of its own."""
    model = pm.modelcontext(None)
    lengths = [model.dim_lengths[dim] for dim in dims]
    if is_distribution(prior):
        return model.register_rv(with_shape(prior, lengths), name, dims=dims)
    if prior.name == model.name_for(name) and prior.name in model.named_vars:
        return prior
    if shape_of(prior) != tuple(length_of(model, dim) for dim in dims):
        prior = pt.broadcast_to(prior, lengths)
    return pm.Deterministic(name, prior, dims=dims)


def is_distribution(prior: Tensor) -> bool:
    """Tell whether a prior is a distribution that is not yet a variable of the current model."""
    return is_random(prior) and prior not in pm.modelcontext(None).root.basic_RVs


def with_hyperparameters(priors: Priors, dims: Dims) -> dict[str, Tensor]:
    """Declare a copy of each distribution that the priors depend on and that the model lacks."""
    if shared := [name for name in depended_on(priors) if is_distribution(priors[name])]:
        raise InputError(
            f"Another prior depends on {listing(shared)}. Declare that as a named variable in your "
            "own model, and give the variable as its prior."
        )
    named = pm.modelcontext(None).root.named_vars.values()
    copies: dict[Tensor, Tensor] = {}
    return {
        name: prior if prior in named else _on_copies(prior, name, dims, copies)
        for name, prior in priors.items()
    }


def _on_copies(variable: Tensor, owner: str, dims: Dims, copies: dict[Tensor, Tensor]) -> Tensor:
    """Rebuild a variable on declared copies of its unknowns, adding any new ones to `copies`."""
    unknowns = [each for each in unknowns_behind(variable) if is_distribution(each)]
    for unknown in unknowns:
        if unknown not in copies:
            copy = change_dist_size(_on_copies(unknown, owner, dims, copies), (), expand=True)
            label = unknown.name or f"hyperparameter_{len(copies) + 1}"
            copies[unknown] = _register(copy, f"{owner}_{label}", dims)
    return replaced([variable], {each: copies[each] for each in unknowns})[0]


def _register(variable: Tensor, name: str, dims: Dims) -> Tensor:
    """Add a distribution to the current model, with the block's dimensions if they fit it."""
    model = pm.modelcontext(None)
    p, q = (length_of(model, dim) for dim in dims)
    by_shape = {(q,): (dims.factor,), (p,): (dims.feature,), (p, q): tuple(dims)}
    return model.register_rv(variable, name, dims=by_shape.get(shape_of(variable)))
