"""Run a piece of Python in a new process."""

import json
import os
import subprocess
import sys
import time
from textwrap import dedent

from benchmarks.tables import ROOT

_CAP = "import resource; resource.setrlimit(resource.RLIMIT_DATA, ({0}, {0}))\n"


def run(code, cache=None, most_bytes=None):
    """Return the wall time, and whatever the code printed as JSON.

    `cache` replaces PyTensor's. With `most_bytes`, Linux refuses more memory than that to the
    process, and to each one that it starts.
    """
    flags = {"PYTENSOR_FLAGS": f"base_compiledir={cache}"} if cache else {}
    cap = _CAP.format(most_bytes) if most_bytes else ""
    started = time.perf_counter()
    command = [sys.executable, "-c", cap + dedent(code)]
    result = subprocess.run(
        command, cwd=ROOT, env=os.environ | flags, capture_output=True, text=True
    )
    if result.returncode:
        raise RuntimeError(result.stderr)
    return time.perf_counter() - started, json.loads(result.stdout or "null")


def comparison(work, ours, against, theirs, unit="s"):
    """Return a row of a table that sets two costs side by side. A larger ratio is better."""
    return {
        "Work": work,
        "loadstone": f"{ours:.3g} {unit}",
        "Against": f"{against}: {theirs:.3g} {unit}",
        "Ratio": f"{theirs / ours:.3g}",
    }
