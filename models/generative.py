"""The generative models Z → X (equations 3.1 and 3.2)."""

from typing import Protocol

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from loadstone.core.arguments import as_count, as_rows
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.names import (
    FACTOR,
    FACTOR_CORRELATION,
    FEATURE,
    INTERCEPT,
    LOADINGS,
    NOISE_VARIANCE,
    OBS,
    X,
    Z,
    factor_labels,
)
from loadstone.core.specification import Specification
from loadstone.core.wording import listing
from loadstone.models import marginal
from loadstone.models.families import Family, family_of
from loadstone.models.priors import Priors, checked_priors, declare_parameters, default_priors
from loadstone.models.tensors import Tensor, Tensors, shared


class Known(Protocol):
    """Fixed values of Λ, Ψ, μ and Φ, such as an `analytic.Parameters`."""

    @property
    def loadings(self) -> Array: ...  # noqa: D102
    @property
    def noise_variance(self) -> Array: ...  # noqa: D102
    @property
    def intercept(self) -> Array: ...  # noqa: D102
    @property
    def factor_correlation(self) -> Array | None: ...  # noqa: D102


def generate(x: Array, parameters: Tensors, factor_correlation: Array | None = None) -> None:
    """Add equations 3.1 and 3.2 to the current model."""
    loadings, noise_variance, intercept = parameters
    if factor_correlation is None:
        z = pm.Normal(Z, 0, 1, dims=(OBS, FACTOR))
    else:
        root = pt.linalg.cholesky(pm.Data(FACTOR_CORRELATION, np.array(factor_correlation)))
        z = pm.MvNormal(Z, 0, chol=root, dims=(OBS, FACTOR))
    normal = _normal_with_gaps if np.isnan(x).any() else pm.Normal
    mean, sd = intercept + z @ loadings.T, pt.sqrt(noise_variance)
    normal(X, mean, sd, observed=shared(x, "x_observed"), dims=(OBS, FEATURE))


def factor_analysis(
    x: ArrayLike,
    n_factors: int | None = None,
    *,
    parameters: Known | None = None,
    marginalize: bool = False,
    priors: Priors | None = None,
) -> pm.Model:
    """Declare factor analysis: z ~ N(0, I) and x | z ~ N(μ + Λz, Ψ), with Ψ diagonal.

    These are equations 3.1 and 3.2. Called inside a model, it adds its variables to that model.

    Parameters
    ----------
    x : array or DataFrame of shape (N, p)
        NaN marks a missing cell, which is left out of the likelihood and adds no unknown.
    n_factors : int, optional
        Give this to learn Λ, Ψ and μ.
    parameters : Parameters, optional
        Give this instead to fix them, which leaves only z unknown.
    marginalize : bool
        Whether to integrate z out, so that x follows equation 3.6.
    priors : dict, optional
        Distributions such as ``pm.HalfNormal.dist(1)``, in the units of x, under any of the keys
        "loadings", "noise_variance" and "intercept". The defaults follow each column's mean and sd.

    Returns
    -------
    pymc.Model
        With z (obs, factor), x (obs, feature), loadings (feature, factor), noise_variance
        (feature) and intercept (feature).
    """
    return _declare("fa", x, n_factors, parameters, marginalize, priors)


def ppca(
    x: ArrayLike,
    n_factors: int | None = None,
    *,
    parameters: Known | None = None,
    marginalize: bool = False,
    priors: Priors | None = None,
) -> pm.Model:
    """Declare probabilistic PCA: z ~ N(0, I) and x | z ~ N(μ + Λz, σ²I).

    These are equations 3.1 and 3.2, and the arguments are those of `factor_analysis`. A learned σ²
    is the variable common_noise_variance, which noise_variance repeats for every feature.
    """
    return _declare("ppca", x, n_factors, parameters, marginalize, priors)


