"""The figures that have a line for each column of the table, and so grow with it."""

from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from loadstone.core import names
from loadstone.core.errors import InputError
from loadstone.inference.solution import Solution
from loadstone.inference.summaries import point
from loadstone.presentation.estimates import (
    CUTOFF,
    by_factor,
    by_group,
    column_labels,
    estimates,
    grouped,
    held_at_zero,
    level,
)
from loadstone.presentation.text import for_plot

# Up to this many columns are each named. Of more, a few evenly spaced ones are.
MOST_NAMED = 120
_FEW = 30
_MOST_PANELS = 6
_LONGEST_LABEL = 56

_FONT_SIZE = 8
_LINE = 0.17  # In inches, like the next.
_LETTER = 0.06
_IN_A_CELL: dict[str, Any] = {
    "ha": "center",
    "va": "center",
    "size": _FONT_SIZE,
    "in_layout": False,
}


def loadings(solution: Solution) -> Figure:
    """Draw the standardised loadings as a heat map, with the columns grouped by factor."""
    table = _shown(solution, point(solution.draws, names.STANDARDIZED_LOADINGS))
    p, q = table.shape
    labels = _labels(solution, table.index)
    factors = [for_plot(each) for each in table.columns]
    slanted = max(map(len, factors)) > 6
    size = (_width(labels) + min(1.8 + 0.55 * q, 9), _height(p) + slanted * _width(factors) / 2)
    figure, axis = plt.subplots(figsize=size, layout="constrained")
    _heat_map(axis, table, 1, "standardised loading")
    _name(axis.set_yticks, labels)
    axis.xaxis.tick_top()
    _name(axis.set_xticks, factors, **({"rotation": 30, "ha": "left"} if slanted else {}))
    if p <= MOST_NAMED and q <= 15:
        is_held = held_at_zero(solution).loc[table.index, table.columns].to_numpy()
        for (i, j), value in np.ndenumerate(table.to_numpy()):
            text = "0" if is_held[i, j] else "" if np.isnan(value) else f"{value:z.2f}"
            axis.text(j, i, text, color=_ink(value), **_IN_A_CELL)
    return figure


