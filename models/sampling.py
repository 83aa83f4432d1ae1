"""The only place that runs a sampler."""

import os
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow
import pymc as pm
import pytensor
import xarray as xr
from pytensor.compile.mode import Mode
from pytensor.graph.replace import graph_replace

from loadstone.checks import Array
from loadstone.errors import InputError
from loadstone.models.compiling import VALUES, compile_model
from loadstone.models.imports import nutpie
from loadstone.models.tensors import Tensor
from loadstone.names import CHAIN, DRAW
from loadstone.threads import single_threaded

type Point = Mapping[str, Array]
type Report = Callable[[float], None]

# For graphs that are evaluated once or twice, where compiling would take longer than running.
# An inner graph that is not inlined would go to the C compiler whatever the mode.
INTERPRETED = Mode(linker="py", optimizer="minimum_compile").including("inline_ofg_expansion")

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


def sample(
    model: pm.Model,
    starts: Sequence[Point],
    effort: Effort,
    rng: np.random.Generator,
    jitter: float = 1.0,
    report: Report | None = None,
) -> xr.DataTree:
    """Sample a model by NUTS, and return its posterior and sample_stats.

    The chains take turns among `starts`, which give a value to every unknown. Each is jittered
    uniformly by up to `jitter` on the unconstrained scale. `report` receives the share done.
    """
    variables = [*model.free_RVs, *model.deterministics]
    values = model.replace_rvs_by_values(variables)
    points, shapes = _unconstrain(model, starts, values)
    points = [
        {name: np.asarray(v + rng.uniform(-jitter, jitter, v.shape)) for name, v in point.items()}
        for point in (points[chain % len(points)] for chain in range(effort.chains))
    ]
    seeds = rng.integers(2**31, size=effort.chains).tolist()
    if effort.sampler == "numpyro":
        return _numpyro(model, points, effort, seeds[0])

    sizes = [int(np.prod(shape)) for shape in shapes]
    compiled = compile_model(model, points[0], values, sum(sizes))
    started, cpu = time.perf_counter(), time.process_time()
    draws, statistics = _nutpie(compiled, points, effort, seeds, report)
    attrs = {
        "inference_library": "nutpie",
        "inference_library_version": nutpie.__version__,
        "sampling_time": time.perf_counter() - started,
        "sampling_cpu_time": time.process_time() - cpu,
    }
    parts = np.split(draws, np.cumsum(sizes)[:-1], axis=-1)
    posterior = {
        variable.name: (
            (CHAIN, DRAW, *model.named_vars_to_dims.get(variable.name, ())),
            part.reshape(*draws.shape[:2], *shape),
        )
        for variable, part, shape in zip(variables, parts, shapes, strict=True)
    }
    coords = {CHAIN: range(effort.chains), DRAW: range(effort.draws)}
    stats = {name: ((CHAIN, DRAW), value) for name, value in statistics.items()}
    labels = {name: list(labels) for name, labels in model.coords.items()}
    return xr.DataTree.from_dict(
        {
            "posterior": xr.Dataset(posterior, coords | labels),
            "sample_stats": xr.Dataset(stats, coords, attrs),
        }
    )


def draw_forward(variables: list[Tensor], draws: int, rng: np.random.Generator) -> list[Array]:
    """Draw variables from their generative model, ignoring whatever was observed."""
    function = pm.compile([], variables, mode=INTERPRETED, random_seed=int(rng.integers(2**31)))
    return [np.stack(each) for each in zip(*(function() for _ in range(draws)), strict=True)]


def observed_log_density(model: pm.Model) -> Array:
    """Evaluate the log-density of each observed row, in a model that has no unknowns."""
    (rows,) = model.logp(model.observed_RVs, sum=False)
    return np.asarray(pytensor.function([], rows, mode=INTERPRETED)())


