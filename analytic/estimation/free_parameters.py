"""A model's free parameters as one vector, for optimisers and for the information matrix."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from loadstone.analytic.estimation import correlations
from loadstone.analytic.estimation.families import Family
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.gaussian.gradient import Gradient
from loadstone.analytic.patterns import Mask
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core.arrays import Array


@dataclass(frozen=True, eq=False)
class FreeParameters:
    """The vector holds the free loadings, Φ's coordinates, log Ψ and μ, of standardised columns."""

    free: Mask
    correlated: bool
    family: Family
    statistics: Statistics

    @cached_property
    def scale(self) -> Array:
        """What divides each column."""
        return self.family.scale(self.statistics.variance)

    @cached_property
    def parts(self) -> tuple[slice, slice, slice, slice]:
        """Where the loadings, the correlations, the noise and the intercept lie in the vector."""
        p, q = self.free.shape
        sizes = (
            int(self.free.sum()),
            self.correlated * q * (q - 1) // 2,
            self.family.n_noise_variances(p),
        )
        a, b, c = accumulate(sizes)
        return slice(0, a), slice(a, b), slice(b, c), slice(c, c + p)

    @property
    def size(self) -> int:
        """The vector's length."""
        return int(self.parts[-1].stop)

    def vectors(self, draws: ParameterDraws) -> Array:
        """Return a vector for each set of parameters."""
        noise = self.family.pooled(draws.noise_variance / self.scale**2)
        pairs = correlations.coordinates_of(draws.factor_correlation)
        return np.hstack(
            [
                (draws.loadings / self.scale[:, None])[:, self.free],
                pairs if self.correlated else pairs[:, :0],
                np.log(noise / self.family.pooled(np.ones_like(self.scale))),
                (draws.intercept - self.statistics.mean) / self.scale,
            ]
        )

    def draws(self, vectors: Array) -> ParameterDraws:
        """Undo `vectors`."""
        cells, pairs, log_noise, shift = (vectors[:, part] for part in self.parts)
        q = self.free.shape[1]
        loadings = np.zeros((len(vectors), *self.free.shape))
        loadings[:, self.free] = cells
        root: Array = np.broadcast_to(np.eye(q), (len(vectors), q, q))
        if self.correlated:
            root = correlations.root_at(pairs, q)
        return ParameterDraws(
            loadings * self.scale[:, None],
            np.exp(log_noise) * self.scale**2,
            self.statistics.mean + shift * self.scale,
            root @ root.mT,
        )

    def slopes(self, draws: ParameterDraws, gradient: Gradient) -> Array:
        """Return a gradient at each set of parameters, in the vector's terms."""
        root = np.linalg.cholesky(draws.factor_correlation)
        by_pairs: Array = np.zeros((len(draws), 0))
        if self.correlated:
            pairs = correlations.coordinates_of(draws.factor_correlation)
            by_pairs = correlations.likelihood_gradient_at(pairs, draws.loadings, gradient.loadings)
        return np.hstack(
            [
                (gradient.loadings @ root.mT * self.scale[:, None])[:, self.free],
                by_pairs,
                self.family.pooled(gradient.log_noise_variance),
                gradient.intercept * self.scale,
            ]
        )
