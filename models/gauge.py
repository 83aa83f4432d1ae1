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

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from scipy.linalg import lapack

from loadstone.core.arrays import Array
from loadstone.core.names import FACTOR, FEATURE, INTERCEPT, LOADINGS
from loadstone.models.tensors import Tensor, shared

_TRIANGLE = "gauge_triangle"
_SHIFT = "gauge_shift"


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

    def declare_loadings(self, prior: Tensor) -> Tensor:
        """Add Λ = UT to the current model. The unknowns are log Lⱼⱼ, the rest of L, and B."""
        (p, q), k = self.shape, self.n_pinned
        n, below = p * q - k * q + k * (k + 1) // 2, np.tril_indices(k, -1)
        pm.modelcontext(None).add_coord("gauge_cell", range(n))
        unknowns = pm.Flat(_TRIANGLE, dims="gauge_cell")

        def filled(places: NDArray[np.intp], others: Tensor, name: str) -> Tensor:
            """Return the matrix that has the unknowns in their places, and `others` at −1."""
            index = shared(places, name)
            return pt.where(index < 0, others, unknowns[index])

        # T is a tall matrix, which holds the sizes and B, times a square one, which holds L.
        in_tall, in_square = np.full((p, q), -1), np.full((q, q), -1)
        in_square[range(k), range(k)], in_square[below] = range(k), k + np.arange(len(below[0]))
        in_tall[k:] = np.arange(n - (p - k) * q, n).reshape(p - k, q)
        sizes = shared(np.eye(p, k) * self.sizes @ np.eye(k, q), "gauge_sizes")
        cells = filled(in_square, 0, "gauge_square")
        square = pt.where(shared(np.eye(q, dtype=bool), "gauge_diagonal"), pt.exp(cells), cells)
        triangle = filled(in_tall, sizes, "gauge_tall") @ square
        # Sampling logarithms adds one power of each Tⱼⱼ, and sampling B adds p − k.
        powers = shared(np.diag(np.pad(self.powers() + 1 + p - k, (0, q - k))), "gauge_powers")
        loadings = pm.Deterministic(
            LOADINGS, self._times(triangle, LOADINGS), dims=(FEATURE, FACTOR)
        )
        pm.Potential("loadings_prior", pm.logp(prior, loadings).sum())
        pm.Potential("gauge_jacobian", pt.sum(powers * cells))
        return loadings

    def declare_intercept(self, prior: Tensor) -> Tensor:
        """Add μ = μ̂ + Uw. Its posterior covariance is near (ΛΛᵀ + Ψ)/N, which U makes diagonal."""
        shift = self._times(pm.Flat(_SHIFT, dims=FEATURE)[:, None], INTERCEPT)[:, 0]
        center = shared(self.center, "gauge_center")
        intercept = pm.Deterministic(INTERCEPT, center + shift, dims=FEATURE)
        pm.Potential("intercept_prior", pm.logp(prior, intercept).sum())
        return intercept

    def powers(self) -> Array:
        """Return q − j for each pinned row j."""
        return np.arange(self.shape[1] - 1.0, -1, -1)[: self.n_pinned]

    def triangle(self, loadings: Array) -> Array:
        """Return T for that rotation of these loadings which lies in the gauge."""
        triangle, k = self._solve(loadings), self.n_pinned
        triangle = triangle @ np.linalg.qr(triangle[:k].T, mode="complete").Q
        triangle[:, :k] *= np.where(np.diag(triangle)[:k] < 0, -1, 1)
        return np.asarray(triangle)

    def coordinates(self, loadings: Array, intercept: Array) -> dict[str, Array]:
        """Return the values of the unknowns at these parameters."""
        triangle, k = self.triangle(loadings), self.n_pinned
        square = triangle[:k, :k] / self.sizes[:, None]
        triangle[k:, :k] = triangle[k:, :k] @ np.linalg.inv(square)
        parts = np.log(np.diag(square)), square[np.tril_indices(k, -1)], triangle[k:].ravel()
        shift = self._solve((intercept - self.center)[:, None])[:, 0]
        return {_TRIANGLE: np.concatenate(parts), _SHIFT: shift}

    def _times(self, matrix: Tensor, owner: str) -> Tensor:
        sd, y, z = (shared(getattr(self, name), f"{owner}_{name}") for name in ("sd", "y", "z"))
        return sd[:, None] * (matrix - y @ (z @ matrix))

    def _solve(self, matrix: Array) -> Array:
        white = matrix / self.sd[:, None]
        return white - self.z.T @ (self.y.T @ white)
