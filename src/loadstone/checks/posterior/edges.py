"""Find a hard edge or a jump in a density, across which Stein's identity does not hold.

On a smooth stretch, the change in the log-density is what its slopes at the two ends predict, and
ever more closely as the stretch is halved. At a jump it is not, however short the stretch.
"""

from typing import NamedTuple

import numpy as np

from loadstone.checks.posterior.declared import Declared
from loadstone.core.arrays import Array

_REACH = 2  # sds of the draws
_HALVINGS = 24
_LEAST_JUMP = 0.01
# An edge does no harm if the density falls to zero there at least as fast as the distance to it.
_NEGLIGIBLE = _HALVINGS * np.log(2)


class _End(NamedTuple):
    """One end of a stretch along an unknown."""

    value: float
    height: float
    slope: float


def has_edge(declared: Declared, positions: Array, place: int) -> bool:
    """Tell whether the density jumps along one unknown, within reach of some of these draws."""
    reach = _REACH * float(positions[:, place].std())
    steps = np.resize([reach, -reach], len(positions))
    return any(_jumps(declared, *each, place) for each in zip(positions, steps, strict=True))


def _jumps(declared: Declared, position: Array, step: float, place: int) -> bool:
    def end(value: float) -> _End:
        moved = position.copy()
        moved[place] = value
        found = declared.at(moved[None])
        return _End(value, float(found.log_density[0]), float(found.gradient[0, place]))

    near = start = end(position[place])
    far = end(position[place] + step)
    for _ in range(_HALVINGS):
        is_negligible = max(near.height, far.height) < start.height - _NEGLIGIBLE
        if is_negligible or _unexplained(near, far) < _LEAST_JUMP:
            return False
        middle = end((near.value + far.value) / 2)
        near, far = max([(near, middle), (middle, far)], key=lambda ends: _unexplained(*ends))
    return True


def _unexplained(near: _End, far: _End) -> float:
    if far.height == -np.inf:
        return np.inf
    predicted = (near.slope + far.slope) / 2 * (far.value - near.value)
    return abs(far.height - near.height - predicted)
