"""Maximum likelihood for PPCA and factor analysis."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from loadstone.analytic.em import Climb, accelerated_em, expect, plain_em
from loadstone.analytic.indices import bic
from loadstone.analytic.moments import Moments
from loadstone.analytic.parameters import Parameters
from loadstone.analytic.profile import Profile
from loadstone.analytic.rotation import rotate
from loadstone.analytic.sample import Sample
from loadstone.checks import (
    Array,
    as_count,
    as_probability,
    as_rows,
    check_choice,
    counted,
    listing,
)
from loadstone.errors import InputError

NOISE_FLOOR = 0.005

# With missing cells, this many cells' worth of extra starts are tried on the exact likelihood.
_SEARCH_CELLS = 400_000
_MOST_STARTS = 40


@dataclass(frozen=True, eq=False)
class Estimate:
    """A maximum of the likelihood."""

    parameters: Parameters
    """Unrotated, so that ΛᵀΨ⁻¹Λ is diagonal. Factors are sorted by size and have positive sums."""
    log_likelihood: float
    """The total over rows, of the observed cells, in the data's units."""
    converged: bool
    """Whether the search ended at a stationary point."""
    at_floor: tuple[int, ...] = ()
    """The columns whose noise variance is at its floor (Heywood cases)."""
    rivals: tuple["Estimate", ...] = ()
    """The other local optima that the search met, best first."""
    history: tuple[float, ...] = ()
    """The log-likelihood after each step of plain EM, if that was the algorithm."""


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
    return estimate(Sample.of(as_rows(x)), n_factors, "ppca")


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
    sample, floor = Sample.of(as_rows(x)), as_probability(floor, "floor")
    if algorithm == "search":
        return estimate(sample, n_factors, "fa", floor)
    profile = Profile(sample.pairwise, _checked(sample, n_factors, "fa"), floor)
    floors = floor * sample.variance
    climb = plain_em(sample, profile.parameters(np.full(len(floors), 0.5)), floors)
    return replace(_ranked([climb], floors, "fa"), history=tuple(climb.history))


def estimate(
    sample: Sample, n_factors: int, model: str, floor: float = NOISE_FLOOR, search: bool = True
) -> Estimate:
    """Return the best optimum of either model with its rivals or, without `search`, the first."""
    q = _checked(sample, n_factors, model)
    if model == "ppca":
        floors = np.full(len(sample.mean), 1e-10 * sample.variance[sample.variance > 0].min())
        return _ranked(_search_ppca(sample, q, floors, search), floors, model)
    climbs = _search_factor_analysis(sample, q, floor, search)
    return _ranked(climbs, floor * sample.variance, model)


def comparable_optima(best: Estimate) -> list[Estimate]:
    """Return the best optimum, and the rivals with at least a thousandth of its likelihood."""
    least = best.log_likelihood - np.log(1000)
    return [best, *(rival for rival in best.rivals if rival.log_likelihood > least)]


def supported_factors(sample: Sample, n_factors: int, model: str) -> int:
    """Return how many of these factors BIC supports, judged quickly on pairwise covariances."""
    complete = Sample(sample.pairwise)
    n, p = sample.n_rows, len(sample.mean)

    @cache
    def criterion(q: int) -> float:
        return bic(estimate(complete, q, model, search=False).log_likelihood, n, p, q, model)

    q = min(n_factors, most_factors(complete, model)[0])
    while q > 0 and criterion(q - 1) < criterion(q):
        q -= 1
    return q


def most_factors(sample: Sample, model: str) -> tuple[int, str]:
    """Return the largest usable number of factors, and what sets it."""
    p, rank = len(sample.mean), sample.pairwise.rank
    if sample.total:  # Pairwise covariances can lose rank that the rows have.
        rank = min(int(np.count_nonzero(sample.variance)), sample.n_rows - 1)
    identified = sum((p - q) ** 2 >= p + q for q in range(1, p))
    if model == "fa" and identified < rank:
        return identified, f"Factor analysis of {counted(p, 'column')} can identify"
    return max(rank - 1, 0), (
        f"The {counted(sample.n_rows, 'row')} vary in {counted(rank, 'direction')}, and one must "
        "be left for the noise, so they can support"
    )


def _checked(sample: Sample, n_factors: int, model: str) -> int:
    q = as_count(n_factors, "n_factors", least=0)
    if sample.n_rows < 2:
        raise InputError(f"A fit needs at least 2 rows, but there is data in {sample.n_rows}.")
    if empty := np.flatnonzero(sample.counts == 0).tolist():
        raise InputError(f"Empty columns cannot be fitted. Remove column {listing(empty)}.")
    constant = np.flatnonzero(sample.variance == 0).tolist()
    if constant and (model == "fa" or len(constant) == len(sample.mean)):
        raise InputError(f"Constant columns cannot be fitted. Remove column {listing(constant)}.")
    most, reason = most_factors(sample, model)
    if q > most:
        way_out = "Ask for fewer" if most else "Use more data"
        if model == "fa" and q <= most_factors(sample, "ppca")[0]:
            way_out += ', or use model="ppca"'
        raise InputError(
            f"{reason} at most {counted(most, 'factor')}, but {q} "
            f"{'was' if q == 1 else 'were'} asked for. {way_out}."
        )
    return q


