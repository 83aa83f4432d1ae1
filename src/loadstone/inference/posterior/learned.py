"""A block whose loadings are unknown: where its chains start, and how its draws are aligned."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from loadstone.analytic import Parameters, rotate
from loadstone.analytic.estimation.exploratory import most_factors
from loadstone.analytic.estimation.families import family_of
from loadstone.analytic.rotation import OBLIQUE, procrustes
from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.settings import Orientation
from loadstone.core.symmetry import Turning
from loadstone.inference.alignment.trees import OWN_TURNINGS, BlockDraws
from loadstone.inference.optima import find_optima
from loadstone.models.blocks import Block, Coordinates, Mode, find_blocks
from loadstone.models.evaluation import dims_of
from loadstone.models.rewriting.gauge import pinnable
from loadstone.models.rewriting.starts import start_at
from loadstone.models.rewriting.symmetry import Findings, Probe, scattered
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
    modes = [mode._replace(loadings=mode.loadings @ turn) for turn in _turns(probe, point, mode)]
    starts = [probe.uphill(start_at(block, point, each, n_rows)) for each in modes]
    return max(starts, key=probe.logp)


def _turns(probe: Probe, point: Point, mode: Mode) -> list[Array]:
    """Return the rotation to any fixed zeros; or else those to varimax and the prior's centre."""
    if not probe.block.specification.symmetry.is_rotation:  # Then the mode is turned already.
        return [np.eye(probe.q)]
    name = probe.block.name_of(names.LOADINGS)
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
class LearnedBlock:
    """A block whose loadings are unknown, with what is known of it before sampling."""

    block: Block
    guide: Guide
    modes: list[Mode]
    probe: Probe | None
    """None if the block knows its symmetry without one."""
    findings: Findings
    named: Mapping[str, Turning]
    """The variables that the user named, for this block or another."""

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

    def turnings(self, orientation: Orientation | None) -> dict[str, Turning]:
        """Return how each variable turns with the block: under a rotation, or else its symmetry."""
        found = {name: turning for name, (turning, _) in self.findings.turnings.items()}
        if orientation is None:
            return found
        own = {
            self.block.name_of(role): how
            for role, how in OWN_TURNINGS.items()
            if role in self.block.roles
        }
        given = {name: how for name, how in (own | dict(self.named)).items() if self._follows(name)}
        # Under an oblique rotation it matters which way a variable turns, and only the user knows.
        if self.findings.symmetry.is_rotation and orientation.rotation not in OBLIQUE:
            return found | given
        return given

    def unaligned(self, orientation: Orientation | None) -> list[str]:
        """Name the variables that change with the block's factors, but will not be turned."""
        model = self.block.model
        variables = [each.name for each in (*model.free_RVs, *model.deterministics)]
        changing = [name for name in variables if name not in self.findings.unchanged]
        if orientation is not None:
            changing += [name for name in variables if self._follows(name)]
            if not self.findings.symmetry.is_rotation:  # Then the probe could not tell which turn.
                changing += self.findings.suspects
        turnings = self.turnings(orientation)
        return [name for name in dict.fromkeys(changing) if name not in turnings]

    def aligned(self, posterior: xr.Dataset, orientation: Orientation | None) -> xr.Dataset:
        """Return the draws with this block aligned: to a rotation, or as its symmetry allows."""
        if self.block.specification.n_factors == 0:  # `select` tries that too.
            return posterior
        turnings = {k: v for k, v in self.turnings(orientation).items() if k in posterior}
        draws = self._draws(posterior, *turnings)
        aligned = draws.aligned(orientation or self.findings.symmetry, turnings)
        return posterior.assign(aligned["posterior"].data_vars)

    def wanders(self, posterior: xr.Dataset) -> bool:
        """Tell whether the aligned loadings still turn so far that their mean says nothing."""
        return self._draws(posterior).wander(self.guide.supported_factors)

    def _draws(self, posterior: xr.Dataset, *others: str) -> BlockDraws:
        """Set the block's variables apart, since a user's own may have any name."""
        block = self.block
        own = [name for name in posterior if name in (*block.variables, *others)]
        groups = {"posterior": posterior[own]}
        if (noise := block.name_of(names.NOISE_VARIANCE)) not in posterior:
            (fixed,) = block.model.replace_rvs_by_values([block.parameters.noise_variance])
            groups["constant_data"] = xr.Dataset({noise: xr.DataArray(value_of(fixed))})
        family = family_of(block.specification)
        return BlockDraws(xr.DataTree.from_dict(groups), block.name, family=family)

    def _follows(self, name: str) -> bool:
        """Tell whether a variable has this block's factors along one of its axes."""
        model = self.block.model
        if name in self.findings.turnings or self.block.dims.factor in dims_of(model, model[name]):
            return True
        is_only_block = sum(each.is_learned for each in find_blocks(model)) == 1
        return is_only_block and name in self.named
