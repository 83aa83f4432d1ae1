"""Run NUTS chains of a compiled density with nutpie."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import nutpie
import xarray as xr

from loadstone.core.arrays import Array
from loadstone.core.threads import single_threaded
from loadstone.sampling.density import RECORDED, Compiled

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


def run_chains(
    compiled: Compiled,
    starts: Sequence[Array],
    seeds: Sequence[int],
    effort: Effort,
    report: Report | None,
) -> tuple[Array, dict[str, Array]]:
    """Return what was recorded, as (chain, draw, value), and the statistics of each draw.

    Each chain is a sampler of its own, since nutpie cannot give its chains chosen starts.
    """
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
                if report:
                    report(float(done.mean()))
    finally:  # On Ctrl-C nutpie would keep the draws so far, as if they were all.
        for run in running.values():
            run.cancel()

    def joined(group: str, name: str) -> Array:
        return np.concatenate([finished[c][group][name].data for c in range(effort.chains)])

    statistics = {ours: joined("sample_stats", theirs) for theirs, ours in _STATISTICS.items()}
    return joined("posterior", RECORDED), statistics


def _n_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
