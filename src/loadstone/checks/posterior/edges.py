"""Find a hard edge or a jump in a density, across which Stein's identity does not hold.

On a smooth stretch, the change in the log-density is what its slopes at the two ends predict, and
ever more closely as the stretch is halved. At a jump it is not, however short the stretch.
"""

import numpy as np

from loadstone.checks.posterior.declared import Declared
from loadstone.core.arrays import Array

_REACH = 2  # sds of the draws
_HALVINGS = 24
_LEAST_JUMP = 0.01
# An edge does no harm if the density falls to zero there at least as fast as the distance to it.
_NEGLIGIBLE = _HALVINGS * np.log(2)
_VALUE, _HEIGHT, _SLOPE = range(3)  # The rows that describe one end of each stretch.


def has_edge(declared: Declared, positions: Array, place: int) -> bool:
    """Tell whether the density jumps along one unknown, within reach of some of these draws."""

    def ends(starts: Array, values: Array) -> Array:
        moved = starts.copy()
        moved[:, place] = values
        found = declared.at(moved)
        return np.array([values, found.log_density, found.gradient[:, place]])

    values = positions[:, place]
    reach = _REACH * values.std()
    near = ends(positions, values)
    far = ends(positions, values + np.resize([reach, -reach], len(values)))
    floor = near[_HEIGHT] - _NEGLIGIBLE
    for _ in range(_HALVINGS):
        matters = np.maximum(near[_HEIGHT], far[_HEIGHT]) > floor
        left = matters & (_unexplained(near, far) > _LEAST_JUMP)
        if not left.any():
            return False
        positions, floor, near, far = positions[left], floor[left], near[:, left], far[:, left]
        middle = ends(positions, (near[_VALUE] + far[_VALUE]) / 2)
        is_nearer = _unexplained(near, middle) >= _unexplained(middle, far)
        near, far = np.where(is_nearer, [near, middle], [middle, far])
    return True


def _unexplained(near: Array, far: Array) -> Array:
    with np.errstate(all="ignore"):
        predicted = (near[_SLOPE] + far[_SLOPE]) / 2 * (far[_VALUE] - near[_VALUE])
        gap = np.abs(far[_HEIGHT] - near[_HEIGHT] - predicted)
    return np.where(far[_HEIGHT] == -np.inf, np.inf, np.nan_to_num(gap))
