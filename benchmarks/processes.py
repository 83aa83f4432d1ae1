"""Run a piece of Python in a new process."""

import json
import os
import subprocess
import sys
import time
from textwrap import dedent

from benchmarks.tables import ROOT


def run(code, cache=None):
    """Return the wall time, and whatever the code printed as JSON. `cache` replaces PyTensor's."""
    flags = {"PYTENSOR_FLAGS": f"base_compiledir={cache}"} if cache else {}
    started = time.perf_counter()
    command = [sys.executable, "-c", dedent(code)]
    result = subprocess.run(
        command, cwd=ROOT, env=os.environ | flags, capture_output=True, text=True
    )
    if result.returncode:
        raise RuntimeError(result.stderr)
    return time.perf_counter() - started, json.loads(result.stdout or "null")


def comparison(work, ours, against, theirs, unit="s"):
    """Return a row of a table that sets two measurements side by side."""
    return {
        "Work": work,
        "loadstone": f"{ours:.3g} {unit}",
        "Against": f"{against}: {theirs:.3g} {unit}",
        "Ratio": f"{ours / theirs:.3g}",
    }
