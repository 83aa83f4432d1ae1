"""Models whose posteriors can be drawn from without NUTS, rightly or with a known fault.

Each sampler takes a generator, and returns a dict of draws of shape (chain, draw, ...).
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats

SHAPE = 4, 1000

_RNG = np.random.default_rng(0)
_DESIGN = _RNG.standard_normal((30, 3)) @ np.linalg.cholesky(0.5 + 0.5 * np.eye(3)).T
_RESPONSE = _DESIGN @ [1, -0.5, 0] + _RNG.standard_normal(30)
_COUNTS = np.array([1, 4, 9, 2, 6])

# Rubin's (1981) eight schools.
_EFFECTS = np.array([28, 8, -3, 7, -1, 1, 18, 12])
_ERRORS = np.array([15, 10, 16, 11, 9, 11, 10, 18])

_TRUTH = np.kron(np.diag([1, 0.7]), np.ones((3, 1)))
_Z = _RNG.standard_normal((60, 2))
ANSWERS = (_Z[:, :1] * 0.8 + _RNG.standard_normal((60, 6)) > 0.3).astype(int)


def regression():
    """Return a regression of 30 rows on three correlated predictors, with its conjugate prior."""
    with pm.Model(coords={"predictor": ["a", "b", "c"]}) as model:
        sd = pt.sqrt(pm.InverseGamma("variance", 3, 2))
        slopes = pm.Normal("slopes", 0, sd, dims="predictor")
        pm.Normal("y", _DESIGN @ slopes, sd, observed=_RESPONSE)
    return model


def of_regression(rng, jacobian=True):
    """Draw from its posterior, or as a sampler of log variance would without the Jacobian."""
    covariance = np.linalg.inv(np.eye(3) + _DESIGN.T @ _DESIGN)
    mean = covariance @ _DESIGN.T @ _RESPONSE
    scale = 2 + _RESPONSE @ (_RESPONSE - _DESIGN @ mean) / 2
    variance = scale / rng.gamma(3 + len(_RESPONSE) / 2 + (not jacobian), size=SHAPE)
    noise = rng.multivariate_normal(np.zeros(3), covariance, SHAPE)
    return {"variance": variance, "slopes": mean + np.sqrt(variance)[..., None] * noise}


def schools(centred, precision=1):
    """Return the eight schools, with standard errors that are `precision` times smaller."""
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 5)
        tau = pm.HalfNormal("tau", 10)
        if centred:
            theta = pm.Normal("theta", mu, tau, shape=8)
        else:
            theta = pm.Deterministic("theta", mu + tau * pm.Normal("raw", shape=8))
        pm.Normal("y", theta, _ERRORS / precision, observed=_EFFECTS)
    return model


def of_schools(rng, precision=1, prior_sd=5, least_tau=0):
    """Draw tau from its marginal on a fine grid, and the rest from their normal conditionals."""
    errors = (_ERRORS / precision) ** 2

    def given(tau):
        weights = 1 / (errors + tau[..., None] ** 2)
        variance = 1 / (prior_sd**-2 + weights.sum(axis=-1))
        return weights, variance * (weights @ _EFFECTS), variance

    edges = np.linspace(least_tau, 70, 20_001)
    grid = (edges[1:] + edges[:-1]) / 2
    weights, mean, variance = given(grid)
    fit = np.log(weights).sum(axis=1) - weights @ _EFFECTS**2 + mean**2 / variance
    mass = special.softmax((fit + np.log(variance) - (grid / 10) ** 2) / 2)
    tau = np.interp(rng.random(SHAPE), np.r_[0, mass.cumsum()], edges)
    _, mean, variance = given(tau)
    mu = rng.normal(mean, np.sqrt(variance))
    shrinkage = errors / (errors + tau[..., None] ** 2)
    center = _EFFECTS + shrinkage * (mu[..., None] - _EFFECTS)
    theta = rng.normal(center, tau[..., None] * np.sqrt(shrinkage))
    return {"mu": mu, "tau": tau, "theta": theta, "raw": (theta - mu[..., None]) / tau[..., None]}


def rates():
    """Return five Poisson rates, each with one count."""
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 0.5, shape=5), observed=_COUNTS)
    return model


def of_rates(rng):
    """Draw from their gamma posteriors."""
    return {"rate": rng.gamma(2 + _COUNTS, 1 / 1.5, (*SHAPE, 5))}


def shares():
    """Return the shares of five categories."""
    with pm.Model() as model:
        pm.Multinomial("y", _COUNTS.sum(), pm.Dirichlet("share", np.full(5, 2)), observed=_COUNTS)
    return model


def of_shares(rng, jacobian=True):
    """Draw from their Dirichlet posterior, or as a sampler would without the Jacobian."""
    return {"share": rng.dirichlet(2 + _COUNTS - (not jacobian), SHAPE)}


def correlations():
    """Return the Cholesky factor of a 3 × 3 covariance, under its LKJ prior alone."""
    with pm.Model() as model:
        sds = pm.LogNormal.dist(0, 0.5, shape=3)
        pm.LKJCholeskyCov("root", n=3, eta=3, sd_dist=sds, compute_corr=False)
    return model


def of_correlations(rng):
    """Draw from it: the correlations of a Wishart with 2η + n − 1 degrees of freedom are LKJ(η)."""
    normals = rng.standard_normal((*SHAPE, 3, 8))
    root = np.linalg.cholesky(normals @ normals.mT)
    root *= rng.lognormal(0, 0.5, (*SHAPE, 3, 1)) / np.linalg.norm(root, axis=-1, keepdims=True)
    return {"root": root[..., *np.tril_indices(3)]}


def two_modes():
    """Return an even mixture of two normals that lie far apart."""
    with pm.Model() as model:
        pm.NormalMixture("place", [0.5, 0.5], [-10, 10], 1)
    return model


def of_one_mode(rng):
    """Draw from one of them only."""
    return {"place": rng.normal(10, 1, SHAPE)}


def probit():
    """Return a probit factor model of six yes/no answers, as a textbook writes it."""
    with pm.Model(coords={"obs": range(60), "item": range(6), "factor": ["F1"]}) as model:
        loadings = pm.Normal("loadings", dims=("item", "factor"))
        z = pm.Normal("z", dims=("obs", "factor"))
        mean = pm.Normal("intercept", dims="item") + z @ loadings.T
        pm.Bernoulli("x", pm.math.invprobit(mean), observed=ANSWERS)
    return model


def albert_chib(rng, prior_precision=1, shape=SHAPE, thin=4):
    """Run Albert and Chib's (1993) Gibbs sampler. The loadings' prior precision should be 1."""
    chains, length = shape
    n, p = ANSWERS.shape
    side = 2 * ANSWERS - 1
    z = rng.standard_normal((chains, n, 1))
    loadings = np.ones((chains, 1, p))
    intercept = np.zeros((chains, 1, p))
    kept = []
    for _ in range(200 + thin * length):
        mean = intercept + z * loadings
        tail = special.ndtr(side * mean) * rng.random(mean.shape)
        response = mean - side * special.ndtri(tail)
        z = _normal(1 + loadings @ loadings.mT, (response - intercept) @ loadings.mT, rng)
        loadings = _normal(prior_precision + z.mT @ z, z.mT @ (response - intercept), rng)
        intercept = _normal(1 + n, np.sum(response - z * loadings, axis=1, keepdims=True), rng)
        kept.append((z, loadings.mT, intercept[:, 0]))
    stacked = (np.stack(each, axis=1) for each in zip(*kept[200::thin], strict=True))
    return dict(zip(("z", "loadings", "intercept"), stacked, strict=True))


def _normal(precision, pull, rng):
    return (pull + np.sqrt(precision) * rng.standard_normal(pull.shape)) / precision


FACTOR_MODELS = "Student-t noise", "Counts", "AR(1) factors", "Relevance determination"


def factor_table(kind, rng):
    """Return 60 rows of six columns, from two factors."""
    z = rng.standard_normal((60, 2))
    if kind == "AR(1) factors":
        for row in range(1, len(z)):
            z[row] += 0.6 * z[row - 1]
    if kind == "Counts":
        return rng.poisson(np.exp(1 + 0.7 * z @ _TRUTH.T))
    noise = stats.t(4) if kind == "Student-t noise" else stats.norm
    return z @ _TRUTH.T + 0.5 * noise.rvs(size=(60, 6), random_state=rng)


def factor_model(kind, x=None):
    """Return a hand-written model of two factors. Without a table, ten rows of x are unknown."""
    coords = {"obs": range(10 if x is None else len(x)), "item": range(6), "factor": ["F1", "F2"]}
    with pm.Model(coords=coords) as model:
        scale = 1
        if kind == "Relevance determination":
            scale = pm.Gamma("scale", 4, 6, dims="factor")
        loadings = pm.Normal("loadings", 0, scale, dims=("item", "factor"))
        if kind == "AR(1) factors":
            rho = pm.TruncatedNormal("rho", 0.5, 0.2, lower=-1, upper=1, dims="factor")
            first = pm.Normal.dist()
            z = pm.AR("z", rho[:, None], init_dist=first, ar_order=1, dims=("factor", "obs")).T
        else:
            z = pm.Normal("z", dims=("obs", "factor"))
        mean = z @ loadings.T
        observed = {"observed": x, "dims": ("obs", "item")}
        if kind == "Counts":
            pm.Poisson("x", pt.exp(pm.Normal("intercept", dims="item") + mean), **observed)
        elif kind == "Student-t noise":
            pm.StudentT("x", nu=4, mu=mean, sigma=_noise_sd(), **observed)
        else:
            pm.Normal("x", mean, _noise_sd(), **observed)
    return model


def _noise_sd():
    return pm.LogNormal("sd", np.log(0.5), 0.2, dims="item")


def of_factor_model(kind, rng):
    """Draw that model's unknowns, x among them, from its prior, and fold them by its symmetry."""
    draws = {"sd": rng.lognormal(np.log(0.5), 0.2, (*SHAPE, 6))}
    loadings = rng.standard_normal((*SHAPE, 6, 2))
    z = rng.standard_normal((*SHAPE, 10, 2))
    by_factor = {}
    if kind == "Relevance determination":
        by_factor["scale"] = rng.gamma(4, 1 / 6, (*SHAPE, 2))
        loadings *= by_factor["scale"][:, :, None]
    if kind == "AR(1) factors":
        by_factor["rho"] = stats.truncnorm(-7.5, 2.5, 0.5, 0.2).rvs((*SHAPE, 2), rng)
        for row in range(1, 10):
            z[:, :, row] += by_factor["rho"] * z[:, :, row - 1]
    noise = stats.t(4) if kind == "Student-t noise" else stats.norm
    errors = noise.rvs(size=(*SHAPE, 10, 6), random_state=rng)
    draws["x"] = z @ loadings.mT + draws["sd"][:, :, None] * errors

    if by_factor:  # The longer factor comes first.
        turn = np.eye(2)[np.argsort(-np.linalg.norm(loadings, axis=2))].mT
    else:
        turn = np.linalg.svd(loadings, full_matrices=False).Vh.mT
    draws |= {name: np.vecmat(values, turn) for name, values in by_factor.items()}
    turn = turn * np.sign(loadings[:, :, :1] @ turn)
    z = z @ turn
    return draws | {"loadings": loadings @ turn, "z": z.mT if kind == "AR(1) factors" else z}
