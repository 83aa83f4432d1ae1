"""The generative models Z → X (equations 3.1 and 3.2)."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from loadstone.core.categories import Categories, Ordinal
from loadstone.core.errors import InputError
from loadstone.core.names import (
    FACTOR,
    FEATURE,
    HAS_Z_MEAN,
    LOADINGS,
    OBS,
    Z_MEAN,
    X,
    Z,
    scoped,
)
from loadstone.core.specification import Specification
from loadstone.core.structure import Listing
from loadstone.models import marginal, probit
from loadstone.models.families import family_of
from loadstone.models.inputs import (
    Known,
    Rows,
    add_dimension,
    enter_rows,
    enter_z_mean,
    fix_parameters,
    location_and_scale,
    specified,
    with_categories,
)
from loadstone.models.priors import Priors, checked_priors, with_defaults
from loadstone.models.probit_unknowns import check_priors, declare_probit_parameters
from loadstone.models.structures import structure_of
from loadstone.models.tensors import Dims, Tensor, Tensors, shared
from loadstone.models.thresholds import declare_thresholds
from loadstone.models.unknowns import declare_parameters


def generate(
    x: Rows, parameters: Tensors, dims: Dims, z_mean: Tensor = 0, root: Tensor = None
) -> None:
    """Add equations 3.1 and 3.2 to the current model. `root` is chol(Φ), if Φ is not I."""
    loadings, noise_variance, intercept = parameters
    z = _factors(dims, z_mean, root)
    normal = _normal_with_gaps if np.isnan(x.values).any() else pm.Normal
    observed = shared(x.values, "x_observed") if x.observed is x.values else x.observed
    mean = intercept + z @ loadings.T
    normal(X, mean, pt.sqrt(noise_variance), observed=observed, dims=(OBS, dims.feature))


def generate_ordinal(
    x: Rows,
    parameters: Tensors,
    thresholds: Tensor,
    categories: Categories,
    dims: Dims,
    z_mean: Tensor = 0,
    root: Tensor = None,
) -> None:
    """Add the probit model: an ordinal column shows between which cuts λᵀz + N(0, 1) lies."""
    z = _factors(dims, z_mean, root)
    sd = probit.response_sd(parameters.loadings if root is None else parameters.loadings @ root)
    cuts = thresholds * sd[categories.column_of_threshold]
    probit.observe(x.observed, z, parameters, cuts, categories, dims)


def _factors(dims: Dims, z_mean: Tensor, root: Tensor | None) -> Tensor:
    """Add equation 3.1."""
    if root is None:
        return pm.Normal(Z, z_mean, 1, dims=(OBS, dims.factor))
    return pm.MvNormal(Z, z_mean, chol=root, dims=(OBS, dims.factor))


def factor_analysis(
    x: Any,
    n_factors: int | None = None,
    *,
    parameters: Known | None = None,
    marginalize: bool = False,
    priors: Priors | None = None,
    z_mean: Any = None,
    name: str | None = None,
    structure: Listing | None = None,
    correlated: bool | None = None,
    ordinal: Ordinal = False,
) -> pm.Model:
    """Declare factor analysis: z ~ N(0, I) and x | z ~ N(μ + Λz, Ψ), with Ψ diagonal.

    These are equations 3.1 and 3.2. Called inside a model, it adds its variables to that model.

    Parameters
    ----------
    x : array, DataFrame or pm.Data of shape (N, p)
        NaN marks a missing cell, which is left out of the likelihood and adds no unknown. A
        DataFrame is matched by name to the model's dimensions, and to `parameters`.
    n_factors : int, optional
        Give this to learn Λ, Ψ and μ.
    parameters : Parameters, optional
        Give this instead to fix them, which leaves only z unknown.
    marginalize : bool
        Whether to integrate z out, so that x follows equation 3.6. `z_given_x` then gives 3.7.
    priors : dict, optional
        In the units of x, under any of the keys "loadings", "noise_variance" and "intercept":
        distributions such as ``pm.HalfNormal.dist(1)``, variables of the model, or tensors made of
        either. The defaults follow each column's mean and sd.
    z_mean : tensor or array of shape (N, q) or (q,), optional
        The prior mean of z in place of zero, such as ``covariates @ effects``.
    name : str, optional
        Lets several blocks share a model and its rows. With "a", the variables are a::loadings and
        so on, and the dimensions a::feature and a::factor.
    structure, correlated
        As for `fit`, in place of `n_factors`. The structure must list every column of x.
    ordinal : bool or list
        As for `fit`. The model then has thresholds (threshold). An ordinal column's noise variance
        is 1 and its intercept 0, and z cannot be integrated out.

    Returns
    -------
    pymc.Model
        With z (obs, factor), x (obs, feature), loadings (feature, factor), noise_variance
        (feature) and intercept (feature); and factor_correlation (factor_pair), if that is learned.
    """
    specification = specified("fa", x, n_factors, parameters, structure, correlated, name)
    x, categories = with_categories(x, ordinal, name)
    specification = replace(specification, categories=categories)
    return _declare(specification, x, parameters, marginalize, priors, z_mean, name)


def ppca(
    x: Any,
    n_factors: int | None = None,
    *,
    parameters: Known | None = None,
    marginalize: bool = False,
    priors: Priors | None = None,
    z_mean: Any = None,
    name: str | None = None,
    structure: Listing | None = None,
    correlated: bool | None = None,
) -> pm.Model:
    """Declare probabilistic PCA: z ~ N(0, I) and x | z ~ N(μ + Λz, σ²I).

    These are equations 3.1 and 3.2, and the arguments are those of `factor_analysis`. A learned σ²
    is the variable common_noise_variance, which noise_variance repeats for every feature.
    """
    specification = specified("ppca", x, n_factors, parameters, structure, correlated, name)
    return _declare(specification, x, parameters, marginalize, priors, z_mean, name)


def _declare(
    specification: Specification,
    x: Any,
    known: Known | None,
    marginalize: bool,
    priors: Priors | None,
    z_mean: Any,
    name: str | None,
) -> pm.Model:
    if known and priors:
        raise InputError("Fixed parameters have no priors. Give n_factors instead of parameters.")
    if specification.categories and (known or marginalize):
        raise InputError(
            "An ordinal block learns its parameters and samples z, so it takes neither parameters "
            "nor marginalize."
        )
    q = specification.n_factors
    dims = Dims(scoped(name, FEATURE), scoped(name, FACTOR))
    model = pm.Model.get_context(error_if_none=False) or pm.Model()
    with model, pm.Model(name) if name else model as block:
        if block.name_for(X) in model.root.named_vars:
            raise InputError(
                f"The model already has a variable '{block.name_for(X)}'. Give this block a name "
                "of its own, with name=."
            )
        add_dimension(dims.factor, specification.factors, q)
        if known:
            family_of(specification).noise_unknown(known.noise_variance)
            rows = enter_rows(x, getattr(known, "features", None), len(known.loadings), dims)
            parameters, root = fix_parameters(known, dims)
        else:
            rows = enter_rows(x, None, None, dims)
            parameters, root = _learn_parameters(specification, rows, priors, dims)
        if z_mean is not None:
            z_mean = enter_z_mean(z_mean, len(rows.values), q)

        if marginalize:
            if z_mean is not None:
                pm.Data(HAS_Z_MEAN, 1)
            marginal.observe(rows.observed, parameters, dims, z_mean, root)
            return model
        z_mean = 0 if z_mean is None else pm.Deterministic(Z_MEAN, z_mean, dims=(OBS, dims.factor))
        if categories := specification.categories:
            thresholds = declare_thresholds(categories, dims)
            generate_ordinal(rows, parameters, thresholds, categories, dims, z_mean, root)
        else:
            generate(rows, parameters, dims, z_mean, root)
    return model


def _learn_parameters(
    specification: Specification, rows: Rows, priors: Priors | None, dims: Dims
) -> tuple[Tensors, Tensor | None]:
    """Declare the parameters with their priors. Return them, and chol(Φ) if Φ is not I."""
    family = family_of(specification)
    own = checked_priors(priors, family, rows.values.shape[1], specification.n_factors)
    check_priors(own, specification)
    center, scale = location_and_scale(family, rows.values, specification.categories)
    priors = with_defaults(own, specification, center, scale, pt.constant)
    if categories := specification.categories:
        parameters = declare_probit_parameters(categories, priors[LOADINGS], center, scale, dims)
    else:
        parameters = declare_parameters(family, priors, dims)
    return parameters, structure_of(specification).declare_factors(dims, pt.constant)


def _normal_with_gaps(name: str, mean: Tensor, sd: Tensor, **options: object) -> Tensor:
    """Declare a normal variable whose missing cells add nothing to the log-density."""

    def logp(x: Tensor, mean: Tensor, sd: Tensor) -> Tensor:
        filled = pt.where(pt.isnan(x), 0, x)
        return pt.where(pt.isnan(x), 0, pm.logp(pm.Normal.dist(mean, sd), filled))

    def dist(mean: Tensor, sd: Tensor, size: Tensor) -> Tensor:
        return pm.Normal.dist(mean, sd, size=size)

    return pm.CustomDist(name, mean, sd, dist=dist, logp=logp, **options)
