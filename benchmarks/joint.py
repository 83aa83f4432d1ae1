"""A factor model inside a larger one: covariates predict z, and z predicts an outcome.

The measure is the least bulk ESS per CPU second over quantities that no rotation changes: ΛΛᵀ + Ψ
and Ψ; the outcome's covariance with each column, Λb; each covariate's effect on each column and on
the outcome; and the outcome's noise. bfi ships no outcome or covariates, so they are simulated.
"""

from functools import cache

import numpy as np
import pymc as pm
from numpy.polynomial.hermite_e import hermegauss

import loadstone
from benchmarks import baselines, tables
from benchmarks.efficiency import row, sample_plainly, worst_mixing
from loadstone import analytic, models
from loadstone.judges.convergence import mixing

_Q = 5
_NODES = 8


@cache
def data(complete=True):
    """Return standardised bfi; a covariate and an outcome that are tied to its factors."""
    x = baselines.standardised(tables.bfi(complete))
    rng = np.random.default_rng(0)
    mean, covariance = analytic.posterior(analytic.fit_factor_analysis(x, _Q).parameters, x)
    z = mean + (np.linalg.cholesky(covariance) @ rng.standard_normal((len(x), _Q, 1)))[..., 0]
    covariate = z @ [[0.3], [-0.2], [0.1], [0], [0]] + rng.standard_normal((len(x), 1))
    outcome = z @ [0.5, 0.3, 0, -0.3, 0.2] + rng.normal(0, 0.8, len(x))
    return x, covariate, outcome


def gaussian_outcome(x, covariates, outcome, q=_Q):
    """Return the model as loadstone's manual writes it, with z integrated out."""
    with pm.Model() as model:
        effects = pm.Normal("effects", 0, 1, shape=(covariates.shape[1], q))
        models.factor_analysis(x, q, marginalize=True, z_mean=covariates @ effects)
        mean, covariance = models.z_given_x()
        slopes = pm.Normal("slopes", 0, 1, dims="factor")
        sd = pm.math.sqrt(pm.HalfNormal("sigma", 1) ** 2 + covariance @ slopes @ slopes)
        pm.Normal("y", pm.Normal("level", 0, 1) + mean @ slopes, sd, observed=outcome, dims="obs")
    return model


def plain_gaussian_outcome(x, covariates, outcome, q=_Q):
    """Return the same model as people write it by hand, with explicit z."""
    with pm.Model() as model:
        effects = pm.Normal("effects", 0, 1, shape=(covariates.shape[1], q))
        loadings, noise, intercept = baselines.parameters(x.shape[1], q, "fa")
        z = pm.Normal("z", covariates @ effects, 1, shape=(len(x), q))
        pm.Normal("x", intercept + z @ loadings.T, pm.math.sqrt(noise), observed=x)
        mean = pm.Normal("level", 0, 1) + z @ pm.Normal("slopes", 0, 1, shape=q)
        pm.Normal("y", mean, pm.HalfNormal("sigma", 1), observed=outcome)
    return model


def yes_or_no_outcome(x, outcome, q=_Q):
    """Return a logistic regression on explicit z."""
    with pm.Model() as model:
        models.factor_analysis(x, q)
        logit = pm.Normal("level", 0, 2) + model["z"] @ pm.Normal("slopes", 0, 1, dims="factor")
        pm.Bernoulli("y", logit_p=logit, observed=outcome, dims="obs")
    return model


def yes_or_no_by_quadrature(x, outcome, q=_Q):
    """Return the same regression with z integrated out, as the manual writes it."""
    nodes, weights = hermegauss(_NODES)
    with pm.Model() as model:
        models.factor_analysis(x, q, marginalize=True)
        mean, covariance = models.z_given_x()
        slopes = pm.Normal("slopes", 0, 1, dims="factor")
        sd = pm.math.sqrt(covariance @ slopes @ slopes)
        logits = pm.Normal("level", 0, 2) + mean @ slopes + sd * nodes[:, None]
        chance = weights / weights.sum() @ pm.math.sigmoid(logits)
        pm.Bernoulli("y", chance, observed=outcome, dims="obs")
    return model


def yes_or_no_invariants(posterior):
    """Return the quantities of a yes/no outcome that no rotation changes: Λb, bᵀb and its level."""
    loadings, slopes = posterior["loadings"].data, posterior["slopes"].data
    with_outcome = np.concatenate([loadings, slopes[:, :, None]], axis=2)
    return np.dstack([(with_outcome @ slopes[..., None])[..., 0], posterior["level"].data])


def invariants(posterior):
    """Return the quantities of the outcome and the covariates that no rotation changes."""
    loadings, slopes, effects = (posterior[name].data for name in ("loadings", "slopes", "effects"))
    with_outcome = np.concatenate([loadings, slopes[:, :, None]], axis=2)
    parts = with_outcome @ slopes[..., None], effects @ with_outcome.mT, posterior["sigma"].data
    return np.dstack([part.reshape(*slopes.shape[:2], -1) for part in parts])


def _measured(idata, seconds, invariants=invariants):
    posterior = idata["posterior"]
    r_hat, ess = worst_mixing(posterior["loadings"].data, posterior["noise_variance"].data)
    others = mixing(invariants(posterior))
    divergences = int(idata["sample_stats"]["diverging"].sum())
    return max(r_hat, others.r_hat.max()), min(ess, others.ess_bulk.min()), divergences, seconds


def joint():
    """Yield the efficiency of both ways to sample the Gaussian outcome."""
    names = ["loadings", "noise_variance", "slopes", "effects", "sigma"]
    plain = _measured(*sample_plainly(plain_gaussian_outcome(*data()), names))
    idata = loadstone.sample(gaussian_outcome(*data()), seed=1)
    ours = _measured(idata, idata["sample_stats"].attrs["sampling_cpu_time"])
    baseline = plain[1] / plain[3]
    yield {"Route": "PyMC, explicit z"} | row(*plain, baseline)
    yield {"Route": "`loadstone.sample`"} | row(*ours, baseline)


def quadrature(n_rows=None):
    """Yield the efficiency of both ways to sample a yes/no outcome, on all of bfi or some rows."""
    x, _, outcome = (each[:n_rows] for each in data(complete=False))
    routes = {"Explicit z": yes_or_no_outcome, "Quadrature": yes_or_no_by_quadrature}
    baseline = None
    for name, declare in routes.items():
        idata = loadstone.sample(declare(x, outcome > 0), seed=1)
        seconds = idata["sample_stats"].attrs["sampling_cpu_time"]
        measured = _measured(idata, seconds, yes_or_no_invariants)
        baseline = baseline or measured[1] / seconds
        yield {"Route": name} | row(*measured, baseline)
