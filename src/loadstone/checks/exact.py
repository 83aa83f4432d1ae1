"""The checks of a fit in which chance plays no part."""

import numpy as np
import xarray as xr

from loadstone import analytic
from loadstone.analytic import Parameters
from loadstone.analytic.estimation.em import expect
from loadstone.analytic.estimation.families import family_of
from loadstone.analytic.gaussian.gradient import likelihood_gradient
from loadstone.analytic.multivariate import LOG_2PI
from loadstone.analytic.parameters import factor_root
from loadstone.checks.structures import structure_checks
from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.names import CHAIN, DRAW, FACTOR, OBS
from loadstone.core.wording import listing
from loadstone.inference.draws import flat, stack
from loadstone.inference.solution import Solution
from loadstone.judges.verdict import ROUNDING, Check, Verdict, conclude, judge_exactly
from loadstone.tables.table import Table

NO_RECORD = "The fit holds no record of the density that was sampled, so that was not compared."

# How far one step of EM may move an estimate, relative to the noise. The search stops within it.
_STATIONARY = 2e-4
_DENSITY = (
    "the fit's own log-likelihood and standardised values, against the distribution of x (3.6)"
)


def with_recorded_density(solution: Solution) -> xr.Dataset | None:
    """Return the draws that were saved with the log-likelihood that the sampler saw, if any."""
    if (record := solution.sampled_density) is None:
        return None
    draws = solution.draws
    record = record.rename({names.RECORDED_DRAW: DRAW})
    # A user may have cut the draws since.
    kept = {dim: np.intersect1d(record[dim], draws[dim]) for dim in (CHAIN, DRAW)}
    record = record.sel(kept)
    return draws.sel(kept).assign(record.data_vars) if record[names.LOG_LIKELIHOOD].size else None


def check_summaries(solution: Solution) -> Verdict:
    """Check only the standardised values, for a fit that does not record its log-likelihood."""
    return conclude(_DENSITY, [judge_summaries(solution)], (), [NO_RECORD])


def check_density(solution: Solution, draws: xr.Dataset, claimed: Array, where: str) -> Verdict:
    """Compare the log-likelihoods claimed for some draws, and the standardised values, with 3.6."""
    exact = _log_likelihoods(draws, solution.table)
    explained = [judge_log_likelihoods(claimed, exact, solution.table), judge_summaries(solution)]
    return conclude(_DENSITY, explained, (), [f"Compared at {where}."])


def judge_log_likelihoods(claimed: Array, exact: Array, table: Table) -> tuple[Check, str]:
    """Compare the log-likelihoods that a fit was made with, and the formula's."""
    cells = table.statistics.counts.sum()
    check = judge_exactly("log-likelihood", (claimed - exact) / np.abs(exact).clip(cells), ROUNDING)
    return check, (
        f"The fit was made with a log-likelihood of {claimed[check.member]:.10g}, at parameters "
        f"where the formula gives {exact[check.member]:.10g}."
    )


def check_stationary(solution: Solution) -> Verdict:
    """Check that the exact gradient vanishes at a maximum-likelihood estimate."""
    solution = solution.relabelled(None)
    statistics = solution.table.statistics
    specification = solution.settings.specification
    family = family_of(specification)
    structure = structure_checks(specification)
    point = stack(solution.draws)
    gradient = likelihood_gradient(point, statistics)
    by_loadings = structure.loadings(point, gradient.loadings, []).gradient[0]
    noise = solution.parameters.noise_variance
    step = np.sqrt(noise) / statistics.counts
    by_noise = 2 * family.pooled(gradient.log_noise_variance[0]) / family.pooled(statistics.counts)
    # At its floor, a noise variance may be pressed downward.
    floored = family.pooled(noise) <= 1.001 * family.pooled(family.floors(statistics.variance))
    slopes = {
        names.LOADINGS: np.linalg.norm(by_loadings, axis=1) * step,
        names.NOISE_VARIANCE: np.where(floored, by_noise.clip(0), by_noise),
        names.INTERCEPT: gradient.intercept[0] * step,
    }
    explained = []
    for name, slope in slopes.items():
        check = judge_exactly(name, slope, _STATIONARY)
        column = listing([solution.table.columns[check.member]])
        explained.append(
            (check, f"The likelihood still rises along the {name} of column {column}.")
        )
    for slope in structure.correlation_slopes(point, gradient.loadings):
        check = judge_exactly(names.FACTOR_CORRELATION, slope / statistics.n_rows, _STATIONARY)
        explained.append((check, "The likelihood still rises along a correlation of the factors."))
    subject = "the estimate, against the exact gradient of the likelihood"
    return conclude(subject, explained, (), ["A zero gradient shows a local optimum only."])


def _log_likelihoods(draws: xr.Dataset, table: Table) -> Array:
    """Return equation 3.6 at each draw; with z, its product with equation 3.7."""
    if table.frame is None:
        uncorrelated = (
            Parameters(each.loadings @ factor_root(each), each.noise_variance, each.intercept)
            for each in stack(draws)
        )
        return np.array([expect(table.statistics, each).log_likelihood for each in uncorrelated])
    x = table.frame.to_numpy()
    totals = np.array([analytic.log_density(each, x).sum() for each in stack(draws)])
    if names.Z in draws:
        pairs = zip(stack(draws), flat(draws, names.Z, OBS, FACTOR), strict=True)
        # The factors were sampled as uncorrelated ones, so each row has the Jacobian chol(Φ).
        totals += [
            log_density_of_z(z, *analytic.posterior(each, x))
            + len(z) * np.linalg.slogdet(factor_root(each))[1]
            for each, z in pairs
        ]
    return totals


def log_density_of_z(z: Array, mean: Array, covariance: Array) -> Array:
    """Return the log-density of all the rows' z, given their moments by equation 3.7."""
    quadratic = np.vecdot(z - mean, np.linalg.solve(covariance, (z - mean)[..., None])[..., 0])
    log_det = np.linalg.slogdet(covariance)[1]
    return np.asarray(-np.sum(z.shape[-1] * LOG_2PI + log_det + quadratic, axis=-1) / 2)


def judge_summaries(solution: Solution) -> tuple[Check, str]:
    """Compare the standardised values of every draw with what its parameters imply."""
    draws = solution.draws
    stacked = stack(draws)
    variance = stacked.implied_variance
    family = family_of(solution.settings.specification)
    unit = family.rotation_scale(variance, solution.table.statistics.variance)
    scaled = stacked.loadings / unit[:, :, None]
    explained = np.einsum("sjk,skj->sj", scaled.mT @ scaled, stacked.factor_correlation)
    total = np.sum(variance / unit**2, axis=1, keepdims=True)
    exact = {
        names.STANDARDIZED_LOADINGS: stacked.loadings / np.sqrt(variance)[:, :, None],
        names.UNIQUENESS: stacked.noise_variance / variance,
        names.COMMUNALITY: 1 - stacked.noise_variance / variance,
        names.VARIANCE_EXPLAINED: explained / total,
    }
    gaps = [
        np.abs(draws[name].to_numpy().reshape(values.shape) - values).max()
        for name, values in exact.items()
    ]
    check = judge_exactly("standardised values", np.array(gaps), ROUNDING)
    name = list(exact)[check.member]
    return check, f"{name} differs by {check.error:.2g} from what the parameters imply."
