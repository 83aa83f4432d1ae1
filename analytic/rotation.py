"""Rotations of the loadings toward a simple structure, or toward a target.

Every function here takes one matrix of loadings or a stack of them.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from loadstone.core.arguments import as_finite, as_floats, check_choice
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.labels import row_labels, with_rows

METHODS = ("none", "varimax", "quartimax", "promax", "oblimin", "target")
OBLIQUE = ("promax", "oblimin")

type _Criterion = Callable[[Array], tuple[Array, Array]]

_RANDOM_STARTS = 20
_MAX_STEPS = 5000


class Rotation(NamedTuple):
    """Rotated loadings, with ΛΦΛᵀ unchanged."""

    loadings: Array
    """The pattern matrix, of shape (p, q)."""
    factor_correlation: Array
    """Φ, of shape (q, q). The identity after an orthogonal rotation."""
    matrix: Array
    """M, of shape (q, q). The loadings became ΛM, and so z becomes M⁻¹z."""


def rotate(
    loadings: ArrayLike,
    method: str = "varimax",
    *,
    normalize: bool | None = None,
    target: ArrayLike | None = None,
) -> Rotation:
    """Rotate the loadings of uncorrelated factors.

    The criterion is optimised from several fixed starts. Factors are then sorted by their sums of
    squared loadings and signed to have positive sums, unless a target gives order and sign.

    Parameters
    ----------
    loadings : array of shape (p, q)
        Usually standardised.
    method : {"varimax", "quartimax", "promax", "oblimin", "target", "none"}
        Promax has power 4, and oblimin is quartimin. "none" only sorts and signs.
    normalize : bool, optional
        Whether to give each row unit length while rotating (Kaiser). As in R, the default is
        True for varimax and promax, and False for the others.
    target : array of shape (p, q)
        For "target": the loadings to approach by an orthogonal rotation. NaN leaves a cell free.
    """
    check_choice(method, "The rotation", METHODS)
    target = with_rows(target, row_labels(loadings), "The rows of target")
    loadings = as_finite(loadings, "loadings")
    if loadings.ndim != 2:
        raise InputError(f"loadings must be a matrix, but has shape {loadings.shape}.")
    target = checked_target(method, target, loadings.shape)
    q = loadings.shape[1]
    matrix: Array = np.eye(q)
    if target is not None:
        matrix = _toward(loadings, target, normalize)
    elif method != "none" and q > 1:
        matrices, values = _optimise(loadings, method, _starts(q), normalize)
        matrix = matrices[np.argmin(values)]
    if target is None:
        matrix = matrix[:, np.argsort(-np.sum((loadings @ matrix) ** 2, axis=0), kind="stable")]
        matrix = matrix * column_signs(loadings @ matrix)
    correlation = correlation_after(matrix) if method in OBLIQUE else np.eye(q)
    return Rotation(loadings @ matrix, correlation, matrix)


def rotate_each(stack: Array, method: str, normalize: bool | None, near: Array) -> Array:
    """Return the oblique rotation matrix of each of a stack of loadings, searching from `near`."""
    if method == "promax":  # Its search is the varimax that comes first.
        near = procrustes(np.eye(len(near)), near)
    starts = np.broadcast_to(np.linalg.inv(near).T, (len(stack), *near.shape))
    return _optimise(stack, method, starts, normalize, tolerance=1e-5)[0]


def procrustes(loadings: Array, target: Array) -> Array:
    """Return the orthogonal R that brings ΛR closest to the target."""
    return _nearest_orthogonal(loadings.mT @ target)


def correlation_after(matrix: Array) -> Array:
    """Return Φ = (MᵀM)⁻¹, the correlation of the factors whose loadings are ΛM."""
    inverse = np.linalg.inv(matrix)
    return inverse @ inverse.mT


def to_pairs(correlation: Array) -> Array:
    """Return the entries above the diagonal, row by row."""
    return correlation[..., *np.triu_indices(correlation.shape[-1], 1)]


def from_pairs(pairs: Array) -> Array:
    """Return the correlation matrix that has these entries above its diagonal."""
    q = int(np.sqrt(2 * pairs.shape[-1])) + 1
    upper = np.zeros((*pairs.shape[:-1], q, q))
    upper[..., *np.triu_indices(q, 1)] = pairs
    return upper + upper.mT + np.eye(q)


def column_signs(matrix: Array) -> Array:
    """Return the signs that give each column a positive sum."""
    return np.where(matrix.sum(axis=0) < 0, -1.0, 1.0)


def checked_target(method: str, target: ArrayLike | None, shape: tuple[int, ...]) -> Array | None:
    """Return the target, which the method "target" needs and no other method takes."""
    if (method == "target") != (target is not None):
        raise InputError('The rotation "target" and the argument target go together: give both.')
    if target is None:
        return None
    target = as_floats(target, "target")
    if target.shape != shape:
        raise InputError(f"target must have shape {shape}, but has shape {target.shape}.")
    if np.isinf(target).any() or np.isnan(target).all():
        raise InputError("target must hold finite numbers, with NaN in the cells left free.")
    return target


def _starts(q: int) -> Array:
    random = np.random.default_rng(0).standard_normal((_RANDOM_STARTS, q, q))
    return np.concatenate([np.eye(q)[None], _nearest_orthogonal(random)])


def _row_lengths(loadings: Array, normalize: bool | None) -> Array:
    lengths = np.linalg.norm(loadings, axis=-1, keepdims=True)
    # Without Kaiser's weights one common length still keeps the tolerance free of units.
    if not normalize:
        lengths = np.sqrt(np.mean(lengths**2, axis=-2, keepdims=True))
    return np.where(lengths > 1e-12 * lengths.max(), lengths, 1)


def _toward(loadings: Array, target: Array, normalize: bool | None) -> Array:
    lengths = _row_lengths(loadings, normalize)
    loadings = loadings / lengths
    target = target / lengths
    closest = procrustes(loadings, np.nan_to_num(target))
    if not np.isnan(target).any():
        return closest
    starts = np.concatenate([closest[None], _starts(len(closest))])
    matrices, values = _descend(loadings, starts, partial(_distance, target), False, 1e-8)
    matrix: Array = matrices[np.argmin(values.round(10))]
    # A column whose target holds only zeros and free cells has no sign of its own.
    unsigned = ~np.nan_to_num(target).any(axis=0)
    return matrix * np.where(unsigned, column_signs(loadings * lengths @ matrix), 1)


def _optimise(
    loadings: Array, method: str, starts: Array, normalize: bool | None, tolerance: float = 1e-8
) -> tuple[Array, Array]:
    """Return the rotation matrix reached from each start, and its value of the criterion."""
    if normalize is None:
        normalize = method in ("varimax", "promax")
    criterion = {"quartimax": _quartimax, "oblimin": _quartimin}.get(method, _varimax)
    weighted = loadings / _row_lengths(loadings, normalize)
    matrices, values = _descend(weighted, starts, criterion, method == "oblimin", tolerance)
    if method == "promax":
        matrices = matrices @ _promax(loadings @ matrices)
    return matrices, values


def _promax(varimax: Array) -> Array:
    """Regress the loadings' signed fourth powers on them, and give the factors unit variance."""
    matrix: Array = np.linalg.pinv(varimax) @ (varimax * np.abs(varimax) ** 3)
    variances = np.diagonal(correlation_after(matrix), axis1=-2, axis2=-1)
    return np.asarray(matrix * np.sqrt(variances)[..., None, :])


