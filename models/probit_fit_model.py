"""The ordinal model that `loadstone.fit` samples, in coordinates that are nearly independent.

z cannot be integrated out, and as it stands it holds the parameters back. So it is sampled as
z = m + Cw, where m and CCᵀ are its mean and covariance given the row's normal scores, under the
Gaussian model at the current parameters. This is only a change of coordinates, which adds
N log det C to the log-density: it would leave the posterior right even if the scores were poor.

That Gaussian model is on a working scale, which divides each ordinal response by about its sd. The
divisor ignores the overall size of the loadings. So when the loadings grow together z shrinks, and
when the thresholds shift together z follows: with many columns, those are the slow directions.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from loadstone.core.arrays import Array
from loadstone.core.categories import Categories
from loadstone.core.names import FACTOR, FEATURE, INTERCEPT, LOADINGS, THRESHOLD, THRESHOLDS, Z
from loadstone.core.specification import Specification
from loadstone.models import fit_model_guards, probit, thresholds
from loadstone.models.fit_model import declare_loadings, new_model, standard_priors
from loadstone.models.gauge import SHIFT, Gauge
from loadstone.models.kernels import probit as probit_kernel
from loadstone.models.normal_scores import NormalScores
from loadstone.models.priors import Priors
from loadstone.models.probit_unknowns import CONTINUOUS_NOISE, declare_noise
from loadstone.models.structures import structure_of
from loadstone.models.tensors import Dims, Tensor, Tensors, double_precision, scattered_into, shared
from loadstone.models.unknowns import with_hyperparameters

_LOG_GAPS = "threshold_log_gaps"
WHITE_Z = "white_z"
KEPT_ROW = "kept_row"


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The sampler's coordinates around one estimate, for a table with standardised numbers."""

    scores: NormalScores
    loadings: Array
    """Those of uncorrelated factors, on the probit scale."""
    noise_variance: Array
    intercept: Array
    n_pinned: int

    @property
    def categories(self) -> Categories:
        """The columns' scales."""
        return self.scores.categories

    @cached_property
    def sd(self) -> Array:
        """The divisor of each column at the estimate."""
        return np.sqrt(1 + self.categories.is_ordinal * np.sum(self.loadings**2, axis=1))

    @cached_property
    def working_noise(self) -> Array:
        """The noise variance of the normal scores at the estimate."""
        return np.asarray(self.noise_variance / self.sd**2 + self.scores.extra_variance)

    @cached_property
    def gauge(self) -> Gauge:
        """The coordinates of the loadings."""
        return Gauge(self.loadings, self.working_noise * self.sd**2, self.intercept, self.n_pinned)

    def start(self, noise: Array, rng: np.random.Generator) -> dict[str, Array]:
        """Return the unknowns beside the loadings: at this noise, and with a random z."""
        rises = np.diff(self.scores.thresholds, prepend=0)
        return {
            SHIFT: np.zeros(len(noise)),
            CONTINUOUS_NOISE: noise[~self.categories.is_ordinal],
            _LOG_GAPS: np.log(rises[np.nonzero(self.categories.has_threshold)[1] > 0]),
            WHITE_Z: rng.standard_normal((self.loadings.shape[1], len(self.scores.values))),
        }

    def divisor(self, loadings: Tensor) -> Tensor:
        """Return what takes each column to the working scale."""
        is_ordinal = self.categories.is_ordinal
        weights = is_ordinal / (self.working_noise * self.sd**2)
        size_at_estimate = shared(1 + weights @ np.sum(self.loadings**2, axis=1), "overall_size")
        squares = shared(1.0 * is_ordinal, "is_ordinal") * pt.sum(loadings**2, axis=1)
        size = 1 + pt.sum(shared(weights, "size_weights") * squares)
        return pt.sqrt(1 + squares * size_at_estimate / size)

    def declare_location(self, loadings: Tensor) -> Tensor:
        """Return each column's mean on the working scale. An ordinal one shifts its thresholds.

        Along each pinned factor it follows the current working loadings, and not the estimate's.
        """
        p, q = self.loadings.shape
        sd = np.sqrt(self.working_noise)
        estimate = self.loadings / self.sd[:, None]
        gauge = Gauge(estimate, self.working_noise, self.intercept, 0)
        shift = fit_model_guards.coordinates(SHIFT, FEATURE)
        along = shared(np.eye(q, p) * (np.arange(p) < self.n_pinned), "pinned_shifts")
        across = shared(1.0 * (np.arange(p) >= self.n_pinned), "other_shifts")

        axes = np.linalg.svd(estimate / sd[:, None], full_matrices=False).U / sd[:, None]
        is_pinned = np.arange(q) < self.n_pinned
        both_pinned = shared(1.0 * np.outer(is_pinned, is_pinned), "pinned_pairs")
        jacobian = both_pinned * (shared(axes.T, "axes") @ loadings)
        jacobian += shared(np.diag(1.0 - is_pinned), "unpinned")
        pm.Potential("location_jacobian", pt.log(abs(pt.linalg.det(jacobian))))
        return gauge.intercept(across * shift) + loadings @ (along @ shift)

    def declare_thresholds(self, location: Tensor, scale: Tensor) -> Tensor:
        """Return the standardised thresholds, which are the working ones times `scale`."""
        has = self.categories.has_threshold
        estimate = self.categories.by_column(self.scores.thresholds, 0)
        densities = np.where(has, np.exp(-(estimate**2) / 2), 0.0)
        weights: Array = densities / densities.sum(axis=1, keepdims=True).clip(1e-300)
        center = shared(np.sum(weights * estimate, axis=1), "threshold_center") - location
        working = center[:, None] + self._declare_gaps(weights)
        pm.Potential("threshold_jacobian", shared(has.sum(axis=1), "n_thresholds") @ pt.log(scale))

        standardized = (working * scale[:, None]).ravel()[
            shared(np.flatnonzero(has), "thresholds_at")
        ]
        return pm.Deterministic(THRESHOLDS, standardized, dims=THRESHOLD)

    def declare_factors(self, working: Tensors) -> Tensor:
        """Return z, transposed, given the Gaussian model of the normal scores."""
        n = len(self.scores.values)
        q = self.loadings.shape[1]
        pm.modelcontext(None).add_coord("row", range(n))
        white = fit_model_guards.coordinates(WHITE_Z, (FACTOR, "row"))
        weighted = working.loadings.T / working.noise_variance
        identity = shared(np.eye(q), "prior_precision")
        triangle = pt.linalg.cholesky(identity + weighted @ working.loadings)
        root = pt.linalg.solve_triangular(triangle, identity, lower=True).T
        gain = root @ (root.T @ weighted)
        mean = gain @ shared(self._filled_scores.T, "scores") - gain @ working.intercept[:, None]
        factors = mean + root @ white
        pm.Potential("z_jacobian", shared(n, "n_rows") * pt.sum(pt.log(pt.diagonal(root))))
        pm.Potential("z_prior", -pt.sum(factors**2) / 2)
        return factors

    def _declare_gaps(self, weights: Array) -> Tensor:
        """Return each column's thresholds, less their weighted mean."""
        is_gap = self.categories.has_threshold & (np.arange(weights.shape[1]) > 0)
        if not is_gap.any():
            return 0
        pm.modelcontext(None).add_coord("gap", range(is_gap.sum()))
        log_gaps = fit_model_guards.coordinates(_LOG_GAPS, "gap")
        pm.Potential("gap_jacobian", pt.sum(log_gaps))
        totals = pt.cumsum(scattered_into(is_gap, pt.exp(log_gaps), shared, "gaps"), axis=1)
        return totals - pt.sum(shared(weights, "gap_weights") * totals, axis=1, keepdims=True)

    @property
    def _filled_scores(self) -> Array:
        """The normal scores, with each missing cell at its prediction from the estimate."""
        loadings = self.loadings / self.sd[:, None]
        deviations = self.scores.values - self.intercept
        seen = ~np.isnan(deviations)
        products = loadings[:, :, None] * loadings[:, None, :]
        precision = np.eye(loadings.shape[1]) + np.tensordot(seen / self.working_noise, products, 1)
        pull = np.nan_to_num(deviations) / self.working_noise @ loadings
        z = np.linalg.solve(precision, pull[..., None])[..., 0]
        return np.where(seen, self.scores.values, self.intercept + z @ loadings.T)


