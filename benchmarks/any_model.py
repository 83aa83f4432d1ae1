"""The check of any model: its false alarms, its power, its time and its memory."""

import time
import warnings
from collections import Counter
from functools import partial

import numpy as np
import nutpie
import pymc as pm
import pytensor
from scipy import optimize

import loadstone
from benchmarks import known_posteriors as known
from benchmarks import processes, tables
from benchmarks.verdicts import counted
from loadstone import models
from loadstone.checks.posterior.declared import Declared
from loadstone.checks.posterior.verdict import check_draws
from loadstone.judges.sources import groups_of

ALPHA = 0.01


def judge_of(model):
    """Return `validate_posterior` for one model, whose gradient is derived once."""
    declared = Declared(model, model.named_vars, calls=np.prod(known.SHAPE))
    return lambda draws: check_draws(groups_of(draws), declared, ALPHA)


def nuts(model, target_accept=0.9):
    """Return a sampler that runs nutpie on the model, as PyMC would."""
    compiled = nutpie.compile_pymc_model(model)
    options = {"chains": 4, "cores": 1, "progress_bar": False, "save_warmup": False}
    return lambda rng: nutpie.sample(
        compiled, seed=int(rng.integers(2**31)), target_accept=target_accept, **options
    )


def advi(model, method="advi"):
    """Return a sampler of a variational fit, run for so long that haste is not its fault."""
    rate = pytensor.shared(0.05)
    inference = {"advi": pm.ADVI, "fullrank": pm.FullRankADVI}[method](model=model, random_seed=1)
    inference.fit(3000, obj_optimizer=pm.adam(learning_rate=rate), progressbar=False)
    for smaller in (0.005, 0.0005, 0.0001):
        rate.set_value(smaller)
        inference.refine(20_000, progressbar=False)
    return _gaussian(model, inference.approx.mean.eval(), inference.approx.cov.eval())


def laplace(model):
    """Return a sampler of the Gaussian at the mode, in PyMC's unbounded coordinates."""
    declared = Declared(model, (), calls=0)
    size = sum(each.size for each in declared.places.values())

    def gradient(position):
        return declared.at(position[None]).gradient[0]

    mode = optimize.root(gradient, np.zeros(size)).x
    hessian = optimize.approx_fprime(mode, gradient)
    return _gaussian(model, mode, np.linalg.inv(-(hessian + hessian.T) / 2))


def _gaussian(model, mean, covariance):
    declared = Declared(model, (), calls=np.prod(known.SHAPE))

    def sampler(rng):
        positions = rng.multivariate_normal(mean, covariance, np.prod(known.SHAPE))
        values = declared.at(positions).values
        return {name: each.reshape(*known.SHAPE, *each.shape[1:]) for name, each in values.items()}

    return sampler


def _row(model, draws, statuses):
    return {"Model": model, "Draws": draws, "Runs": statuses.total(), **counted(statuses)}


def _statuses(judge, sampler, runs, *seed):
    return Counter(judge(sampler(rng)).status for rng in np.random.default_rng(seed).spawn(runs))


# Each model, with its exact sampler.
EXACT = {
    "Regression": (known.regression, known.of_regression),
    "Eight schools, non-centred": (partial(known.schools, False), known.of_schools),
    "Centred, with errors a fifth as large": (
        partial(known.schools, True, 5),
        partial(known.of_schools, precision=5),
    ),
    "Positive rates": (known.rates, known.of_rates),
    "A simplex": (known.shares, known.of_shares),
    "An LKJ covariance": (known.correlations, known.of_correlations),
}
# NUTS cannot sample the first rightly. The others have no data, so their prior is their posterior.
ONLY_EXACT = {"Eight schools, centred": (partial(known.schools, True), known.of_schools)} | {
    f"{kind}, x unknown": (partial(known.factor_model, kind), partial(known.of_factor_model, kind))
    for kind in known.FACTOR_MODELS
    if kind != "Counts"
}


