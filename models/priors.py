"""The priors of Λ, Ψ and μ: their defaults, and how a user's own take their place."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.printing import str_for_dist
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.basic import NormalRV
from pytensor.tensor.random.op import RNGConsumerOp

from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.names import FACTOR, FEATURE, INTERCEPT, LOADINGS, NOISE_VARIANCE
from loadstone.core.specification import Specification
from loadstone.core.wording import listing
from loadstone.models import matrix_t
from loadstone.models.families import Family, family_of
from loadstone.models.gauge import Gauge
from loadstone.models.tensors import Hold, Tensor, Tensors

type Priors = Mapping[str, Tensor]


def default_priors(
    family: Family, center: Array, scale: Array, n_factors: int, hold: Hold = pt.constant
) -> dict[str, Tensor]:
    """Return weakly informative priors for columns of the given centres and scales.

    `hold` turns each array into a variable: a constant, or a shared one for a reusable graph.
    """
    return {
        LOADINGS: matrix_t.matrix_t(scale, n_factors, hold),
        NOISE_VARIANCE: family.noise_prior(hold(scale**2, "prior_variance")),
        INTERCEPT: pm.Normal.dist(hold(center, "prior_center"), hold(scale, "prior_scale")),
    }


def describe_defaults(specification: Specification) -> dict[str, str]:
    """Write the default priors of standardised columns as text."""
    return {
        LOADINGS: matrix_t.DESCRIPTION,
        INTERCEPT: "Normal(0, 1)",
        NOISE_VARIANCE: family_of(specification).noise_prior_description,
    }


def checked_priors(priors: Priors | None, family: Family, p: int, q: int) -> dict[str, Tensor]:
    """Return a user's priors, which must be unnamed distributions that fit their parameters."""
    if unknown := [name for name in priors or {} if name not in Tensors._fields]:
        raise InputError(f"priors can replace {listing(Tensors._fields)}, not {listing(unknown)}.")
    for name, prior in (priors or {}).items():
        operation = getattr(getattr(prior, "owner", None), "op", None)
        if not isinstance(operation, RNGConsumerOp) or prior.name is not None:
            raise InputError(
                f"The prior of {name} must be an unnamed PyMC distribution, "
                "such as pm.HalfNormal.dist(1)."
            )
        shape = tuple(prior.shape.eval(mode="FAST_COMPILE").tolist())
        wanted = {LOADINGS: (p, q), INTERCEPT: (p,)}.get(name, (p,) * len(family.noise_dims))
        if len(shape) > len(wanted) or any(
            n not in (1, w) for n, w in zip(shape[::-1], wanted[::-1], strict=False)
        ):
            raise InputError(f"The prior of {name} must broadcast to {wanted}, but is {shape}.")
        if name == NOISE_VARIANCE and not _has_bounds(prior):
            raise InputError(f"The prior of {name} must allow positive values only.")
    return dict(priors or {})


def describe(prior: Tensor) -> str:
    """Write a prior as text, for the record of a fit."""
    return str(str_for_dist(prior)).split("~ ")[-1]


def is_rotation_invariant(priors: Priors) -> bool:
    """Tell whether a user's priors surely give Λ and ΛR one density, as the gauge requires."""
    if LOADINGS not in priors:
        return True
    node = priors[LOADINGS].owner
    if not isinstance(node.op, NormalRV):
        return False
    parameters = node.op.dist_params(node)
    if any(v.owner and isinstance(v.owner.op, RNGConsumerOp) for v in ancestors(parameters)):
        return False
    mean, sd = (np.atleast_1d(each.eval(mode="FAST_COMPILE")) for each in parameters)
    return bool(np.all(mean == 0) and np.all(sd == sd[..., :1]))


def stands_alone(prior: Tensor) -> bool:
    """Tell whether a prior is one distribution, whose density depends on no other unknown."""
    if not _is_random(prior):
        return False
    density = pm.logp(prior, prior.type(), warn_rvs=False)
    return not any(map(_is_random, ancestors([density])))


def _is_random(variable: Tensor) -> bool:
    return variable.owner is not None and isinstance(variable.owner.op, RNGConsumerOp)


def declare_parameters(family: Family, priors: Priors, gauge: Gauge | None = None) -> Tensors:
    """Add Λ, Ψ and μ to the current model as unknowns, in the gauge's coordinates if given."""
    if gauge and not _has_bounds(priors[LOADINGS]):
        loadings = gauge.declare_loadings(priors[LOADINGS])
    else:
        loadings = _register(LOADINGS, priors[LOADINGS], (FEATURE, FACTOR))
    if gauge and not _has_bounds(priors[INTERCEPT]):
        intercept = gauge.declare_intercept(priors[INTERCEPT])
    else:
        intercept = _register(INTERCEPT, priors[INTERCEPT], (FEATURE,))
    noise = _register(family.noise_name, priors[NOISE_VARIANCE], family.noise_dims)
    return Tensors(loadings, family.noise_variance(noise, intercept), intercept)


def _has_bounds(prior: Tensor) -> bool:
    with pm.Model(model=None) as scratch:
        variable = scratch.register_rv(change_dist_size(prior, (), expand=True), "prior")
    return scratch.rvs_to_transforms[variable] is not None


def _register(name: str, prior: Tensor, dims: tuple[str, ...]) -> Tensor:
    model = pm.modelcontext(None)
    lengths = [model.dim_lengths[dim] for dim in dims]
    variable = change_dist_size(prior, lengths[: len(dims) - prior.owner.op.ndim_supp])
    return model.register_rv(variable, name, dims=dims)
