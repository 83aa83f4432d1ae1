"""Bring draws that a symmetry has folded into a form in which Stein's identity holds.

Aligned draws fill only one slice of a symmetric density, so the plain identity fails for them.
But it holds for some unknowns given the others, on any axes that those others choose. So half of
the rows that have a factor axis turn each draw to a standard orientation, and the other half are
judged there; and then the halves change places. How a draw was turned before cannot matter.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from loadstone.analytic.patterns import Indices, Mask
from loadstone.analytic.rotation import procrustes
from loadstone.core.arrays import Array
from loadstone.core.symmetry import Symmetry, signs_of_entries

_ROUNDS = 3  # of turning some draws toward their mean
_JITTER = 1e-6


@dataclass(frozen=True, eq=False)
class Fold:
    """One set of factors: its symmetry, and the places of the unknowns that follow it."""

    symmetry: Symmetry
    signed: Indices
    """Of shape (row, factor): the unknowns that turn as the loadings do."""
    scales: Indices
    """Of shape (row, factor): those that follow only the factors' order."""
    entries: Indices
    """Those that follow only the factors' signs."""
    factors_of_entries: Array
    """Of shape (entry, factor): 1 where reversing the factor reverses the entry."""

    @property
    def places(self) -> Indices:
        """All the unknowns that follow these factors."""
        return np.concatenate([self.signed, self.scales, self.entries], axis=None)

    def turned(self, values: Array, matrices: Array) -> Array:
        """Return positions or gradients, as (draw, unknown), turned by each draw's matrix."""
        rotated = [j for group in self.symmetry.rotating for j in group]
        orders = np.abs(matrices)
        orders[:, rotated] = np.eye(self.symmetry.n_factors)[rotated]
        result = values.copy()
        result[:, self.signed] = values[:, self.signed] @ matrices
        result[:, self.scales] = values[:, self.scales] @ orders
        result[:, self.entries] *= signs_of_entries(self.factors_of_entries, matrices)
        return result


@dataclass(frozen=True, eq=False)
class _Anchor:
    """Some rows of unknowns, and the values toward which they turn a draw."""

    fold: Fold
    rows: Indices
    target: Array

    def matrices(self, position: Array, rng: np.random.Generator) -> Array:
        """Return the change of the factors that brings each draw nearest to the target."""
        symmetry = self.fold.symmetry
        match = position[:, self.rows].mT @ self.target
        # Chance must settle what the rows leave open, and not the way that a draw was folded.
        match += _JITTER * (np.abs(match).max() + 1) * rng.standard_normal(match.shape)
        is_reversible = np.isin(range(symmetry.n_factors), symmetry.reversible)
        signs = np.where(is_reversible & (match < 0), -1.0, 1.0)
        matrices = signs * np.eye(symmetry.n_factors)
        for group in symmetry.rotating:
            block = np.s_[:, *np.ix_(group, group)]
            matrices[block] = procrustes(np.eye(len(group)), match[block])
        for group in symmetry.exchangeable:
            block = np.s_[:, *np.ix_(group, group)]
            gains = (signs * match)[block]
            orders = [linear_sum_assignment(each, maximize=True)[1] for each in gains]
            matrices[block] = np.eye(len(group))[orders] * signs[block]
        return matrices


@dataclass(frozen=True, eq=False)
class View:
    """A standard orientation, and the unknowns that had no say in it."""

    anchors: Sequence[_Anchor]
    judged: Mask

    def of(self, position: Array, gradient: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return draws and their gradients in this orientation."""
        for anchor in self.anchors:
            matrices = anchor.matrices(position, rng)
            position = anchor.fold.turned(position, matrices)
            gradient = anchor.fold.turned(gradient, matrices)
        return position, gradient


def views_of(
    folds: Sequence[Fold], position: Array, gradient: Array, rng: np.random.Generator
) -> list[View]:
    """Return views that between them judge each unknown once, learned from a few draws."""
    size = position.shape[1]
    if not folds:
        return [View([], np.ones(size, dtype=bool))]
    n_folds = np.bincount(np.concatenate([fold.places for fold in folds]), minlength=size)
    halves = [_anchors(fold, n_folds == 1, position, gradient, rng) for fold in folds]
    first, second = zip(*halves, strict=True)
    in_first = np.isin(np.arange(size), np.concatenate([each.rows for each in first], axis=None))
    return [View(first, ~in_first), View(second, in_first)]


def _anchors(
    fold: Fold, is_own: Mask, position: Array, gradient: Array, rng: np.random.Generator
) -> tuple[_Anchor, _Anchor]:
    """Split the rows that follow no other factors into two halves, which each see every factor."""
    rows, counts = _rows(fold)
    kept = is_own[rows].all(axis=1)
    rows = rows[kept]
    # A mean squared gradient is a precision, so these weights take the units out of a match.
    weights = counts[kept] * np.mean(gradient[:, rows] ** 2, axis=(0, 2))[:, None]
    typical = position[-1, rows]
    for _ in range(_ROUNDS):
        matrices = _Anchor(fold, rows, weights * typical).matrices(position, rng)
        typical = fold.turned(position, matrices)[:, rows].mean(axis=0)
    target = weights * typical
    strength = target * typical
    order = np.lexsort([strength.max(axis=1), strength.argmax(axis=1)])
    even, odd = order[::2], order[1::2]
    return _Anchor(fold, rows[even], target[even]), _Anchor(fold, rows[odd], target[odd])


def _rows(fold: Fold) -> tuple[Indices, Array]:
    """Return the rows that could show a draw's orientation, and which of their cells count."""
    if not fold.symmetry.reversible:
        rows = np.vstack([fold.signed, fold.scales])
        return rows, np.ones(rows.shape)
    of_one_factor = fold.factors_of_entries.sum(axis=1) == 1
    repeated = np.repeat(fold.entries[of_one_factor, None], fold.symmetry.n_factors, axis=1)
    counts = [np.ones(fold.signed.shape), fold.factors_of_entries[of_one_factor]]
    return np.vstack([fold.signed, repeated]), np.vstack(counts)
