"""What a user waits for: whole processes, with and without a cache of compiled code."""

import tempfile
from statistics import median

from benchmarks.processes import comparison, run

_OURS = """
    import loadstone
    from benchmarks import tables

    assert loadstone.fit(tables.bfi(), 5, seed=1).converged
"""
_BASELINE = """
    import pymc as pm
    from benchmarks import baselines, tables

    with baselines.explicit(baselines.standardised(tables.bfi()), 5):
        pm.sample(1000, tune=300, chains=4, nuts_sampler="nutpie", random_seed=1,
                  progressbar=False, compute_convergence_checks=False)
"""
_SECOND_FIT = """
    import json, time

    started = time.perf_counter()
    import pymc
    importing = time.perf_counter() - started

    import loadstone
    from benchmarks import tables

    loadstone.fit(tables.simulated(300, 9, 2), 2, seed=1)
    x, started = tables.bfi(), time.perf_counter()
    sampling = loadstone.fit(x, 5, seed=1).idata["sample_stats"].attrs["sampling_time"]
    print(json.dumps([time.perf_counter() - started - sampling, importing]))
"""


def startup():
    """Yield the times of whole processes; with a warm cache, the median of three."""
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:

        def both():
            return run(_OURS, ours)[0], run(_BASELINE, theirs)[0]

        cold = both()
        yield comparison("New process, empty cache", cold[0], "explicit z", cold[1])
        warm = [median(each) for each in zip(*(both() for _ in range(3)), strict=True)]
        yield comparison("New process, warm cache", warm[0], "explicit z", warm[1])
        times = zip(*(run(_SECOND_FIT, ours)[1] for _ in range(3)), strict=True)
        rest, importing = map(median, times)
        yield comparison("Second fit, all but its sampling", rest, "`import pymc`", importing)
