"""Principal components, by the singular value decomposition."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from loadstone.analytic.rotation import column_signs
from loadstone.core.arguments import Labels, as_count, as_rows, column_labels, with_columns
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError


@dataclass(frozen=True, eq=False)
class PrincipalComponents:
    """The leading principal components of a table.

    Its scores are right-angle projections. They are not the means of equation 3.7, which have
    unit scale and are shrunk toward zero; `posterior` gives those.
    """

    mean: Array
    """The column means, of shape (p,)."""
    components: Array
    """Orthonormal directions in its columns, of shape (p, q), each with a positive sum."""
    scores: Array
    """The projections of the fitted rows, of shape (N, q)."""
    explained_variance: Array
    """The variance of each column of scores, with divisor N."""
    explained_variance_ratio: Array
    """The same, as a share of the table's total variance."""
    features: Labels = None
    """The columns' names, if they had any. A DataFrame is matched to them."""

    def project(self, x: ArrayLike) -> Array:
        """Return the scores Vᵀ(x − x̄) of complete rows."""
        return (
            _complete(with_columns(x, self.features), len(self.mean)) - self.mean
        ) @ self.components

    def reconstruct(self, x: ArrayLike | None = None) -> Array:
        """Return x̄ + V · scores, the subspace's nearest points to x or to the fitted rows."""
        return self.mean + (self.scores if x is None else self.project(x)) @ self.components.T


def pca(x: ArrayLike, n_components: int) -> PrincipalComponents:
    """Return the first `n_components` columns of V, where the centred table is U D Vᵀ.

    Parameters
    ----------
    x : array of shape (N, p)
        Complete rows. They are centred, and not scaled.
    n_components : int
    """
    features = column_labels(x)
    x = _complete(x)
    q = as_count(n_components, "n_components")
    if q > min(x.shape):
        raise InputError(
            f"A table of shape {x.shape} has at most {min(x.shape)} components, "
            f"but {q} were asked for."
        )
    if (x == x[0]).all():
        raise InputError("PCA needs rows that differ, but every column is constant.")
    mean = x.mean(axis=0)
    left, singular, right = np.linalg.svd(x - mean, full_matrices=False)
    signs = column_signs(right[:q].T)
    variance = singular**2 / len(x)
    return PrincipalComponents(
        mean=mean,
        components=right[:q].T * signs,
        scores=left[:, :q] * singular[:q] * signs,
        explained_variance=variance[:q],
        explained_variance_ratio=variance[:q] / variance.sum(),
        features=features,
    )


def _complete(x: ArrayLike, n_features: int | None = None) -> Array:
    rows = as_rows(x, n_features)
    if np.isnan(rows).any():
        row, column = np.argwhere(np.isnan(rows))[0]
        raise InputError(
            f"PCA needs complete rows, but row {row}, column {column} is missing (counting from "
            "0). fit_ppca accepts missing cells."
        )
    return rows