def probit_model(
    specification: Specification, x: Array, priors: Priors, at: Coordinates, kept: np.ndarray
) -> pm.Model:
    """Declare the model of these rows. It records the uncorrelated z of those that are `kept`."""
    categories = at.categories
    p = x.shape[1]
    with double_precision(), new_model(specification, categories.columns) as model:
        model.add_coords({THRESHOLD: categories.threshold_labels, KEPT_ROW: kept})
        priors = with_hyperparameters(standard_priors(priors, specification, p), Dims())
        loadings = declare_loadings(priors[LOADINGS], at.gauge)
        root = structure_of(specification).declare_factors(Dims(), shared)
        loadings = loadings if root is None else loadings @ root
        noise = declare_noise(categories, np.ones(p), Dims(), shared)
        divisor = at.divisor(loadings)
        working_loadings = loadings / divisor[:, None]
        location = at.declare_location(working_loadings)
        is_continuous = shared(1.0 - categories.is_ordinal, "is_continuous")
        intercept = pm.Deterministic(INTERCEPT, is_continuous * location, dims=FEATURE)
        pm.Potential("intercept_prior", pm.logp(priors[INTERCEPT], intercept).sum())

        sd = probit.response_sd(loadings)
        standardized = at.declare_thresholds(location, divisor / sd)
        prior = thresholds.log_prior(standardized, loadings, categories, shared)
        pm.Potential("thresholds_prior", prior)
        working_noise = noise / divisor**2 + shared(at.scores.extra_variance, "extra_variance")
        factors = at.declare_factors(Tensors(working_loadings, working_noise, location))
        pm.Deterministic(Z, factors.T[shared(kept, "kept_rows")], dims=(KEPT_ROW, FACTOR))

        cuts = standardized * sd[shared(categories.column_of_threshold, "threshold_columns")]
        bounds = probit.as_bounds(cuts, categories, shared)
        parameters = Tensors(loadings, noise, intercept)
        likelihood = probit_kernel.log_likelihood(factors, parameters, bounds, x, categories)
        pm.Potential("likelihood", likelihood)
        fit_model_guards.in_place_of_rows()
    return model
