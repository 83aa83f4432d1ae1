"""Sample a user's own model that holds factor blocks: starts, gauge, alignment and diagnosis."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import NamedTuple, cast

import numpy as np
import pymc as pm
import xarray as xr

from loadstone.core import names
from loadstone.core.errors import InputError
from loadstone.core.progress import Stages
from loadstone.core.settings import Orientation, Sampling
from loadstone.core.symmetry import Turning
from loadstone.core.wording import listing
from loadstone.inference import diagnosis
from loadstone.inference.posterior.effort import at_most_twice, first_effort, jitter_for
from loadstone.inference.posterior.learned_block import LearnedBlock, modes_of
from loadstone.inference.posterior.starts import favoured_start
from loadstone.models.blocks import Block, as_free, find_blocks, free_behind
from loadstone.models.gauge import Gauge
from loadstone.models.labelling import data_groups, dims_of
from loadstone.models.rewired_user_model import Rewired, log_density, plain_unknown
from loadstone.models.symmetry_probe import Probe
from loadstone.models.tensors import Point, double_precision
from loadstone.sampling.chains import Effort, Report
from loadstone.sampling.nuts import sample

type Orientations = Mapping[Block, Orientation | None]


class JointPosterior(NamedTuple):
    """Aligned draws of a whole model."""

    tree: xr.DataTree
    convergence: diagnosis.Convergence

    @property
    def sample_stats(self) -> xr.Dataset:
        """The sampler's statistics, whose attributes are the tree's own."""
        return cast(xr.Dataset, self.tree["sample_stats"])


class JointModel:
    """A user's model, examined."""

    def __init__(self, model: pm.Model, named: Mapping[str, Turning]) -> None:
        self.model = model
        self.named = named
        self.blocks = find_blocks(model)
        _check(model, self.blocks, named)
        self.n_rows = min(len(block.rows) for block in self.blocks)
        with double_precision():
            logp = log_density(model, self.blocks, with_kernel=False)
            self.point: Point = model.initial_point(0)
            self.learned = []
            for block in (each for each in self.blocks if each.is_learned):
                probe = Probe(block, logp, named)
                modes, supported = modes_of(block)
                self.point = favoured_start(probe, self.point, modes[0], self.n_rows)
                findings = probe.find(self.point)
                self.learned.append(LearnedBlock(block, probe, modes, supported, findings, named))
        suspects = {name for each in self.learned for name in each.findings.suspects}
        if self.learned and (unfit := [name for name in named if name not in suspects]):
            raise InputError(f"{listing(unfit)} has no axis as long as a block has factors.")
        if self.learned and not np.isfinite(self.learned[0].probe.logp(self.point)):
            raise InputError(
                "The model's density is zero at its start. Give its variables initval."
            )

    def sample(
        self, orientations: Orientations, asked: Sampling, rng: np.random.Generator, stages: Stages
    ) -> JointPosterior:
        """Sample, and align each block: to its orientation, or else as its symmetry allows."""

        def run(effort: Effort, may_pin: bool, label: str) -> JointPosterior:
            tree = self._draw(effort, may_pin, rng, stages.sampler(label))
            return self._diagnosed(tree, orientations)

        # The parameters move as freely beside z's deviations as with z integrated out.
        is_free = all(block.is_marginal or block.has_deviations for block in self.blocks)
        asked = replace(asked, marginalize=is_free)
        exploratory = [each for each in self.learned if not each.block.specification.structure]
        turns_freely = any(each.gauge(True).n_pinned < each.probe.q for each in exploratory)
        loadings = [each.block.parameters.loadings for each in exploratory]
        non_centred = any(as_free(self.model, each) is None for each in loadings)
        return at_most_twice(run, first_effort(asked, turns_freely, non_centred))

    def _draw(
        self, effort: Effort, may_pin: bool, rng: np.random.Generator, report: Report | None
    ) -> xr.DataTree:
        gauges = {each.block: each.gauge(may_pin) for each in self.learned}
        rewired = Rewired(self.model, self.blocks, gauges, self.point)
        starts = [rewired.start(self._start(chain, gauges, rng)) for chain in range(effort.chains)]
        jitter = jitter_for(self.n_rows)
        flat = [each.name for each in rewired.model.free_RVs]
        trace = sample(rewired.model, starts, effort, rng, jitter, report, unrecorded=flat)
        pinned = {names.scoped(b.name, "n_pinned"): gauge.n_pinned for b, gauge in gauges.items()}
        trace["sample_stats"].attrs |= asdict(effort) | pinned
        return self._labelled(trace)

    def _diagnosed(self, tree: xr.DataTree, orientations: Orientations) -> JointPosterior:
        """Align, and diagnose the aligned variables that are not by row; or, if none are, all."""
        unaligned = []
        for each in self.learned:
            tree = each.aligned(tree, orientations[each.block])
            unaligned += each.unaligned(orientations[each.block])
        posterior = tree["posterior"].to_dataset()
        aligned = [str(name) for name in posterior if name not in unaligned]
        watched = [name for name in aligned if names.OBS not in posterior[name].dims] or aligned
        stats = tree["sample_stats"].to_dataset()
        return JointPosterior(tree, diagnosis.convergence(posterior, stats, watched))

    def _start(self, chain: int, gauges: Mapping[Block, Gauge], rng: np.random.Generator) -> Point:
        """Put each block at one of its modes, and spread the other unknowns as PyMC would."""
        point = self.point
        for each in self.learned:
            if mode := chain % len(each.modes):
                with double_precision():
                    point = favoured_start(each.probe, point, each.modes[mode], self.n_rows)
        ours = free_behind(self.model, [v for block in self.blocks for v in block.parameters])
        ours += [self.model[name] for block in self.blocks for name in block.coordinates]
        others = [self.model.rvs_to_values[v].name for v in self.model.free_RVs if v not in ours]
        spread = {**point, **{k: point[k] + rng.uniform(-1, 1, point[k].shape) for k in others}}
        if all(np.isfinite(each.probe.logp(spread)) for each in self.learned):
            point = spread
        for each in self.learned:
            gauge = gauges[each.block]
            loadings = plain_unknown(each.block, each.block.parameters.loadings)
            if gauge.n_pinned and loadings is not None:
                point = each.findings.layout.turned(point, gauge.turn_into(point[loadings.name]))
        return point

    def _labelled(self, trace: xr.DataTree) -> xr.DataTree:
        """Give the draws the user's dimensions, and add the model's data."""
        variables = {}
        for variable in (*self.model.free_RVs, *self.model.deterministics):
            dims = dims_of(self.model, variable)
            for each in self.learned:
                if variable.name in each.findings.turnings and each.probe.q > 1:
                    _, axis = each.findings.turnings[variable.name]
                    dims[axis] = each.block.dims.factor
            values = trace["posterior"][variable.name].data
            variables[variable.name] = (names.CHAIN, names.DRAW, *dims), values
        posterior = xr.Dataset(variables, trace["sample_stats"].coords)
        labels = {
            k: list(v)
            for k, v in self.model.coords.items()
            if v is not None and k in posterior.dims
        }
        groups = {
            "posterior": posterior.assign_coords(labels),
            "sample_stats": trace["sample_stats"].to_dataset(),
        }
        return xr.DataTree.from_dict(groups | data_groups(self.model))


def _check(model: pm.Model, blocks: list[Block], named: Mapping[str, Turning]) -> None:
    if not blocks:
        raise InputError("The model holds no block from models.factor_analysis or models.ppca.")
    if not model.free_RVs:
        raise InputError("The model has no unknowns to sample.")
    if discrete := [each.name for each in model.discrete_value_vars]:
        raise InputError(
            f"NUTS cannot sample the discrete {listing(discrete)}. Use pm.sample, and then align."
        )
    variables = [each.name for each in (*model.free_RVs, *model.deterministics)]
    if absent := [name for name in named if name not in variables]:
        raise InputError(f"The model has no variable {listing(absent)}, only {listing(variables)}.")