def _declare(
    kind: str,
    table: ArrayLike,
    n_factors: int | None,
    known: Known | None,
    marginalize: bool,
    priors: Priors | None,
) -> pm.Model:
    family = family_of(Specification(kind, 0))
    if known is None:
        if n_factors is None:
            raise InputError("Give n_factors to learn the parameters, or parameters to fix them.")
        x, q = as_rows(table), as_count(n_factors, "n_factors")
        priors = default_priors(family, *_location_and_scale(family, x), q) | checked_priors(
            priors, family, x.shape[1], q
        )
    else:
        x, q = as_rows(table, len(known.loadings)), known.loadings.shape[1]
        _check_known(family, known, n_factors, priors)

    with pm.Model.get_context(error_if_none=False) or pm.Model() as model:
        frame = table if isinstance(table, pd.DataFrame) else pd.DataFrame(x, copy=False)
        _add_dimension(model, OBS, frame.index)
        _add_dimension(model, FEATURE, frame.columns)
        _add_dimension(model, FACTOR, pd.Index(factor_labels(q)))
        parameters = _fix(known) if known else declare_parameters(family, priors or {})
        correlation = known.factor_correlation if known else None
        if not marginalize:
            generate(x, parameters, correlation)
        elif correlation is None:
            marginal.observe(x, parameters)
        else:
            uncorrelated = parameters.loadings @ np.linalg.cholesky(correlation)
            marginal.observe(x, parameters._replace(loadings=uncorrelated))
    return model


def _check_known(
    family: Family, known: Known, n_factors: int | None, priors: Priors | None
) -> None:
    if priors:
        raise InputError("Fixed parameters have no priors. Give n_factors instead of parameters.")
    if n_factors not in (None, known.loadings.shape[1]):
        raise InputError(
            f"n_factors is {n_factors}, but loadings has shape {known.loadings.shape}."
        )
    family.noise_unknown(known.noise_variance)


def _location_and_scale(family: Family, x: Array) -> tuple[Array, Array]:
    if empty := np.flatnonzero(np.isnan(x).all(axis=0)).tolist():
        raise InputError(f"Empty columns cannot be fitted. Remove column {listing(empty)}.")
    variance = np.nanvar(x - np.nanmin(x, axis=0), axis=0)
    scale = family.scale(variance)
    if constant := np.flatnonzero(scale == 0).tolist():
        raise InputError(f"Constant columns cannot be fitted. Remove column {listing(constant)}.")
    return np.nanmean(x, axis=0), scale


def _add_dimension(model: pm.Model, name: str, labels: pd.Index) -> None:
    if name not in model.coords:
        model.add_coord(name, labels.map(str) if labels.nlevels > 1 else labels)
    elif (length := model.dim_lengths[name].eval(mode="FAST_COMPILE")) != len(labels):
        raise InputError(f"The model's dimension '{name}' has length {length}, not {len(labels)}.")


def _fix(known: Known) -> Tensors:
    return Tensors(
        pm.Data(LOADINGS, np.array(known.loadings), dims=(FEATURE, FACTOR)),
        pm.Data(NOISE_VARIANCE, np.array(known.noise_variance), dims=FEATURE),
        pm.Data(INTERCEPT, np.array(known.intercept), dims=FEATURE),
    )


def _normal_with_gaps(name: str, mean: Tensor, sd: Tensor, **options: object) -> Tensor:
    """Declare a normal variable whose missing cells add nothing to the log-density."""

    def logp(x: Tensor, mean: Tensor, sd: Tensor) -> Tensor:
        filled = pt.where(pt.isnan(x), 0, x)
        return pt.where(pt.isnan(x), 0, pm.logp(pm.Normal.dist(mean, sd), filled))

    def dist(mean: Tensor, sd: Tensor, size: Tensor) -> Tensor:
        return pm.Normal.dist(mean, sd, size=size)

    return pm.CustomDist(name, mean, sd, dist=dist, logp=logp, **options)
