"""Rotations of the loadings toward a simple structure, or toward a target.

Every function here takes one matrix of loadings or a stack of them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from loadstone.core.arguments import as_finite, as_floats, check_choice, row_labels, with_rows
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError

OBLIQUE = ("promax", "oblimin", "geomin", "oblique_target")
METHODS = ("none", "varimax", "quartimax", "target", *OBLIQUE)
TARGETED = ("target", "oblique_target")

# Takes the loadings and a target, which most ignore. Returns its value and its gradient.
type _Criterion = Callable[[Array, Array], tuple[Array, Array]]

_RANDOM_STARTS = 20
_MAX_STEPS = 5000
_GEOMIN_EPSILON = 0.01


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

    The criterion is optimised from several fixed starts. Factors are then sorted by the variance
    that they explain and signed to have positive sums, unless a target gives order and sign.

    Parameters
    ----------
    loadings : array of shape (p, q)
        Usually standardised.
    method : str
        "varimax", "quartimax" or "target", which are orthogonal; "promax" (power 4), "oblimin"
        (quartimin), "geomin" (ε = 0.01) or "oblique_target"; or "none", which sorts and signs.
    normalize : bool, optional
        Whether to give each row unit length while rotating (Kaiser). As in R, the default is
        True for varimax and promax, and False for the others.
    target : array of shape (p, q)
        For either target rotation: the loadings to approach. NaN leaves a cell free.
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
        matrix = _toward(loadings, method, target, normalize)
    elif method != "none" and q > 1:
        matrices, values = _optimise(loadings, method, _starts(q), normalize)
        matrix = matrices[np.argmin(values)]
    if target is None:
        matrix = matrix[:, np.argsort(-variance_explained(loadings, matrix), kind="stable")]
        matrix = matrix * column_signs(loadings @ matrix)
    correlation = correlation_after(matrix) if method in OBLIQUE else np.eye(q)
    return Rotation(loadings @ matrix, correlation, matrix)


def rotate_each(
    stack: Array,
    method: str,
    normalize: bool | None,
    target: Array | None,
    near: Array,
    tolerance: float,
) -> Array:
    """Return the rotation matrix of each of a stack of loadings, searching from `near`."""
    if method == "promax":  # Its search is the varimax that comes first.
        near = procrustes(np.eye(len(near)), near)
    starts = np.broadcast_to(np.linalg.inv(near).T, (len(stack), *near.shape))
    return _optimise(stack, method, starts, normalize, target, tolerance)[0]


def variance_explained(loadings: Array, matrix: Array) -> Array:
    """Return the variance credited to each factor after a rotation: the diagonal of ΦΛᵀΛ."""
    pattern = loadings @ matrix
    return np.asarray(np.sum(pattern * (pattern @ correlation_after(matrix)), axis=-2))


def congruence(one: Array, other: Array) -> Array:
    """Return Tucker's coefficient, the cosine, between each factor of one and each of the other."""
    lengths = np.outer(np.linalg.norm(one, axis=0), np.linalg.norm(other, axis=0))
    return np.asarray(one.T @ other / np.where(lengths > 0, lengths, np.nan))


def procrustes(loadings: Array, target: Array) -> Array:
    """Return the orthogonal R that brings ΛR closest to the target."""
    return _nearest_orthogonal(loadings.mT @ target)


def correlation_after(matrix: Array) -> Array:
    """Return Φ = (MᵀM)⁻¹, the correlation of the factors whose loadings are ΛM."""
    inverse = np.linalg.inv(matrix)
    return inverse @ inverse.mT


def to_pairs[T: np.generic](correlation: NDArray[T]) -> NDArray[T]:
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
    if (method in TARGETED) != (target is not None):
        name = method if method in TARGETED else "target"
        raise InputError(f'The rotation "{name}" and the argument target go together: give both.')
    if target is None:
        return None
    target = as_floats(target, "target")
    if target.shape != shape:
        raise InputError(f"target must have shape {shape}, but has shape {target.shape}.")
    if np.isinf(target).any() or np.isnan(target).all():
        raise InputError("target must hold finite numbers, with NaN in the cells left free.")
    given = np.sum(~np.isnan(target), axis=0)
    if method in OBLIQUE and given.min() < shape[1] - 1:
        raise InputError(
            f"An oblique target must fix at least {shape[1] - 1} cells of each factor, but fixes "
            f"{given.min()} of factor {given.argmin() + 1}."
        )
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


def _toward(loadings: Array, method: str, target: Array, normalize: bool | None) -> Array:
    lengths = _row_lengths(loadings, normalize)
    closest = procrustes(loadings / lengths, np.nan_to_num(target) / lengths)
    if method not in OBLIQUE and not np.isnan(target).any():
        return closest
    starts = np.concatenate([closest[None], _starts(len(closest))])
    matrices, values = _optimise(loadings, method, starts, normalize, target)
    matrix: Array = matrices[np.argmin(values.round(10))]
    # A column whose target holds only zeros and free cells has no sign of its own.
    unsigned = ~np.nan_to_num(target).any(axis=0)
    return matrix * np.where(unsigned, column_signs(loadings @ matrix), 1)


