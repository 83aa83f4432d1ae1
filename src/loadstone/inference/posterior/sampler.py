"""The one way from a declared model to its draws, which `fit` and `sample` both take.

The model is examined, rewritten and sampled. Its draws are aligned and diagnosed, and if they fall
short it is sampled once more.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.progress import Stages
from loadstone.core.settings import Orientation, Sampling
from loadstone.core.symmetry import Turning
from loadstone.core.wording import listing
from loadstone.inference import diagnosis
from loadstone.inference.posterior.effort import first_effort, jitter_for, with_more_care
from loadstone.inference.posterior.factors import written
from loadstone.inference.posterior.learned import Guide, LearnedBlock, favoured_start
from loadstone.inference.posterior.whitening import laid_out
from loadstone.models.blocks import Block, Coordinates, every_block, find_blocks
from loadstone.models.evaluation import free_behind
from loadstone.models.rewriting.factors import Factors, written_dims
from loadstone.models.rewriting.rewritten import LOG_PRIOR, Rewritten
from loadstone.models.rewriting.symmetry import Probe, ProbedModel, known_findings
from loadstone.models.structural.block import PathBlock
from loadstone.models.tensors import Point, double_precision, without_c
from loadstone.sampling import nuts
from loadstone.sampling.chains import Effort, Report

type Orientations = Mapping[str | None, Orientation]
"""The rotation of each set of factors, by name. Any other is aligned as its symmetry allows."""

_SPREADS = (1, 0.3, 0.1, 0.01)


class AlignedDraws(NamedTuple):
    """Aligned draws, and how well they mixed."""

    draws: xr.Dataset
    sample_stats: xr.Dataset
    convergence: diagnosis.Convergence
    wandering: list[str]
    """A sentence for each set of factors whose draws could not be brought to one orientation."""
    as_sampled: xr.Dataset
    """The aligned draws in the model's own terms. For a fit, `draws` holds them as it reports."""


