"""Which loadings are free: the PyMC half of each structure, and the one place that chooses it."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pymc as pm

from loadstone.core.arrays import Array
from loadstone.core.names import (
    CORRELATION_COORDINATES,
    FACTOR_CORRELATION,
    FREE_LOADINGS,
    LOADINGS,
    STRUCTURE,
)
from loadstone.core.specification import Specification
from loadstone.core.structure import Structure
from loadstone.core.symmetry import factors_of_entries
from loadstone.models.priors import correlation
from loadstone.models.priors.densities import log_densities
from loadstone.models.priors.multivariate_t import DEGREES_OF_FREEDOM, grouped_t, matrix_t
from loadstone.models.priors.own import with_shape
from loadstone.models.tensors import Dims, Tensor, double_precision, is_random, scattered_into


class StructurePrior(Protocol):
    """What the PyMC models need to know of a structure."""

    def describe_priors(self) -> dict[str, str]:
        """Write its default priors, for standardised columns, as text."""

    def loadings_prior(self, scale: Array, own: Tensor | None) -> Tensor:
        """Return the prior of Λ: a user's own, or else the default for columns of this scale."""

    def declare_factors(self, dims: Dims) -> Tensor | None:
        """Add what it says of the factors to the current model. Return chol(Φ), unless Φ is I."""

    def unknowns_at(
        self, standardized_loadings: Array, factor_correlation: Array | None
    ) -> dict[str, Array]:
        """Return the values of the unknowns that it puts behind Λ and Φ."""

    def factors_of_entries(self) -> dict[str, Array]:
        """Return, for each of those unknowns, which factors each entry belongs to."""

    def log_priors(
        self, loadings: Array, factor_correlation: Array, own: Tensor | None
    ) -> dict[str, Array]:
        """Return the prior's log-density at each draw of standardised loadings, and of any Φ."""


@dataclass(frozen=True)
class Exploratory:
    """Every loading is free, and the factors are uncorrelated."""

    n_factors: int

    def describe_priors(self) -> dict[str, str]:
        return {LOADINGS: "Matrix-t, under which each loading is Student-t with 4 df and scale 0.5"}

    def loadings_prior(self, scale: Array, own: Tensor | None) -> Tensor:
        return matrix_t(scale, self.n_factors) if own is None else own

    def declare_factors(self, dims: Dims) -> Tensor | None:
        return None

    def unknowns_at(
        self, standardized_loadings: Array, factor_correlation: Array | None
    ) -> dict[str, Array]:
        return {}

    def factors_of_entries(self) -> dict[str, Array]:
        return {}

    def log_priors(
        self, loadings: Array, factor_correlation: Array, own: Tensor | None
    ) -> dict[str, Array]:
        with double_precision():
            prior = self.loadings_prior(np.ones(loadings.shape[1]), own)
        return {LOADINGS: log_densities(prior, loadings @ np.linalg.cholesky(factor_correlation))}


@dataclass(frozen=True)
class Confirmatory:
    """Each factor has its own list of columns. No sign is constrained, as that traps chains."""

    listed: Structure

    def describe_priors(self) -> dict[str, str]:
        loadings = "Multivariate t on each factor: each free loading has 4 df and scale 0.5"
        correlations = {FACTOR_CORRELATION: correlation.DESCRIPTION}
        return {LOADINGS: loadings} | (correlations if self.listed.correlated else {})

    def loadings_prior(self, scale: Array, own: Tensor | None) -> Tensor:
        free = self.listed.free
        if own is None:
            return scale[:, None] * free * scattered_into(free, self._free_loadings())
        if is_random(own) and own.name is None:
            own = with_shape(own, free.shape)
            own.name = "unrestricted"
        # The cells that are held at zero still have unknowns, which follow their prior alone.
        return own * free.astype(own.dtype)

    def declare_factors(self, dims: Dims) -> Tensor | None:
        pm.Data(STRUCTURE, self.listed.places, dims=tuple(dims))
        return correlation.declare_correlation(dims) if self.listed.correlated else None

    def unknowns_at(
        self, standardized_loadings: Array, factor_correlation: Array | None
    ) -> dict[str, Array]:
        unknowns = {FREE_LOADINGS: standardized_loadings[self.listed.free]}
        if factor_correlation is not None:
            unknowns[CORRELATION_COORDINATES] = correlation.coordinates_at(factor_correlation)
        return unknowns

    def factors_of_entries(self) -> dict[str, Array]:
        return factors_of_entries(self.listed.free)

    def log_priors(
        self, loadings: Array, factor_correlation: Array, own: Tensor | None
    ) -> dict[str, Array]:
        free = self.listed.free
        if own is None:
            with double_precision():
                densities = {LOADINGS: log_densities(self._free_loadings(), loadings[:, free])}
        else:
            densities = {LOADINGS: log_densities(own, loadings, where=free)}
        if self.listed.correlated:
            densities[FACTOR_CORRELATION] = correlation.log_prior(factor_correlation)
        return densities

    def _free_loadings(self) -> Tensor:
        freedom = np.full(len(self.listed.factors), float(DEGREES_OF_FREEDOM))
        prior = grouped_t(np.nonzero(self.listed.free)[1], freedom)
        prior.name = FREE_LOADINGS.removeprefix(f"{LOADINGS}_")
        return prior


def structure_of(specification: Specification) -> StructurePrior:
    """Return the PyMC half of a model's structure."""
    if specification.structure:
        return Confirmatory(specification.structure)
    return Exploratory(specification.n_factors)
