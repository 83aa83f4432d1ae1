"""What a user's priors do to a fit: the symmetry that they leave, and where its chains start."""

from dataclasses import dataclass
from functools import cached_property

import pymc as pm

from loadstone.analytic import Parameters
from loadstone.core.names import LOADINGS
from loadstone.core.specification import Specification
from loadstone.core.symmetry import Symmetry
from loadstone.inference.posterior.starts import favoured_start
from loadstone.models.blocks import Block
from loadstone.models.fit_model import prior_model
from loadstone.models.priors import Priors, stands_alone
from loadstone.models.symmetry_probe import Probe
from loadstone.models.tensors import Point, double_precision, is_random


@dataclass(frozen=True, eq=False)
class UserPriors:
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
        """What alignment may do. A prior may allow less than the likelihood does."""
        if LOADINGS not in self.priors:
            return self.specification.symmetry
        with double_precision():
            return self._probe.find(self._model.initial_point()).symmetry

    @property
    def is_plain(self) -> bool:
        """Whether chains can start at an optimum as it is, in any orientation that fits."""
        indifferent = LOADINGS not in self.priors or self.symmetry.is_rotation
        return indifferent and all(map(stands_alone, self.priors.values()))

    def start_near(self, mode: Parameters, n_rows: int) -> Point:
        """Return the variables' values at an optimum, turned as the priors prefer."""
        with double_precision():
            point = favoured_start(self._probe, self._model.initial_point(), mode, n_rows)
            return self._probe.values(point)

    @cached_property
    def _model(self) -> pm.Model:
        return prior_model(self.specification, range(self.p), self.priors)

    @cached_property
    def _probe(self) -> Probe:
        return Probe(Block(self._model), self._model.logp())
