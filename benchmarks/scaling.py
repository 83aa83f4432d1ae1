"""Time and memory as the rows grow, in memory and past it."""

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
    import json, re, time
    import loadstone, nutpie, pymc
    from benchmarks import tables

    x, started = tables.simulated({n}, 50, 5), time.perf_counter()
    fit = loadstone.fit(x, 5, seed=1)
    assert fit.converged and len(fit.scores()) == len(x)
    peak = 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    print(json.dumps([time.perf_counter() - started, peak / 1e9, x.nbytes / 1e9]))
"""
_BLOCKS, _BLOCK_ROWS, _WORKER_BYTES = 200, 25_000, 800e6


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
    small, large = (run(_FIT_AND_SCORE.format(n=n))[1] for n in (100_000, 1_000_000))
    work = "Fitting and scoring 1,000,000 × 50"
    yield comparison(work, large[0], "100,000 × 50", small[0])
    yield comparison("Its peak memory", large[1], "100,000 × 50", small[1], "GB")
    yield comparison("Its peak memory", large[1], "3 × the table + 1 GB", 3 * large[2] + 1, "GB")


def blocks():
    """Yield the time to fit and score Parquet files that the workers' memory could not hold."""
    with tempfile.TemporaryDirectory() as folder:
        for block in range(_BLOCKS):
            frame = pd.DataFrame(tables.simulated(_BLOCK_ROWS, 50, 5, block)).add_prefix("x")
            frame.to_parquet(Path(folder, f"{block}.parquet"), use_dictionary=False)
        options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
        with (
            LocalCluster(n_workers=2, memory_limit=_WORKER_BYTES, **options) as cluster,
            Client(cluster),
        ):
            data, times = dd.read_parquet(folder), []
            data.head()
            for work in (lambda: data.sum().compute(), lambda: loadstone.fit(data, 5, seed=1)):
                started = time.perf_counter()
                fit = work()
                times.append(time.perf_counter() - started)
            started = time.perf_counter()
            assert fit.converged
            assert fit.scores()["F1"].count().compute() == _BLOCKS * _BLOCK_ROWS
            scoring = time.perf_counter() - started
    size = f"{_BLOCKS * _BLOCK_ROWS:,} × 50 ({_BLOCKS * _BLOCK_ROWS * 400 / 1e9:g} GB)"
    work = f"Bayesian fit of {size}, on 2 workers of {_WORKER_BYTES / 1e9:g} GB"
    yield comparison(work, times[1], "Dask's column sums", times[0])
    yield comparison("Scoring every row", scoring, "Dask's column sums", times[0])
