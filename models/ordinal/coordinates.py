"""Coordinates in which the unknowns of an ordinal block are nearly independent.

As it stands, z holds the parameters back. So it is sampled as its deviation from what the row's
normal scores say of it, under a Gaussian working model at the current parameters.

That model divides each ordinal response by about its sd, but by a divisor that ignores the overall
size of the loadings. So when the loadings grow together z shrinks, and when the thresholds shift
together z follows: with many columns, those are the slow directions.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray

from loadstone.core.arrays import Array
from loadstone.core.categories import Categories
from loadstone.models.blocks import Mode
from loadstone.models.gaussian.factors import Deviations
from loadstone.models.ordinal.normal_scores import NormalScores
from loadstone.models.ordinal.probit import response_sd
from loadstone.models.rewriting.gauge import Gauge
from loadstone.models.tensors import Point, Tensor, Tensors, scattered_into


@dataclass(frozen=True, eq=False)
class WorkingModel:
    """The Gaussian model of the normal scores, around one mode of the probit model."""

    scores: NormalScores
    mode: Mode
    n_pinned: int

    @cached_property
    def sd(self) -> Array:
        """The divisor of each column at the mode."""
        common = np.sum(self.mode.uncorrelated_loadings**2, axis=1)
        return np.sqrt(1 + self.scores.categories.is_ordinal * common)

    @cached_property
    def loadings(self) -> Array:
        """The loadings of the normal scores on uncorrelated factors, at the mode."""
        return self.mode.uncorrelated_loadings / self.sd[:, None]

    @cached_property
    def noise(self) -> Array:
        """The noise variance of the normal scores at the mode."""
        return np.asarray(self.mode.noise_variance / self.sd**2 + self.scores.extra_variance)

    @property
    def gauge(self) -> Gauge:
        """The coordinates of the loadings."""
        loadings = self.mode.uncorrelated_loadings
        return Gauge(loadings, self.noise * self.sd**2, self.mode.intercept, self.n_pinned)

    @property
    def filled_scores(self) -> Array:
        """The normal scores, with each missing cell at its prediction from the mode."""
        loadings = self.loadings
        deviations = self.scores.values - self.mode.intercept
        seen = ~np.isnan(deviations)
        products = loadings[:, :, None] * loadings[:, None, :]
        precision = np.eye(loadings.shape[1]) + np.tensordot(seen / self.noise, products, 1)
        pull = np.nan_to_num(deviations) / self.noise @ loadings
        z = np.linalg.solve(precision, pull[..., None])[..., 0]
        return np.where(seen, self.scores.values, self.mode.intercept + z @ loadings.T)

    def divisor(self, loadings: Tensor) -> Tensor:
        """Return what takes each column to the working scale, given the probit loadings."""
        is_ordinal = self.scores.categories.is_ordinal
        weights = is_ordinal / (self.noise * self.sd**2)
        size_at_mode = 1 + weights @ np.sum(self.mode.uncorrelated_loadings**2, axis=1)
        squares = 1.0 * is_ordinal * pt.sum(loadings**2, axis=1)
        return pt.sqrt(1 + squares * size_at_mode / (1 + pt.sum(weights * squares)))

    def location(self, shift: Tensor, loadings: Tensor) -> tuple[Tensor, Tensor]:
        """Return each column's mean on the working scale, and the log-Jacobian.

        Along each pinned factor it follows the current working loadings, and not the mode's.
        """
        p, q = self.loadings.shape
        is_pinned = np.arange(p) < self.n_pinned
        gauge = Gauge(self.loadings, self.noise, self.mode.intercept, 0)
        along = np.eye(q, p) * is_pinned @ shift
        location = gauge.intercept((1.0 - is_pinned) * shift) + loadings @ along

        sd = np.sqrt(self.noise)[:, None]
        axes = np.linalg.svd(self.loadings / sd, full_matrices=False).U / sd
        both_pinned = 1.0 * np.outer(is_pinned[:q], is_pinned[:q])
        jacobian = both_pinned * (axes.T @ loadings) + np.diag(1.0 - is_pinned[:q])
        return location, pt.log(pt.abs(pt.linalg.det(jacobian)))


@dataclass(frozen=True, eq=False)
class WorkingScale:
    """The thresholds, the continuous columns' intercepts and z, all on the working scale.

    PyMC holds each column's thresholds as the first one and the logarithms of the gaps. Here the
    gaps are on the working scale. In the place of the first threshold, and of each intercept,
    stands one entry of the shift from which `WorkingModel.location` follows.
    """

    working: WorkingModel
    thresholds: Tensor
    intercept: Tensor | None
    z: Deviations

    def start(self, point: Point, rng: np.random.Generator) -> dict[Tensor, Array]:
        """Return the thresholds that give each column its observed shares, with a typical z."""
        gaps = np.diff(self.working.scores.thresholds, prepend=0)
        start = {self.thresholds: np.log(np.where(self._is_first, 1, gaps))}
        if self.intercept is not None:
            start[self.intercept] = np.zeros(np.sum(~self._categories.is_ordinal))
        return start | self.z.start(point, rng)

    def express(self, new: Mapping[Tensor, Tensor]) -> tuple[dict[Tensor, Tensor], Tensor]:
        """Return the three value variables, and the log-Jacobian."""
        is_ordinal = self._categories.is_ordinal
        block = self.z.block
        loadings, noise, _ = block.parameters.uncorrelated(block.root)
        divisor = self.working.divisor(loadings)
        working_loadings = loadings / divisor[:, None]
        working_noise = noise / divisor**2 + self.working.scores.extra_variance

        shift = scattered_into(is_ordinal, new[self.thresholds][np.flatnonzero(self._is_first)])
        if self.intercept is not None:
            shift += scattered_into(~is_ordinal, new[self.intercept])
        location, of_location = self.working.location(shift, working_loadings)

        scale = divisor / response_sd(loadings)  # From the working scale to the standardised one.
        values, of_z = self.z.under(Tensors(working_loadings, working_noise, location), new)
        values[self.thresholds] = self._thresholds(new[self.thresholds], location, scale)
        if self.intercept is not None:
            values[self.intercept] = location[np.flatnonzero(~is_ordinal)]
        return values, of_location + of_z + pt.sum(1.0 * is_ordinal * pt.log(scale))

    def _thresholds(self, log_gaps: Tensor, location: Tensor, scale: Tensor) -> Tensor:
        """Place each column's thresholds by their weighted mean, which the gaps hardly affect."""
        has = self._categories.has_threshold
        at_mode = self._categories.by_column(self.working.scores.thresholds, 0)
        densities = np.where(has, np.exp(-(at_mode**2) / 2), 0.0)
        weights = densities / densities.sum(axis=1, keepdims=True).clip(1e-300)
        weight_above = np.cumsum(weights[:, ::-1], axis=1)[:, ::-1]  # A gap lifts those after it.
        gaps = scattered_into(has, pt.exp(pt.where(self._is_first, -np.inf, log_gaps)))
        first = np.sum(weights * at_mode, axis=1) - location - pt.sum(weight_above * gaps, axis=1)
        column = self._categories.column_of_threshold
        return pt.where(self._is_first, (first * scale)[column], log_gaps + pt.log(scale)[column])

    @property
    def _categories(self) -> Categories:
        return self.working.scores.categories

    @property
    def _is_first(self) -> NDArray[np.bool_]:
        return np.asarray(np.nonzero(self._categories.has_threshold)[1] == 0)
