"""Structural models under NUTS: against the same models written by hand, and as they grow.

The measure is the least bulk ESS over all the free parameters, per CPU second of warm-up and
sampling, and summed over three seeds. A first fit is a whole process with an empty cache. All times
are CPU times, which count any compiler that a process starts.
"""

import os
import tempfile
import time

import numpy as np
import pandas as pd

from benchmarks.processes import run
from benchmarks.tables import ROOT

_SEEDS = (1, 2, 3)
_MOST_BYTES = 4_000_000_000
_CALL = """
    import json
    from benchmarks import structural

    print(json.dumps(structural.{}))
"""
_ABILITIES = "visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6; speed =~ x7 + x8 + x9"
_DEMOCRACY = """
    ind60 =~ x1 + x2 + x3
    dem60 =~ y1 + l2*y2 + l3*y3 + l4*y4
    dem65 =~ y5 + l2*y6 + l3*y7 + l4*y8
    dem60 ~ ind60
    dem65 ~ ind60 + dem60
    y1 ~~ y5; y2 ~~ y4 + y6; y3 ~~ y7; y4 ~~ y8; y6 ~~ y8
"""
_SCALAR = {"group": "school", "equal": ["loadings", "intercepts"]}
_MODELS = {
    "democracy": ("political_democracy.csv", {"structure": _DEMOCRACY}),
    "scalar_invariance": ("pupils.csv", {"structure": _ABILITIES, **_SCALAR}),
}


def _cpu():
    return sum(os.times()[:4])


def _measured(sample):
    """Return the time until the first draws, and then the figures of all seeds."""
    runs = [sample(_SEEDS[0])]
    first = _cpu()
    runs += map(sample, _SEEDS[1:])

    from loadstone.judges.convergence import mixing

    labels, draws, divergences, seconds = zip(*runs, strict=True)
    found = [mixing(each) for each in draws]
    pooled = np.concatenate(draws)
    errors = pooled.std(axis=(0, 1)) / np.sqrt(sum(each.ess_bulk for each in found))
    return {
        "first": first,
        "r_hat": max(each.r_hat.max() for each in found),
        "ess": sum(each.ess_bulk.min() for each in found),
        "divergences": sum(divergences),
        "seconds": sum(seconds),
        "means": dict(zip(labels[0], pooled.mean(axis=(0, 1)), strict=True)),
        "errors": dict(zip(labels[0], errors, strict=True)),
    }


def ours(name):
    """Measure `fit`."""
    import loadstone

    file, options = _MODELS[name]
    frame = pd.read_csv(ROOT / "data" / file)

    def sample(seed):
        idata = loadstone.fit(frame, seed=seed, **options).idata
        draws, stats = idata["posterior"]["parameters"], idata["sample_stats"]
        divergences = int(stats["diverging"].sum())
        return draws["parameter"].data, draws.data, divergences, stats.attrs["sampling_cpu_time"]

    return _measured(sample)


def by_hand(name):
    """Measure the hand-written model under nutpie, with as many draws and as much warm-up."""
    import nutpie
    from threadpoolctl import threadpool_limits

    from benchmarks import structural_by_hand

    model = getattr(structural_by_hand, name)()
    names = [each.name for each in model.deterministics]
    compiled = nutpie.compile_pymc_model(model, var_names=names)
    labels = [label for each in names for label in model.coords[f"{each}_name"]]

    def sample(seed):
        started = time.process_time()
        with threadpool_limits(1):
            idata = nutpie.sample(
                compiled, draws=1000, tune=300, chains=4, seed=seed, progress_bar=False
            )
        seconds = time.process_time() - started
        draws = np.dstack([idata["posterior"][each].data for each in names])
        return labels, draws, int(idata["sample_stats"]["diverging"].sum()), seconds

    return _measured(sample)


def _in_a_new_process(call):
    with tempfile.TemporaryDirectory() as cache:
        return run(_CALL.format(call), cache)[1]


def structural(names=tuple(_MODELS)):
    """Yield both routes' figures, and how far apart their posterior means lie."""
    for name in names:
        theirs, own = (_in_a_new_process(f"{route}({name!r})") for route in ("by_hand", "ours"))
        gaps = [
            abs(mean - theirs["means"][k]) / np.hypot(own["errors"][k], theirs["errors"][k])
            for k, mean in own["means"].items()
        ]
        for route, found in ("PyMC by hand", theirs), ("loadstone", own):
            rate = found["ess"] / found["seconds"]
            yield {
                "Model": name.replace("_", " ").capitalize(),
                "Route": route,
                "R-hat": f"{found['r_hat']:.3f}",
                "Divergences": found["divergences"],
                "ESS/s": f"{rate:,.0f}",
                "Ratio": f"{rate * theirs['seconds'] / theirs['ess']:.1f}",
                "First fit, s": f"{found['first']:.1f}",
                "Sooner by": f"{theirs['first'] / found['first']:.1f}",
                "Largest gap in means, in MCSE": f"{max(gaps):.1f}" if found is own else "",
            }


def _simulated(n, p, n_groups):
    """Return three correlated factors of p/3 columns each, and their scalar-invariant model."""
    rng = np.random.default_rng(0)
    z = 0.8 * rng.standard_normal((n, 3)) + 0.6 * rng.standard_normal((n, 1))
    x = 0.7 * (np.repeat(z, p // 3, axis=1) + rng.standard_normal((n, p)))
    frame = pd.DataFrame(x).add_prefix("x")
    lines = [
        f"F{j} =~ {' + '.join(each)}"
        for j, each in enumerate(np.split(frame.columns.to_numpy(), 3))
    ]
    return frame.assign(school=np.arange(n) % n_groups), "\n".join(lines)


def one_size(n, p, n_groups):
    """Return the costs of one fit, in a process that has already compiled the kernel."""
    import loadstone
    from benchmarks.scaling import _memory

    frame, text = _simulated(300, 9, 2)
    loadstone.fit(frame, structure=text, seed=1, **_SCALAR)
    frame, text = _simulated(n, p, n_groups)
    started = _cpu()
    fit = loadstone.fit(frame, structure=text, seed=1, **_SCALAR)
    return {
        "Rows": f"{n:,}",
        "Columns": p,
        "Groups": n_groups,
        "Parameters": fit.idata["posterior"].sizes["parameter"],
        "Converged": fit.converged,
        "CPU s": f"{_cpu() - started:.1f}",
        "Of which sampling": f"{fit.idata['sample_stats'].attrs['sampling_cpu_time']:.1f}",
        "Peak GB": f"{_memory('VmHWM'):.2f}",
    }


def structural_scaling():
    """Yield the cost of scalar invariance, at ten times the rows, the columns and the groups."""
    for size in (300, 9, 2), (3000, 9, 2), (300, 90, 2), (3000, 9, 20):
        yield run(_CALL.format(f"one_size{size}"), most_bytes=_MOST_BYTES)[1]
