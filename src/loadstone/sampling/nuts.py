"""Sample a PyMC model from chosen starts."""

import os
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

import numpy as np
import nutpie
import pymc as pm
import xarray as xr

from loadstone.core import limits
from loadstone.core.arguments import check_choice
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.names import CHAIN, DRAW
from loadstone.models.evaluation import unconstrained
from loadstone.models.labelling import dims_of
from loadstone.models.tensors import Point, Tensor, double_precision, interpret
from loadstone.sampling.chains import Effort, Report, run_chains
from loadstone.sampling.density import Compiled, Density
from loadstone.sampling.public import PublicCode

COMPILER_VARIABLE = "LOADSTONE_COMPILER"


def sample(
    model: pm.Model,
    starts: Sequence[Point],
    effort: Effort,
    rng: np.random.Generator,
    jitter: float = 1.0,
    report: Report | None = None,
    unrecorded: Collection[str] = (),
) -> xr.DataTree:
    """Sample a model by NUTS, and return its posterior and sample_stats.

    The chains take turns among `starts`, which give a value to every unknown. Each is jittered
    uniformly by up to `jitter` on the unconstrained scale. `report` receives the share done.
    nutpie keeps no draws of the variables that are `unrecorded`.
    """
    with double_precision():
        centers = unconstrained(model, starts)
        size = sum(value.size for value in centers[0].values())
        limits.check_chains(effort.chains, effort.tune + effort.draws, size)
        points = [
            _jittered(centers[chain % len(centers)], jitter, rng) for chain in range(effort.chains)
        ]
        seeds = rng.integers(2**31, size=effort.chains).tolist()
        if effort.sampler == "numpyro":
            return _by_numpyro(model, points, effort, seeds[0])
        variables = [*model.free_RVs, *model.deterministics]
        variables = [each for each in variables if each.name not in unrecorded]
        return _by_nutpie(model, variables, points, effort, seeds, report)


def _jittered(point: Point, jitter: float, rng: np.random.Generator) -> Point:
    return {
        name: np.asarray(value + rng.uniform(-jitter, jitter, value.shape))
        for name, value in point.items()
    }


def _compiled_and_run[T](density: Density, run: Callable[[Compiled, str], T]) -> T:
    """Run a density natively, unless the user chose the public route or only that can run it."""
    choice = os.environ.get(COMPILER_VARIABLE, "native")
    check_choice(choice, COMPILER_VARIABLE, ("native", "public"))
    if choice == "native":
        # Imported here, so that the public route works even if private interfaces have moved.
        from loadstone.sampling.native.code import NativeCode

        with suppress(NotImplementedError):
            code = NativeCode(density)
            with code.keeping_shapes():
                return run(code, "native")
    return run(PublicCode(density), "public")


def _by_nutpie(
    model: pm.Model,
    variables: list[Tensor],
    points: list[Point],
    effort: Effort,
    seeds: list[int],
    report: Report | None,
) -> xr.DataTree:
    outputs = model.replace_rvs_by_values(variables)
    examples = interpret(model.value_vars, outputs)(**points[0])
    sizes = [each.size for each in examples]
    density = Density.of(model, points[0], outputs, sum(sizes))
    starts = [density.position(point) for point in points]

    def run(code: Compiled, compiler: str) -> tuple[Array, dict[str, Array], dict[str, object]]:
        wall_start = time.perf_counter()
        cpu_start = time.process_time()
        recorded, statistics = run_chains(code, starts, seeds, effort, report)
        attrs = {
            "inference_library": "nutpie",
            "inference_library_version": nutpie.__version__,
            "compiler": compiler,
            "sampling_time": time.perf_counter() - wall_start,
            "sampling_cpu_time": time.process_time() - cpu_start,
        }
        return recorded, statistics, attrs

    recorded, statistics, attrs = _compiled_and_run(density, run)
    posterior = {}
    parts = np.split(recorded, np.cumsum(sizes)[:-1], axis=-1)
    for variable, part, example in zip(variables, parts, examples, strict=True):
        values = part.reshape(effort.chains, effort.draws, *example.shape)
        posterior[variable.name] = (CHAIN, DRAW, *dims_of(model, variable)), values
    coords = {CHAIN: range(effort.chains), DRAW: range(effort.draws)}
    labels = {name: list(labels) for name, labels in model.coords.items() if labels is not None}
    stats = {name: ((CHAIN, DRAW), values) for name, values in statistics.items()}
    return xr.DataTree.from_dict(
        {
            "posterior": xr.Dataset(posterior, coords | labels),
            "sample_stats": xr.Dataset(stats, coords, attrs),
        }
    )


def _by_numpyro(model: pm.Model, points: list[Point], effort: Effort, seed: int) -> xr.DataTree:
    try:
        import numpyro  # noqa: F401
        from pymc.sampling.jax import sample_jax_nuts
    except ImportError as error:
        raise InputError(
            'sampler="numpyro" needs the extra: install loadstone[numpyro].'
        ) from error
    constrain = interpret(model.value_vars, model.replace_rvs_by_values(model.free_RVs))
    names = [variable.name for variable in model.free_RVs]
    trace = sample_jax_nuts(
        effort.draws,
        tune=effort.tune,
        chains=effort.chains,
        target_accept=effort.target_accept,
        random_seed=seed,
        initvals=[dict(zip(names, constrain(**point), strict=True)) for point in points],
        jitter=False,
        model=model,
        nuts_sampler="numpyro",
        chain_method="vectorized",
        progressbar=False,
        quiet=True,
        compute_convergence_checks=False,
    )
    stats = trace["sample_stats"].to_dataset()
    stats["lp"] = -stats["lp"]  # Under this name PyMC keeps NumPyro's potential energy.
    return xr.DataTree.from_dict({"posterior": trace["posterior"].dataset, "sample_stats": stats})
