"""A user's own priors: their checks, and what they are made of."""

from collections.abc import Mapping, Sequence

import numpy as np
import pymc as pm
from pymc.distributions.shape_utils import change_dist_size
from pymc.printing import str_for_dist
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from loadstone.core.errors import InputError
from loadstone.core.names import INTERCEPT, LOADINGS, NOISE_VARIANCE
from loadstone.core.wording import listing
from loadstone.models.priors.families import Family
from loadstone.models.tensors import (
    INTERPRETED,
    Tensor,
    Tensors,
    is_random,
    random_behind,
    shape_of,
)

type Priors = Mapping[str, Tensor]


def checked_priors(priors: Priors | None, family: Family, p: int, q: int) -> dict[str, Tensor]:
    """Return a user's priors, which must be tensors that fit their parameters."""
    if unknown := [name for name in priors or {} if name not in Tensors._fields]:
        raise InputError(f"priors can replace {listing(Tensors._fields)}, not {listing(unknown)}.")
    shapes = {LOADINGS: (p, q), NOISE_VARIANCE: (p,) * len(family.noise_dims), INTERCEPT: (p,)}
    for name, prior in (priors or {}).items():
        check_prior(name, prior, shapes[name], is_variance=name == NOISE_VARIANCE)
    return dict(priors or {})


def check_prior(name: str, prior: Tensor, shape: tuple[int, ...], is_variance: bool) -> None:
    """Refuse a prior that is no tensor, or does not fit a parameter of this shape."""
    if not isinstance(prior, Variable):
        raise InputError(
            f"The prior of {name} must be an unnamed PyMC distribution, such as "
            "pm.HalfNormal.dist(1), a variable of the model, or a tensor made of those."
        )
    _check_shape(name, prior, shape)
    if is_variance and not _is_positive(prior):
        raise InputError(f"The prior of {name} must allow positive values only.")


def describe(prior: Tensor) -> str:
    """Write a prior as text, for the record of a fit."""
    if stands_alone(prior):
        return str(str_for_dist(prior)).split("~ ")[-1]
    kinds = [str(each.owner.op.name) for each in random_behind([prior])]
    return prior.name or f"Made of distributions: {', '.join(kinds) or 'none'}"


def unknowns_behind(prior: Tensor) -> list[Tensor]:
    """Return the other random variables that a prior directly depends on.

    The components of a mixture or of a truncation are not among them, as its density shows.
    """
    graph = pm.logp(prior, prior.type(), warn_rvs=False) if is_random(prior) else prior
    return random_behind([graph], known=random_behind([graph]))


def depended_on(priors: Priors) -> list[str]:
    """Name the parameters on which another parameter's prior depends."""
    return [
        name
        for name, prior in priors.items()
        if any(
            prior in ancestors([other])
            for key, other in priors.items()
            if key != name and other is not prior
        )
    ]


def stands_alone(prior: Tensor) -> bool:
    """Tell whether a prior is one distribution, whose density depends on no other unknown."""
    return is_random(prior) and not unknowns_behind(prior)


def as_model(prior: Tensor, shape: tuple[int, ...]) -> pm.Model:
    """Return a model whose only variable has this prior and this shape."""
    model = pm.Model(model=None)
    model.register_rv(with_shape(prior, shape), "parameter")
    return model


def with_shape(prior: Tensor, shape: Sequence[int | Tensor]) -> Tensor:
    """Return a copy of a distribution, drawn as often as it takes to fill a shape."""
    return change_dist_size(prior, shape[: len(shape) - prior.owner.op.ndim_supp])


def _check_shape(name: str, prior: Tensor, wanted: tuple[int, ...]) -> None:
    shape = shape_of(prior)
    pairs = zip(shape[::-1], wanted[::-1], strict=False)
    if len(shape) > len(wanted) or any(length not in (1, full) for length, full in pairs):
        raise InputError(f"The prior of {name} must broadcast to {wanted}, but is {shape}.")
    # An unnamed distribution is drawn once for each cell. Anything else repeats its values, which
    # can be meant only of a constant or a named variable, and never of loadings.
    if shape == wanted or (is_random(prior) and prior.name is None):
        return
    if name == LOADINGS or any(each.name is None for each in unknowns_behind(prior)):
        raise InputError(
            f"As a tensor, the prior of {name} must have shape {wanted}, not {shape}, or its "
            "entries would be tied together. Give its distributions a shape."
        )


def _is_positive(prior: Tensor) -> bool:
    if is_random(prior):  # PyMC transforms a variable that has bounds.
        return any(as_model(prior, shape_of(prior)).rvs_to_transforms.values())
    return bool(np.all(pm.draw(prior, 50, random_seed=0, mode=INTERPRETED) > 0))