def _varimax(loadings: Array) -> tuple[Array, Array]:
    spread = loadings**2 - np.mean(loadings**2, axis=-2, keepdims=True)
    return -np.sum(spread**2, axis=(-2, -1)) / 4, -loadings * spread


def _quartimax(loadings: Array) -> tuple[Array, Array]:
    squares = loadings**2
    return -np.sum(squares**2, axis=(-2, -1)) / 4, -loadings * squares


def _quartimin(loadings: Array) -> tuple[Array, Array]:
    squares = loadings**2
    others = squares @ (1 - np.eye(loadings.shape[-1]))
    return np.sum(squares * others, axis=(-2, -1)) / 4, loadings * others


def _distance(target: Array, loadings: Array) -> tuple[Array, Array]:
    gap = np.nan_to_num(loadings - target)
    return np.sum(gap**2, axis=(-2, -1)) / 2, gap


def _nearest_orthogonal(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def _descend(
    loadings: Array, starts: Array, criterion: _Criterion, oblique: bool, tolerance: float
) -> tuple[Array, Array]:
    """Minimise a criterion by gradient projection, for a stack of problems at once.

    The unknown T is orthogonal or, if oblique, has columns of unit length. The loadings are ΛT⁻ᵀ.
    """
    p = loadings.shape[-2]
    loadings = np.broadcast_to(loadings, (len(starts), *loadings.shape[-2:]))

    def evaluate(unrotated: Array, axes: Array) -> tuple[Array, Array]:
        matrix = np.linalg.inv(axes).mT if oblique else axes
        value, by_loadings = criterion(unrotated @ matrix)
        slope = unrotated.mT @ by_loadings / p
        if oblique:
            slope = -matrix @ slope.mT @ matrix
            return value / p, slope - axes * np.sum(axes * slope, axis=-2, keepdims=True)
        return value / p, (slope - axes @ slope.mT @ axes) / 2

    axes = starts.copy()
    step = np.ones(len(starts))
    value, slope = evaluate(loadings, axes)
    for _ in range(_MAX_STEPS):
        size = np.linalg.norm(slope, axis=(-2, -1))
        # Rounding ends the search too: it makes every step fail, however short.
        live = np.flatnonzero((size > tolerance) & (step > 1e-6))
        if live.size == 0:
            break
        trial: Array = axes[live] - step[live, None, None] * slope[live]
        if oblique:
            trial /= np.linalg.norm(trial, axis=-2, keepdims=True)
        else:
            trial = _nearest_orthogonal(trial)
        new_value, new_slope = evaluate(loadings[live], trial)
        better = value[live] - new_value > 0.25 * step[live] * size[live] ** 2
        moved = live[better]
        axes[moved] = trial[better]
        value[moved] = new_value[better]
        slope[moved] = new_slope[better]
        step[live] *= np.where(better, 1.5, 0.5)
    return np.linalg.inv(axes).mT, value
