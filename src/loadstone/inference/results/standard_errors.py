"""Standard errors of a maximum-likelihood fit, by the delta method.

The estimate is moved a little each way along each axis of its covariance. Any smooth quantity, a
rotated loading or a reliability, then has its standard error from how it differs between the two.
"""

import numpy as np
import xarray as xr

from loadstone.analytic import Estimate
from loadstone.analytic.estimation.confirmatory import merged_pairs
from loadstone.analytic.estimation.families import family_of
from loadstone.analytic.estimation.information import ErrorAxes, error_axes
from loadstone.analytic.estimation.structures import free_parameters, structure_of
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.rotation import to_pairs
from loadstone.analytic.sufficient.statistics import Remembered
from loadstone.core import limits, names
from loadstone.core.arrays import Array
from loadstone.core.settings import Settings
from loadstone.core.threads import single_threaded
from loadstone.inference.alignment.orientation import neighbours
from loadstone.inference.draws import stack
from loadstone.tables.table import Table

_STEP = 0.02  # In standard errors.
_LONGEST_MOVE = 0.01  # Of any one parameter of the standardised columns.
_BOUND_BY_THE_NOISE = (
    names.NOISE_VARIANCE,
    names.UNIQUENESS,
    names.COMMUNALITY,
    names.STANDARDIZED_LOADINGS,
)


def neighbourhood(table: Table, settings: Settings, best: Estimate) -> xr.Dataset | str:
    """Return the estimate's neighbours; or a sentence on why it has no standard errors."""
    structure = structure_of(settings.specification)
    unknowns = free_parameters(structure, family_of(settings.specification), table.statistics)
    if isinstance(table.statistics, Remembered):
        return "Standard errors need the incomplete rows, which the saved fit does not hold."
    if unknowns.size > limits.FREE_PARAMETERS:
        return f"Standard errors are not computed for over {limits.FREE_PARAMETERS:,} parameters."
    with single_threaded():
        axes = error_axes(unknowns, best, structure.n_rotations)
        if axes is None:
            return "There are no standard errors, since the estimate is not at a maximum."
        center = unknowns.vectors(ParameterDraws.of(best.parameters))
        steps = np.minimum(_STEP, _LONGEST_MOVE / np.abs(axes.directions).max(axis=1))
        moves = steps[:, None] * axes.directions
        points = unknowns.draws(center + np.vstack([moves, -moves]))
        return neighbours(table, settings, best, points).assign_attrs(axes=axes, steps=steps)


def standard_error(values: Array, near: xr.Dataset) -> Array:
    """Return a quantity's standard error, given its values at the neighbours along a first axis."""
    axes: ErrorAxes = near.attrs["axes"]
    ahead, behind = np.split(values, 2)
    slopes = (ahead - behind).T / (2 * near.attrs["steps"])
    return axes.standard_error(slopes.T)


def with_standard_errors(estimate: xr.Dataset, near: xr.Dataset, best: Estimate) -> xr.Dataset:
    """Add each variable's standard error. An estimate at its bound has none."""
    errors = {}
    for name, variable in estimate.items():
        error = standard_error(np.concatenate(near[name].to_numpy()), near)
        if name in _BOUND_BY_THE_NOISE:
            error[list(best.at_floor)] = np.nan
        if name == names.FACTOR_CORRELATION:
            (shown,) = stack(estimate)  # Its factors may stand in another order than best's.
            error[to_pairs(merged_pairs(shown))] = np.nan
        errors[names.error_of(str(name))] = variable.dims, error
    return estimate.assign(errors)
