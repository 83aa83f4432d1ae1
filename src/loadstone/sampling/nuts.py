"""Sample a PyMC model from chosen starts."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
import nutpie
import pymc as pm
import xarray as xr
from pytensor.tensor.type import discrete_dtypes

from loadstone.core import limits
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.names import CHAIN, DRAW
from loadstone.core.threads import in_turn
from loadstone.models.evaluation import constrained, dims_of, unconstrained
from loadstone.models.tensors import Point, Tensor, double_precision
from loadstone.sampling.chains import Chains, Effort, Report, check_memory, run_chains
from loadstone.sampling.density import Compiled, Density
from loadstone.sampling.reference import Reference
from loadstone.sampling.routes import by_best_route
from loadstone.sampling.starts import best_scouts, choose_starts, scouting

_N_CHECKED_DRAWS = 4


@in_turn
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
    uniformly by up to `jitter` on the unconstrained scale, and again if the model is impossible
    there. If the effort has scouts, they take the starts, and the chains begin where the best of
    them end. `report` receives the share done. nutpie keeps no draws of the variables that are
    `unrecorded`.
    """
    with double_precision():
        centers = unconstrained(model, starts)
        variables = [*model.free_RVs, *model.deterministics]
        variables = [each for each in variables if each.name not in unrecorded]
        density = Density.of(model, centers[0], model.replace_rvs_by_values(variables))
        limits.check_chains(effort.chains, effort.tune + effort.draws, density.size)
        reference = Reference(density)
        by_turns: list[Point] = list(islice(cycle(centers), effort.n_starts))
        positions = choose_starts(model, density, reference, by_turns, jitter, rng)
        seeds = rng.integers(2**31, size=effort.n_starts).tolist()
        if effort.sampler == "numpyro":
            return _by_numpyro(model, [density.point(each) for each in positions], effort, seeds[0])

        examples = reference.outputs(positions[0])
        density.start = positions[0]
        density.n_recorded = sum(each.size for each in examples)
        check_memory(density, effort)
        layout = _Layout(model, density, variables, [each.shape for each in examples])

        def run(code: Compiled) -> Chains:
            if not effort.scouts:
                return run_chains(code, positions, seeds, effort, report)
            scouts = run_chains(code, positions, seeds, scouting(effort), None)
            ends = layout.positions(scouts.recorded[best_scouts(scouts, effort.chains), -1])
            chains = run_chains(code, ends, seeds, effort, report)
            return chains._replace(
                seconds=chains.seconds + scouts.seconds,
                cpu_seconds=chains.cpu_seconds + scouts.cpu_seconds,
            )

        chains, route = by_best_route(density, reference, run, layout.some_positions)
        return layout.trace(chains, route)


@dataclass(frozen=True)
class _Layout:
    """Where each of a model's variables lies in the vector that is recorded of a draw."""

    model: pm.Model
    density: Density
    variables: list[Tensor]
    shapes: list[tuple[int, ...]]

    def by_name(self, recorded: Array) -> dict[str, Array]:
        """Split vectors, which lie along the last axis, into the variables."""
        ends = np.cumsum([int(np.prod(shape)) for shape in self.shapes])
        parts = np.split(recorded, ends[:-1], axis=-1)
        return {
            str(variable.name): part.reshape((*recorded.shape[:-1], *shape))
            for variable, part, shape in zip(self.variables, parts, self.shapes, strict=True)
        }

    def some_positions(self, chains: Chains) -> list[Array]:
        """Return a few draws as positions, from the least probable to the most."""
        order = np.argsort(chains.statistics["lp"], axis=None)
        chosen = order[np.linspace(0, len(order) - 1, _N_CHECKED_DRAWS).astype(int)]
        return self.positions(chains.recorded.reshape(len(order), -1)[chosen])

    def positions(self, recorded: Array) -> list[Array]:
        """Return draws as positions. An unknown that was not recorded is as it was at the start."""
        draws = [self.by_name(each) for each in recorded]
        if any(each.name not in draws[0] for each in self.model.free_RVs):
            start = constrained(self.model, self.density.point(self.density.start))
            draws = [start | draw for draw in draws]
        points = unconstrained(self.model, draws)
        return [self.density.position(point) for point in points]

    def trace(self, chains: Chains, route: str) -> xr.DataTree:
        """Return the chains as a posterior and its sample_stats."""
        posterior = {}
        for variable, values in zip(
            self.variables, self.by_name(chains.recorded).values(), strict=True
        ):
            dtype = variable.dtype if variable.dtype in discrete_dtypes else float
            dims = CHAIN, DRAW, *dims_of(self.model, variable)
            posterior[variable.name] = dims, values.astype(dtype, copy=False)
        n_chains, n_draws, _ = chains.recorded.shape
        coords = {CHAIN: range(n_chains), DRAW: range(n_draws)}
        labels = {name: list(each) for name, each in self.model.coords.items() if each is not None}
        stats = {name: ((CHAIN, DRAW), values) for name, values in chains.statistics.items()}
        attrs = {
            "inference_library": "nutpie",
            "inference_library_version": nutpie.__version__,
            "compiler": route,
            "sampling_time": chains.seconds,
            "sampling_cpu_time": chains.cpu_seconds,
        }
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
    trace = sample_jax_nuts(
        effort.draws,
        tune=effort.tune,
        chains=effort.chains,
        target_accept=effort.target_accept,
        random_seed=seed,
        initvals=[constrained(model, point) for point in points],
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
