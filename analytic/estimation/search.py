"""Where to start climbing the likelihood of an exploratory model, and how far to climb."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from loadstone.analytic.estimation.em import Climb, accelerated_em, best_first, expect
from loadstone.analytic.estimation.profile import Profile
from loadstone.analytic.parameters import Parameters, implied_variance
from loadstone.analytic.sufficient.moments import Moments
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core.arrays import Array

# With missing cells, this many cells' worth of extra starts are tried on the exact likelihood.
_SEARCH_CELLS = 400_000
_MOST_STARTS = 40
# Past this many cells in incomplete rows, only the most promising starts are followed to the end.
_SMALL_TABLE = 10_000
_LEAST_FOLLOWED = 3
# Tolerances, in log-likelihood for each cell.
_BRIEFLY = 1e-4
_FOR_COMPARING = 1e-6
_ROUGHLY = 1e-8
_CLOSELY = 1e-12


def _tipping_bishop(moments: Moments, q: int, floor: float) -> Parameters:
    _, singular, right = linalg.svd(moments.root, full_matrices=False, check_finite=False)
    eigenvalues = singular**2 / moments.count
    noise = max(eigenvalues[q:].sum() / (len(moments.mean) - q), floor)
    return Parameters(right[:q].T * np.sqrt((eigenvalues[:q] - noise).clip(0)), noise, moments.mean)


def with_common_noise(statistics: Statistics, q: int, floors: Array, thorough: bool) -> list[Climb]:
    """Return maxima of PPCA's likelihood, the best first. Complete rows have a closed form."""
    start = _tipping_bishop(statistics.pairwise, q, floors[0])
    if statistics.total is None:
        return [Climb(start, [expect(statistics, start).log_likelihood], True)]
    rng = np.random.default_rng(0)
    sd = np.sqrt(statistics.variance)[:, None]
    extra = [
        Parameters(sd * rng.standard_normal((len(sd), q)), np.mean(sd**2), statistics.mean)
        for _ in range(_affordable_starts(statistics, q) // 3 if thorough else 0)
    ]
    return _climb_all(statistics, [start, *extra], floors, tied=True, thorough=thorough)


def with_separate_noise(
    statistics: Statistics, q: int, floor: float, thorough: bool
) -> list[Climb]:
    """Return maxima of factor analysis's likelihood, the best first."""
    profile = Profile(statistics.pairwise, q, floor)
    optima = profile.optima() if thorough else [profile.climb(profile.first_guess())]
    climbs = [
        Climb(profile.parameters(each.noise), [profile.log_likelihood(each)], each.converged)
        for each in optima
    ]
    if statistics.total is None:
        return climbs
    # The pairwise covariances ranked the optima roughly: the more cells are missing, the more so.
    missing = 1 - statistics.counts.mean() / statistics.n_rows
    margin = 10 + missing * statistics.n_rows
    starts = [c.parameters for c in climbs[:12] if c.history[-1] > climbs[0].history[-1] - margin]
    if thorough and missing > 0.02 and not profile.is_clear(optima[0]):
        extra = profile.random_starts(np.random.default_rng(1), _affordable_starts(statistics, q))
        starts += [profile.parameters(noise) for noise in extra]
    return _climb_all(
        statistics, starts, floor * statistics.variance, tied=False, thorough=thorough
    )


def _affordable_starts(statistics: Statistics, q: int) -> int:
    if q == 0:
        return 0
    return min(_MOST_STARTS, _SEARCH_CELLS // (statistics.n_incomplete * len(statistics.mean)))


def _climb_all(
    statistics: Statistics, starts: list[Parameters], floors: Array, tied: bool, thorough: bool
) -> list[Climb]:
    """Climb a little from every start, further from the promising, and closely from the best."""

    def climb(start: Parameters, tolerance: float) -> Climb:
        return accelerated_em(statistics, start, floors, tied, tolerance)

    if statistics.complete.count == 0:
        starts = _off_the_saddle(starts, statistics.variance)
    if len(starts) == 1:
        return [climb(starts[0], _CLOSELY if thorough else _FOR_COMPARING)]
    most = max(_affordable_starts(statistics, starts[0].n_factors) // 2, _LEAST_FOLLOWED)
    # Optima of PPCA may share their noise, by which `_distinct` tells them apart.
    if not tied and len(starts) > most and statistics.n_incomplete * len(floors) > _SMALL_TABLE:
        starts = _distinct(best_first([climb(start, _BRIEFLY) for start in starts]))[:most]
    best, *others = best_first([climb(start, _ROUGHLY) for start in starts])
    return [climb(best.parameters, _CLOSELY), *others]


def _distinct(climbs: list[Climb]) -> list[Parameters]:
    """Return where the climbs stand, less those that are bound for an earlier one's optimum."""
    kept: list[Parameters] = []
    for parameters, _, _ in climbs:
        gaps = (np.abs(parameters.noise_variance - each.noise_variance) for each in kept)
        if all(np.max(gap / implied_variance(parameters)) > 0.05 for gap in gaps):
            kept.append(parameters)
    return kept


def _off_the_saddle(starts: list[Parameters], variance: Array) -> list[Parameters]:
    """Disturb the starts' loadings.

    Columns that are never observed together look uncorrelated, so a start may give a factor to one
    set of them alone. The other set's loadings of zero then have no gradient.
    """
    rng = np.random.default_rng(2)
    size = 0.05 * np.sqrt(variance)[:, None]
    return [
        replace(each, loadings=each.loadings + size * rng.standard_normal(each.loadings.shape))
        for each in starts
    ]
