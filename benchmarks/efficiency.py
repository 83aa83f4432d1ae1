"""Effective draws per CPU second, against hand-written PyMC models and R's Gibbs sampler.

The measure is the least bulk ESS over the entries of ΛΛᵀ + Ψ and of Ψ, divided by the CPU time of
warm-up and sampling. Compiling is left out here; `startup` counts it.
"""

import shutil
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import nutpie
import pandas as pd

import loadstone
from benchmarks import baselines, tables
from loadstone.core.threads import single_threaded
from loadstone.inference.diagnosis import LEAST_ESS, MOST_R_HAT
from loadstone.judges.convergence import mixing

_BASELINE = "PyMC, explicit z"
_KEPT = ["loadings", "noise_variance"]
_GIBBS = """
x <- as.matrix(read.table("x.txt"))
run <- function(seed) MCMCpack::MCMCfactanal(
  x, {q}, burnin=300, mcmc=4000, seed=seed, L0=1, a0=2, b0=0.2)
time <- system.time(chains <- lapply(1:4, run))
write.table(do.call(rbind, chains), "draws.txt", row.names=FALSE, col.names=FALSE)
cat(time[["user.self"]] + time[["sys.self"]], file="time.txt")
"""


def _ours(x, q, model):
    idata = loadstone.fit(x, q, model, seed=1).idata
    return *_draws(idata), idata["sample_stats"].attrs["sampling_cpu_time"]


def sample_plainly(model, names, draws=1000):
    """Return draws from nutpie with its defaults, as `pm.sample` runs it, and their CPU time."""
    compiled = nutpie.compile_pymc_model(model, var_names=names)
    options = {"draws": draws, "tune": 300, "chains": 4, "seed": 1, "progress_bar": False}
    with single_threaded():
        started = time.process_time()
        idata = nutpie.sample(compiled, save_warmup=False, **options)
        return idata, time.process_time() - started


def _plain(declare, x, q, model, draws=1000):
    idata, seconds = sample_plainly(declare(x, q, model), _KEPT, draws)
    return *_draws(idata), seconds


def _plain_and_long(x, q, model, thin):
    """Run the baseline's chains in turn, since nutpie reserves gigabytes for each long one."""
    compiled = nutpie.compile_pymc_model(baselines.explicit(x, q, model), var_names=_KEPT)
    options = {"draws": 1000 * thin, "tune": 300, "chains": 1, "progress_bar": False}

    def chain(seed):
        started = time.process_time()
        idata = nutpie.sample(compiled, seed=seed, save_warmup=False, **options)
        seconds = time.process_time() - started
        loadings, noise, divergences = _draws(idata)
        return loadings[0, ::thin].copy(), noise[0, ::thin].copy(), divergences, seconds

    with single_threaded():
        loadings, noise, divergences, seconds = zip(*map(chain, range(1, 5)), strict=True)
    return np.stack(loadings), np.stack(noise), sum(divergences), sum(seconds)


def _gibbs(x, q, _model):
    with tempfile.TemporaryDirectory() as name:
        folder, p = Path(name), x.shape[1]
        np.savetxt(folder / "x.txt", x)
        subprocess.run(
            ["Rscript", "-e", _GIBBS.format(q=q)], cwd=folder, check=True, capture_output=True
        )
        draws = np.loadtxt(folder / "draws.txt").reshape(4, -1, p * q + p)
        seconds = float((folder / "time.txt").read_text())
    return draws[..., : p * q].reshape(4, -1, p, q), draws[..., p * q :], 0, seconds


def r_has(package):
    """Tell whether R is installed, with this package."""
    command = ["Rscript", "-e", f"library({package})"]
    return shutil.which("Rscript") and not subprocess.run(command, capture_output=True).returncode


def _draws(idata):
    posterior, divergences = idata["posterior"], int(idata["sample_stats"]["diverging"].sum())
    return posterior["loadings"].data, posterior["noise_variance"].data, divergences


def worst_mixing(loadings, noise):
    """Return the largest R-hat and the least ESS, taking ΛΛᵀ + Ψ one row at a time."""
    found = [mixing(noise)]
    for i in range(noise.shape[-1]):
        row = np.einsum("cdj,cdij->cdi", loadings[:, :, i], loadings[:, :, i:])
        row[..., 0] += noise[..., i]
        found.append(mixing(row))
    return max(each.r_hat.max() for each in found), min(each.ess_bulk.min() for each in found)


def efficiency():
    """Yield the efficiency on bfi, without its incomplete rows and with them."""
    routes = {_BASELINE: partial(_plain, baselines.explicit), "loadstone": _ours}
    for table, complete in (("Complete bfi, 5 factors", True), ("All of bfi", False)):
        yield from _compared(table, baselines.standardised(tables.bfi(complete)), 5, "fa", routes)


def other_samplers():
    """Yield the efficiency of the other usual routes on complete bfi."""
    routes = {
        _BASELINE: partial(_plain, baselines.explicit),
        "PyMC, `pm.MvNormal`": partial(_plain, baselines.mvnormal, draws=400),
    }
    if r_has("MCMCpack"):
        routes["R `MCMCfactanal`"] = _gibbs
    x = baselines.standardised(tables.bfi())
    yield from _compared("Complete bfi, 5 factors", x, 5, "fa", routes)


def wide(usps=None):
    """Yield the efficiency with more columns than rows, where the baseline needs long chains.

    Its draws are thinned for the diagnostics, by less than the time in which its slowest quantity
    forgets its past, so that little of the least ESS is lost.
    """

    def routes(thin):
        plain = partial(_plain_and_long, thin=thin)
        return {f"{_BASELINE}, {thin},000 draws a chain": plain, "loadstone": _ours}

    x = baselines.standardised(tables.simulated(130, 256, 2))
    yield from _compared("130 × 256, 2 factors", x, 2, "fa", routes(24))
    if usps:
        x = pd.read_csv(usps).to_numpy()[:130]
        x = (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0).mean())
        yield from _compared("130 USPS threes, PPCA", x, 2, "ppca", routes(6))


def _compared(table, x, q, model, routes):
    """Yield each route's efficiency, and its ratio to the first one's."""
    baseline = None
    for name, route in routes.items():
        loadings, noise, divergences, seconds = route(x, q, model)
        r_hat, ess = worst_mixing(loadings, noise)
        baseline = baseline or ess / seconds
        yield {"Table": table, "Route": name} | row(r_hat, ess, divergences, seconds, baseline)


def row(r_hat, ess, divergences, seconds, baseline):
    """Return one route's figures, with its ratio to a baseline's ESS per second."""
    converged = r_hat <= MOST_R_HAT and ess >= LEAST_ESS and not divergences
    return {
        "R-hat": f"{r_hat:.3f}" + ("" if converged else " (not converged)"),
        "ESS": f"{ess:,.0f}",
        "CPU s": f"{seconds:.1f}",
        "ESS/s": f"{ess / seconds:,.1f}",
        "Ratio": f"{ess / seconds / baseline:,.1f}",
    }
