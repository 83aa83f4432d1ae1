"""A fit's draws in the rotation that was asked for, with the quantities derived from them."""

import numpy as np
import xarray as xr

from loadstone.analytic import Estimate
from loadstone.analytic.estimation.families import family_of
from loadstone.analytic.estimation.structures import structure_of
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.core import names
from loadstone.core.names import FACTOR, FEATURE
from loadstone.core.settings import Naming, Orientation, Settings
from loadstone.core.specification import Specification
from loadstone.core.symmetry import Symmetry, Turning
from loadstone.inference.alignment.matrices import Alignment, alignment_of
from loadstone.inference.alignment.place import OWN_TURNINGS, Place
from loadstone.inference.draws import stack, unflat, with_correlations
from loadstone.tables.frames import coordinate
from loadstone.tables.table import Table

_PLACE = Place(
    OWN_TURNINGS | {names.VARIANCE_EXPLAINED: Turning.LIKE_SCALES, names.CHECKED_Z: Turning.LIKE_Z}
)


def orient(
    draws: xr.Dataset,
    table: Table,
    specification: Specification,
    how: Orientation | Symmetry,
    best: Estimate,
    separately: bool = False,
) -> xr.Dataset:
    """Align a posterior, or turn a point estimate, from any orientation to the chosen one."""
    alignment = alignment_of(
        stack(draws),
        how,
        family_of(specification),
        table.statistics.variance,
        guide=best.parameters.loadings,
        separately=separately,
        correlated=structure_of(specification).correlated,
    )
    draws = draws.assign_coords({FACTOR: list(specification.factors)})
    return with_derived(_PLACE.aligned(draws, alignment), table, specification)


def renamed(draws: xr.Dataset, old: Naming, new: Naming) -> xr.Dataset:
    """Take draws from one naming of their factors to another."""
    if old == new:
        return draws
    matrix = old.matrix.T @ new.matrix
    correlations = stack(draws).factor_correlation
    matrices = np.broadcast_to(matrix, correlations.shape)
    correlated = names.FACTOR_CORRELATION in draws
    alignment = Alignment(matrices, matrix.T @ correlations @ matrix if correlated else None)
    return _PLACE.aligned(draws.assign_coords({FACTOR: list(new.names)}), alignment)[list(draws)]


def oriented_points(
    points: ParameterDraws, empty: xr.Dataset, table: Table, settings: Settings, best: Estimate
) -> xr.Dataset:
    """Return the estimate, or points near it, each rotated by itself as the settings ask.

    `empty` has the chains and draws along which several points are to lie.
    """
    specification = settings.specification
    empty = empty.assign_coords({FEATURE: coordinate(table.columns)})
    draws = empty.assign(
        {
            names.LOADINGS: unflat(empty, points.loadings, FEATURE, FACTOR),
            names.NOISE_VARIANCE: unflat(empty, points.noise_variance, FEATURE),
            names.INTERCEPT: unflat(empty, points.intercept, FEATURE),
        }
    )
    if structure_of(specification).correlated:
        draws = with_correlations(draws, points.factor_correlation, specification.factors)
    draws = orient(draws, table, specification, settings.alignment, best, separately=True)
    return renamed(draws, Naming.plain(specification.factors), settings.naming)


def with_derived(draws: xr.Dataset, table: Table, specification: Specification) -> xr.Dataset:
    """Return what a fit reports: its draws, with standardised loadings and shares of variance."""
    if not table.has_means:
        draws = draws.drop_vars(names.INTERCEPT, errors="ignore")
    stacked = stack(draws)
    unit = family_of(specification).rotation_scale(
        stacked.implied_variance, table.statistics.variance
    )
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
