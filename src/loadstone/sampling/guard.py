"""Compare the native compiler with PyTensor's own evaluation, before a run and after it.

A right compiler differs from PyTensor by rounding, which an ill-conditioned model magnifies. So a
difference counts only if it is far larger than what a tiny step in the position does.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.sampling.reference import Reference

type Values = dict[str, Array]

_LOG_DENSITY = "log-density"
_GRADIENT = "gradient"
_RECORDED = "recorded values"

# The relative error that always passes, and a step that is just long enough to change how all the
# numbers round: in float64, and in a model that uses float32.
_DOUBLE = 1e-6, 1e-9
_SINGLE = 1e-4, 1e-3
_NEGLIGIBLE = {_LOG_DENSITY: 1e-3, _GRADIENT: 1e-9, _RECORDED: 1e-12}
_N_STEPS = 8
_MARGIN = 20


class MismatchError(Exception):
    """The native code gave a value that PyTensor does not."""


class Evaluator(Protocol):
    """A density that can be evaluated from Python."""

    def log_density(self, position: Array) -> tuple[float, Array]:
        """Return the value and the gradient; −∞ for a divergence."""

    def recorded(self, position: Array) -> Array:
        """Return what is recorded of a draw."""


def check_at(position: Array, code: Evaluator, reference: Reference) -> None:
    """Raise MismatchError unless the code has PyTensor's density, gradient and recorded values."""
    try:
        expected = _values(reference, position)
    except InputError:  # The model itself fails here, so there is nothing to compare.
        return
    _compare(_values(code, position), expected, reference, position)


def check_around(draws: Sequence[Array], code: Evaluator, reference: Reference) -> None:
    """Check the code at some draws, and twice as far from their mean.

    Draws alone would not show a region that the chains avoid because the code is wrong there.
    """
    mean = np.mean(draws, axis=0)
    for position in draws:
        check_at(position, code, reference)
        check_at(mean + 2 * (position - mean), code, reference)


def check_draw(position: Array, logp: Array, recorded: Array, reference: Reference) -> None:
    """Raise MismatchError unless nutpie's trace holds PyTensor's values for a draw."""
    found = {_LOG_DENSITY: logp, _RECORDED: recorded}
    _compare(found, _values(reference, position), reference, position)


def _values(evaluator: Evaluator, position: Array) -> Values:
    value, gradient = evaluator.log_density(position)
    values = {_LOG_DENSITY: np.array(value)}
    if np.isfinite(value):
        values |= {_GRADIENT: gradient, _RECORDED: evaluator.recorded(position)}
    return values


def _compare(found: Values, expected: Values, reference: Reference, position: Array) -> None:
    precision, length = _SINGLE if reference.uses_float32 else _DOUBLE
    if _first_difference(found, expected, precision) is None:
        return
    # The rewritten graph takes seconds to prepare, so it is asked only in case of doubt.
    directions = np.random.default_rng(0).standard_normal((_N_STEPS, len(position)))
    steps = length * (1 + np.abs(position)) * directions
    nearby = [_values(reference.rewritten, position + step) for step in steps]
    if name := _first_difference(found, _values(reference.rewritten, position), precision, nearby):
        raise MismatchError(f"it disagrees with PyTensor on the model's {name}")


@np.errstate(all="ignore")
def _first_difference(
    found: Values, expected: Values, precision: float, nearby: Sequence[Values] = ()
) -> str | None:
    """Return the name of the first quantity that differs by more than rounding explains."""
    for name in (each for each in found if each in expected):
        right = expected[name]
        # An entry of a gradient is a sum of terms that may be as large as any other entry.
        size = np.abs(right).max() if name == _GRADIENT else np.abs(right)
        tolerance = _NEGLIGIBLE[name] + precision * np.where(np.isfinite(size), size, 0)
        for other in nearby:
            change = _distance(other.get(name, np.array(np.inf)), right)
            tolerance = np.maximum(tolerance, _MARGIN * change)
        if np.any(_distance(found[name], right) > tolerance):
            return name
    return None


def _distance(one: Array, other: Array) -> Array:
    """Return |one − other|. An infinity or NaN is at no distance from itself, and far from all."""
    is_same = (one == other) | (np.isnan(one) & np.isnan(other))
    distance = np.abs(one - other)
    return np.where(is_same, 0, np.where(np.isnan(distance), np.inf, distance))