def _ppca(moments: Moments, q: int, floor: float) -> Parameters:
    _, singular, right = linalg.svd(moments.root, full_matrices=False, check_finite=False)
    eigenvalues = singular**2 / moments.count
    noise = max(eigenvalues[q:].sum() / (len(moments.mean) - q), floor)
    return Parameters(right[:q].T * np.sqrt((eigenvalues[:q] - noise).clip(0)), noise, moments.mean)


def _search_ppca(sample: Sample, q: int, floors: Array, search: bool) -> list[Climb]:
    start = _ppca(sample.pairwise, q, floors[0])
    if sample.total is None:
        return [Climb(start, [expect(sample, start).log_likelihood], True)]
    rng, sd = np.random.default_rng(0), np.sqrt(sample.variance)[:, None]
    extra = [
        Parameters(sd * rng.standard_normal((len(sd), q)), np.mean(sd**2), sample.mean)
        for _ in range(_affordable_starts(sample, q) // 3 if search else 0)
    ]
    return _climb_all(sample, [start, *extra], floors, tied=True)


def _search_factor_analysis(sample: Sample, q: int, floor: float, search: bool) -> list[Climb]:
    profile = Profile(sample.pairwise, q, floor)
    optima = profile.optima() if search else [profile.climb(profile.first_guess())]
    climbs = [
        Climb(profile.parameters(each.noise), [profile.log_likelihood(each)], each.converged)
        for each in optima
    ]
    if sample.total is None:
        return climbs
    # The pairwise covariances ranked the optima roughly: the more cells are missing, the more so.
    missing = 1 - sample.counts.mean() / sample.n_rows
    margin = 10 + missing * sample.n_rows
    starts = [c.parameters for c in climbs[:12] if c.history[-1] > climbs[0].history[-1] - margin]
    if search and missing > 0.02 and not profile.is_clear(optima[0]):
        extra = profile.random_starts(np.random.default_rng(1), _affordable_starts(sample, q))
        starts += [profile.parameters(noise) for noise in extra]
    return _climb_all(sample, starts, floor * sample.variance, tied=False)


def _affordable_starts(sample: Sample, q: int) -> int:
    return min(_MOST_STARTS, _SEARCH_CELLS // (sample.n_incomplete * len(sample.mean))) if q else 0


def _climb_all(sample: Sample, starts: list[Parameters], floors: Array, tied: bool) -> list[Climb]:
    """Climb roughly from every start, and then closely from the best."""
    climbs = [accelerated_em(sample, start, floors, tied, tolerance=1e-8) for start in starts]
    best, *others = sorted(climbs, key=lambda climb: -climb.history[-1])
    return [accelerated_em(sample, best.parameters, floors, tied), *others]


def _ranked(climbs: list[Climb], floors: Array, model: str) -> Estimate:
    """Return the first climb's estimate, with the distinct others as its rivals."""
    distinct: list[Estimate] = []
    for climb in climbs:
        noise = climb.parameters.noise_variance
        found = Estimate(
            _unrotated(climb.parameters, model),
            climb.history[-1],
            climb.converged,
            at_floor=tuple(np.flatnonzero(noise <= floors * 1.001).tolist()),
        )
        if not any(_same(found, other) for other in distinct):
            distinct.append(found)
    return replace(distinct[0], rivals=tuple(distinct[1:]))


def _same(one: Estimate, other: Estimate) -> bool:
    """Tell whether two searches ended at one optimum, allowing for one that stopped early."""
    a, b = one.parameters, other.parameters
    gap = np.sum(a.loadings**2 - b.loadings**2, axis=1) / _variance(a)
    return abs(one.log_likelihood - other.log_likelihood) < 0.1 and np.abs(gap).max() < 0.1


def _variance(parameters: Parameters) -> Array:
    return np.sum(parameters.loadings**2, axis=1) + parameters.noise_variance


def _unrotated(parameters: Parameters, model: str) -> Parameters:
    scale = np.sqrt(_variance(parameters))[:, None] if model == "fa" else 1
    white = parameters.loadings / np.sqrt(parameters.noise_variance)[:, None]
    loadings = parameters.loadings @ np.linalg.svd(white, full_matrices=False)[2].T
    loadings = loadings @ rotate(loadings / scale, "none").matrix
    return Parameters(loadings, parameters.noise_variance, parameters.intercept)
