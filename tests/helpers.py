"""Tables with known answers, and comparisons within Monte Carlo error."""

from pathlib import Path

import arviz_stats
import numpy as np
import pandas as pd
from hypothesis import strategies as st
from scipy import optimize, stats

from loadstone import analytic

ROOT = Path(__file__).parents[1]
ABILITIES = {
    "visual": ["x1", "x2", "x3"],
    "textual": ["x4", "x5", "x6"],
    "speed": ["x7", "x8", "x9"],
}


def parameters(seed, p=6, q=2, ppca=False):
    rng = np.random.default_rng(seed)
    noise = 0.6 if ppca else rng.uniform(0.3, 1.2, p)
    return analytic.Parameters(rng.standard_normal((p, q)), noise, rng.normal(0, 2, p))


def rows(theta, n, missing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    x = analytic.simulate(theta, n, seed=rng).x
    x[rng.random(x.shape) < missing] = np.nan
    return x


@st.composite
def problems(draw):
    """Parameters of any small shape, and a few rows with any share of cells missing."""
    seed, p, q = draw(st.integers(0, 10**6)), draw(st.integers(1, 9)), draw(st.integers(1, 4))
    theta = parameters(seed, p, q, ppca=draw(st.booleans()))
    return theta, rows(theta, draw(st.integers(1, 14)), draw(st.sampled_from([0, 0.1, 0.7])), seed)


def with_correlations(correlation, n):
    """Return n rows whose mean is exactly zero and whose covariance is exactly this."""
    normals = np.random.default_rng(0).standard_normal((n, len(correlation)))
    return (
        np.linalg.qr(normals - normals.mean(axis=0)).Q * n**0.5 @ np.linalg.cholesky(correlation).T
    )


HEYWOOD = with_correlations([[1, 0.8, 0.7], [0.8, 1, 0.5], [0.7, 0.5, 1]], 200)
TWO_MODES = with_correlations(np.kron(np.eye(2), np.full((3, 3), 0.64) + 0.36 * np.eye(3)), 200)


def covariances(posterior):
    """Return each draw's ΛΛᵀ + Ψ, as the entries on and above the diagonal."""
    loadings, noise = posterior["loadings"].data, posterior["noise_variance"].data
    matrices = loadings @ loadings.mT + noise[..., None] * np.eye(noise.shape[-1])
    return matrices[..., *np.triu_indices(noise.shape[-1])]


def assert_same_mean(draws, other, alpha=0.001):
    """Compare draws of shape (chain, draw, ...) with other such draws, or with exact values."""

    def mean_and_error(values):
        values = np.asarray(values, dtype=float)
        if values.ndim < np.ndim(draws):
            return values, 0
        return values.mean(axis=(0, 1)), arviz_stats.mcse(values, chain_axis=0, draw_axis=1)

    (one, one_error), (two, two_error) = mean_and_error(draws), mean_and_error(other)
    scores = np.abs(one - two) / np.hypot(one_error, two_error)
    assert scores.max() < stats.norm.isf(alpha / (2 * scores.size))


def slope(function, at, step=1e-5):
    """Return the gradient of a function of one array, by central differences."""
    moves = step * np.eye(np.size(at)).reshape(-1, *np.shape(at))
    differences = [function(at + move) - function(at - move) for move in moves]
    return np.reshape(differences, np.shape(at)) / (2 * step)


def matched(loadings, reference):
    """Return the signed permutation that takes these factors to a reference's."""
    agreement = np.asarray(loadings).T @ np.asarray(reference)
    cells = optimize.linear_sum_assignment(np.abs(agreement), maximize=True)
    matrix = np.zeros_like(agreement)
    matrix[cells] = np.sign(agreement[cells])
    return matrix


def probit(seed, counts=(2, 3, 0, 5, 2), q=2, correlated=False):
    """Return an ordinal model with this many categories in each column; 0 is continuous."""
    rng = np.random.default_rng(seed)
    is_ordinal = np.array(counts) > 0
    responses = analytic.Parameters(
        rng.normal(0, 0.8, (len(counts), q)),
        np.where(is_ordinal, 1, rng.uniform(0.4, 1.5, len(counts))),
        np.where(is_ordinal, 0, rng.normal(0, 3, len(counts))),
        factor_correlation=0.4 + 0.6 * np.eye(q) if correlated else None,
    )
    thresholds = np.full((len(counts), max(counts) - 1), np.nan)
    for row, count in zip(thresholds, counts, strict=True):
        row[: max(count - 1, 0)] = np.linspace(-1, 1, count + 1)[1:-1] + rng.normal(0, 0.4)
    return analytic.Probit(responses, thresholds)


def with_gaps(x, share=0.15, seed=0):
    return np.where(np.random.default_rng(seed).random(x.shape) < share, np.nan, x)


def survey(n=150):
    """Return ratings as text and as numbers, yes/no answers, and one continuous column."""
    loadings = [[1.2, 0.1], [1, 0], [0.9, 0.3], [0.1, 1.2], [0, 1], [0.2, 0.9], [3, 3]]
    noise = [1, 1, 1, 1, 1, 1, 16]
    thresholds = np.full((7, 4), np.nan)
    thresholds[[0, 3]] = [-1.2, -0.4, 0.3, 1.1]
    thresholds[[1, 4], :2] = [-0.5, 0.6]
    thresholds[[2, 5], 0] = [0.2, -0.3]
    model = analytic.Probit(analytic.Parameters(loadings, noise, [0] * 6 + [40]), thresholds)
    table = pd.DataFrame(
        with_gaps(model.simulate(n, seed=0), 0.05),
        [f"person {i}" for i in range(n)],
        ["calm", "often", "agrees", "tidy", "plans", "votes", "age"],
    )
    often = table["often"].fillna(-1).astype(int)
    return table.assign(
        calm=table["calm"] + 1,
        tidy=table["tidy"] + 1,
        often=pd.Categorical.from_codes(often, ["never", "sometimes", "always"], ordered=True),
        agrees=table["agrees"].astype("boolean"),
    )


RATED = ["calm", "often", "agrees", "tidy", "plans", "votes"]