def intervals(solution: Solution, probability: float) -> Figure:
    """Plot the standardised loadings with their intervals, in a panel for each factor."""
    found = estimates(solution, names.STANDARDIZED_LOADINGS, probability)
    value, lower, upper = (_shown(solution, each) for each in found)
    own = grouped(solution).loc[value.index.get_level_values(-1)]
    p, q = value.shape
    labels = _labels(solution, value.index)
    down = -(-q // _MOST_PANELS)
    across = -(-q // down)
    size = (_width(labels) + max(1.45 * across, 3.5), down * _height(p))
    figure, axes = plt.subplots(down, across, figsize=size, squeeze=False, layout="constrained")
    reach = 1.05 * np.nanmax(np.abs([value, lower, upper]), initial=1)
    size_of_mark = 45 if p <= MOST_NAMED else 2
    for axis, factor in zip(axes.flat, value.columns, strict=False):
        colours = np.where(value[factor].abs().round(2) >= CUTOFF, "C0", "0.55")
        axis.hlines(range(p), lower[factor], upper[factor], colours, linewidth=3, alpha=0.55)
        axis.scatter(value[factor], range(p), size_of_mark, colours, marker="|", zorder=3)
        axis.axvline(0, color="0.3", linewidth=0.6)
        for boundary in np.flatnonzero(own.to_numpy()[1:] != own.to_numpy()[:-1]):
            axis.axhline(boundary + 0.5, color="0.75", linewidth=0.6)
        axis.hlines(range(p) if p <= MOST_NAMED else [], -reach, reach, "0.93", lw=0.5, zorder=0)
        axis.set(xlim=(-reach, reach), ylim=(p - 0.4, -0.6), yticks=[])
        axis.set_title(for_plot(factor, 19), fontsize=_FONT_SIZE + 1)
        axis.set_xticks([-1, -0.5, 0, 0.5, 1], ["−1", "", "0", "", "1"])
        axis.tick_params(labelsize=_FONT_SIZE, left=False)
        axis.grid(axis="x", color="0.93", linewidth=0.5)
        axis.set_axisbelow(True)
    for axis in axes.flat[q:]:
        axis.remove()
    for axis in axes[:, 0]:
        _name(axis.set_yticks, labels)
    meaning = "standardised loading"
    if not solution.result.why_no_intervals:
        meaning += f", with its {level(probability)} interval"
    if held_at_zero(solution).any(axis=None):
        meaning += "\nthose not shown were held at zero"
    figure.supxlabel(meaning, fontsize=_FONT_SIZE + 1)
    return figure


def residuals(table: pd.DataFrame) -> Figure:
    """Draw the observed correlations less the model's as a heat map, for each group."""
    parts = by_group(table)
    labels = [for_plot(each) for each in table.columns]
    lines = len(labels) if len(labels) <= MOST_NAMED else _FEW
    side = max(0.125 * lines, 3.8 if len(parts) == 1 else 2.8) + _width(labels) + 0.3
    across = min(len(parts), 2)
    down = -(-len(parts) // across)
    figure = plt.figure(figsize=(across * (side + 1.1), down * side), layout="constrained")
    places = figure.add_gridspec(down, across, hspace=0.08)
    for place, (group, part) in enumerate(parts.items()):
        axis = figure.add_subplot(places[place], title=for_plot(group))
        _heat_map(axis, part, np.nanmax(table.abs(), initial=0.1), "residual correlation")
        _name(axis.set_yticks, labels)
        _name(axis.set_xticks, labels, rotation=90)
    return figure


def _shown(solution: Solution, values: ArrayLike) -> pd.DataFrame:
    """Order a matrix like the loadings by factor, with each column's groups together.

    What is held at zero is blank, and a column or a factor that has nothing else is left out.
    """
    held = held_at_zero(solution)
    if held.all(axis=None):
        raise InputError("This model has no loadings to plot. Use fit.diagram().")
    table = by_factor(solution, values).mask(held).loc[~held.all(axis=1), ~held.all()]
    places = grouped(solution).index.get_indexer(table.index.get_level_values(-1))
    return table.iloc[np.argsort(places, kind="stable")]


def _labels(solution: Solution, rows: pd.Index) -> list[str]:
    said = column_labels(solution.table)
    labels = [said.beside(name, _LONGEST_LABEL) for name in rows.get_level_values(-1)]
    labels = [for_plot(each, _LONGEST_LABEL) for each in labels]
    if solution.table.grouping is None:
        return labels
    return list(map("{} ({})".format, labels, map(for_plot, rows.get_level_values(0))))


def _width(labels: Sequence[str]) -> float:
    return _LETTER * max(map(len, labels))


def _height(p: int) -> float:
    return 1.2 + _LINE * (p if p <= MOST_NAMED else _FEW)


def _name(set_ticks: Callable[..., Any], labels: Sequence[str], **style: Any) -> None:
    step = 1 if len(labels) <= MOST_NAMED else -(-len(labels) // _FEW)
    set_ticks(range(0, len(labels), step), labels[::step], fontsize=_FONT_SIZE, **style)


def _heat_map(axis: Axes, table: pd.DataFrame, reach: float, meaning: str) -> None:
    image = axis.imshow(
        table, cmap="RdBu", vmin=-reach, vmax=reach, aspect="auto", interpolation="none"
    )
    height = axis.figure.bbox.height / axis.figure.dpi
    axis.figure.colorbar(image, ax=axis, label=meaning, shrink=min(0.8, 3.5 / height), aspect=25)


def _ink(loading: float) -> str:
    """Return a colour that can be read on a loading's cell, and that mutes a small one."""
    if abs(loading) > 0.6:
        return "white"
    return "black" if round(abs(loading), 2) >= CUTOFF else "0.45"