class Sampler:
    """A declared model, examined and ready to sample.

    Parameters
    ----------
    model : pymc.Model
    named : how some variables turn with the factors, if the user has said
    guide : the optima of the model's only block, if they are known already
    recorded : the variables to keep; by default all
    estimate : in place of a guide, the optimum of a structural block's anchored table

    Attributes
    ----------
    factors : each set of factors with unknown loadings: those of the `learned` blocks, and then
        those that are `written` by hand
    of_paths : the coordinates of the structural blocks
    """

    def __init__(
        self,
        model: pm.Model,
        named: Mapping[str, Turning],
        guide: Guide | None = None,
        recorded: Collection[str] | None = None,
        estimate: Array | None = None,
    ) -> None:
        self.model = model
        self.named = named
        self.blocks = every_block(model)
        _check(model, named)
        variables = [each.name for each in (*model.free_RVs, *model.deterministics)]
        self._recorded = variables if recorded is None else recorded
        self.learned: list[LearnedBlock] = []
        self.of_paths: list[Coordinates] = []
        with double_precision(), without_c():
            self.point: Point = model.initial_point(0)
            for each in self.blocks:
                if isinstance(each, PathBlock):
                    found, self.point = laid_out(each, self.point, estimate)
                    self.of_paths += found
            for block in find_blocks(model):
                if guide or block.is_learned:
                    self.learned.append(self._examined(block, guide or Guide.of(block)))
            probes = [Probe(dim, self._probed, named) for dim in written_dims(model)]
            self.written = [*filter(None, (written(each, self.point, named) for each in probes))]
        self.factors = [*self.learned, *self.written]
        suspects = {name for each in self.factors for name in each.findings.suspects}
        unfit = [name for name in named if name not in suspects]
        if unfit and (self.factors or not self.blocks):
            raise InputError(f"{listing(unfit)} has no axis as long as the model has factors.")
        probes = [each.probe for each in self.learned if each.probe]
        if probes and not np.isfinite(probes[0].logp(self.point)):
            raise InputError(
                "The model's density is zero at its start. Give its variables initval."
            )

    def sample(
        self,
        orientations: Orientations,
        asked: Sampling,
        rng: np.random.Generator,
        stages: Stages,
        as_reported: Callable[[xr.Dataset], xr.Dataset] | None = None,
    ) -> AlignedDraws:
        """Sample; and if the chains fall short, once more, with longer and finer trajectories.

        `as_reported` turns aligned draws into a fit's variables, which are then the ones diagnosed.
        """

        def attempt(effort: Effort, may_pin: bool, stage: str) -> AlignedDraws:
            draws, stats = self._run(effort, may_pin, rng, stages.sampler(stage))
            aligned, wandering = self._aligned(draws, orientations)
            draws = as_reported(aligned) if as_reported else aligned
            watched = diagnosis.OF_A_FIT if as_reported else self._watched(aligned, orientations)
            convergence = diagnosis.convergence(draws, stats, watched)
            return AlignedDraws(draws, stats, convergence, wandering, aligned)

        turns_freely = any(each.turns_freely for each in self.factors)
        effort = first_effort(asked, self.blocks, turns_freely, bool(self.written))
        first = attempt(effort, True, "Sampling")
        if first.convergence.sound or not first.convergence.curable:
            return first
        may_pin = not first.convergence.divergences  # A free Λ has no singular points.
        spent = {k: v for k, v in first.sample_stats.attrs.items() if k.endswith("_time")}
        del first
        second = attempt(with_more_care(effort), may_pin, "Sampling again, with more care")
        for name, seconds in spent.items():
            second.sample_stats.attrs[name] += seconds
        return second

    def rewritten(self, may_pin: bool) -> Rewritten:
        """Return the model as it is sampled. Unless it `may_pin`, the gauge removes no rotation."""
        coordinates = [
            found for each in self.learned for found in each.coordinates(may_pin * each.n_pinnable)
        ]
        coordinates += self.of_paths
        recorded = {name: self._dims(name) for name in self._recorded}
        return Rewritten(self.model, self.blocks, coordinates, self.point, recorded)

    def _examined(self, block: Block, guide: Guide) -> LearnedBlock:
        """Move the point to the block's best mode, and find the block's symmetry there."""
        modes = guide.modes(block)
        findings = known_findings(block, self.named)
        probe = None if findings else Probe(block, self._probed, self.named)
        self.point = favoured_start(block, probe, self.point, modes[0], guide.n_rows)
        if probe:
            findings = probe.find(self.point)
        assert findings
        loadings = block.name_of(names.LOADINGS)
        return LearnedBlock(
            Factors.of_block(block), loadings, findings, self.named, block, guide, modes, probe
        )

    def _run(
        self, effort: Effort, may_pin: bool, rng: np.random.Generator, report: Report | None
    ) -> tuple[xr.Dataset, xr.Dataset]:
        """Return the recorded variables as they were sampled, and the sampler's statistics."""
        rewritten = self.rewritten(may_pin)
        starts = [rewritten.start(self._start(chain, rng), rng) for chain in range(effort.n_starts)]
        lengths = [each.guide.n_rows for each in self.learned]
        jitter = jitter_for(min(lengths or [each.n_rows for each in self.blocks] or [1]))
        # The compiler's guard needs the flat unknowns, but those of z would double the memory.
        trace = nuts.sample(rewritten.model, starts, effort, rng, jitter, report, rewritten.by_row)
        pinned = {
            names.scoped(each.block.name, "n_pinned"): may_pin * each.n_pinnable
            for each in self.learned
        }
        stats = trace["sample_stats"].to_dataset().assign_attrs(asdict(effort) | pinned)
        return trace["posterior"].to_dataset()[list(self._recorded)], stats

    def _aligned(
        self, draws: xr.Dataset, orientations: Orientations
    ) -> tuple[xr.Dataset, list[str]]:
        """Align each set of factors in turn, and say which still wander."""
        wandering = []
        for each in self.factors:
            orientation = orientations.get(each.name)
            draws = each.aligned(draws, orientation)
            if orientation is None and each.wanders(draws):
                wandering.append(diagnosis.wandering(each.loadings))
        return draws, wandering

    def _watched(self, draws: xr.Dataset, orientations: Orientations) -> list[str]:
        """Name the aligned variables that are not by row; or, if there are none, all aligned."""
        unwatched = [LOG_PRIOR]
        for each in self.factors:
            unwatched += each.unaligned(orientations.get(each.name))
        aligned = [str(name) for name in draws if name not in unwatched]
        watched = [name for name in aligned if set(draws[name].dims).isdisjoint(names.ROW_DIMS)]
        return watched or aligned

    def _start(self, chain: int, rng: np.random.Generator) -> Point:
        """Put each block at one of its modes, and spread the other unknowns as PyMC would."""
        point = self.point
        with double_precision():
            for each in self.learned:
                if number := chain % len(each.modes):
                    point = each.moved_to(number, point)
            if not self._spread:
                return point
            for reach in _SPREADS:  # A potential may leave the unknowns little room.
                moves = {k: rng.uniform(-reach, reach, point[k].shape) for k in self._spread}
                spread = {k: value + moves.get(k, 0) for k, value in point.items()}
                if np.isfinite(self._probed.logp(spread)):
                    return spread
        return point

    @cached_property
    def _spread(self) -> list[str]:
        """The names of the value variables that no mode places."""
        model = self.model
        placed = free_behind(model, [v for block in self.blocks for v in block.parameters])
        placed += [model[name] for each in self.learned for name in each.block.unknowns]
        return [model.rvs_to_values[each].name for each in model.free_RVs if each not in placed]

    @cached_property
    def _probed(self) -> ProbedModel:
        return ProbedModel(self.model)

    def _dims(self, name: str) -> list[str | None]:
        """Return a variable's dimensions. An axis that follows the factors gets their name."""
        if name == LOG_PRIOR:
            return []
        dims = list(self.model.named_vars_to_dims.get(name) or [None] * self.model[name].ndim)
        for each in self.factors:
            if name in each.findings.turnings and each.factors.n_factors > 1:
                _, axis = each.findings.turnings[name]
                dims[axis] = each.factors.dim
        return dims


def _check(model: pm.Model, named: Mapping[str, Turning]) -> None:
    if not model.free_RVs:
        raise InputError("The model has no unknowns to sample.")
    way_out = "Use pm.sample, and then align."
    if discrete := [each.name for each in model.discrete_value_vars]:
        raise InputError(f"NUTS cannot sample the discrete {listing(discrete)}. {way_out}")
    terms = [*model.basic_RVs, *model.deterministics, *model.potentials]
    if labelled := [each.name for each in terms if not isinstance(each, pt.TensorVariable)]:
        raise InputError(
            f"sample takes no variable from pymc.dims, such as {listing(labelled)}. Declare it "
            f"with plain PyMC and dims=. Or else: {way_out}"
        )
    variables = [each.name for each in (*model.free_RVs, *model.deterministics)]
    if absent := [name for name in named if name not in variables]:
        raise InputError(f"The model has no variable {listing(absent)}, only {listing(variables)}.")
