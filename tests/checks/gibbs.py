"""A textbook Gibbs sampler for factor analysis, into which a slip can be put."""

import numpy as np
import pymc as pm

PRIORS = {
    "loadings": pm.Normal.dist(0, 1),
    "noise_variance": pm.InverseGamma.dist(3, 2),
    "intercept": pm.Normal.dist(0, 1),
}


def normal(precision, pull, rng, scale=1.0):
    covariance = np.linalg.inv(precision)
    normals = rng.standard_normal((*pull.shape, 1))
    return (covariance @ pull[..., None] + scale * np.linalg.cholesky(covariance) @ normals)[..., 0]


def gibbs(x, seed, q=2, draws=2000, thin=3, slip=None):
    rng = np.random.default_rng(seed)
    chains, (n, p) = 4, x.shape
    loadings = rng.standard_normal((chains, p, q))
    noise = np.ones((chains, p))
    intercept = np.zeros((chains, p))
    kept = []
    for _ in range(100 + thin * draws):
        scaled = loadings / noise[..., None]
        deviations = x - intercept[:, None]
        z = normal((np.eye(q) + scaled.mT @ loadings)[:, None], deviations @ scaled, rng)

        precision = np.eye(q) + (z.mT @ z)[:, None] / noise[..., None, None]
        scale = 0.85 if slip == "loadings" else 1
        loadings = normal(precision, deviations.mT @ z / noise[..., None], rng, scale)

        rest = x - z @ loadings.mT
        prior_precision = 0 if slip == "intercept" else 1
        precision = prior_precision + n / noise
        intercept = rng.normal(rest.sum(axis=1) / noise / precision, precision**-0.5)

        squares = np.sum((rest - intercept[:, None]) ** 2, axis=1)
        shape = 3 + (n - q - 1 if slip == "noise_variance" else n) / 2
        noise = (2 + squares / 2) / rng.gamma(shape, size=(chains, p))
        kept.append((loadings, noise, intercept))
    stacked = (np.stack(each, axis=1) for each in zip(*kept[100::thin], strict=True))
    return dict(zip(PRIORS, stacked, strict=True))
