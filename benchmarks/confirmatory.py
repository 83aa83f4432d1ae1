"""The five traits of complete bfi, against plain PyMC and against lavaan."""

import subprocess
import time

import numpy as np
import pandas as pd

import loadstone
from benchmarks import baselines, tables
from benchmarks.efficiency import r_has, row, sample_plainly
from benchmarks.processes import comparison
from loadstone.core.threads import single_threaded
from loadstone.judges.convergence import mixing

_TRAITS = {trait: [f"{trait}{i}" for i in range(1, 6)] for trait in "ACENO"}
_REPEATS = 5
_LAVAAN = """
suppressMessages(library(lavaan))
x <- na.omit(read.csv("data/bfi.csv"))
once <- function(i) sum(system.time(cfa("{model}", x, std.lv=TRUE, meanstructure=TRUE))[1:2])
cat(min(sapply(1:{repeats}, once)))
"""


def _table():
    return pd.read_csv(tables.ROOT / "data/bfi.csv").dropna()


def _worst(loadings, correlations):
    found = mixing(np.dstack([loadings, correlations]))
    return found.r_hat.max(), found.ess_bulk.min()


def confirmatory():
    """Yield the least ESS per CPU second, over the free loadings and the factors' correlations."""
    x = baselines.standardised(_table().to_numpy())
    factor_of = np.repeat(range(5), 5)
    idata, seconds = sample_plainly(baselines.confirmatory(x, factor_of), ["free", "correlation"])
    free = idata["posterior"]["free"].data
    signs = np.sign(free[..., ::5])  # Its chains may each face another way.
    correlation = idata["posterior"]["correlation"].data * signs[..., None] * signs[..., None, :]
    r_hat, ess = _worst(free * signs[..., factor_of], correlation[..., *np.triu_indices(5, 1)])
    baseline = ess / seconds
    divergences = int(idata["sample_stats"]["diverging"].sum())
    yield {"Route": "PyMC, explicit z"} | row(r_hat, ess, divergences, seconds, baseline)

    idata = loadstone.fit(_table(), structure=_TRAITS, seed=1).idata
    posterior, stats = idata["posterior"], idata["sample_stats"]
    free = posterior["loadings"].data[..., range(25), factor_of]
    r_hat, ess = _worst(free, posterior["factor_correlation"].data)
    seconds = stats.attrs["sampling_cpu_time"]
    yield {"Route": "loadstone"} | row(r_hat, ess, int(stats["diverging"].sum()), seconds, baseline)


def lavaan():
    """Yield the least CPU time of an estimate with its standard errors and fit indices."""
    if not r_has("lavaan"):
        return
    table = _table()

    def once():
        started = time.process_time()
        fit = loadstone.fit(table, structure=_TRAITS, method="ml")
        fit.summary()
        fit.fit_indices()
        return time.process_time() - started

    with single_threaded():
        ours = min(once() for _ in range(_REPEATS))
    model = "; ".join(f"{trait} =~ {' + '.join(items)}" for trait, items in _TRAITS.items())
    command = ["Rscript", "-e", _LAVAAN.format(model=model, repeats=_REPEATS)]
    theirs = subprocess.run(command, cwd=tables.ROOT, check=True, capture_output=True).stdout
    yield comparison("Five traits, by maximum likelihood", ours, "lavaan's `cfa`", float(theirs))
