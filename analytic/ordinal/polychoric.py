"""The correlations of the normal responses behind a table's columns, in two steps.

First each column gets its thresholds, or its mean and variance. Then each pair gets the correlation
that makes its own rows most likely: polychoric (tetrachoric, for two yes/no columns), polyserial or
Pearson's. With missing cells that is sound only if they are missing completely at random.
"""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from loadstone.analytic.ordinal.margins import Margins
from loadstone.analytic.ordinal.pairs import Pairs, pairs_of
from loadstone.analytic.patterns import Mask
from loadstone.core import limits
from loadstone.core.arrays import Array
from loadstone.core.categories import Categories
from loadstone.core.wording import counted, listing

LARGEST = 0.999
_NEARLY_ONE = 0.99
_RARE = 5
_SHOWN = 4

_MOST_STEPS = 60
_LONGEST_STEP = 0.7
_TOLERANCE = 1e-7


@dataclass(frozen=True, eq=False)
class Correlations:
    """The margins and the correlations of a table's responses."""

    margins: Margins
    matrix: Array
    """No correlation is beyond ±0.999. The matrix need not be positive definite."""
    is_known: Mask
    """Whether both columns of a pair vary in the rows that have both. If not, the matrix has 0."""
    is_smoothed: Mask
    """Whether a pair's table was given half a row, to keep its correlation from ±1."""

    @property
    def covariance(self) -> Array:
        """The responses' covariance, with divisor N. An ordinal column's variance is 1."""
        return self.matrix * np.outer(self.margins.scale, self.margins.scale)

    def doubts(self) -> list[str]:
        """Return a sentence for each thing that weakens the correlations, naming the columns."""
        about_pairs = [
            (
                ~self.is_known,
                "No rows show how the columns vary together in {}, so the correlation is unknown. "
                "Leave out a column of each pair, or add rows that have both.",
            ),
            (
                np.abs(self.matrix) > _NEARLY_ONE,
                "The correlation is nearly 1 or −1 in {}. Keep one column of each such pair.",
            ),
            (
                self.is_smoothed & (np.abs(self.matrix) <= _NEARLY_ONE),
                "Empty cells would put the correlation at 1 or −1 in {}. They were given half a "
                "row, so it is rough there, and tends to be too small.",
            ),
        ]
        sentences = [
            text.format(self._pairs(marked))
            for marked, text in about_pairs
            if np.triu(marked, 1).any()
        ]
        return [*sentences, *self._rare_categories(), *self._not_positive_definite()]

    def _pairs(self, marked: Mask) -> str:
        columns = self.margins.categories.columns
        pairs = np.argwhere(np.triu(marked, 1))
        shown = [f"{listing([columns[i]])} with {listing([columns[j]])}" for i, j in pairs[:_SHOWN]]
        more = ["…"] * (len(pairs) > _SHOWN)
        return f"{counted(len(pairs), 'pair')} ({', '.join(shown + more)})"

    def _rare_categories(self) -> list[str]:
        """Name the columns in which hardly any rows differ from the rest.

        A rare category beside two common ones does no harm: only its own threshold is rough.
        """
        categories = self.margins.categories
        counts = self.margins.counts
        is_rare = categories.is_ordinal & (counts.sum(axis=1) - counts.max(axis=1) < _RARE)
        if not is_rare.any():
            return []
        names = listing(list(compress(categories.columns, is_rare)), _SHOWN)
        return [
            f"Fewer than {_RARE} rows differ from the rest in column {names}, too few to show "
            "what it correlates with. Consider leaving it out."
        ]

    def _not_positive_definite(self) -> list[str]:
        values, vectors = np.linalg.eigh(self.matrix)
        if values[0] > 0:
            return []
        blame = vectors**2 @ -values.clip(max=0)
        order = np.argsort(-blame)[:_SHOWN]
        worst = [self.margins.categories.columns[j] for j in order if blame[j] >= blame.max() / 4]
        return [
            "The correlations, each estimated from its own pair, are not positive definite: the "
            f"least eigenvalue is {values[0]:.2g}, owing most to columns {listing(worst)}. Few "
            "rows, rare categories and missing cells all cause this."
        ]


def correlations(x: Array, categories: Categories) -> Correlations:
    """Estimate the correlation of each pair of columns, from the rows that have both."""
    n, p = x.shape
    limits.check_correlations(n, p, int(categories.is_ordinal.sum()), categories.values.shape[1])
    margins = Margins(x, categories)
    is_known = _vary_together(margins)
    matrix = np.zeros((p, p))
    is_smoothed = np.zeros((p, p), dtype=bool)
    for pairs in pairs_of(margins, is_known):
        counts = pairs.smoothed_counts
        matrix[pairs.first, pairs.second] = _most_likely(pairs, counts)
        is_smoothed[pairs.first, pairs.second] = np.any(counts != pairs.counts, axis=1)
    return Correlations(
        margins, matrix + matrix.T + np.eye(p), is_known, is_smoothed | is_smoothed.T
    )


def _vary_together(margins: Margins) -> Mask:
    """Mark the pairs in whose shared rows neither column is constant."""
    seen = margins.seen.astype(float)
    squares = margins.z**2 @ seen.T
    scatter = squares - (margins.z @ seen.T) ** 2 / (seen @ seen.T).clip(1)
    varies = scatter > 1e-10 * squares
    return np.asarray(varies & varies.T)


def _most_likely(pairs: Pairs, counts: Array) -> Array:
    """Climb each pair's likelihood from ρ = 0, by secant steps in atanh ρ.

    The slopes seen so far bracket the maximum, and a step that would leave the bracket halves it.
    """
    angle = np.zeros(len(counts))
    high = np.full_like(angle, np.arctanh(LARGEST))
    low = -high
    last_angle = last_slope = np.full_like(angle, np.nan)
    for _ in range(_MOST_STEPS):
        rho = np.tanh(angle)
        scores = pairs.scores(rho) * (1 - rho**2)[:, None]
        slope = np.vecdot(counts, scores)
        low = np.where(slope > 0, angle, low)
        high = np.where(slope < 0, angle, high)
        with np.errstate(divide="ignore", invalid="ignore"):
            secant = (last_slope - slope) / (angle - last_angle)
            curvature = np.where(secant > 0, secant, np.vecdot(counts, scores**2))
            ahead = angle + (slope / curvature).clip(-_LONGEST_STEP, _LONGEST_STEP)
        last_angle, last_slope = angle, slope
        angle = np.where((low <= ahead) & (ahead <= high), ahead, (low + high) / 2)
        if np.abs(angle - last_angle).max() < _TOLERANCE:
            break
    return np.tanh(angle)
