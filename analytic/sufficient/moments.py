"""Count, mean and scatter of complete rows: all that a Gaussian likelihood needs of them.

The functions below the class are the matrix arithmetic that works on such moments.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from loadstone.core.arrays import Array, row_blocks

_LARGEST_SWEPT = 12


@dataclass(frozen=True, eq=False)
class Moments:
    """The count, mean and scatter of some rows. Adding two gives those of all their rows.

    The scatter matrix is held as `root`, with rootᵀroot = Σₙ (xₙ − x̄)(xₙ − x̄)ᵀ. It has at most
    min(N, p) rows, so a wide table never needs a p × p matrix.
    """

    count: int
    mean: Array
    root: Array

    @classmethod
    def of(cls, x: Array) -> Self:
        """Summarise complete rows in one pass."""
        count, p = x.shape
        if count == 0:
            return cls(0, np.zeros(p), np.zeros((0, p)))
        # Deviations from a typical row lose no digits to a large offset, and are exactly zero in
        # a constant column.
        typical = np.median(x[:: max(1, count // 50)], axis=0)
        if count <= p:
            offset = (x - typical).mean(axis=0)
            return cls(count, typical + offset, x - typical - offset)
        total = np.zeros(p)
        products = np.zeros((p, p))
        for block in row_blocks(count, p, least=4 * p):
            deviations = x[block] - typical
            total += np.einsum("ni->i", deviations)
            products += gram(deviations)
        return cls(
            count, typical + total / count, root_of(products - np.outer(total, total) / count)
        )

    def __add__(self, other: Self) -> Self:
        if self.count == 0 or other.count == 0:
            return self if self.count else other
        count = self.count + other.count
        gap = other.mean - self.mean
        root = np.vstack([self.root, other.root, gap * np.sqrt(self.count * other.count / count)])
        if len(root) > len(gap):
            root = np.linalg.qr(root, mode="r")
        return type(self)(count, self.mean + gap * (other.count / count), root)

    @property
    def variance(self) -> Array:
        """The variance of each column, with divisor N."""
        return np.sum(self.root**2, axis=0) / self.count

    @property
    def covariance(self) -> Array:
        """The covariance matrix, with divisor N."""
        return self.root.T @ self.root / self.count

    @property
    def rank(self) -> int:
        """The number of directions in which the rows vary, whatever the columns' units."""
        norms = np.linalg.norm(self.root, axis=0)
        unit = self.root / np.where(norms > 0, norms, 1)
        eigenvalues = linalg.eigvalsh(gram(unit.T), check_finite=False)
        return int(np.sum(eigenvalues > 1e-13 * eigenvalues.sum()))

    def scaled(self, center: Array, scale: Array) -> Self:
        """Return the moments of (x − center) / scale."""
        return type(self)(self.count, (self.mean - center) / scale, self.root / scale)


def gram(matrix: Array) -> Array:
    """Return AᵀA.

    NumPy and SciPy each bring a BLAS, and the idle threads of one spin against the other's. The
    search for Ψ needs SciPy's eigensolver, so the large products before it use SciPy's BLAS too.
    """
    if matrix.size == 0:
        return matrix.T @ matrix
    upper: Array = linalg.blas.dsyrk(1, np.asarray(matrix.T, dtype=np.float64))
    return upper + np.triu(upper, 1).T


def root_of(scatter: Array) -> Array:
    """Return a square R with RᵀR = scatter, taking any negative eigenvalue as zero."""
    # On the correlation scale, columns in small units keep their digits beside large ones.
    scale = np.sqrt(np.diag(scatter).clip(0))
    divisor = np.where(scale > 0, scale, 1)
    eigenvalues, vectors = linalg.eigh(scatter / np.outer(divisor, divisor), driver="evd")
    return np.asarray((vectors * np.sqrt(eigenvalues.clip(0))).T * scale)


def with_floor(covariance: Array, least: float) -> Array:
    """Raise the eigenvalues of a symmetric matrix, or of a stack of them, to a floor."""
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors * values.clip(least)[..., None, :] @ vectors.mT)


def correlation_of(covariance: Array) -> Array:
    """Scale a covariance matrix, or a stack of them, to a unit diagonal."""
    sd: Array = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
    return covariance / (sd[..., :, None] * sd[..., None, :])


def correlation_or_zero(covariance: Array) -> Array:
    """Return the correlations, with zeros for a constant column, as a simulation may have."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.nan_to_num(correlation_of(covariance))


def inverses(matrices: Array) -> tuple[Array, Array]:
    """Return the inverses and log-determinants of matrices that are stacked along the last axis.

    LAPACK spends longer on a call than on a small matrix, so those are eliminated all at once.
    """
    size, _, count = matrices.shape
    if size > min(_LARGEST_SWEPT, count):
        stack = np.moveaxis(matrices, -1, 0)
        return np.moveaxis(np.linalg.inv(stack), 0, -1), np.linalg.slogdet(stack)[1]
    swept = matrices.copy()
    log_det = np.zeros(count)
    for k in range(size):
        column = swept[:, k].copy()
        log_det += np.log(column[k])
        swept[:, k] = 0
        swept[k, k] = 1
        row = swept[k] / column[k]
        for i in range(size):
            swept[i] -= column[i] * row
        swept[k] = row
    return swept, log_det
