"""Judge draws of the parameters by the gradient of their log-posterior: Stein's identity.

If draws follow a density whose log has the gradient g, then v·g + div v has mean zero for every
smooth field v. A constant field sees where the draws lie, and one that grows from their centre
sees how they spread. The fields for loadings turn with them, so that alignment cannot matter.

Each half of the chains takes its centre from the other half. A centre from the same draws would
bias a spread by one part in the effective sample size, which many parameters together could show.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from loadstone.analytic.patterns import Indices
from loadstone.analytic.rotation import procrustes
from loadstone.core.arrays import Array
from loadstone.core.wording import counted
from loadstone.judges.series import LEAST_DRAWS, Series, doubts_of
from loadstone.judges.verdict import Check, Verdict, conclude, percent, wrong_spread

SUBJECT = "draws of the parameters, against the exact gradient of their log-posterior"

_DRAWS_FOR_AXES = 200
_POOLED = -1  # The last member of each statistic pools the others.
_OVERALL = "overall spread"


@dataclass(frozen=True, eq=False)
class Unknowns:
    """Draws of some unbounded coordinates, and the log-posterior's gradient in them."""

    name: str
    """The parameter, as the verdict names it."""
    labels: Sequence[str]
    """A name for each entry, or for each row of a matrix, such as "column 'x1'"."""
    values: Array
    """Of shape (chain, draw, entry), or (chain, draw, row, factor) for loadings."""
    gradient: Array
    correlated_along: Array | None = None
    """A direction in which the entries vary together, if one is known."""
    free: Mapping[str, Indices] | None = None
    """For loadings under a structure: the rows that are free, by each factor's name."""
    whole: str = "all columns"
    """A name for all the entries together."""


class _Statistic(NamedTuple):
    """A family of statistics that should each have mean zero, as (chain, draw, member)."""

    name: str
    values: Array
    subjects: Sequence[str]
    """What each member is about."""
    dimensions: Array | None = None
    """For a spread, how many coordinates each member pools."""


def validate_gradients(
    unknowns: Sequence[Unknowns],
    divergences: int | None,
    alpha: float,
    notes: Sequence[str],
    watched: Array | None = None,
) -> Verdict:
    """Test Stein's identity for each parameter's location and spread, sharing alpha.

    If these draws are thinned, `watched` holds quantities of all that show how the chains mix.
    """
    if not unknowns:
        return conclude(SUBJECT, [], ["No parameter has a known gradient."], notes)
    for each in unknowns:
        if not np.isfinite(each.values).all():
            return impossible(each.name)
    chains, length = unknowns[0].values.shape[:2]
    notes = [
        f"{counted(chains, 'chain')} of {counted(length, 'draw')}; alpha is {alpha:.2g}.",
        *notes,
    ]
    if divergences is None:
        notes.append("The draws came without a record of divergences.")
    if watched is None:
        watched = np.concatenate([_watched(each) for each in unknowns], axis=2)
    doubts = doubts_of(watched, divergences)
    if chains * length < LEAST_DRAWS or length < 2:
        return conclude(SUBJECT, [], doubts, notes)

    statistics = []
    for each in unknowns:
        statistics += _of_matrix(each) if each.values.ndim == 4 else _of_entries(each)
    statistics.append(_overall_spread(statistics))
    explained = [_judge(each, alpha / len(statistics)) for each in statistics]
    checks = {check.name: check for check, _ in explained}
    shift = max(check.detectable for check in checks.values() if check.unit == "sd")
    notes.append(
        f"It could have seen one parameter off by {shift:.2g} sd, or all variances off by "
        f"{percent(checks[_OVERALL].detectable)}."
    )
    return conclude(SUBJECT, explained, doubts, notes)


def impossible(name: str) -> Verdict:
    """Return the failure for draws of a parameter that have zero prior density."""
    return Verdict(SUBJECT, "fail", (f"Some draws of {name} lie outside the bounds of its prior.",))


