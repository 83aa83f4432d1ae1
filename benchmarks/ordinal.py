"""The ordinal model against `pm.OrderedProbit` with the same priors, and against a Gaussian one."""

import time

import numpy as np

import loadstone
from benchmarks import baselines, tables
from benchmarks.efficiency import row, sample_plainly
from benchmarks.processes import comparison
from loadstone.core.threads import single_threaded
from loadstone.judges.convergence import mixing
from loadstone.sampling.density import Density
from loadstone.sampling.native.code import NativeCode


def _least_time(function, argument, repeats):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        function(argument)
        times.append(time.perf_counter() - started)
    return min(times)


def ordinal():
    """Yield, on all of bfi, the time of one gradient and that of a whole converged fit."""
    y = tables.bfi(complete=False)
    fit = loadstone.fit(y, 5, ordinal=True, seed=1)
    assert fit.converged
    rng = np.random.default_rng(0)

    def nearby(model):
        return {k: v + rng.normal(0, 0.1, v.shape) for k, v in model.initial_point().items()}

    recorded = fit.model.replace_rvs_by_values([fit.model["loadings"]])
    density = Density.of(fit.model, nearby(fit.model), recorded, fit.loadings.size)
    plain = baselines.ordered_probit(y - 1, 5)
    gradient = plain.logp_dlogp_function(ravel_inputs=True, mode="NUMBA")
    gradient.set_extra_values({})
    with single_threaded():
        ours = _least_time(NativeCode(density).log_density, density.start, 200)
        theirs = _least_time(gradient, np.concatenate(list(nearby(plain).values()), axis=None), 20)
    yield comparison("One gradient", 1000 * ours, "`pm.OrderedProbit`", 1000 * theirs, "ms")

    _, seconds = sample_plainly(baselines.explicit(baselines.standardised(y), 5), ["loadings"])
    ours = fit.idata["sample_stats"].attrs["sampling_cpu_time"]
    yield comparison("A converged fit", ours, "Gaussian, explicit z", seconds)
    short = loadstone.fit(y, 5, ordinal=True, draws=500, target_accept=0.8, seed=1)
    ours = short.idata["sample_stats"].attrs["sampling_cpu_time"]
    work = "With `draws=500, target_accept=0.8`" + " (not converged)" * (not short.converged)
    yield comparison(work, ours, "the same", seconds)


def _worst(loadings, thresholds):
    """Return the largest R-hat and the least ESS, over ΛΛᵀ and the standardised thresholds."""
    products = (loadings @ loadings.mT)[..., *np.triu_indices(loadings.shape[2])]
    found = mixing(np.dstack([products, thresholds.reshape(*products.shape[:2], -1)]))
    return found.r_hat.max(), found.ess_bulk.min()


def ordinal_efficiency():
    """Yield the least ESS per CPU second, on N1 to N5 of bfi's first 200 rows."""
    y = tables.bfi(complete=False)[:200, 15:20]
    idata, seconds = sample_plainly(baselines.ordered_probit(y - 1, 1), ["loadings", "cuts"])
    loadings, cuts = (idata["posterior"][name].data for name in ("loadings", "cuts"))
    r_hat, ess = _worst(loadings, cuts / np.sqrt(1 + loadings**2))
    baseline = ess / seconds
    divergences = int(idata["sample_stats"]["diverging"].sum())
    yield {"Route": "`pm.OrderedProbit`"} | row(r_hat, ess, divergences, seconds, baseline)

    idata = loadstone.fit(y, 1, ordinal=True, seed=1).idata
    posterior, stats = idata["posterior"], idata["sample_stats"]
    r_hat, ess = _worst(posterior["loadings"].data, posterior["thresholds"].data)
    seconds = stats.attrs["sampling_cpu_time"]
    yield {"Route": "loadstone"} | row(r_hat, ess, int(stats["diverging"].sum()), seconds, baseline)