def false_alarms(runs=100):
    """Yield the verdicts on right draws of 4 × 1000. The costlier samplers get fewer runs."""
    overall = {"exact": Counter(), "NUTS": Counter()}
    for number, (name, (declare, exact)) in enumerate((EXACT | ONLY_EXACT).items()):
        model = declare()
        judge = judge_of(model)
        samplers = {"exact": exact} | ({"NUTS": nuts(model)} if name in EXACT else {})
        for label, sampler in samplers.items():
            count = runs // 2 if "factor" in model.coords else runs
            statuses = _statuses(judge, sampler, count, 5, number)
            overall[label] += statuses
            yield _row(name, label, statuses)
    for label, statuses in overall.items():
        yield _row("All", label, statuses)
    statuses = _statuses(judge_of(known.probit()), known.albert_chib, runs // 5, 6)
    yield _row("Probit factor model", "Albert–Chib", statuses)


def aligned(runs=10):
    """Yield the verdicts on what `sample` returns for new tables, as it is and spoiled."""
    for number, kind in enumerate(known.FACTOR_MODELS):
        right = Counter()
        spoiled = Counter()
        for rng in np.random.default_rng([7, number]).spawn(runs):
            model = known.factor_model(kind, known.factor_table(kind, rng))
            with warnings.catch_warnings(action="ignore", category=loadstone.ConvergenceWarning):
                idata = loadstone.sample(model, seed=rng)
            judge = judge_of(model)
            right[judge(idata).status] += 1
            idata["posterior"]["loadings"] = 1.03 * idata["posterior"]["loadings"]
            spoiled[judge(idata).status] += 1
        yield _row(kind, "`sample`", right)
        yield _row(kind, "the same, loadings × 1.03", spoiled)


def _always(sampler, **options):
    return lambda _: partial(sampler, **options)


_NON_CENTRED = partial(known.schools, False)
_CENTRED = partial(known.schools, True)
# Each fault, with its model and what makes a sampler of that model.
FAULTS = {
    ("Regression", "no Jacobian of the log variance"): (
        known.regression,
        _always(known.of_regression, jacobian=False),
    ),
    ("A simplex", "no Jacobian"): (known.shares, _always(known.of_shares, jacobian=False)),
    ("Eight schools, non-centred", "a prior sd of 3.5 for 5"): (
        _NON_CENTRED,
        _always(known.of_schools, prior_sd=3.5),
    ),
    ("Eight schools, non-centred", "a prior sd of 4.5 for 5"): (
        _NON_CENTRED,
        _always(known.of_schools, prior_sd=4.5),
    ),
    ("Regression", "mean-field ADVI"): (known.regression, advi),
    ("Positive rates", "full-rank ADVI"): (known.rates, partial(advi, method="fullrank")),
    ("Regression", "Laplace's approximation"): (known.regression, laplace),
    ("Positive rates", "Laplace's approximation"): (known.rates, laplace),
    ("Eight schools, centred", "exact, but for the neck: tau above 1"): (
        _CENTRED,
        _always(known.of_schools, least_tau=1),
    ),
    ("Eight schools, centred", "NUTS"): (_CENTRED, partial(nuts, target_accept=0.8)),
    ("Probit factor model", "Albert–Chib, whose step for the loadings lacks their prior"): (
        known.probit,
        _always(known.albert_chib, prior_precision=0),
    ),
    ("Two modes", "exact, but of one mode only"): (known.two_modes, _always(known.of_one_mode)),
    ("Probit factor model", "Albert–Chib, whose step for the loadings counts their prior twice"): (
        known.probit,
        _always(known.albert_chib, prior_precision=2),
    ),
}


def power(runs=50):
    """Yield the verdicts on wrong draws of 4 × 1000."""
    for number, (labels, (declare, sampler_of)) in enumerate(FAULTS.items()):
        model = declare()
        count = runs // 5 if "factor" in model.coords else runs
        yield _row(*labels, _statuses(judge_of(model), sampler_of(model), count, 8, number))


def _seconds(work):
    started = time.process_time()
    result = work()
    return time.process_time() - started, result


def _by_pymc(model):
    options = {"progressbar": False, "compute_convergence_checks": False}
    return pm.sample(chains=4, model=model, nuts_sampler="nutpie", random_seed=1, **options)


def cost():
    """Yield the CPU time of the whole check, beside that of the whole call that sampled."""
    ours = "`sample`", partial(loadstone.sample, seed=1)
    rng = np.random.default_rng(0)
    cases = {
        "Regression": (known.regression(), ("`pm.sample`", _by_pymc)),
        "Eight schools": (known.schools(False), ("`pm.sample`", _by_pymc)),
        **{
            kind: (known.factor_model(kind, known.factor_table(kind, rng)), ours)
            for kind in known.FACTOR_MODELS
        },
        "Holzinger-Swineford, explicit z": (models.factor_analysis(tables.holzinger(), 3), ours),
        "The same, z integrated out": (
            models.factor_analysis(tables.holzinger(), 3, marginalize=True),
            ours,
        ),
    }
    for name, (model, (label, sampler)) in cases.items():
        sampling, idata = _seconds(partial(sampler, model))
        checking, _ = _seconds(partial(loadstone.validate_posterior, idata, model))
        yield processes.comparison(name, checking, label, sampling)


_LARGE = """
import json, time, tracemalloc
import numpy as np, pymc as pm, loadstone
y = np.random.default_rng(0).normal(0, 2, {size} - 2)
with pm.Model() as model:
    theta = pm.Normal("theta", pm.Normal("mu"), pm.HalfNormal("tau", 3), shape=len(y))
    pm.Normal("y", theta, 0.5, observed=y)
started = time.process_time()
idata = pm.sample(
    250, chains=4, model=model, nuts_sampler="nutpie", random_seed=1, progressbar=False,
    compute_convergence_checks=False, discard_tuned_samples=True, quiet=True,
)
sampled = time.process_time()
status = loadstone.validate_posterior(idata, model).status
checked = time.process_time()
tracemalloc.start()
loadstone.validate_posterior(idata, model)
peak = tracemalloc.get_traced_memory()[1]
print(json.dumps([sampled - started, checked - sampled, peak, status]))
"""


def size(sizes=(5_000, 50_000)):
    """Yield the check's time, and its peak of memory beyond the draws, for a large hierarchy."""
    for count in sizes:
        _, (sampling, checking, peak, status) = processes.run(
            _LARGE.format(size=count), most_bytes=16 * 2**30
        )
        yield {
            "Unknowns": f"{count:,}",
            "Verdict": status,
            "`pm.sample`": f"{sampling:.3g} s",
            "Check": f"{checking:.3g} s",
            "Its memory": f"{peak / 1e6:,.0f} MB",
            "For each unknown": f"{peak / 1e3 / count:.1f} kB",
        }
