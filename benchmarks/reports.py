"""What missing cells and surplus factors cost, as ratios of CPU time. Larger is better."""

import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import loadstone
from benchmarks.tables import bfi, simulated, with_gaps
from loadstone.core.threads import single_threaded

_RUNS = 3
_MISSING = 0.2


def _seconds(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def _fit(table, q):
    return loadstone.fit(table, q, method="ml", seed=1)


def _fitting(table, q):
    return min(_seconds(partial(_fit, table, q)) for _ in range(_RUNS))


def _reporting(table):
    """Time the report of a new fit each time, since a fit remembers its errors and its indices."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        return min(_seconds(partial(_fit(table, 5).report, path)) for _ in range(_RUNS))


def _row(data, work, seconds, against, reference):
    return {
        "Data": data,
        "Work": f"{work}: {seconds:.2f} s",
        "Against": f"{against}: {reference:.2f} s",
        "Ratio": f"{reference / seconds:.2f}",
    }


def reports():
    """Yield the best of three runs. A ratio of 0.5 means that the work takes twice as long."""
    tables = {"Simulated, 2,800 × 25": simulated(2800, 25, 5), "bfi": bfi()}
    with single_threaded():
        for name, table in tables.items():
            gaps = with_gaps(table, _MISSING)
            complete = _reporting(table)
            selecting = _seconds(partial(loadstone.select, table, 7, method="ml", seed=1))
            yield _row(name, "Report, complete", complete, "select up to 7", selecting)
            yield _row(name, "Report, 20% missing", _reporting(gaps), "complete", complete)
            yield _row(
                name, "7 factors, 20% missing", _fitting(gaps, 7), "5 factors", _fitting(gaps, 5)
            )
