"""The matrices that turn every draw to one orientation, so that its summaries mean something.

Orthogonal rotations turn each draw toward the rotated mean of all draws (Procrustes). That would
leave an oblique rotation with one fixed Φ, so there each draw is rotated by the criterion itself,
and its factors are then matched to the mean's in order and sign. Where a prior or an outcome
fixes the rotation, only what it leaves open is matched.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from loadstone.analytic import rotation
from loadstone.analytic.estimation.families import Family
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.core.arrays import Array
from loadstone.core.settings import Orientation
from loadstone.core.symmetry import Symmetry

# How closely a draw must meet its criterion.
_FOR_DRAWS = 1e-5
_FOR_DERIVATIVES = 1e-8
# The share of a factor's length that the mean of its draws keeps.
_IF_CLEAR = 0.9  # When each draw is turned toward the others, if the data show the factor clearly.
_LEAST_KEPT = 0.7  # Of that, when the draws are aligned.


class Alignment(NamedTuple):
    """What aligning does to each draw."""

    matrices: Array
    """M, where the loadings become ΛM."""
    correlations: Array | None
    """Φ afterwards, or None if the factors are then uncorrelated."""


def alignment_of(
    draws: ParameterDraws,
    how: Orientation | Symmetry,
    family: Family,
    variance: Array | None = None,
    *,
    guide: Array | None = None,
    separately: bool = False,
    correlated: bool = False,
) -> Alignment:
    """Align draws to a rotation, or as far as a symmetry allows.

    The `family` says in which units the loadings are compared, given each column's `variance`,
    which is 1 by default. A rotation starts from `guide`, loadings of uncorrelated factors, or else
    from the first draw. With `separately`, each draw meets even an orthogonal criterion by itself,
    as the estimate from another sample would. `correlated` says that Φ is a parameter, and so is
    kept even where it is exactly the identity.
    """
    variance = np.ones(draws.loadings.shape[1]) if variance is None else variance
    unit = family.rotation_scale(draws.implied_variance, variance)
    noise_sd = np.mean(np.sqrt(draws.noise_variance) / unit, axis=0)
    if isinstance(how, Symmetry):
        matrices = symmetric_matrices(draws.loadings / unit[:, :, None], noise_sd, how)
        if not correlated and (draws.factor_correlation == np.eye(how.n_factors)).all():
            return Alignment(matrices, None)
        return Alignment(matrices, matrices.mT @ draws.factor_correlation @ matrices)
    roots = np.linalg.cholesky(draws.factor_correlation)
    stack = draws.loadings @ roots / unit[:, :, None]
    reference = stack[0] if guide is None else guide / unit.mean(axis=0)[:, None]
    own_sd = np.sqrt(draws.noise_variance) / unit if separately else None
    turns = rotation_matrices(stack, reference, noise_sd, how, own_sd)
    oblique = how.rotation in rotation.OBLIQUE
    return Alignment(roots @ turns, rotation.correlation_after(turns) if oblique else None)


def wander(stack: Array) -> bool:
    """Tell whether draws of loadings, (draw, p, q), face in many directions.

    Their mean is then much shorter, along a factor that the data show clearly, than it would be if
    each draw were first turned toward the others.
    """
    reference = stack[0]
    for _ in range(2):
        turned = stack @ rotation.procrustes(stack, reference)
        reference = turned.mean(axis=0)
    axes, lengths, factors = np.linalg.svd(reference, full_matrices=False)
    is_clear = lengths > _IF_CLEAR * np.linalg.norm(turned @ factors.T, axis=1).mean(axis=0)
    kept = np.linalg.norm(axes.T @ stack.mean(axis=0), axis=1)
    return bool(np.any(is_clear & (kept < _LEAST_KEPT * lengths)))


def rotation_matrices(
    stack: Array,
    reference: Array,
    noise_sd: Array,
    orientation: Orientation,
    own_noise_sd: Array | None = None,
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
    own_noise_sd : array of shape (draw, p), optional
        Given if each draw is to be rotated by itself.
    """
    method = orientation.rotation
    normalize = orientation.normalize
    for _ in range(2):
        turns = rotation.procrustes(stack, reference)
        aligned = stack @ turns
        reference = aligned.mean(axis=0)
    axes = _unrotated_axes(reference, noise_sd)
    target = orientation.target_matrix
    rotated = rotation.rotate(reference @ axes, method, normalize=normalize, target=target)
    matrix: Array = axes @ rotated.matrix
    if len(stack) == 1 or len(matrix) == 1:
        return turns @ matrix
    if own_noise_sd is not None and method == "none":
        matrix = _matched(aligned, _unrotated_axes(aligned, own_noise_sd), rotated.loadings)
    elif own_noise_sd is not None or method in rotation.OBLIQUE:
        tolerance = _FOR_DRAWS if own_noise_sd is None else _FOR_DERIVATIVES
        each = rotation.rotate_each(aligned, method, normalize, target, matrix, tolerance)
        matrix = _matched(aligned, each, rotated.loadings)
    if target is None:  # The draws' mean shares of variance may stand in another order.
        shares = rotation.variance_explained(aligned, matrix).mean(axis=0)
        matrix = matrix[..., np.argsort(-shares, kind="stable")]
    return turns @ matrix


def _unrotated_axes(loadings: Array, noise_sd: Array) -> Array:
    """Return the rotation that makes ΛᵀΨ⁻¹Λ diagonal."""
    return np.linalg.svd(loadings / noise_sd[..., None], full_matrices=False)[2].mT


def _matched(stack: Array, matrices: Array, reference: Array) -> Array:
    """Give each rotation the order and the signs of the reference's factors."""
    return matrices @ _matches(stack @ matrices, reference, reversible=True)


def symmetric_matrices(stack: Array, noise_sd: Array, symmetry: Symmetry) -> Array:
    """Return matrices that align the draws as far as a symmetry allows, and no further."""
    matrices = np.tile(np.eye(symmetry.n_factors), (len(stack), 1, 1))
    grouped = {j for group in (*symmetry.rotating, *symmetry.exchangeable) for j in group}
    alone = [(j,) for j in symmetry.reversible if j not in grouped]
    for group in (*symmetry.rotating, *symmetry.exchangeable, *alone):
        own = stack[..., group]
        if group in symmetry.rotating:
            found = rotation_matrices(own, own[0], noise_sd, Orientation())
        else:
            found = _signs_and_order(own, reversible=group[0] in symmetry.reversible)
        matrices[:, *np.ix_(group, group)] = found
    if symmetry.markers:
        marked = np.mean(stack @ matrices, axis=0)[symmetry.markers, range(symmetry.n_factors)]
        matrices[..., [j for j in symmetry.reversible if marked[j] < 0]] *= -1
    return matrices


def _signs_and_order(stack: Array, reversible: bool) -> Array:
    reference = stack[0]
    for _ in range(3):
        matrices = _matches(stack, reference, reversible)
        reference = np.mean(stack @ matrices, axis=0)
    sorting = rotation.rotate(reference, "none").matrix
    return matrices @ (sorting if reversible else np.abs(sorting))


def _matches(stack: Array, reference: Array, reversible: bool) -> Array:
    """Return the signed permutation that brings each draw's factors nearest to the reference's."""
    matrices = np.zeros((len(stack), reference.shape[1], reference.shape[1]))
    for matrix, agreement in zip(matrices, stack.mT @ reference, strict=True):
        signs = np.where(reversible & (agreement < 0), -1, 1)
        cells = linear_sum_assignment(signs * agreement, maximize=True)
        matrix[cells] = signs[cells]
    return matrices
