"""Standard errors by the delta method.

The estimate is moved a little each way along each axis of its covariance. Any smooth quantity, a
rotated loading or a reliability, then has its standard error from how it differs between the two.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from loadstone.analytic.estimation.information import ErrorAxes
from loadstone.core.arrays import Array
from loadstone.core.names import CHAIN, DRAW

NO_ROWS = "Standard errors need the incomplete rows, which the saved fit does not hold."
NO_MAXIMUM = "There are no standard errors, since the estimate is not at a maximum."

_STEP = 0.02  # In standard errors.
_LONGEST_MOVE = 0.01  # Of any one parameter of the standardised columns.


class Neighbours(NamedTuple):
    """Points around an estimate."""

    draws: xr.Dataset
    """One chain lies a step ahead along each axis, and the other a step behind."""
    axes: ErrorAxes
    steps: Array

    @classmethod
    def of(
        cls,
        center: Array,
        axes: ErrorAxes,
        unit: Array | float,
        report: Callable[[Array, xr.Dataset], xr.Dataset],
    ) -> Self:
        """Move a vector of parameters. `report` adds the variables of such vectors to a Dataset."""
        steps = np.minimum(_STEP, _LONGEST_MOVE / np.abs(axes.directions / unit).max(axis=1))
        moves = steps[:, None] * axes.directions
        empty = xr.Dataset(coords={CHAIN: range(2), DRAW: range(len(moves))})
        return cls(report(center + np.vstack([moves, -moves]), empty), axes, steps)

    def standard_error(self, values: Array) -> Array:
        """Return a quantity's standard error, given its value at each point along a first axis."""
        ahead, behind = np.split(values, 2)
        slopes = (ahead - behind).T / (2 * self.steps)
        return self.axes.standard_error(slopes.T)