def _unconstrain(
    model: pm.Model, starts: Sequence[Point], values: list[Tensor]
) -> tuple[list[dict[str, Array]], list[tuple[int, ...]]]:
    """Return the starts on the sampler's scale, and the shapes of `values`."""
    inputs = [variable.type() for variable in model.free_RVs]
    forward = [
        transform.forward(value, *variable.owner.inputs) if transform else value
        for variable, value in zip(model.free_RVs, inputs, strict=True)
        for transform in [model.rvs_to_transforms[variable]]
    ]
    back = graph_replace(values, dict(zip(model.value_vars, forward, strict=True)))
    function = pytensor.function(inputs, forward + back, mode=INTERPRETED)
    with np.errstate(all="ignore"):
        results = [function(*(start[each.name] for each in model.free_RVs)) for start in starts]
    # A start outside the support of a user's prior moves to the middle of that support.
    points = [
        {
            v.name: np.where(np.isfinite(r), r, 0)
            for v, r in zip(model.value_vars, row, strict=False)
        }
        for row in results
    ]
    return points, [each.shape for each in results[0][len(inputs) :]]


def _nutpie(
    compiled: Any,
    points: list[dict[str, Array]],
    effort: Effort,
    seeds: list[int],
    report: Report | None,
) -> tuple[Array, dict[str, Any]]:
    """Run each chain as a sampler of its own, since nutpie cannot give chains chosen starts."""
    done = np.zeros(effort.chains)

    def launch(chain: int) -> Any:
        def note(progress: list[Any]) -> None:
            done[chain] = progress[0].finished_draws / progress[0].total_draws

        start = np.concatenate([value.ravel() for value in points[chain].values()])
        return nutpie.sample(
            replace(compiled, initial_point_func=lambda _seed: start),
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
            return_raw_trace=True,
            blocking=False,
        )

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    running: dict[int, Any] = {}
    waiting, traces = deque(range(effort.chains)), {}
    try:
        with single_threaded():
            while waiting or running:
                while waiting and len(running) < (cores or 1):
                    chain = waiting.popleft()
                    running[chain] = launch(chain)
                for chain, run in list(running.items()):
                    with suppress(TimeoutError):
                        traces[chain] = _columns(run.wait(timeout=0.005), effort.draws)
                        done[chain] = 1
                        del running[chain]
                if report:
                    report(float(done.mean()))
    finally:  # On Ctrl-C nutpie would keep the draws so far, as if they were all.
        for run in running.values():
            run.cancel()
    stacked = {name: np.stack([traces[c][name] for c in sorted(traces)]) for name in traces[0]}
    return stacked.pop(VALUES), stacked


def _columns(trace: Any, draws: int) -> dict[str, Any]:
    """Return the draws and statistics of one chain's Arrow trace, without its warm-up."""
    (values,), (statistics,) = trace.get_arrow_trace()
    values, statistics = pyarrow.record_batch(values), pyarrow.record_batch(statistics)
    columns = {
        new: statistics[old].to_numpy(zero_copy_only=False)[-draws:]
        for old, new in _STATISTICS.items()
    }
    return columns | {VALUES: values[VALUES][-draws:].flatten().to_numpy().reshape(draws, -1)}


def _numpyro(
    model: pm.Model, points: list[dict[str, Array]], effort: Effort, seed: int
) -> xr.DataTree:
    try:
        import numpyro  # noqa: F401
        from pymc.sampling.jax import sample_jax_nuts
    except ImportError as error:
        raise InputError(
            'sampler="numpyro" needs the extra: install loadstone[numpyro].'
        ) from error
    back = pytensor.function(
        model.value_vars, model.replace_rvs_by_values(model.free_RVs), mode=INTERPRETED
    )
    names = [variable.name for variable in model.free_RVs]
    trace = sample_jax_nuts(
        effort.draws,
        tune=effort.tune,
        chains=effort.chains,
        target_accept=effort.target_accept,
        random_seed=seed,
        initvals=[dict(zip(names, back(*point.values()), strict=True)) for point in points],
        jitter=False,
        model=model,
        nuts_sampler="numpyro",
        chain_method="vectorized",
        progressbar=False,
        quiet=True,
        compute_convergence_checks=False,
    )
    return xr.DataTree.from_dict(
        {name: trace[name].dataset for name in ("posterior", "sample_stats")}
    )
