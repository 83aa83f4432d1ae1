"""Coordinates for Λ and μ in which the posterior is nearly spherical, and has no ridge.

Λ and ΛR fit equally well for every rotation R. Write Λ = UT, where U = Ψ̂^½ V and V is an
orthonormal basis that starts with the left singular vectors of Ψ̂^(−½) Λ̂. Making the first k rows
of T lower triangular, with a positive diagonal, picks one Λ from each set of rotations. Adding
Σⱼ (q − j) log Tⱼⱼ to the log-density, for j = 1…k, restores the volume of the others. So under a
rotation-invariant prior, ΛΛᵀ and Ψ have exactly the posterior that they have with a free Λ.

The rows of T below the triangle L are sampled relative to it, as BL. The data fix a factor's
direction apart from its size, so with many columns B and L are nearly independent, where those rows
and L would form a funnel. This adds (p − k) Σⱼ log Tⱼⱼ.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from scipy.linalg import lapack

from loadstone.core.arrays import Array
from loadstone.models.blocks import Mode
from loadstone.models.tensors import Point, Tensor


class Gauge:
    """The coordinates around one point estimate, with the first `n_pinned` rows of T triangular."""

    def __init__(
        self, loadings: Array, noise_variance: Array, intercept: Array, n_pinned: int
    ) -> None:
        p, q = self.shape = loadings.shape
        self.n_pinned = n_pinned
        self.center = intercept
        self.sd = np.sqrt(noise_variance)
        leading, sizes, _ = np.linalg.svd(loadings / self.sd[:, None], full_matrices=False)
        # V = I − YZ is a product of q Householder reflections, so no p × p matrix is needed.
        packed, factor = lapack.dgeqrt(q, leading)[:2] if q else (leading, np.zeros((0, 0)))
        self.y = np.tril(packed, -1) + np.eye(p, q)
        self.z = factor @ self.y.T
        # L is held in units of each factor's size, so that every unknown has an sd near 1/√N.
        self.sizes = sizes[:n_pinned]

    @property
    def n_unknowns(self) -> int:
        """The number of coordinates of Λ: log Lⱼⱼ, the rest of L, and B."""
        p, q = self.shape
        k = self.n_pinned
        return int(p * q - k * q + k * (k + 1) // 2)

    def loadings(self, unknowns: Tensor) -> tuple[Tensor, Tensor]:
        """Return Λ = UT at these coordinates, and what they add to the log-density."""
        p, q = self.shape
        k = self.n_pinned

        def filled(places: NDArray[np.intp], others: Array) -> Tensor:
            """Return the matrix that has the unknowns in their places, and `others` at −1."""
            return pt.where(places < 0, others, unknowns[places])

        # T is a tall matrix, which holds the sizes and B, times a square one, which holds L.
        below = np.tril_indices(k, -1)
        in_square = np.full((q, q), -1)
        in_square[range(k), range(k)] = range(k)
        in_square[below] = k + np.arange(len(below[0]))
        in_tall = np.full((p, q), -1)
        in_tall[k:] = np.arange(self.n_unknowns - (p - k) * q, self.n_unknowns).reshape(p - k, q)

        cells = filled(in_square, np.zeros(()))
        square = pt.where(np.eye(q, dtype=bool), pt.exp(cells), cells)
        triangle = filled(in_tall, np.eye(p, k) * self.sizes @ np.eye(k, q)) @ square
        # Sampling logarithms adds one power of each Tⱼⱼ, and sampling B adds p − k.
        powers = np.diag(np.pad(self.powers() + 1 + p - k, (0, q - k)))
        return self._times(triangle), pt.sum(powers * cells)

    def intercept(self, shift: Tensor) -> Tensor:
        """Return μ = μ̂ + Uw. U makes its posterior covariance, near (ΛΛᵀ + Ψ)/N, diagonal."""
        return self.center + self._times(shift[:, None])[:, 0]

    def powers(self) -> Array:
        """Return q − j for each pinned row j."""
        return np.arange(self.shape[1] - 1.0, -1, -1)[: self.n_pinned]

    def triangle(self, loadings: Array) -> Array:
        """Return T for that rotation of these loadings which lies in the gauge."""
        unturned = self._solve(loadings)
        top = unturned[: self.n_pinned]
        turn = np.linalg.qr(top.T, mode="complete").Q
        turn[:, : self.n_pinned] *= np.where(np.diag(top @ turn) < 0, -1, 1)
        return np.asarray(unturned @ turn)

    def of_loadings(self, loadings: Array) -> Array:
        """Return the coordinates of that rotation of these loadings which lies in the gauge."""
        k = self.n_pinned
        triangle = self.triangle(loadings)
        square = triangle[:k, :k] / self.sizes[:, None]
        triangle[k:, :k] = triangle[k:, :k] @ np.linalg.inv(square)
        parts = np.log(np.diag(square)), square[np.tril_indices(k, -1)], triangle[k:].ravel()
        return np.concatenate(parts)

    def of_intercept(self, intercept: Array) -> Array:
        """Return the coordinates of an intercept."""
        return self._solve((intercept - self.center)[:, None])[:, 0]

    def _times(self, matrix: Tensor) -> Tensor:
        return self.sd[:, None] * (matrix - self.y @ (self.z @ matrix))

    def _solve(self, matrix: Array) -> Array:
        white = matrix / self.sd[:, None]
        return white - self.z.T @ (self.y.T @ white)


class GaugedLoadings(NamedTuple):
    """A block's loadings, in a gauge's coordinates."""

    value: Tensor
    gauge: Gauge

    def start(self, point: Point, rng: np.random.Generator) -> dict[Tensor, Array]:
        """Return the coordinates of the point's loadings."""
        return {self.value: self.gauge.of_loadings(point[str(self.value.name)])}

    def express(self, new: Mapping[Tensor, Tensor]) -> tuple[dict[Tensor, Tensor], Tensor]:
        """Return the loadings and the log-Jacobian."""
        loadings, log_jacobian = self.gauge.loadings(new[self.value])
        return {self.value: loadings}, log_jacobian


class GaugedIntercept(NamedTuple):
    """A block's intercept, in a gauge's coordinates."""

    value: Tensor
    gauge: Gauge

    def start(self, point: Point, rng: np.random.Generator) -> dict[Tensor, Array]:
        """Return the coordinates of the point's intercept."""
        return {self.value: self.gauge.of_intercept(point[str(self.value.name)])}

    def express(self, new: Mapping[Tensor, Tensor]) -> tuple[dict[Tensor, Tensor], Tensor]:
        """Return the intercept. The change is linear, so its Jacobian is a constant."""
        return {self.value: self.gauge.intercept(new[self.value])}, pt.zeros(())


def pinnable(modes: Sequence[Mode], supported: int) -> int:
    """Count the factors that the data support and that every mode shares.

    The gauge's coordinates are singular where a pinned Tⱼⱼ is zero. A weak factor comes near that,
    and so does a rival mode that lacks the factor.
    """
    best = modes[0]
    gauge = Gauge(best.loadings, best.noise_variance, best.intercept, supported)
    diagonals = np.array([np.diag(gauge.triangle(each.loadings))[:supported] for each in modes])
    return int(np.cumprod((diagonals > diagonals[0] / 4).all(axis=0)).sum())