def _judge(statistic: _Statistic, alpha: float) -> tuple[Check, str]:
    # A gradient points back toward the posterior, so the draws' error has the opposite sign.
    if statistic.dimensions is None:
        sd = statistic.values.std(axis=(0, 1)).clip(1e-300)
        check = Series.of(-statistic.values / sd).judge(statistic.name, "sd", alpha)
        direction = "high" if check.error > 0 else "low"
        fault = f"lie {abs(check.error):.2g} sd too {direction}, given the other parameters"
    else:
        series = Series.of(-statistic.values, variance=2 / statistic.dimensions)
        check = series.judge(statistic.name, "relative", alpha)
        fault = wrong_spread(check.error)
    return check, f"The draws of {statistic.subjects[check.member]} {fault}."


def _watched(unknowns: Unknowns) -> Array:
    """Return quantities that show how the chains mix, and that no rotation changes."""
    values = unknowns.values
    return np.sum(values**2, axis=3) if values.ndim == 4 else values


def _of_entries(unknowns: Unknowns) -> list[_Statistic]:
    """Return g and (θ − θ̄)g + 1, for each entry and for all together."""
    unit = unknowns.gradient.std(axis=(0, 1)).clip(1e-300)
    values = unknowns.values * unit
    gradient = unknowns.gradient / unit
    entries = [f"the {unknowns.name} of {label}" for label in unknowns.labels]
    together = f"the {unknowns.name} of {unknowns.whole} together"
    by_entry = _cross_fitted(_spread_of_entries, values, gradient)
    spreads = [by_entry]
    subjects = list(entries)
    if unknowns.correlated_along is not None:
        # Draws that leave out a correlation can still have each entry's own spread right.
        axis = (unknowns.correlated_along * unit)[:, None]
        axis /= np.linalg.norm(axis).clip(1e-300)
        spreads.append(_cross_fitted(_spread_of_entries, values @ axis, gradient @ axis))
        subjects.append(f"the {unknowns.name} along the strongest factor")
    return [
        _Statistic(
            unknowns.name, np.dstack([gradient, gradient.sum(axis=2)]), [*entries, together]
        ),
        _Statistic(
            f"spread of {unknowns.name}",
            np.dstack([*spreads, by_entry.mean(axis=2)]),
            [*subjects, together],
            np.append(np.ones(len(subjects)), len(entries)),
        ),
    ]


def _spread_of_entries(values: Array, gradient: Array, other_values: Array) -> Array:
    return np.asarray((values - other_values.mean(axis=(0, 1))) * gradient + 1)


def _of_matrix(unknowns: Unknowns) -> list[_Statistic]:
    """Return the statistics of all loadings together or, under a structure, factor by factor."""
    if unknowns.free is None:
        q = unknowns.values.shape[-1]
        return _of_loadings(unknowns, [f"principal axis {k + 1}" for k in range(q)])
    by_factor = []
    for j, (factor, rows) in enumerate(unknowns.free.items()):
        cells = np.s_[:, :, rows, j : j + 1]
        labels = [unknowns.labels[row] for row in rows]
        own = Unknowns(unknowns.name, labels, unknowns.values[cells], unknowns.gradient[cells])
        by_factor.append(_of_loadings(own, [f"factor '{factor}'"]))
    return [_joined(alike) for alike in zip(*by_factor, strict=True)]


def _joined(parts: Sequence[_Statistic]) -> _Statistic:
    """Return one statistic with the members of all; and for a spread, one that pools them."""
    values = np.dstack([each.values for each in parts])
    subjects = [subject for each in parts for subject in each.subjects]
    if parts[0].dimensions is None:
        return _Statistic(parts[0].name, values, subjects)
    pooled = _overall_spread(list(parts))
    return _Statistic(
        parts[0].name,
        np.dstack([values, pooled.values]),
        [*subjects, parts[0].subjects[_POOLED]],
        np.hstack([np.asarray(each.dimensions) for each in (*parts, pooled)]),
    )


