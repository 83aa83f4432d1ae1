"""The models that people write by hand, with loadstone's priors. Nothing here uses loadstone."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import ordered


def standardised(x):
    """Return the columns with mean 0 and variance 1."""
    return (x - np.nanmean(x, axis=0)) / np.nanstd(x, axis=0)


def matrix_t(p, q):
    """Declare Λ."""
    loadings = pm.Flat("loadings", shape=(p, q))
    log_det = pt.log(pt.linalg.det(np.eye(q) + loadings.T @ loadings))
    pm.Potential("matrix_t", -(p + q + 3) / 2 * log_det)
    return loadings


def parameters(p, q, model):
    """Declare Λ, Ψ and μ."""
    loadings = matrix_t(p, q)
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


def confirmatory(x, factor_of):
    """Return the plain confirmatory model with explicit z, given each column's one factor.

    z is centred. As standard normals times Φ's root, it mixes twenty times worse on bfi.
    """
    p, q = x.shape[1], max(factor_of) + 1
    member = np.eye(q)[factor_of]
    with pm.Model() as result:
        free = pm.Flat("free", shape=p)
        pm.Potential("t", -pt.sum((member.sum(axis=0) + 4) / 2 * pt.log1p(free**2 @ member)))
        root = pm.LKJCorr("root", n=q, eta=2)
        pm.Deterministic("correlation", root @ root.T)
        z = pm.MvNormal("z", np.zeros(q), chol=root, shape=(len(x), q))
        mean = pm.Normal("intercept", 0, 1, shape=p) + z @ (member.T * free)
        noise = pm.InverseGamma("noise_variance", 1, 0.1, shape=p)
        pm.Normal("x", mean, pt.sqrt(noise), observed=x)
    return result


def ordered_probit(y, q):
    """Return the plain ordinal model, for categories from 0. Missing cells are left out."""
    p, k = y.shape[1], int(np.nanmax(y))
    row, column = np.nonzero(~np.isnan(y))
    with pm.Model() as result:
        loadings = matrix_t(p, q)
        start = np.tile(np.linspace(-1, 1, k), (p, 1))
        cuts = pm.Flat("cuts", shape=(p, k), transform=ordered, initval=start)
        design = pt.repeat(pt.concatenate([np.ones((p, 1)), loadings], axis=1), k, axis=0)
        precision = np.eye(q + 1) + design.T @ design
        pull = design.T @ cuts.ravel()
        squares = pt.sum(cuts**2) - pull @ pt.linalg.solve(precision, pull)
        log_det = pt.log(pt.linalg.det(precision))
        pm.Potential("t", -log_det / 2 - (p * k + 4) / 2 * pt.log1p(squares / 2))
        eta = pm.Normal("z", 0, 1, shape=(len(y), q)) @ loadings.T
        seen = y[row, column].astype(int)
        pm.OrderedProbit("y", eta[row, column], cuts[column], compute_p=False, observed=seen)
    return result
