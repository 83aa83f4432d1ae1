"""A block whose loadings are unknown: where its chains start, and which coordinates it gets."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from loadstone.analytic import Parameters, rotate
from loadstone.analytic.estimation.exploratory import most_factors
from loadstone.analytic.estimation.families import Family, family_of
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.rotation import from_pairs, procrustes
from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.symmetry import Turning
from loadstone.inference.alignment.place import OWN_TURNINGS
from loadstone.inference.optima import find_optima
from loadstone.inference.posterior.factors import LearnedFactors
from loadstone.models.blocks import Block, Coordinates, Mode
from loadstone.models.rewriting.gauge import pinnable
from loadstone.models.rewriting.starts import start_at
from loadstone.models.rewriting.symmetry import Probe, scattered
from loadstone.models.tensors import Point, value_of
from loadstone.tables.intake import as_table


class Guide(NamedTuple):
    """What a block's own likelihood says before any sampling, in the block's units."""

    optima: list[Parameters]
    """The best optimum of the Gaussian likelihood, and then its rivals."""
    supported_factors: int
    n_rows: int

    @classmethod
    def of(cls, block: Block) -> Self:
        """Search the likelihood of the block's rows."""
        table = as_table(block.rows)
        specification = block.specification
        q = usable = specification.n_factors
        if specification.symmetry.is_rotation:
            # Priors and outcomes can identify more factors than the rows alone. Those start small.
            usable = min(q, most_factors(table.statistics, family_of(specification)))
        optima = find_optima(table, replace(specification, n_factors=usable))
        widened = []
        for optimum in (each.parameters for each in optima.comparable):
            sd = np.sqrt(optimum.noise_variance)[:, None]
            small = 0.1 * sd * np.random.default_rng(0).standard_normal((len(sd), q - usable))
            widened.append(replace(optimum, loadings=np.hstack([optimum.loadings, small])))
        return cls(widened, optima.supported_factors, table.statistics.n_rows)

    def modes(self, block: Block) -> list[Mode]:
        """Return about where the block's posterior has its modes."""
        optima = [Mode(*(getattr(each, name) for name in Mode._fields)) for each in self.optima]
        return [block.observation.mode(block, each) for each in optima]


def favoured_start(
    block: Block, probe: Probe | None, point: Point, mode: Mode, n_rows: int
) -> Point:
    """Move a point to a mode: in the orientation of most density, if there is a probe to ask."""
    if probe is None:
        return start_at(block, point, mode, n_rows)
    turns = _turns(block, probe, point, mode)
    modes = [mode._replace(loadings=mode.loadings @ turn) for turn in turns]
    starts = [probe.uphill(start_at(block, point, each, n_rows)) for each in modes]
    return max(starts, key=probe.logp)


def _turns(block: Block, probe: Probe, point: Point, mode: Mode) -> list[Array]:
    """Return the rotation to any fixed zeros; or else those to varimax and the prior's centre."""
    if not block.specification.symmetry.is_rotation:  # Then the mode is turned already.
        return [np.eye(probe.q)]
    name = block.name_of(names.LOADINGS)
    sd = np.sqrt(np.sum(mode.loadings**2, axis=1) + mode.noise_variance)[:, None]
    standardized = mode.loadings / sd
    held_at_zero = probe.values(scattered(point, 0.3, np.random.default_rng(0)))[name] == 0
    if held_at_zero.any():
        return [rotate(standardized, "target", target=np.where(held_at_zero, 0, np.nan)).matrix]
    turns = [rotate(standardized).matrix]
    if (center := probe.values(point)[name]).any():
        turns.append(procrustes(standardized, center / sd))
    return turns


@dataclass(frozen=True, eq=False)
class LearnedBlock(LearnedFactors):
    """A block's factors. More is known of them: where their modes are, and how to pin them."""

    block: Block
    guide: Guide
    modes: list[Mode]
    probe: Probe | None
    """None if the block knows its symmetry without one."""

    @property
    def may_rotate(self) -> bool:
        """Whether a rotation that is asked for by name is applied: never under a structure."""
        return self.block.specification.symmetry.is_rotation

    @property
    def n_pinnable(self) -> int:
        """How many factors the gauge can pin: none, unless the whole model allows any rotation."""
        if self.block.unbounded(names.LOADINGS) is None or not self.findings.symmetry.is_rotation:
            return 0
        return pinnable(self.modes, self.guide.supported_factors)

    @property
    def turns_freely(self) -> bool:
        """Whether the likelihood is flat along some rotation that the gauge leaves in."""
        specification = self.block.specification
        return specification.symmetry.is_rotation and self.n_pinnable < specification.n_factors

    def coordinates(self, n_pinned: int) -> list[Coordinates]:
        """Return the coordinates in which the block is sampled."""
        return self.block.observation.coordinates(self.block, self.modes[0], n_pinned)

    def moved_to(self, number: int, point: Point) -> Point:
        """Move a point to one of the block's modes."""
        mode = self.modes[number]
        return favoured_start(self.block, self.probe, point, mode, self.guide.n_rows)

    @property
    def _own_turnings(self) -> dict[str, Turning]:
        block = self.block
        return {block.name_of(k): how for k, how in OWN_TURNINGS.items() if k in block.roles}

    @property
    def _family(self) -> Family:
        return family_of(self.block.specification)

    def _parameters(self, posterior: xr.Dataset) -> ParameterDraws:
        block = self.block
        parameters = super()._parameters(posterior)
        count, p, _ = parameters.loadings.shape
        if (name := block.name_of(names.NOISE_VARIANCE)) in posterior:
            noise = posterior[name].to_numpy().reshape(count, -1)
        else:
            noise = value_of(*block.model.replace_rvs_by_values([block.parameters.noise_variance]))
        correlation = parameters.factor_correlation
        name = block.name_of(names.FACTOR_CORRELATION)
        if name in posterior and name in block.variables:
            correlation = from_pairs(posterior[name].to_numpy().reshape(count, -1))
        noise = np.broadcast_to(noise, (count, p))
        return replace(parameters, noise_variance=noise, factor_correlation=correlation)
