"""What a user waits for: whole processes, with and without a cache of compiled code."""

import tempfile
from pathlib import Path
from statistics import median

import pandas as pd

from benchmarks import tables
from benchmarks.processes import comparison, run

_OURS = """
    import loadstone
    from benchmarks import tables

    assert loadstone.fit(tables.bfi(), 5, seed=1).converged
"""
_COMMAND = """
    import contextlib, sys
    from loadstone.cli import main

    with contextlib.redirect_stdout(sys.stderr):
        assert main({!r}) == 0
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
_GUARD = """
    import json, os

    def cpu():
        return sum(os.times()[:4])  # Any compiler that it starts counts too.

    import loadstone
    from benchmarks import tables
    from loadstone.sampling import guard, nuts

    spent = []

    def timed(function):
        def call(*arguments):
            started = cpu()
            result = function(*arguments)
            spent.append(cpu() - started)
            return result
        return call

    def reference(density, make=timed(nuts.Reference)):
        density.with_gradient  # The compiler needs it anyway.
        return make(density)

    nuts.Reference = reference
    nuts.choose_starts = timed(nuts.choose_starts)
    nuts._Layout.some_positions = timed(nuts._Layout.some_positions)
    guard.check_at = timed(guard.check_at)
    guard.check_draw = timed(guard.check_draw)
    x, started = tables.bfi(complete={}), cpu()
    fit = loadstone.fit(x, 5, seed=1)
    assert fit.idata["sample_stats"].attrs["compiler"] == "native"
    print(json.dumps([sum(spent), cpu() - started]))
"""


def _cold_and_warm(code):
    """Return a process's time with an empty cache, and then with the cache that it left."""
    with tempfile.TemporaryDirectory() as cache:
        return run(code, cache)[0], run(code, cache)[0]


def _works(folder):
    table = folder / "bfi.csv"
    pd.DataFrame(tables.bfi()).add_prefix("item").to_csv(table, index=False)
    by_ml = ["fit", str(table), "--factors", "5", "--method", "ml"]
    return {
        "`loadstone.fit` of complete bfi": _OURS,
        "`loadstone demo`": _COMMAND.format(["demo", "--out", str(folder / "demo")]),
        "`loadstone fit --method ml` of complete bfi": _COMMAND.format(
            [*by_ml, "--out", str(folder / "ml")]
        ),
    }


def guard_costs():
    """Yield the CPU time of the compiler's guard, against that of its fit without the imports."""
    for table, complete in ("complete bfi", True), ("all of bfi", False):
        with tempfile.TemporaryDirectory() as cache:
            for state in "empty", "warm":
                guard, whole = run(_GUARD.format(complete), cache)[1]
                yield comparison(f"The guard, {table}, {state} cache", guard, "the fit", whole)


def startup():
    """Yield the times of whole processes, against the plain PyMC script for complete bfi."""
    plain_cold, plain_warm = _cold_and_warm(_BASELINE)
    with tempfile.TemporaryDirectory() as folder:
        for work, code in _works(Path(folder)).items():
            cold, warm = _cold_and_warm(code)
            yield comparison(f"{work}, empty cache", cold, "plain PyMC", plain_cold)
            yield comparison(f"{work}, warm cache", warm, "plain PyMC", plain_warm)
    times = zip(*(run(_SECOND_FIT)[1] for _ in range(3)), strict=True)
    rest, importing = map(median, times)
    yield comparison("Second fit, all but its sampling", rest, "`import pymc`", importing)
    yield from guard_costs()
