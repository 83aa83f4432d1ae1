"""Time and memory as a table grows, in memory and past it."""

import os
import re
import tempfile
import time
from pathlib import Path
from statistics import median

import dask.dataframe as dd
import pandas as pd
from distributed import Client, LocalCluster

import loadstone
from benchmarks import tables
from benchmarks.processes import comparison, run

_FIT_AND_SCORE = """
    import json
    from benchmarks import scaling

    print(json.dumps(scaling.fit_and_score({}, {}, {})))
"""
_IN_BLOCKS = """
    import json
    from benchmarks import scaling

    print(json.dumps(scaling.fit_in_blocks({!r})))
"""
_BLOCKS = 200
_BLOCK_ROWS = 25_000
_N_WORKERS = 2
_WORKER_BYTES = 800_000_000
_MOST_BYTES = 3_000_000_000  # for each process. It counts what is reserved and never used, too.


def _memory(field):
    """Return one of Linux's figures for this process, in GB."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1e9


def fit_and_score(n, p, q):
    """Return the costs of one table, in a process that has already fitted a small one."""
    loadstone.fit(tables.holzinger(), 3, seed=1)
    before = _memory("VmRSS")
    x = tables.simulated(n, p, q)
    started = time.perf_counter()
    fit = loadstone.fit(x, q, seed=1)
    assert len(fit.scores()) == n
    return {
        "seconds": time.perf_counter() - started,
        "sampling": fit.idata["sample_stats"].attrs["sampling_cpu_time"],
        "converged": fit.converged,
        "peak": _memory("VmHWM"),
        "added": _memory("VmHWM") - before,
        "table": x.nbytes / 1e9,
    }


def _sampling_time(n):
    x = tables.simulated(n, 50, 5)
    fits = [loadstone.fit(x, 5, seed=seed) for seed in range(3)]
    assert all(fit.converged for fit in fits)
    return median(fit.idata["sample_stats"].attrs["sampling_time"] for fit in fits)


def scaling():
    """Yield the cost of more rows. Peak memory is the whole process's, as Linux reports it."""
    yield comparison(
        "Sampling 100,000 × 50", _sampling_time(100_000), "1,000 × 50", _sampling_time(1000)
    )
    small, large = (run(_FIT_AND_SCORE.format(n, 50, 5))[1] for n in (100_000, 1_000_000))
    assert small["converged"]
    assert large["converged"]
    work = "Fitting and scoring 1,000,000 × 50"
    yield comparison(work, large["seconds"], "10 times 100,000 × 50", 10 * small["seconds"])
    allowed = 3 * large["table"] + 1
    yield comparison("Its peak memory", large["peak"], "3 × the table + 1 GB", allowed, "GB")


def columns():
    """Yield the cost of more columns under NUTS, for 40 rows and 2 factors.

    A ratio is the cost that linear growth from the narrowest table would give, over the real one.
    """
    costs = {p: run(_FIT_AND_SCORE.format(40, p, 2))[1] for p in (50, 100, 200, 500)}
    measures = {"seconds": "Whole fit, s", "sampling": "Sampling, CPU s", "added": "Added GB"}
    for p, cost in costs.items():
        row = {"Columns": f"{p}" + ("" if cost["converged"] else " (not converged)")}
        for name, title in measures.items():
            linear = costs[50][name] * p / 50
            row[f"{title} (ratio)"] = f"{cost[name]:.3g} ({linear / cost[name]:.2g})"
        yield row


def _timed(work):
    started = time.perf_counter()
    result = work()
    return result, time.perf_counter() - started


def fit_in_blocks(folder):
    """Write Parquet files, and return the times to sum, to fit and to score them."""
    for block in range(_BLOCKS):
        frame = pd.DataFrame(tables.simulated(_BLOCK_ROWS, 50, 5, block)).add_prefix("x")
        frame.to_parquet(Path(folder, f"{block}.parquet"), use_dictionary=False)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=_N_WORKERS, memory_limit=_WORKER_BYTES, **options) as cluster,
        Client(cluster),
    ):
        data = dd.read_parquet(folder)
        data.head()
        _, summing = _timed(lambda: data.sum().compute())
        fit, fitting = _timed(lambda: loadstone.fit(data, 5, seed=1))
        n_scored, scoring = _timed(lambda: fit.scores()["F1"].count().compute())
    assert fit.converged
    assert n_scored == _BLOCKS * _BLOCK_ROWS
    return summing, fitting, scoring


def blocks():
    """Yield the time to fit and score Parquet files that the workers' memory could not hold.

    Dask only watches its workers' memory, and not the client's. So the system caps all of them.
    """
    needed = (1 + _N_WORKERS) * _MOST_BYTES
    if needed > 0.75 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        raise MemoryError(f"This may take {needed / 1e9:g} GB, which is too much for this machine.")
    with tempfile.TemporaryDirectory() as folder:
        summing, fitting, scoring = run(_IN_BLOCKS.format(folder), most_bytes=_MOST_BYTES)[1]
    size = f"{_BLOCKS * _BLOCK_ROWS:,} × 50 ({_BLOCKS * _BLOCK_ROWS * 400 / 1e9:g} GB)"
    work = f"Bayesian fit of {size}, on {_N_WORKERS} workers of {_WORKER_BYTES / 1e9:g} GB"
    yield comparison(work, fitting, "Dask's column sums", summing)
    yield comparison("Scoring every row", scoring, "Dask's column sums", summing)
