"""Where to start climbing the likelihood of an exploratory model, and how far to climb."""

import numpy as np
from scipy import linalg

from loadstone.analytic.em import Climb, accelerated_em, expect
from loadstone.analytic.moments import Moments
from loadstone.analytic.parameters import Parameters
from loadstone.analytic.profile import Profile
from loadstone.analytic.statistics import Statistics
from loadstone.core.arrays import Array

# With missing cells, this many cells' worth of extra starts are tried on the exact likelihood.
_SEARCH_CELLS = 400_000
_MOST_STARTS = 40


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
    return _climb_all(statistics, [start, *extra], floors, tied=True)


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
    return _climb_all(statistics, starts, floor * statistics.variance, tied=False)


def _affordable_starts(statistics: Statistics, q: int) -> int:
    if q == 0:
        return 0
    return min(_MOST_STARTS, _SEARCH_CELLS // (statistics.n_incomplete * len(statistics.mean)))


def _climb_all(
    statistics: Statistics, starts: list[Parameters], floors: Array, tied: bool
) -> list[Climb]:
    """Climb roughly from every start, and then closely from the best."""
    climbs = [accelerated_em(statistics, start, floors, tied, tolerance=1e-8) for start in starts]
    best, *others = sorted(climbs, key=lambda climb: -climb.history[-1])
    return [accelerated_em(statistics, best.parameters, floors, tied), *others]