def _optimise(
    loadings: Array,
    method: str,
    starts: Array,
    normalize: bool | None,
    target: Array | None = None,
    tolerance: float = 1e-8,
) -> tuple[Array, Array]:
    """Return the rotation matrix reached from each start, and its value of the criterion."""
    if (
        method in OBLIQUE
        and (
            np.linalg.matrix_rank(loadings, 1e-6 * np.abs(loadings).max()) < starts.shape[-1]
        ).any()
    ):
        raise InputError(
            f"Some factor has no loadings of its own, so {method} cannot find how the factors "
            "correlate. Ask for fewer factors, or for an orthogonal rotation."
        )
    if normalize is None:
        normalize = method in ("varimax", "promax")
    lengths = _row_lengths(loadings, normalize)
    if method == "geomin" and not normalize:  # Its ε is in the loadings' own units.
        lengths = np.ones_like(lengths)
    criterion = _distance if method in TARGETED else _CRITERIA[method]
    aim = np.zeros(()) if target is None else target
    oblique = method in OBLIQUE and method != "promax"
    matrices, values = _descend(
        loadings / lengths, aim / lengths, starts, criterion, oblique, tolerance
    )
    if method == "promax":
        matrices = matrices @ _promax(loadings @ matrices)
    return matrices, values


def _promax(varimax: Array) -> Array:
    """Regress the loadings' signed fourth powers on them, and give the factors unit variance."""
    matrix: Array = np.linalg.pinv(varimax) @ (varimax * np.abs(varimax) ** 3)
    variances = np.diagonal(correlation_after(matrix), axis1=-2, axis2=-1)
    return np.asarray(matrix * np.sqrt(variances)[..., None, :])


def _varimax(loadings: Array, _target: Array) -> tuple[Array, Array]:
    spread = loadings**2 - np.mean(loadings**2, axis=-2, keepdims=True)
    return -np.sum(spread**2, axis=(-2, -1)) / 4, -loadings * spread


def _quartimax(loadings: Array, _target: Array) -> tuple[Array, Array]:
    squares = loadings**2
    return -np.sum(squares**2, axis=(-2, -1)) / 4, -loadings * squares


def _quartimin(loadings: Array, _target: Array) -> tuple[Array, Array]:
    squares = loadings**2
    others = squares @ (1 - np.eye(loadings.shape[-1]))
    return np.sum(squares * others, axis=(-2, -1)) / 4, loadings * others


def _geomin(loadings: Array, _target: Array) -> tuple[Array, Array]:
    squares = loadings**2 + _GEOMIN_EPSILON
    means = np.exp(np.log(squares).mean(axis=-1, keepdims=True))
    return means.sum(axis=(-2, -1)), 2 * loadings * means / (squares * loadings.shape[-1])


def _distance(loadings: Array, target: Array) -> tuple[Array, Array]:
    gap = np.nan_to_num(loadings - target)
    return np.sum(gap**2, axis=(-2, -1)) / 2, gap


_CRITERIA: dict[str, _Criterion] = {
    "varimax": _varimax,
    "promax": _varimax,
    "quartimax": _quartimax,
    "oblimin": _quartimin,
    "geomin": _geomin,
}


def _nearest_orthogonal(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def _descend(
    loadings: Array,
    target: Array,
    starts: Array,
    criterion: _Criterion,
    oblique: bool,
    tolerance: float,
) -> tuple[Array, Array]:
    """Minimise a criterion by gradient projection, for a stack of problems at once.

    The unknown T is orthogonal or, if oblique, has columns of unit length. The loadings are ΛT⁻ᵀ.
    """
    p = loadings.shape[-2]
    loadings = np.broadcast_to(loadings, (len(starts), *loadings.shape[-2:]))
    target = np.broadcast_to(target, loadings.shape)

    def evaluate(which: slice | np.ndarray, axes: Array) -> tuple[Array, Array]:
        unrotated = loadings[which]
        matrix = np.linalg.inv(axes).mT if oblique else axes
        value, by_loadings = criterion(unrotated @ matrix, target[which])
        slope = unrotated.mT @ by_loadings / p
        if oblique:
            slope = -matrix @ slope.mT @ matrix
            return value / p, slope - axes * np.sum(axes * slope, axis=-2, keepdims=True)
        return value / p, (slope - axes @ slope.mT @ axes) / 2

    axes = starts.copy()
    step = np.ones(len(starts))
    value, slope = evaluate(slice(None), axes)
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
        new_value, new_slope = evaluate(live, trial)
        better = value[live] - new_value > 0.25 * step[live] * size[live] ** 2
        moved = live[better]
        axes[moved] = trial[better]
        value[moved] = new_value[better]
        slope[moved] = new_slope[better]
        step[live] *= np.where(better, 1.5, 0.5)
    return np.linalg.inv(axes).mT, value
