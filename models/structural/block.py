"""The block of a structural model."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.names import DEFINED, DEFINITION, PARAMETER, PARAMETERS, X
from loadstone.core.structural.table import ParameterTable
from loadstone.models.blocks import AnyBlock, Likelihood
from loadstone.models.evaluation import draw_forward
from loadstone.models.priors.own import Priors
from loadstone.models.structural import kernel, moments
from loadstone.models.structural.correlations import OF_TIES
from loadstone.models.structural.matrices import Matrices
from loadstone.models.structural.rows import Rows
from loadstone.models.structural.unknowns import Unknowns, defined
from loadstone.models.tensors import Dims, Tensor

type Data = Rows | moments.Moments

_WITH_PLAIN_Z = 4
_TRIES = 2000
_LEAST_KEPT = 0.002


@dataclass(frozen=True, eq=False)
class PathBlock(AnyBlock):
    """A structural model's block, in the model that holds it now."""

    layout: Unknowns
    data: Data

    adapts_by_gradients = True

    @property
    def least_depth(self) -> int:
        """Nothing is whitened if the parameters are known, and z then needs long trajectories."""
        return 0 if self.unknowns - {self.name_of(names.Z)} else _WITH_PLAIN_Z

    @property
    def table(self) -> ParameterTable:
        """The model, with its anchors and units."""
        return self.layout.table

    @property
    def parameters(self) -> tuple[Tensor]:
        """The table's unknowns, as one vector."""
        return (self[PARAMETERS],)

    @property
    def moments(self) -> moments.Moments:
        """All that the marginal likelihood needs of the data."""
        return self.data.moments if isinstance(self.data, Rows) else self.data

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return int(self.moments.counts.sum())

    def likelihood(self) -> Likelihood:
        """Return the block's log-density of x."""
        if names.Z in self.roles:
            total = pm.logp(self[X], self.observed, warn_rvs=False).sum()
        else:
            total = kernel.log_likelihood(Matrices.of(self.table, self[PARAMETERS]), self.moments)
        return Likelihood(total, pt.zeros(()))

    def prior_draws(self, draws: int, rng: np.random.Generator) -> Array:
        """Draw `parameters` from their prior. With ties, each is kept with probability det R."""
        if OF_TIES not in self.roles:
            return draw_forward([self[PARAMETERS]], draws, rng)[0]
        kept = np.empty((0, len(self.table.firsts)))
        while len(kept) < draws:
            with np.errstate(invalid="ignore"):
                drawn, log_dets = draw_forward([self[PARAMETERS], self[OF_TIES]], _TRIES, rng)
            if np.exp(log_dets).mean() < _LEAST_KEPT:
                raise InputError(
                    "So many covariances are fixed or held equal that hardly any draw from the "
                    "priors gives a covariance matrix. Hold fewer of them, to draw from the prior."
                )
            kept = np.vstack([kept, drawn[rng.random(_TRIES) < np.exp(log_dets)]])
        return kept[:draws]


def declare_parameters(layout: Unknowns, priors: Priors, dims: Dims) -> Tensor:
    """Add a table's unknowns to the current model, with what it defines. Return the former."""
    table = layout.table
    values = layout.declare(priors, dims)
    parameters = pm.Deterministic(PARAMETERS, values, dims=_dim(PARAMETER, table.unknown_names))
    if found := defined(table, parameters):
        pm.Deterministic(DEFINED, pt.stack([*found.values()]), dims=_dim(DEFINITION, [*found]))
    return parameters


def fix_parameters(table: ParameterTable, values: Array) -> Tensor:
    """Add known values of a table's unknowns to the current model, as data."""
    return pm.Data(PARAMETERS, np.array(values), dims=_dim(PARAMETER, table.unknown_names))


def observe(
    table: ParameterTable, data: Data, parameters: Tensor, dims: Dims, marginalize: bool
) -> Tensor:
    """Add x to the current model, with any z, and return it. Moments leave no z."""
    if isinstance(data, Rows):
        return data.observe(parameters, dims, marginalize)
    return pm.Potential(X, moments.log_likelihood(Matrices.of(table, parameters), data))


def _dim(name: str, labels: list[str]) -> str:
    model = pm.modelcontext(None)
    model.add_coord(model.name_for(name), labels)
    return model.name_for(name)
