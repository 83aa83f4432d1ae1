"""Coordinates for Λ and μ in which the posterior is nearly spherical, and has no ridge.

Λ and ΛR fit equally well for every rotation R. Write Λ = UT, where U = Ψ̂^½ V and V is an
orthonormal basis that starts with the left singular vectors of Ψ̂^(−½) Λ̂. Making the first k rows
of T lower triangular, with a positive diagonal, picks one Λ from each set of rotations. Adding
Σⱼ (q − j) log Tⱼⱼ to the log-density, for j = 1…k, restores the volume of the others. So under a
rotation-invariant prior, ΛΛᵀ and Ψ have exactly the posterior that they have with a free Λ.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.linalg import lapack

from loadstone.checks import Array
from loadstone.models.tensors import Tensor, shared
from loadstone.names import FACTOR, FEATURE, INTERCEPT, LOADINGS

_TRIANGLE = "gauge_triangle"
_SHIFT = "gauge_shift"


class Gauge:
    """The coordinates around one point estimate, with the first `n_pinned` rows of T triangular."""

    def __init__(
        self, loadings: Array, noise_variance: Array, intercept: Array, n_pinned: int
    ) -> None:
        p, q = self.shape = loadings.shape
        self.n_pinned, self.center, self.sd = n_pinned, intercept, np.sqrt(noise_variance)
        # V = I − YZ is a product of q Householder reflections, so no p × p matrix is needed.
        leading = np.linalg.svd(loadings / self.sd[:, None], full_matrices=False)[0]
        packed, factor = lapack.dgeqrt(q, leading)[:2] if q else (leading, np.zeros((0, 0)))
        self.y = np.tril(packed, -1) + np.eye(p, q)
        self.z = factor @ self.y.T
        row, column = np.indices((p, q))
        diagonal, free = (row == column) & (row < n_pinned), (column < row) | (row >= n_pinned)
        self.cells = np.append(np.flatnonzero(diagonal), np.flatnonzero(free))

    def declare_loadings(self, prior: Tensor) -> Tensor:
        """Add Λ = UT to the current model. The unknowns are log Tⱼⱼ, then T's other cells."""
        model = pm.modelcontext(None)
        model.add_coord("gauge_cell", range(len(self.cells)))
        unknowns = pm.Flat(_TRIANGLE, dims="gauge_cell")
        powers = shared(self.powers(), "gauge_powers")
        log_diagonal, others = unknowns[: powers.shape[0]], unknowns[powers.shape[0] :]
        p, q = model.dim_lengths[FEATURE], model.dim_lengths[FACTOR]
        entries = pt.concatenate([pt.exp(log_diagonal), others])
        triangle = pt.zeros(p * q)[shared(self.cells, "gauge_cells")].set(entries).reshape((p, q))
        loadings = pm.Deterministic(LOADINGS, self._times(triangle, LOADINGS), dims=(FEATURE, FACTOR))
        pm.Potential("loadings_prior", pm.logp(prior, loadings).sum())
        # One more power of each Tⱼⱼ accounts for sampling its logarithm.
        pm.Potential("gauge_jacobian", pt.sum((powers + 1) * log_diagonal))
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
        return self.shape[1] - np.arange(1.0, self.n_pinned + 1)

    def triangle(self, loadings: Array) -> Array:
        """Return T for that rotation of these loadings which lies in the gauge."""
        triangle, k = self._solve(loadings), self.n_pinned
        triangle = triangle @ np.linalg.qr(triangle[:k].T, mode="complete").Q
        triangle[:, :k] *= np.where(np.diag(triangle)[:k] < 0, -1, 1)
        return triangle

    def coordinates(self, loadings: Array, intercept: Array) -> dict[str, Array]:
        """Return the values of the unknowns at these parameters."""
        entries = self.triangle(loadings).ravel()[self.cells]
        entries[: self.n_pinned] = np.log(entries[: self.n_pinned].clip(0.1))
        return {_TRIANGLE: entries, _SHIFT: self._solve((intercept - self.center)[:, None])[:, 0]}

    def _times(self, matrix: Tensor, owner: str) -> Tensor:
        sd, y, z = (shared(getattr(self, name), f"{owner}_{name}") for name in ("sd", "y", "z"))
        return sd[:, None] * (matrix - y @ (z @ matrix))

    def _solve(self, matrix: Array) -> Array:
        white = matrix / self.sd[:, None]
        return white - self.z.T @ (self.y.T @ white)
