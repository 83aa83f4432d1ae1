"""Run NUTS chains of a compiled density with nutpie."""

import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import nutpie
import pyarrow as pa
import xarray as xr

from loadstone.core import limits
from loadstone.core.arrays import Array
from loadstone.core.threads import single_threaded
from loadstone.sampling.density import RECORDED, Compiled, Density

type Report = Callable[[float], None]

# nutpie's names for the statistics that are kept, and PyMC's.
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "n_steps": "n_steps",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
}
_N_STATISTICS = 30


@dataclass(frozen=True)
class Effort:
    """How NUTS is run. The defaults suit z given the parameters."""

    draws: int = 1000
    tune: int = 400
    chains: int = 4
    target_accept: float = 0.9
    sampler: str = "nutpie"
    min_depth: int = 0
    adaptation: str = "diag"
    max_depth: int = 10
    scouts: int = 0
    """The number of short chains that look for the best mode first."""

    @property
    def n_starts(self) -> int:
        """How many starts are needed."""
        return self.scouts or self.chains


class Chains(NamedTuple):
    """The result of a run."""

    recorded: Array
    """Of shape (chain, draw, value)."""
    statistics: dict[str, Array]
    seconds: float
    cpu_seconds: float


def check_memory(density: Density, effort: Effort) -> None:
    """Refuse a run that the memory cannot hold: nutpie would abort the process."""
    length = effort.tune + effort.draws
    limits.check_chains(effort.chains, length, density.n_recorded)
    n_running = min(effort.chains, _n_cores())
    # A running chain reserves ten vectors of unknowns a draw, for statistics that it leaves empty.
    reserved = n_running * length * 10 * density.size
    # What is recorded is copied from nutpie's trace, and again when the chains are joined.
    filled = (2 * n_running + 2 * effort.chains) * length * (density.n_recorded + _N_STATISTICS)
    pa.allocate_buffer(1)  # Arrow, which holds the trace, reserves a gigabyte at its first use.
    limits.check_address_space(8 * (reserved + filled), n_running)


def run_chains(
    compiled: Compiled,
    starts: Sequence[Array],
    seeds: Sequence[int],
    effort: Effort,
    report: Report | None,
) -> Chains:
    """Run a chain from each start.

    Each chain is a sampler of its own, since nutpie cannot give its chains chosen starts.
    """
    wall_start = time.perf_counter()
    cpu_start = time.process_time()
    # The first call compiles numba's look-ups of BLAS. Finish that before chains race to do it.
    compiled.log_density(starts[0])
    done = np.zeros(effort.chains)

    def launch(chain: int) -> Any:
        def note(progress: list[Any]) -> None:
            done[chain] = progress[0].finished_draws / progress[0].total_draws

        return nutpie.sample(
            compiled.starting_at(starts[chain]),
            draws=effort.draws,
            tune=effort.tune,
            chains=1,
            seed=seeds[chain],
            target_accept=effort.target_accept,
            mindepth=effort.min_depth,
            maxdepth=effort.max_depth,
            # Trajectories of one length can fall in step with a near-Gaussian posterior, and
            # then explore its tails slowly.
            step_size_jitter=0.3,
            adaptation=effort.adaptation,
            save_warmup=False,
            progress_bar=False,
            progress_callback=note if report else None,
            blocking=False,
        )

    waiting = deque(range(effort.chains))
    running: dict[int, Any] = {}
    finished: dict[int, xr.DataTree] = {}
    try:
        with single_threaded():
            while waiting or running:
                while waiting and len(running) < _n_cores():
                    chain = waiting.popleft()
                    running[chain] = launch(chain)
                for chain, run in list(running.items()):
                    with suppress(TimeoutError):
                        finished[chain] = run.wait(timeout=0.005)
                        done[chain] = 1
                        del running[chain]
                compiled.raise_errors()
                if report:
                    report(float(done.mean()))
    finally:  # On Ctrl-C nutpie would keep the draws so far, as if they were all.
        for run in running.values():
            run.cancel()

    def joined(group: str, name: str) -> Array:
        return np.concatenate([finished[c][group][name].data for c in range(effort.chains)])

    statistics = {ours: joined("sample_stats", theirs) for theirs, ours in _STATISTICS.items()}
    seconds = time.perf_counter() - wall_start, time.process_time() - cpu_start
    return Chains(joined("posterior", RECORDED), statistics, *seconds)


def _n_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
