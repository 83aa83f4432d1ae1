"""The models that people write by hand, with loadstone's priors. Nothing here uses loadstone."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def standardised(x):
    """Return the columns with mean 0 and variance 1."""
    return (x - np.nanmean(x, axis=0)) / np.nanstd(x, axis=0)


def parameters(p, q, model):
    """Declare Λ, Ψ and μ."""
    loadings = pm.Flat("loadings", shape=(p, q))
    log_det = pt.log(pt.linalg.det(np.eye(q) + loadings.T @ loadings))
    pm.Potential("matrix_t", -(p + q + 3) / 2 * log_det)
    if model == "fa":
        noise = pm.InverseGamma("noise_variance", 1, 0.1, shape=p)
    else:
        noise = pm.Deterministic("noise_variance", pm.LogNormal("common", -1, 2) * np.ones(p))
    return loadings, noise, pm.Normal("intercept", 0, 1, shape=p)


def explicit(x, q, model="fa"):
    """Return the plain model with explicit z. Missing cells are left out, and not imputed."""
    with pm.Model() as result:
        loadings, noise, intercept = parameters(x.shape[1], q, model)
        mean = intercept + pm.Normal("z", 0, 1, shape=(len(x), q)) @ loadings.T
        if np.isnan(x).any():
            density = pm.logp(pm.Normal.dist(mean, pt.sqrt(noise)), np.nan_to_num(x))
            pm.Potential("x", pt.sum(density * ~np.isnan(x)))
        else:
            pm.Normal("x", mean, pt.sqrt(noise), observed=x)
    return result


def mvnormal(x, q, model="fa"):
    """Return the plain model with z integrated out."""
    with pm.Model() as result:
        loadings, noise, intercept = parameters(x.shape[1], q, model)
        pm.MvNormal("x", intercept, loadings @ loadings.T + pt.diag(noise), observed=x)
    return result
