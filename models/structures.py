"""Which loadings are free: the PyMC half of each structure, and the one place that chooses it."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pymc as pm
from pymc.distributions.shape_utils import change_dist_size

from loadstone.core import structure as declared
from loadstone.core.arrays import Array
from loadstone.core.names import (
    CORRELATION_COORDINATES,
    FACTOR_CORRELATION,
    FREE_LOADINGS,
    LOADINGS,
    STRUCTURE,
)
from loadstone.core.specification import Specification
from loadstone.models import correlation, matrix_t
from loadstone.models.evaluation import log_densities
from loadstone.models.grouped_t import grouped_t
from loadstone.models.tensors import (
    Dims,
    Hold,
    Tensor,
    double_precision,
    is_random,
    scattered_into,
    shared,
)

_DEGREES_OF_FREEDOM = 4.0


class Structure(Protocol):
    """What the PyMC models need to know of a structure."""

    @property
    def prior_descriptions(self) -> dict[str, str]:
        """Its default priors, for standardised columns, as text."""

    def loadings_prior(self, scale: Array, own: Tensor | None, hold: Hold) -> Tensor:
        """Return the prior of Λ: a user's own, or else the default for columns of this scale."""

    def declare_factors(self, dims: Dims, hold: Hold) -> Tensor | None:
        """Add what it says of the factors to the current model. Return chol(Φ), unless Φ is I."""

    def start(
        self, loadings: Array, factor_correlation: Array | None, rng: np.random.Generator
    ) -> dict[str, Array]:
        """Return the unknowns at which standardised columns have the distribution these give."""

    def coordinates(self) -> dict[str, Array]:
        """Mark, for each entry of each unknown that has no factor axis, the factors it is of."""

    def log_priors(
        self, loadings: Array, factor_correlation: Array, own: Tensor | None
    ) -> dict[str, Array]:
        """Return the prior's log-density at each draw of standardised loadings, and of any Φ."""


@dataclass(frozen=True)
class Exploratory:
    """Every loading is free, and the factors are uncorrelated."""

    n_factors: int

    @property
    def prior_descriptions(self) -> dict[str, str]:
        return {LOADINGS: matrix_t.DESCRIPTION}

    def loadings_prior(self, scale: Array, own: Tensor | None, hold: Hold) -> Tensor:
        return matrix_t.matrix_t(scale, self.n_factors, hold) if own is None else own

    def declare_factors(self, dims: Dims, hold: Hold) -> Tensor | None:
        return None

    def start(
        self, loadings: Array, factor_correlation: Array | None, rng: np.random.Generator
    ) -> dict[str, Array]:
        # Where the gauge leaves Λ free to turn, the chains should not all start facing one way.
        turn = np.linalg.qr(rng.standard_normal((self.n_factors, self.n_factors))).Q
        return {LOADINGS: loadings @ turn}

    def coordinates(self) -> dict[str, Array]:
        return {}

    def log_priors(
        self, loadings: Array, factor_correlation: Array, own: Tensor | None
    ) -> dict[str, Array]:
        with double_precision():
            prior = self.loadings_prior(np.ones(loadings.shape[1]), own, shared)
        return {LOADINGS: log_densities(prior, loadings @ np.linalg.cholesky(factor_correlation))}


@dataclass(frozen=True)
class Confirmatory:
    """Each factor has its own list of columns. No sign is constrained, as that traps chains."""

    listed: declared.Structure

    @property
    def prior_descriptions(self) -> dict[str, str]:
        loadings = "Multivariate t on each factor: each free loading has 4 df and scale 0.5"
        correlations = {FACTOR_CORRELATION: correlation.DESCRIPTION}
        return {LOADINGS: loadings} | (correlations if self.listed.correlated else {})

    def loadings_prior(self, scale: Array, own: Tensor | None, hold: Hold) -> Tensor:
        free = self.listed.free
        if own is None:
            standardized = scattered_into(free, self._free_loadings(hold), hold, LOADINGS)
            return hold(scale[:, None] * free, "loading_scale") * standardized
        if is_random(own) and own.name is None:
            own = change_dist_size(own, free.shape[: 2 - own.owner.op.ndim_supp])
            own.name = "unrestricted"
        # The cells that are held at zero still have unknowns, which follow their prior alone.
        return own * hold(free.astype(own.dtype), "free_loadings")

    def declare_factors(self, dims: Dims, hold: Hold) -> Tensor | None:
        pm.Data(STRUCTURE, self.listed.places, dims=tuple(dims))
        return correlation.declare_correlation(dims, hold) if self.listed.correlated else None

    def start(
        self, loadings: Array, factor_correlation: Array | None, rng: np.random.Generator
    ) -> dict[str, Array]:
        start = {LOADINGS: loadings, FREE_LOADINGS: loadings[self.listed.free]}
        if factor_correlation is not None:
            start[CORRELATION_COORDINATES] = correlation.coordinates_at(factor_correlation)
        return start

    def coordinates(self) -> dict[str, Array]:
        q = len(self.listed.factors)
        return {
            FREE_LOADINGS: np.eye(q)[np.nonzero(self.listed.free)[1]],
            CORRELATION_COORDINATES: correlation.factors_of_coordinates(q),
        }

    def log_priors(
        self, loadings: Array, factor_correlation: Array, own: Tensor | None
    ) -> dict[str, Array]:
        free = self.listed.free
        if own is None:
            with double_precision():
                densities = {
                    LOADINGS: log_densities(self._free_loadings(shared), loadings[:, free])
                }
        else:
            densities = {LOADINGS: log_densities(own, loadings, where=free)}
        if self.listed.correlated:
            densities[FACTOR_CORRELATION] = correlation.log_prior(factor_correlation)
        return densities

    def _free_loadings(self, hold: Hold) -> Tensor:
        freedom = np.full(len(self.listed.factors), _DEGREES_OF_FREEDOM)
        return grouped_t(np.nonzero(self.listed.free)[1], freedom, hold, "free")


def structure_of(specification: Specification) -> Structure:
    """Return the PyMC half of a model's structure."""
    if specification.structure:
        return Confirmatory(specification.structure)
    return Exploratory(specification.n_factors)