def _of_loadings(unknowns: Unknowns, axis_names: Sequence[str]) -> list[_Statistic]:
    """Return statistics of the loadings' directions, sizes and spread."""
    unit = np.sqrt(np.mean(unknowns.gradient**2, axis=(0, 1, 3)))[:, None].clip(1e-300)
    loadings = unknowns.values * unit
    gradient = unknowns.gradient / unit
    chains, length, p, q = loadings.shape
    axes = np.linalg.svd(_typical(loadings), full_matrices=False).U
    axes *= np.where(axes.sum(axis=0) < 0, -1, 1)

    # With A = gΛᵀ + qI and the principal axes U, these are AU and the diagonal of UᵀAU.
    directions = gradient @ (loadings.mT @ axes) + q * axes
    sizes = np.sum(directions * axes, axis=2)
    rows = [f"the {unknowns.name} of {label}" for label in unknowns.labels]
    on_axes = [f"{row} on {axis}" for row in rows for axis in axis_names]
    of_axes = [f"the size of the {unknowns.name} on {axis}" for axis in axis_names]
    overall_size = np.sum(sizes / sizes.std(axis=(0, 1)).clip(1e-300), axis=2)

    by_row = _cross_fitted(_spread_of_loadings, loadings, gradient)
    of_sizes = _cross_fitted(_spread_of_loadings, axes.T @ loadings, axes.T @ gradient)
    together = f"the {unknowns.name} of all columns together"
    return [
        _Statistic(unknowns.name, directions.reshape(chains, length, -1), on_axes),
        _Statistic(
            f"size of {unknowns.name}",
            np.dstack([sizes, overall_size]),
            [*of_axes, f"the overall size of the {unknowns.name}"],
        ),
        _Statistic(
            f"spread of {unknowns.name}",
            np.dstack([by_row, of_sizes, by_row.mean(axis=2)]),
            [*rows, *of_axes, together],
            np.append(np.full(p + q, q), p * q),
        ),
    ]


def _spread_of_loadings(loadings: Array, gradient: Array, other_loadings: Array) -> Array:
    """Return each row's statistic for the field DΛ, where D is ΛΛᵀ less its typical value."""
    q = loadings.shape[-1]
    typical = _typical(other_loadings)
    field = loadings @ (loadings.mT @ loadings) - typical @ (typical.T @ loadings)
    squares = np.sum(loadings**2, axis=-1)
    typical_squares = np.sum(typical**2, axis=-1)
    divergence = q * (squares - typical_squares) + squares + squares.sum(axis=-1, keepdims=True)
    scale = typical_squares + typical_squares.sum()
    return np.asarray((np.sum(field * gradient, axis=-1) + divergence) / scale)


def _overall_spread(statistics: list[_Statistic]) -> _Statistic:
    """Pool the spreads of all parameters, each by its number of coordinates."""
    spreads = [each for each in statistics if each.dimensions is not None]
    values = np.dstack([each.values[..., _POOLED] for each in spreads])
    weights = np.array([np.asarray(each.dimensions)[_POOLED] for each in spreads])
    pooled = np.average(values, axis=2, weights=weights, keepdims=True)
    return _Statistic(_OVERALL, pooled, ["all parameters together"], weights.sum(keepdims=True))


def _cross_fitted(
    statistic: Callable[[Array, Array, Array], Array], values: Array, gradient: Array
) -> Array:
    """Evaluate a statistic on each half of the chains, giving it the other half's values."""
    first = np.s_[:, : values.shape[1] // 2]
    second = np.s_[:, values.shape[1] // 2 :]
    halves = [
        statistic(values[first], gradient[first], values[second]),
        statistic(values[second], gradient[second], values[first]),
    ]
    return np.concatenate(halves, axis=1)


def _thinned(draws: Array) -> Array:
    joined = draws.reshape(-1, *draws.shape[2:])
    return joined[:: -(-len(joined) // _DRAWS_FOR_AXES)]


def _typical(loadings: Array) -> Array:
    """Return the mean of the loadings, each turned toward the last."""
    some = _thinned(loadings)
    return np.asarray(np.mean(some @ procrustes(some, some[-1]), axis=0))
