"""A fit's draws in the rotation that was asked for, with the quantities derived from them."""

from itertools import combinations

import numpy as np
import xarray as xr

from loadstone.analytic import Estimate
from loadstone.analytic.families import family_of
from loadstone.analytic.rotation import OBLIQUE, correlation_after, to_pairs
from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.names import FACTOR, FACTOR_PAIR, FEATURE
from loadstone.core.settings import Settings
from loadstone.inference.alignment import rotation_matrices
from loadstone.inference.draws import Turning, stack, turned, unflat
from loadstone.tables.frames import coordinate
from loadstone.tables.table import Table

_TURNINGS = {names.LOADINGS: Turning.LIKE_LOADINGS, names.Z: Turning.LIKE_Z}


def orient(draws: xr.Dataset, table: Table, settings: Settings, best: Estimate) -> xr.Dataset:
    """Align a posterior, or turn a point estimate, from any orientation to the chosen one."""
    if not table.has_means:
        draws = draws.drop_vars(names.INTERCEPT, errors="ignore")
    stacked = stack(draws)
    roots = np.linalg.cholesky(stacked.factor_correlation)
    uncorrelated = stacked.loadings @ roots
    variance = np.einsum("sij,sij->si", uncorrelated, uncorrelated) + stacked.noise_variance
    unit = family_of(settings.specification).rotation_scale(variance, table.statistics.variance)
    turns = rotation_matrices(
        uncorrelated / unit[:, :, None],
        best.parameters.loadings / unit.mean(axis=0)[:, None],
        np.mean(np.sqrt(stacked.noise_variance) / unit, axis=0),
        settings.orientation,
    )
    draws = turned(draws, roots @ turns, {k: v for k, v in _TURNINGS.items() if k in draws})
    draws = draws.drop_dims(FACTOR_PAIR, errors="ignore")
    labels = names.factor_labels(draws.sizes[FACTOR])
    draws = draws.assign_coords({FACTOR: labels})
    if settings.orientation.rotation in OBLIQUE and len(labels) > 1:
        pairs = unflat(draws, to_pairs(correlation_after(turns)), FACTOR_PAIR)
        draws = draws.assign({names.FACTOR_CORRELATION: pairs})
        draws = draws.assign_coords({FACTOR_PAIR: list(map("~".join, combinations(labels, 2)))})
    return _with_derived(draws, unit)


def point_estimate(table: Table, settings: Settings, best: Estimate) -> xr.Dataset:
    """Return the maximum-likelihood estimate in the chosen rotation."""
    variables = {
        names.LOADINGS: ((FEATURE, FACTOR), best.parameters.loadings),
        names.NOISE_VARIANCE: (FEATURE, best.parameters.noise_variance),
        names.INTERCEPT: (FEATURE, best.parameters.intercept),
    }
    draws = xr.Dataset(variables, {FEATURE: coordinate(table.columns)})
    return orient(draws, table, settings, best)


def _with_derived(draws: xr.Dataset, unit: Array) -> xr.Dataset:
    """Add each draw's standardised loadings and shares of variance, and put all in order."""
    stacked = stack(draws)
    # Each cell is the part of a column's variance that is credited to one factor.
    credited = stacked.loadings * (stacked.loadings @ stacked.factor_correlation)
    common = credited.sum(axis=2)
    variance = common + stacked.noise_variance
    standardized = stacked.loadings / np.sqrt(variance)[:, :, None]
    weights = unit**-2 / np.sum(variance / unit**2, axis=1, keepdims=True)
    derived = {
        names.LOADINGS: draws[names.LOADINGS],
        names.STANDARDIZED_LOADINGS: unflat(draws, standardized, FEATURE, FACTOR),
        names.NOISE_VARIANCE: draws[names.NOISE_VARIANCE],
        names.UNIQUENESS: unflat(draws, stacked.noise_variance / variance, FEATURE),
        names.COMMUNALITY: unflat(draws, common / variance, FEATURE),
        names.VARIANCE_EXPLAINED: unflat(draws, np.einsum("si,sij->sj", weights, credited), FACTOR),
    }
    others = [name for name in draws if name not in derived]
    return draws.assign(derived)[[*derived, *others]]
