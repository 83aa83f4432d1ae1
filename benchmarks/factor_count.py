"""How often each rule finds the number of major factors, among minor factors and weak ones."""

from collections import Counter
from itertools import product

import numpy as np
from scipy import linalg

import loadstone

KINDS = (
    "clean",
    "minor factors",
    "a weak factor",
    "correlated",
    "correlated, with minor factors",
    "no simple structure",
)
ROWS = (150, 500, 3000)
_TABLES = 10


def questionnaire(kind, n, rng):
    """Return the correlations of n rows, and the number of major factors behind them.

    Each of 1 to 6 major factors has 4 to 8 columns that load 0.45 to 0.8; a weak one's load 0.35
    to 0.45. Minor factors are of two sorts: 30 diffuse ones of falling size, which take 15% of
    each column's variance, and one pair of columns in ten with a residual correlation of 0.3.
    With no simple structure, each column's loadings keep their length and point anywhere.
    """
    q = int(rng.integers(2 if "correlated" in kind else 1, 7))
    sizes = rng.integers(6 if q == 1 else 4, 9, q)
    blocks = [rng.uniform(0.45, 0.8, (size, 1)) for size in sizes]
    if "weak" in kind:
        blocks[-1] = rng.uniform(0.35, 0.45, blocks[-1].shape)
    loadings = linalg.block_diag(*blocks)
    p = len(loadings)
    if "no simple" in kind:
        directions = rng.standard_normal((p, q))
        lengths = np.linalg.norm(loadings, axis=1) / np.linalg.norm(directions, axis=1)
        loadings = directions * lengths[:, None]
    phi = 0.5 if "correlated" in kind else 0 if "no simple" in kind else 0.15
    covariance = loadings @ (phi + (1 - phi) * np.eye(q)) @ loadings.T
    if "minor" in kind:
        minor = rng.standard_normal((p, 30)) * 0.85 ** np.arange(30)
        minor *= np.sqrt(0.15) / np.linalg.norm(minor, axis=1, keepdims=True)
        covariance += minor @ minor.T
        left = np.sqrt(1 - np.diag(covariance))
        for i, j in rng.permutation(p)[: 2 * (p // 10)].reshape(-1, 2):
            covariance[[i, j], [j, i]] += 0.3 * left[i] * left[j]
    np.fill_diagonal(covariance, 1)
    return np.corrcoef(rng.multivariate_normal(np.zeros(p), covariance, n).T), q


def hits(kind, n, tables, rng):
    """Count the tables of one kind and size on which each rule finds the major factors."""
    found = Counter()
    for _ in range(tables):
        correlations, q = questionnaire(kind, n, rng)
        selection = loadstone.select(correlations, method="ml", n_rows=n, seed=0)
        for rule, choice in {"loadstone": selection.n_factors, **selection.choices}.items():
            found[rule] += choice == q
    return found


def factor_count():
    """Yield each rule's share of hits, for each kind and size of table and then for all."""
    rng = np.random.default_rng(0)
    total = Counter()
    for kind, n in product(KINDS, ROWS):
        found = hits(kind, n, _TABLES, rng)
        total.update(found)
        yield _row(kind, f"{n:,}", found, _TABLES)
    yield _row("all", "", total, len(KINDS) * len(ROWS) * _TABLES)


def _row(kind, rows, found, tables):
    shares = {rule: f"{count / tables:.0%}" for rule, count in found.items()}
    return {"Kind": kind, "Rows": rows, "Tables": tables, **shares}
