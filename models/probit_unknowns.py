"""Ψ and μ in a model with ordinal columns: 1 and 0 for those, and unknown only for the others."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from loadstone.core.arrays import Array
from loadstone.core.categories import Categories
from loadstone.core.errors import InputError
from loadstone.core.names import INTERCEPT, LOADINGS, NOISE_VARIANCE
from loadstone.core.specification import Specification
from loadstone.core.wording import listing
from loadstone.models.families import SeparateNoise
from loadstone.models.priors import Priors
from loadstone.models.tensors import Dims, Hold, Tensor, Tensors, scattered_into
from loadstone.models.unknowns import declare, with_hyperparameters

CONTINUOUS_NOISE = "continuous_noise_variance"
CONTINUOUS_INTERCEPT = "continuous_intercept"


def check_priors(priors: Priors, specification: Specification) -> None:
    """Refuse a prior for what ordinal columns hold fixed."""
    if specification.categories and (fixed := [name for name in priors if name != LOADINGS]):
        raise InputError(
            f"With ordinal columns, priors can replace only 'loadings', not {listing(fixed)}."
        )


def declare_probit_parameters(
    categories: Categories, prior: Tensor, center: Array, scale: Array, dims: Dims
) -> Tensors:
    """Declare Λ with this prior, and Ψ and μ for continuous columns of this centre and scale."""
    prior = with_hyperparameters({LOADINGS: prior}, dims)[LOADINGS]
    loadings = declare(LOADINGS, prior, tuple(dims))
    continuous = ~categories.is_ordinal
    intercept = pt.zeros(len(continuous))
    if continuous.any():
        unknown = pm.Normal(CONTINUOUS_INTERCEPT, center[continuous], scale[continuous])
        intercept = scattered_into(continuous, unknown, pt.constant, INTERCEPT)
    intercept = pm.Deterministic(INTERCEPT, intercept, dims=dims.feature)
    return Tensors(loadings, declare_noise(categories, scale, dims, pt.constant), intercept)


def declare_noise(categories: Categories, scale: Array, dims: Dims, hold: Hold) -> Tensor:
    """Declare the diagonal of Ψ."""
    continuous = ~categories.is_ordinal
    noise = hold(np.where(continuous, 0.0, 1.0), "probit_noise")
    if continuous.any():
        prior = SeparateNoise().noise_prior(hold(scale[continuous] ** 2, "prior_variance"))
        unknown = pm.modelcontext(None).register_rv(prior, CONTINUOUS_NOISE)
        noise += scattered_into(continuous, unknown, hold, NOISE_VARIANCE)
    return pm.Deterministic(NOISE_VARIANCE, noise, dims=dims.feature)
