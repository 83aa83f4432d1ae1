"""The draws of Λ and Φ, each with the gradient of the log-posterior, in any family's model."""

from dataclasses import replace

import numpy as np

from loadstone.analytic.estimation import correlations
from loadstone.analytic.estimation.structures import structure_of
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.gaussian.gradient import loadings_prior_gradient
from loadstone.core.arrays import Array
from loadstone.core.names import FACTOR_CORRELATION, LOADINGS
from loadstone.core.specification import Specification
from loadstone.judges.stein import Unknowns


def of_loadings(
    draws: ParameterDraws,
    by_uncorrelated: Array,
    scale: Array,
    specification: Specification,
    labels: list[str],
) -> Unknowns:
    """Return the loadings that the prior is of, with the likelihood's gradient in them.

    `by_uncorrelated` is that gradient in Λ·chol(Φ), and `scale` divides each column.
    """
    scale = scale[:, None]
    if (structure := specification.structure) is None:
        values = draws.uncorrelated_loadings / scale
        return Unknowns(LOADINGS, labels, values, by_uncorrelated * scale)
    gradient = by_uncorrelated @ np.linalg.cholesky(draws.factor_correlation).mT
    free = dict(zip(structure.factors, map(np.sort, structure.members), strict=True))
    return Unknowns(LOADINGS, labels, draws.loadings / scale, gradient * scale, free=free)


def with_default_prior(loadings: Unknowns, specification: Specification) -> Unknowns:
    """Add the gradient of the loadings' default prior."""
    gradient = loadings.gradient.copy()
    for rows, factors in structure_of(specification).blocks(len(loadings.labels)):
        block = np.s_[:, rows[:, None], factors]
        gradient[block] += loadings_prior_gradient(loadings.values[block])
    return replace(loadings, gradient=gradient)


def with_own_prior(unknowns: Unknowns, prior: object) -> Unknowns | None:
    """Add the gradient of a user's prior, in its unbounded coordinates; or return None."""
    if prior is None:
        return None
    from loadstone.models.priors.densities import add_prior_gradient  # Default priors need no PyMC.

    some_fixed = unknowns.free is not None
    unbounded = add_prior_gradient(prior, unknowns.values, unknowns.gradient, some_fixed)
    if unbounded is None:
        return None
    values, gradient = unbounded
    if unknowns.free is not None:  # A zero may lie outside the prior's bounds.
        free = np.transpose([np.isin(range(values.shape[1]), r) for r in unknowns.free.values()])
        values, gradient = np.where(free, values, 0), np.where(free, gradient, 0)
    return replace(unknowns, values=values, gradient=gradient)


def of_correlations(
    draws: ParameterDraws, by_uncorrelated: Array, specification: Specification
) -> Unknowns:
    """Return the coordinates of Φ, with the gradient of the log-posterior in them."""
    factors = specification.factors
    q = len(factors)
    values = correlations.coordinates_of(draws.factor_correlation)
    gradient = correlations.likelihood_gradient_at(values, draws.loadings, by_uncorrelated)
    gradient += correlations.prior_gradient_at(values, q)
    pairs = zip(*np.tril_indices(q, -1), strict=True)
    labels = [f"'{factors[k]}' with '{factors[j]}'" for j, k in pairs]
    return Unknowns(FACTOR_CORRELATION, labels, values, gradient, whole="all pairs")
