"""The probit model of ordinal columns, at one value of its parameters."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.ordinal.draws import OrdinalDraws
from loadstone.analytic.ordinal.gradient import OrdinalGradient, likelihood_gradient
from loadstone.analytic.ordinal.quadrature import Rule
from loadstone.analytic.parameters import Parameters, rows_for
from loadstone.core.arguments import Seed, as_count, as_floats, with_rows
from loadstone.core.arrays import Array
from loadstone.core.categories import Categories, as_numbers, label_of
from loadstone.core.errors import InputError

type Scales = Sequence[float] | Mapping[Any, Mapping[str, float]]

_SETS = 8


class OrdinalPosterior(NamedTuple):
    """z given each row, and the row's own probability."""

    mean: Array
    """Of shape (N, q)."""
    covariance: Array
    """Of shape (N, q, q)."""
    log_likelihood: Array
    """That of each row's observed cells, with z integrated out."""
    error: Array
    """The standard error of each log-likelihood, from the spread between sets of points."""
    mean_error: Array
    """Likewise, that of each mean."""


class Probit:
    """Gaussian responses, of which an ordinal column shows only the category.

    With x ~ N(μ + Λz, Ψ) given z, a column is in category k if τₖ₋₁ < (x − μ) / sd(x) ≤ τₖ.

    Parameters
    ----------
    responses : Parameters
        The model of x. An ordinal column's units do not matter: give its probit loadings with a
        noise variance of 1, or its standardised loadings with its uniqueness.
    thresholds : array or DataFrame of shape (p, K − 1)
        Each column's τ, rising, and then NaN. A column with none is continuous.
    categories : sequence or dict, optional
        The numbers that stand for the categories, in order: by default 0, 1, and so on. A dict
        gives each column its own, by label, as in ``{"vote": {"nay": 0, "yea": 1}}``. A DataFrame
        then holds the labels, and an array the numbers.
    """

    def __init__(
        self,
        responses: Parameters,
        thresholds: ArrayLike,
        categories: Scales | None = None,
    ) -> None:
        self.responses = responses
        self.thresholds = _checked(with_rows(thresholds, responses.features), responses.n_features)
        known = ~np.isnan(self.thresholds)
        columns = responses.features or range(responses.n_features)
        scales = _categories(categories, columns, known.sum(axis=1).tolist())
        flat = self.thresholds[known][None]
        self._draws = OrdinalDraws.cutting(ParameterDraws.of(responses), flat, scales)

    def __repr__(self) -> str:
        return f"Probit({self.responses!r}, thresholds={self.thresholds!r})"

    def posterior(self, y: ArrayLike, n_points: int = 1024) -> OrdinalPosterior:
        """Return the moments of z given each row, and its likelihood, with their errors.

        They come from importance sampling around each row's mode. `n_points` is rounded up to a
        power of two; more points give a smaller error. NaN marks a missing cell.
        """
        x = self._rows(y)
        q = self.responses.n_factors
        rule = _rule(n_points)
        root = np.linalg.cholesky(self._draws.factor_correlation[0])
        mean, mean_error = np.empty((2, len(x), q))
        products = np.empty((len(x), q, q))
        log_likelihood, error = np.empty((2, len(x)))
        for part in self._draws.parts(x, rule, np.random.default_rng(0)):
            rows, nodes = part.rows, part.nodes
            mean[rows], products[rows] = self._draws.moments(part)
            log_likelihood[rows] = nodes.log_density
            error[rows] = nodes.error
            pulls = (nodes.z[0] @ root.T - mean[rows, None]) * nodes.weights[0, ..., None]
            by_set = pulls.reshape(-1, *rule, q).sum(axis=2)
            mean_error[rows] = by_set.std(axis=1, ddof=1) * np.sqrt(rule.n_sets)
        covariance = products - mean[:, :, None] * mean[:, None, :]
        return OrdinalPosterior(mean, covariance, log_likelihood, error, mean_error)

    def gradient(self, y: ArrayLike, n_points: int = 1024) -> OrdinalGradient:
        """Return the gradient of the rows' total log-likelihood, from the same integrals."""
        rng = np.random.default_rng(0)
        gradient = likelihood_gradient(self._draws, self._rows(y), _rule(n_points), rng)
        return OrdinalGradient(*(each[0] for each in gradient))

    def simulate(self, n_rows: int, *, seed: Seed = None) -> Array:
        """Draw rows from the model."""
        rng = np.random.default_rng(seed)
        return next(self._draws.simulations(as_count(n_rows, "n_rows"), rng))

    def _rows(self, y: ArrayLike) -> Array:
        return rows_for(self.responses, as_numbers(y, self._draws.categories.as_listing()))


def _rule(n_points: int) -> Rule:
    in_each = as_count(n_points, "n_points", least=_SETS) / _SETS
    return Rule(_SETS, 2 ** int(np.ceil(np.log2(in_each))))


def _checked(thresholds: ArrayLike, p: int) -> Array:
    array = as_floats(thresholds, "thresholds").copy()
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim != 2 or len(array) != p:
        raise InputError(f"thresholds must have {p} rows, but has shape {array.shape}.")
    known = ~np.isnan(array)
    out_of_order = known[:, 1:] & ~(np.diff(array, axis=1) > 0)
    if out_of_order.any() or np.isinf(array).any() or not known.any():
        raise InputError(
            "Each column's thresholds must be finite and rise, with NaN only at the end."
        )
    return array


def _categories(
    given: Scales | None, columns: Sequence[Hashable], n_thresholds: list[int]
) -> Categories:
    if isinstance(given, Mapping):
        categories = Categories.from_listing({str(k): v for k, v in given.items()}, columns)
    else:
        values = range(max(n_thresholds) + 1) if given is None else list(given)
        scales = [
            {label_of(float(v)): float(v) for v in values[: n + 1] if n} for n in n_thresholds
        ]
        categories = Categories(tuple(columns), tuple(scales))
    for name, scale, count in zip(columns, categories.scales, n_thresholds, strict=True):
        if len(scale) != (count + 1 if count else 0):
            raise InputError(
                f"Column {name!r} has {count} thresholds, but {len(scale)} different categories."
            )
    return categories
