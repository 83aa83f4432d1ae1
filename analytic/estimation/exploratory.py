"""Maximum likelihood for PPCA and factor analysis."""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from loadstone.analytic.estimate import Estimate, columns_at_floor, labelled
from loadstone.analytic.estimation.em import Climb, plain_em
from loadstone.analytic.estimation.families import NOISE_FLOOR, CommonNoise, Family, SeparateNoise
from loadstone.analytic.estimation.profile import Profile
from loadstone.analytic.measures.indices import bic
from loadstone.analytic.parameters import Parameters, implied_variance
from loadstone.analytic.rotation import rotate
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core.arguments import as_count, as_probability, as_rows, check_choice, column_labels
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.wording import counted, listing


def fit_ppca(x: ArrayLike, n_factors: int) -> Estimate:
    """Fit probabilistic PCA by maximum likelihood.

    For complete rows this is the closed form of Tipping and Bishop: σ² is the mean of the p − q
    discarded eigenvalues of the divisor-N covariance, zeros included, and Λ = V (λ − σ²)^½.

    Parameters
    ----------
    x : array of shape (N, p)
        NaN marks a missing cell; the likelihood is then that of the observed cells.
    n_factors : int
    """
    found = estimate(Statistics.of(as_rows(x)), CommonNoise(), n_factors)
    return labelled(found, column_labels(x))


def fit_factor_analysis(
    x: ArrayLike, n_factors: int, *, algorithm: str = "search", floor: float = NOISE_FLOOR
) -> Estimate:
    """Fit factor analysis by maximum likelihood.

    Parameters
    ----------
    x : array of shape (N, p)
        NaN marks a missing cell; the likelihood is then that of the observed cells.
    n_factors : int
    algorithm : {"search", "em"}
        "search" is fast, deterministic, and looks for the best of the local optima. "em" is plain
        EM from one start, which can crawl and can end at a lesser optimum.
    floor : float
        The least noise variance, as a share of the column's variance. R's `factanal` uses 0.005.
    """
    check_choice(algorithm, "algorithm", ("search", "em"))
    statistics = Statistics.of(as_rows(x))
    family = SeparateNoise(as_probability(floor, "floor"))
    if algorithm == "search":
        return labelled(estimate(statistics, family, n_factors), column_labels(x))
    profile = Profile(statistics.pairwise, _checked(statistics, family, n_factors), family.floor)
    start = profile.parameters(np.full(len(statistics.mean), 0.5))
    climb = plain_em(statistics, start, family.floors(statistics.variance))
    found = replace(_ranked_unrotated([climb], statistics, family), history=tuple(climb.history))
    return labelled(found, column_labels(x))


def estimate(
    statistics: Statistics, family: Family, n_factors: int, thorough: bool = True
) -> Estimate:
    """Return the best optimum with its rivals or, if not `thorough`, the first that is found."""
    q = _checked(statistics, family, n_factors)
    return _ranked_unrotated(family.climbs(statistics, q, thorough), statistics, family)


def supported_factors(statistics: Statistics, family: Family, n_factors: int) -> int:
    """Return how many of these factors BIC supports, judged quickly on pairwise covariances."""
    complete = Statistics(statistics.pairwise)
    p = len(statistics.mean)

    @cache
    def criterion(q: int) -> float:
        height = estimate(complete, family, q, thorough=False).log_likelihood
        return bic(height, statistics.n_rows, n_parameters(family, p, q))

    q = min(n_factors, most_factors(complete, family))
    while q > 0 and criterion(q - 1) < criterion(q):
        q -= 1
    return q


def n_parameters(family: Family, p: int, q: int) -> int:
    """Count the free parameters of ΛΛᵀ + Ψ. As in lavaan, the means are not counted."""
    return p * q - q * (q - 1) // 2 + family.n_noise_variances(p)


def most_factors(statistics: Statistics, family: Family) -> int:
    """Return the largest usable number of factors."""
    return min(family.most_identified(len(statistics.mean)), max(_rank(statistics) - 1, 0))


def check_columns(statistics: Statistics, family: Family) -> None:
    """Refuse too few rows, and columns that are empty or that the family needs to vary."""
    if statistics.n_rows < 2:
        raise InputError(f"A fit needs at least 2 rows, but there is data in {statistics.n_rows}.")
    if empty := np.flatnonzero(statistics.counts == 0).tolist():
        raise InputError(f"Empty columns cannot be fitted. Remove column {listing(empty)}.")
    constant = np.flatnonzero(statistics.variance == 0).tolist()
    can_stay = family.keeps_units and statistics.variance.any()
    if constant and not can_stay:
        raise InputError(f"Constant columns cannot be fitted. Remove column {listing(constant)}.")


def _rank(statistics: Statistics) -> int:
    if statistics.total is None:
        return statistics.complete.rank
    # Pairwise covariances can lose rank that the rows have.
    return min(int(np.count_nonzero(statistics.variance)), statistics.n_rows - 1)


def _checked(statistics: Statistics, family: Family, n_factors: int) -> int:
    q = as_count(n_factors, "n_factors", least=0)
    check_columns(statistics, family)
    most = most_factors(statistics, family)
    if q <= most:
        return q
    p = len(statistics.mean)
    rank = _rank(statistics)
    if family.most_identified(p) < rank:
        reason = f"Factor analysis of {counted(p, 'column')} can identify"
    else:
        reason = (
            f"The {counted(statistics.n_rows, 'row')} vary in {counted(rank, 'direction')}, and "
            "one must be left for the noise, so they can support"
        )
    way_out = "Ask for fewer" if most else "Use more data"
    if q < rank:
        way_out += ', or use model="ppca"'
    raise InputError(
        f"{reason} at most {counted(most, 'factor')}, but {q} "
        f"{'was' if q == 1 else 'were'} asked for. {way_out}."
    )


def ranked(climbs: list[Climb], statistics: Statistics, family: Family) -> Estimate:
    """Return the first climb's estimate, with the distinct others as its rivals."""
    floors = family.floors(statistics.variance)
    distinct: list[Estimate] = []
    for parameters, history, converged in climbs:
        found = Estimate(parameters, history[-1], converged, columns_at_floor(parameters, floors))
        if not any(_same(found, other) for other in distinct):
            distinct.append(found)
    return replace(distinct[0], rivals=tuple(distinct[1:]))


def _ranked_unrotated(climbs: list[Climb], statistics: Statistics, family: Family) -> Estimate:
    turned = []
    for climb in climbs:
        scale = family.rotation_scale(implied_variance(climb.parameters), statistics.variance)
        turned.append(climb._replace(parameters=unrotated(climb.parameters, scale)))
    return ranked(turned, statistics, family)


def _same(one: Estimate, other: Estimate) -> bool:
    """Tell whether two searches ended at one optimum, allowing for one that stopped early."""
    squares = one.parameters.loadings**2 - other.parameters.loadings**2
    gap = squares.sum(axis=1) / implied_variance(one.parameters)
    return abs(one.log_likelihood - other.log_likelihood) < 0.1 and np.abs(gap).max() < 0.1


def unrotated(parameters: Parameters, scale: Array) -> Parameters:
    """Turn the factors so that ΛᵀΨ⁻¹Λ is diagonal, and sort them by their size in these units."""
    white = parameters.loadings / np.sqrt(parameters.noise_variance)[:, None]
    loadings = parameters.loadings @ np.linalg.svd(white, full_matrices=False)[2].T
    loadings = loadings @ rotate(loadings / scale[:, None], "none").matrix
    return Parameters(loadings, parameters.noise_variance, parameters.intercept)
