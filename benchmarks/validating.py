"""The CPU time of `fit.validate()`, beside that of the fit, each in a new process."""

from tempfile import TemporaryDirectory

from benchmarks import processes
from benchmarks.faults import PATHS

# Each is the code that fits it.
FITS = {
    "The demo's table, 3 factors": "loadstone.fit(tables.holzinger(), 3, seed=1)",
    "All of bfi, 5 factors": "loadstone.fit(tables.bfi(complete=False), 5, seed=1)",
    "Five ordinal items in 200 rows": (
        "loadstone.fit(tables.bfi()[:200, 15:20], 1, ordinal=True, seed=1)"
    ),
    "A structural model of two schools": "loadstone.fit(tables.pupils(), **PATHS, seed=1)",
}

_RUN = """
import json, time
import loadstone
from benchmarks import tables
PATHS = {paths!r}
started = time.process_time()
fit = {fitting}
fitted = time.process_time()
fit.validate().assert_passed()
print(json.dumps([fitted - started, time.process_time() - fitted]))
"""


def validating():
    """Yield each fit's times with an empty cache, and then with the cache that it left."""
    for name, fitting in FITS.items():
        with TemporaryDirectory() as cache:
            for state in ("empty", "warm"):
                code = _RUN.format(fitting=fitting, paths=PATHS)
                _, (fit, check) = processes.run(code, cache)
                yield processes.comparison(f"{name}; {state} cache", check, "the fit", fit)
