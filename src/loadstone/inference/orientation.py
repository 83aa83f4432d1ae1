"""A fit's draws in the rotation that was asked for, with the quantities derived from them."""

import numpy as np
import xarray as xr

from loadstone.analytic import Estimate
from loadstone.analytic.families import family_of
from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.names import FACTOR, FEATURE
from loadstone.core.settings import Orientation, Settings
from loadstone.core.specification import Specification
from loadstone.core.symmetry import Symmetry, Turning
from loadstone.inference.alignment import alignment_of
from loadstone.inference.draws import stack, turned, unflat, with_correlations
from loadstone.tables.frames import coordinate
from loadstone.tables.table import Table

_TURNINGS = {names.LOADINGS: Turning.LIKE_LOADINGS, names.Z: Turning.LIKE_Z}


def orient(
    draws: xr.Dataset,
    table: Table,
    specification: Specification,
    how: Orientation | Symmetry,
    best: Estimate,
) -> xr.Dataset:
    """Align a posterior, or turn a point estimate, from any orientation to the chosen one."""
    if not table.has_means:
        draws = draws.drop_vars(names.INTERCEPT, errors="ignore")
    stacked = stack(draws)
    unit = family_of(specification).rotation_scale(
        stacked.implied_variance, table.statistics.variance
    )
    alignment = alignment_of(stacked, unit, how, best.parameters.loadings)
    turnings = {name: (turning, FACTOR) for name, turning in _TURNINGS.items() if name in draws}
    labels = names.factor_labels(specification.n_factors)
    draws = turned(draws, alignment.matrices, turnings).assign_coords({FACTOR: labels})
    return _with_derived(with_correlations(draws, alignment.correlations, None, labels), unit)


def point_estimate(table: Table, settings: Settings, best: Estimate) -> xr.Dataset:
    """Return the maximum-likelihood estimate in the chosen rotation."""
    variables = {
        names.LOADINGS: ((FEATURE, FACTOR), best.parameters.loadings),
        names.NOISE_VARIANCE: (FEATURE, best.parameters.noise_variance),
        names.INTERCEPT: (FEATURE, best.parameters.intercept),
    }
    draws = xr.Dataset(variables, {FEATURE: coordinate(table.columns)})
    return orient(draws, table, settings.specification, settings.orientation, best)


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
