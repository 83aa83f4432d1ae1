"""The matrices that turn every draw to one orientation, so that its summaries mean something.

Orthogonal rotations turn each draw toward the rotated mean of all draws (Procrustes). That would
leave an oblique rotation with one fixed Φ, so there each draw is rotated by the criterion itself,
and its factors are then matched to the mean's in order and sign.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from loadstone.analytic import rotation
from loadstone.core.arrays import Array
from loadstone.core.settings import Orientation


def rotation_matrices(
    stack: Array,
    reference: Array,
    noise_sd: Array,
    orientation: Orientation,
) -> Array:
    """Return the matrix that takes each draw's loadings to the common rotation.

    Parameters
    ----------
    stack : array of shape (draw, p, q)
        Loadings of uncorrelated factors, in the units in which the criterion should see them.
    reference : array of shape (p, q)
        Loadings to align to first, so that the result does not depend on the draws' orientation.
    noise_sd : array of shape (p,)
        In the same units.
    orientation : Orientation
    """
    method = orientation.rotation
    normalize = orientation.normalize
    for _ in range(2):
        turns = rotation.procrustes(stack, reference)
        aligned = stack @ turns
        reference = aligned.mean(axis=0)
    # "Unrotated" means that ΛᵀΨ⁻¹Λ is diagonal.
    axes = np.linalg.svd(reference / noise_sd[:, None], full_matrices=False)[2].T
    rotated = rotation.rotate(
        reference @ axes, method, normalize=normalize, target=orientation.target_matrix
    )
    matrix = axes @ rotated.matrix
    if method not in rotation.OBLIQUE or len(stack) == 1 or len(matrix) == 1:
        return turns @ matrix

    each = rotation.rotate_each(aligned, method, normalize, matrix)
    for own, agreement in zip(each, (aligned @ each).mT @ rotated.loadings, strict=True):
        place, order = linear_sum_assignment(np.abs(agreement.T), maximize=True)
        own[:] = own[:, order] * np.where(agreement[order, place] < 0, -1, 1)
    return turns @ each
