"""How often each rule finds the number of major factors, among minor factors and weak ones."""

import subprocess
from collections import Counter
from itertools import product

import numpy as np
from scipy import linalg, special

import loadstone
from benchmarks.efficiency import r_has
from benchmarks.processes import comparison, run
from benchmarks.tables import ROOT

KINDS = (
    "clean",
    "minor factors",
    "a weak factor",
    "correlated",
    "correlated, with minor factors",
    "no simple structure",
)
ROWS = (150, 500, 3000)
ORDINAL_KINDS = ("clean", "correlated", "minor factors")
ITEMS = ("varied difficulty", "skewed")
CATEGORIES = {"2": [2], "3 or 4": [3, 4], "5 to 7": [5, 6, 7]}
ORDINAL_ROWS = (300, 1000)
_TABLES = 10

_PSYCH = """
x <- read.csv("data/bfi.csv")
options(mc.cores = 1)
spent <- system.time(capture.output(psych::fa.parallel(x, cor = "poly", fa = "pc", plot = FALSE)))
cat(sum(spent[-3]))
"""
_SELECT = """
    import json, re, time
    import numpy as np
    from benchmarks import tables
    from loadstone import select
    from loadstone.core.threads import single_threaded

    x = {table}
    started = time.process_time()
    with single_threaded():
        found = select(x, ordinal=True, method="wls")
    seconds = time.process_time() - started
    # getrusage would give the parent's peak, if that is higher.
    peak = 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    print(json.dumps([found.n_factors, seconds, peak]))
"""


def population(kind, most, rng):
    """Return the correlations of a questionnaire, and the number of major factors behind them.

    Each of up to `most` major factors has 4 to 8 columns that load 0.45 to 0.8; a weak one's load
    0.35 to 0.45. Minor factors are of two sorts: 30 diffuse ones of falling size, which take 15% of
    each column's variance, and one pair of columns in ten with a residual correlation of 0.3.
    With no simple structure, each column's loadings keep their length and point anywhere.
    """
    q = int(rng.integers(2 if "correlated" in kind else 1, most + 1))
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
    return covariance, q


def questionnaire(kind, n, most, rng):
    """Return n Gaussian rows, and the number of major factors behind them."""
    covariance, q = population(kind, most, rng)
    return rng.multivariate_normal(np.zeros(len(covariance)), covariance, n), q


def answers(x, n_categories, items, rng):
    """Cut standard normal responses into categories.

    Items of varied difficulty have their middle threshold anywhere within 1.5 sds of the mean, and
    any others up to 1 sd from it. A skewed item has 60% to 90% of the rows in its first category or
    in its last, and each further category takes half of those that are left.
    """
    p = x.shape[1]
    if items == "varied difficulty":
        cuts = rng.uniform(-1.5, 1.5, (p, 1)) + np.linspace(-1.3, 1.3, n_categories + 1)[1:-1]
    else:
        beyond = rng.uniform(0.1, 0.4, (p, 1)) * 0.5 ** np.arange(n_categories - 1)
        cuts = special.ndtri(beyond) * rng.choice([-1, 1], (p, 1))
    return np.sum(x[:, :, None] > cuts, axis=2)


def hits(kind, n, tables, rng):
    """Count the tables of one kind and size on which each rule finds the major factors."""
    found = Counter()
    for _ in range(tables):
        x, q = questionnaire(kind, n, 6, rng)
        selection = loadstone.select(np.corrcoef(x.T), method="ml", n_rows=n, seed=0)
        found.update(_is_right(selection, q))
    return found


def ordinal_hits(kind, n, categories, rng):
    """Count likewise, with as many tables for each sort of item."""
    found = Counter()
    for items, _ in product(ITEMS, range(_TABLES)):
        x, q = questionnaire(kind, n, 5, rng)
        table = answers(x, rng.choice(categories), items, rng)
        selection = loadstone.select(table, ordinal=True, method="wls", drop_unusable=True)
        found.update(_is_right(selection, q) | {"too many": int(selection.n_factors > q)})
    return found


def _is_right(selection, q):
    choices = {"loadstone": selection.n_factors, **selection.choices}
    return {rule: int(choice == q) for rule, choice in choices.items()}


def factor_count():
    """Yield each rule's share of hits, for each kind and size of table and then for all."""
    rng = np.random.default_rng(0)
    total = Counter()
    for kind, n in product(KINDS, ROWS):
        found = hits(kind, n, _TABLES, rng)
        total.update(found)
        yield _row(kind, f"{n:,}", found, _TABLES)
    yield _row("all", "", total, len(KINDS) * len(ROWS) * _TABLES)


def ordinal_factor_count():
    """Yield each rule's share of hits on ratings and yes/no answers, and each kind's total."""
    rng = np.random.default_rng(0)
    each = len(ITEMS) * _TABLES
    for kind in ORDINAL_KINDS:
        total = Counter()
        for label, n in product(CATEGORIES, ORDINAL_ROWS):
            found = ordinal_hits(kind, n, CATEGORIES[label], rng)
            total.update(found)
            yield _row(kind, f"{n:,}", found, each, Categories=label)
        yield _row(kind, "all", total, len(CATEGORIES) * len(ORDINAL_ROWS) * each, Categories="all")


def ordinal_select():
    """Yield the CPU time of a count on bfi against psych's, and how time and memory grow."""
    if r_has("psych"):
        _, (q, ours, _) = run(_SELECT.format(table="tables.bfi(complete=False)"))
        command = ["Rscript", "-e", _PSYCH]
        theirs = float(subprocess.run(command, cwd=ROOT, check=True, capture_output=True).stdout)
        yield comparison(f"All of bfi ({q} factors)", ours, "psych's `fa.parallel`", theirs)
    _, base_seconds, base_peak = _cost(2800, 25)
    for n, p in ((28_000, 25), (2800, 250)):
        q, seconds, peak = _cost(n, p)
        yield comparison(f"{n:,} × {p} ({q} factors)", seconds, "2,800 × 25", base_seconds)
        yield comparison("Its peak memory", peak / 1e9, "2,800 × 25", base_peak / 1e9, "GB")


def _cost(n, p):
    table = f"tables.ratings(np.random.default_rng(0), {n}, [6] * {p}, 5, missing=0.01)"
    return run(_SELECT.format(table=table), most_bytes=4 * 10**9)[1]


def _row(kind, rows, found, tables, **more):
    shares = {rule: f"{count / tables:.0%}" for rule, count in found.items()}
    return {"Kind": kind, **more, "Rows": rows, "Tables": tables, **shares}
