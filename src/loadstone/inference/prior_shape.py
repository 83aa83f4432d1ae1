"""What a user's priors do to a fit: the symmetry that they leave, and where its chains start."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pymc as pm

from loadstone.analytic import Parameters, rotate
from loadstone.analytic.parameters import implied_variance
from loadstone.analytic.rotation import procrustes
from loadstone.core.names import LOADINGS
from loadstone.core.specification import Specification
from loadstone.core.symmetry import Symmetry
from loadstone.models.blocks import Block
from loadstone.models.density import Point
from loadstone.models.families import family_of
from loadstone.models.gauged import prior_model
from loadstone.models.priors import Priors, is_random, stands_alone
from loadstone.models.probe import Probe
from loadstone.models.starts import constrained, start_at
from loadstone.models.tensors import double_precision


@dataclass(frozen=True, eq=False)
class PriorShape:
    """The priors of a standardised table, as a model of their own."""

    specification: Specification
    p: int
    priors: Priors

    @property
    def non_centred(self) -> bool:
        """Whether some parameter is a function of other unknowns."""
        return not all(map(is_random, self.priors.values()))

    @cached_property
    def symmetry(self) -> Symmetry:
        """What alignment may do. The likelihood allows any rotation, so the prior decides."""
        if LOADINGS not in self.priors:
            return Symmetry.rotation(self.specification.n_factors)
        with double_precision():
            return self._probe.find(self._model.initial_point(), named=()).symmetry

    @property
    def is_plain(self) -> bool:
        """Whether chains can start at an optimum as it is, in any rotation."""
        return self.symmetry.is_rotation and all(map(stands_alone, self.priors.values()))

    def start_near(self, mode: Parameters, n_rows: int) -> Point:
        """Return the variables' values at an optimum, turned as the priors prefer."""
        with double_precision():
            point = favoured_start(self._probe, self._model.initial_point(), mode, n_rows, ())
            return constrained(self._model, point)

    @cached_property
    def _model(self) -> pm.Model:
        family = family_of(self.specification)
        return prior_model(family, range(self.p), self.specification.n_factors, self.priors)

    @cached_property
    def _probe(self) -> Probe:
        return Probe(Block(self._model), self._model.logp())


def favoured_start(
    probe: Probe, point: Point, mode: Parameters, n_rows: int, named: Collection[str]
) -> Point:
    """Move a point to an optimum of one block's likelihood, in the orientation of most density.

    A sparse prior favours a simple structure, and an informative one its own centre.
    """
    block = probe.block
    sd = np.sqrt(implied_variance(mode))[:, None]
    turns = [rotate(mode.loadings / sd).matrix]
    centre = constrained(block.model, point)[block.parameters.loadings.name]
    if centre.any():
        turns.append(procrustes(mode.loadings / sd, centre / sd))
    starts = [
        probe.uphill(
            start_at(block, point, replace(mode, loadings=mode.loadings @ turn), n_rows), named
        )
        for turn in turns
    ]
    return max(starts, key=probe.logp)
