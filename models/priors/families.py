"""The form of the noise Ψ: the PyMC half of each family, and the one place that chooses it."""

from typing import Protocol

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.names import FEATURE, NOISE_VARIANCE
from loadstone.core.specification import Specification
from loadstone.models.tensors import Tensor


class Family(Protocol):
    """What the PyMC models need to know of a family."""

    noise_name: str
    """The name of the unknown behind Ψ."""
    noise_dims: tuple[str, ...]
    """That unknown's dimensions."""
    noise_prior_description: str

    def scale(self, variance: Array) -> Array:
        """Return the scale that the default priors take for columns of this variance."""

    def noise_prior(self, variance: Array) -> Tensor:
        """Return the unknown's default prior, for columns whose squared scales these are."""

    def noise_variance(self, unknown: Tensor, intercept: Tensor, dim: str) -> Tensor:
        """Return the diagonal of Ψ along the features' dimension, given the unknown."""

    def noise_unknown(self, noise_variance: Array) -> Array:
        """Return the unknown, given the diagonal of Ψ. Refuse a Ψ that is not of this family."""


class SeparateNoise:
    """Factor analysis: Ψ is any positive diagonal matrix."""

    noise_name = NOISE_VARIANCE
    noise_dims: tuple[str, ...] = (FEATURE,)
    noise_prior_description = "InverseGamma(1, 0.1)"

    def scale(self, variance: Array) -> Array:
        return np.sqrt(variance)

    def noise_prior(self, variance: Array) -> Tensor:
        # Its density vanishes toward zero, which keeps a Heywood case proper and samplable.
        return pm.InverseGamma.dist(1, 0.1 * variance)

    def noise_variance(self, unknown: Tensor, intercept: Tensor, dim: str) -> Tensor:
        return unknown

    def noise_unknown(self, noise_variance: Array) -> Array:
        return noise_variance


class CommonNoise:
    """Probabilistic PCA: Ψ = σ²I."""

    noise_name = "common_noise_variance"
    noise_dims: tuple[str, ...] = ()
    noise_prior_description = "LogNormal(−1, 2)"

    def scale(self, variance: Array) -> Array:
        return np.full_like(variance, np.sqrt(variance.mean()))

    def noise_prior(self, variance: Array) -> Tensor:
        # Every cell informs σ², so its prior can span many orders of magnitude.
        return pm.LogNormal.dist(np.log(variance[0]) - 1, 2)

    def noise_variance(self, unknown: Tensor, intercept: Tensor, dim: str) -> Tensor:
        return pm.Deterministic(NOISE_VARIANCE, pt.full_like(intercept, unknown), dims=dim)

    def noise_unknown(self, noise_variance: Array) -> Array:
        if not np.allclose(noise_variance, noise_variance[..., :1], atol=0):
            raise InputError("PPCA has one noise variance, but these differ. Use factor_analysis.")
        return np.asarray(noise_variance[..., 0])


def family_of(specification: Specification) -> Family:
    """Return the PyMC half of a model's family."""
    return CommonNoise() if specification.has_common_noise else SeparateNoise()
