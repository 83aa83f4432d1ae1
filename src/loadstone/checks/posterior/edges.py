"""Find a hard edge or a jump in a density, across which Stein's identity does not hold.

On a smooth stretch, the change in the log-density is what its slopes at the two ends predict, and
ever more closely as the stretch is halved. At a jump it is not, however short the stretch.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from loadstone.checks.posterior.declared import Declared
from loadstone.core.arrays import Array

_REACH = 2  # sds of the draws
_HALVINGS = 24
_LEAST_JUMP = 0.01
_NEGLIGIBLE = 8  # Where the log-density lies this far below a draw's, an edge does no harm.


class _End(NamedTuple):
    """One end of a stretch along an unknown."""

    value: float
    height: float
    slope: float


def has_edge(declared: Declared, positions: Sequence[Array], place: int) -> bool:
    """Tell whether the density jumps along one unknown, within reach of some of these draws."""
    reach = _REACH * float(np.std([each[place] for each in positions]))
    steps = np.resize([reach, -reach], len(positions))
    return any(_jumps(declared, *each, place) for each in zip(positions, steps, strict=True))


def _jumps(declared: Declared, position: Array, step: float, place: int) -> bool:
    def end(value: float) -> _End:
        moved = position.copy()
        moved[place] = value
        found = declared.at(moved)
        return _End(value, found.log_density, float(found.gradient[place]))

    near = start = end(position[place])
    far = end(position[place] + step)
    for _ in range(_HALVINGS):
        is_negligible = max(near.height, far.height) < start.height - _NEGLIGIBLE
        if is_negligible or _unexplained(near, far) < _LEAST_JUMP:
            return False
        middle = end((near.value + far.value) / 2)
        near, far = max([(near, middle), (middle, far)], key=lambda ends: _unexplained(*ends))
    # A density that falls to zero or rises to a peak is steep even over so short a stretch.
    return abs(near.slope * (far.value - near.value)) < _LEAST_JUMP


def _unexplained(near: _End, far: _End) -> float:
    if far.height == -np.inf:
        return np.inf
    predicted = (near.slope + far.slope) / 2 * (far.value - near.value)
    return abs(far.height - near.height - predicted)
