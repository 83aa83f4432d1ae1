"""A block of a user's model whose loadings are unknown: its modes, its gauge and its alignment."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from loadstone.analytic import Parameters
from loadstone.analytic.estimation.exploratory import most_factors
from loadstone.analytic.estimation.families import family_of
from loadstone.analytic.rotation import OBLIQUE
from loadstone.core import names
from loadstone.core.settings import Orientation
from loadstone.core.specification import Specification
from loadstone.core.symmetry import SIGNS, SIGNS_AND_ORDER, Turning
from loadstone.inference.alignment.trees import OWN_TURNINGS, BlockDraws
from loadstone.inference.estimates.optima import find_optima
from loadstone.inference.posterior.ordinal_model import on_probit_scale
from loadstone.inference.posterior.standardized import gauge_around, pinnable
from loadstone.models.blocks import Block, find_blocks
from loadstone.models.gauge import Gauge
from loadstone.models.labelling import dims_of
from loadstone.models.normal_scores import NormalScores
from loadstone.models.rewired_user_model import plain_unknown
from loadstone.models.symmetry_probe import Findings, Probe
from loadstone.tables.intake import as_table
from loadstone.tables.table import Table


@dataclass(frozen=True, eq=False)
class LearnedBlock:
    """A block whose loadings are unknown, with what is known of it before sampling."""

    block: Block
    probe: Probe
    modes: list[Parameters]
    supported_factors: int
    findings: Findings
    named: Mapping[str, Turning]
    """The variables that the user named, for this block or another."""

    def gauge(self, may_pin: bool) -> Gauge:
        """Return its coordinates, which pin factors only if the whole model allows any rotation."""
        plain = plain_unknown(self.block, self.block.parameters.loadings) is not None
        n_pinned = 0
        if may_pin and plain and self.findings.symmetry.is_rotation:
            n_pinned = pinnable(self.modes, self.supported_factors)
        return gauge_around(self.modes[0], n_pinned)

    def turnings(self, orientation: Orientation | None) -> dict[str, Turning]:
        """Return how each variable turns with the block: under a rotation, or else its symmetry."""
        found = {name: turning for name, (turning, _) in self.findings.turnings.items()}
        if orientation is None:
            return found
        own = {names.scoped(self.block.name, role): how for role, how in OWN_TURNINGS.items()}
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

    def aligned(self, tree: xr.DataTree, orientation: Orientation | None) -> xr.DataTree:
        """Return a tree with this block aligned, and a record of how."""
        how = orientation or self.findings.symmetry
        tree = BlockDraws(tree, self.block.name).aligned(how, self.turnings(orientation))
        matched = SIGNS if self.block.specification.structure else SIGNS_AND_ORDER
        rotation = orientation.rotation if orientation else matched
        tree["posterior"].attrs[names.scoped(self.block.name, "rotation")] = rotation
        return tree

    def _follows(self, name: str) -> bool:
        """Tell whether a variable has this block's factors along one of its axes."""
        model = self.block.model
        if name not in model:
            return False
        if name in self.findings.turnings or self.block.dims.factor in dims_of(model, model[name]):
            return True
        is_only_block = sum(each.is_learned for each in find_blocks(model)) == 1
        return is_only_block and name in self.named


def modes_of(block: Block) -> tuple[list[Parameters], int]:
    """Return the optima of a block's own likelihood, and how many factors BIC supports."""
    specification = block.specification
    modes, supported = _gaussian_modes(as_table(block.rows), specification)
    if specification.categories:
        scores = NormalScores.of(block.rows, specification.categories)
        modes = [on_probit_scale(mode, scores) for mode in modes]
    return modes, supported


def _gaussian_modes(table: Table, specification: Specification) -> tuple[list[Parameters], int]:
    if specification.structure:
        optima = find_optima(table, specification)
        return [each.parameters for each in optima.comparable], optima.supported_factors
    q = specification.n_factors
    # Priors and outcomes can identify more factors than the rows alone. Those start small.
    usable = min(q, most_factors(table.statistics, family_of(specification)))
    optima = find_optima(table, replace(specification, n_factors=usable))
    modes = []
    for mode in (each.parameters for each in optima.comparable):
        sd = np.sqrt(mode.noise_variance)[:, None]
        small = 0.1 * sd * np.random.default_rng(0).standard_normal((len(sd), q - usable))
        modes.append(replace(mode, loadings=np.hstack([mode.loadings, small])))
    return modes, optima.supported_factors
