"""An explicit z: its declaration, and the coordinates in which it is sampled."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from loadstone.core.arrays import Array
from loadstone.core.names import OBS, Z_MEAN, Z
from loadstone.models.blocks import Block
from loadstone.models.gaussian.conditional import from_deviations
from loadstone.models.tensors import Dims, Point, Tensor, Tensors


def declare_z(root: Tensor | None, z_mean: Tensor | None, dims: Dims) -> Tensor:
    """Add z ~ N(z_mean, Φ) to the current model (equation 3.1). `root` is chol(Φ), or None."""
    by_row = OBS, dims.factor
    mean = 0 if z_mean is None else pm.Deterministic(Z_MEAN, z_mean, dims=by_row)
    if root is None:
        return pm.Normal(Z, mean, 1, dims=by_row)
    return pm.MvNormal(Z, mean, chol=root, dims=by_row)


def uncorrelated_mean(z_mean: Tensor | None, root: Tensor | None) -> Tensor | None:
    """Return the mean of the uncorrelated w in z = Cw, given the mean of z and C = chol(Φ)."""
    return z_mean if z_mean is None or root is None else z_mean @ pt.linalg.inv(root.T)


@dataclass(frozen=True, eq=False)
class Deviations:
    """z, as its distance in sds from its mean given some Gaussian rows (equation 3.7).

    As it is, z would narrow to a funnel wherever a noise variance is small. This only changes
    coordinates: were the formula wrong, NUTS would be slower, but its draws would still be right.
    """

    block: Block
    value: Tensor
    """The value variable of z."""
    rows: Array

    def start(self, point: Point, rng: np.random.Generator) -> dict[Tensor, Array]:
        """Return deviations that are typical of the posterior."""
        shape = self.block.specification.n_factors, len(self.rows)
        return {self.value: rng.standard_normal(shape)}

    def express(self, new: Mapping[Tensor, Tensor]) -> tuple[dict[Tensor, Tensor], Tensor]:
        """Return z under the block's own parameters, and the log-Jacobian."""
        return self.under(self.block.parameters.uncorrelated(self.block.root), new)

    def under(
        self, parameters: Tensors, new: Mapping[Tensor, Tensor]
    ) -> tuple[dict[Tensor, Tensor], Tensor]:
        """Return z under any parameters of uncorrelated factors, and the log-Jacobian."""
        root = self.block.root
        mean = uncorrelated_mean(self.block.get(Z_MEAN), root)
        z, log_jacobian = from_deviations(pt.constant(self.rows), parameters, mean, new[self.value])
        if root is not None:
            z = root @ z
            log_jacobian += z.shape[1] * pt.sum(pt.log(pt.diagonal(root)))
        return {self.value: z.T}, log_jacobian
