"""A fit as a path diagram, with its standardised estimates."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Ellipse, FancyArrowPatch, Patch, Rectangle
from matplotlib.textpath import TextToPath

from loadstone.core import limits
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.structural.syntax import COVARIANCE, LOADING, SLOPE
from loadstone.core.structural.table import FIXED, ParameterTable
from loadstone.inference.assessment.parameters import in_sds
from loadstone.inference.solution import Solution
from loadstone.presentation.estimates import CUTOFF, grouped
from loadstone.presentation.figures.layout import OPS, Box, Curve, Link, numbered, placed, routed
from loadstone.presentation.text import for_print, shortened

_FONT_SIZE = 9
_LONGEST_NAME = 28
_PANELS_ACROSS = 3
_BORDER = 0.25  # In inches.
_TEXT: dict[str, Any] = {"ha": "center", "va": "center", "parse_math": False, "usetex": False}

type _Estimates = dict[Link, dict[int, float]]
"""Each arrow's value, in each group that has it."""


def diagram(solution: Solution) -> Figure:
    """Draw factors as ellipses, columns as boxes, paths as arrows and covariances as arcs."""
    table, estimates = _drawn(solution)
    order = [cell.rhs for cell in table.cells if cell.op == LOADING]
    if not solution.settings.specification.has_structure:
        order = list(map(str, grouped(solution).index))
    links = list(estimates)
    variables = dict.fromkeys([*order, *table.variables])
    boxes = placed({name: _size(name, name in table.factors) for name in variables}, links)
    curves = routed(links, boxes)
    spots = numbered(curves, links, boxes)
    figure, axes = _panels(table.groups, boxes, curves)
    for group, axis in enumerate(axes):
        shapes = {
            name: _shape(axis, name, box, name in table.factors) for name, box in boxes.items()
        }
        for link, curve, spot in zip(links, curves, spots, strict=True):
            if group in estimates[link]:
                _arrow(axis, link, curve, shapes, estimates[link][group], spot)
    return figure


def _drawn(solution: Solution) -> tuple[ParameterTable, _Estimates]:
    """Return the model with the arrows that its diagram has; or refuse one too large to read."""
    limits.check_diagram(len(solution.table.columns))
    table = solution.structure.parameter_table(solution.draws, solution.settings.naming)
    estimates = _estimates(table, in_sds(table, solution.stacked).mean(axis=0))
    if not solution.settings.specification.has_structure:
        estimates = _salient(estimates)
    limits.check_diagram(len(table.columns), len(estimates) * len(table.groups))
    return table, estimates


def why_no_diagram(solution: Solution) -> str | None:
    """Say why a fit cannot be drawn, or return None if it can."""
    try:
        _drawn(solution)
    except InputError as error:
        return str(error)
    return None


def _estimates(table: ParameterTable, values: Array) -> _Estimates:
    """Leave out variances, means, what is held at zero, and the covariances of covariates."""
    found: _Estimates = {}
    for cell, value in zip(table.cells, values, strict=False):
        is_zero = cell.unknown == FIXED and not cell.value
        if cell.op not in OPS or cell.is_variance or is_zero or cell.lhs in table.covariates:
            continue
        ends = (cell.rhs, cell.lhs) if cell.op == SLOPE else (cell.lhs, cell.rhs)
        found.setdefault(Link(*ends, cell.op), {})[cell.group] = value
    return found


def _salient(estimates: _Estimates) -> _Estimates:
    """Keep the loadings that reach the cutoff, and the largest of each factor and each column."""
    sizes = {link: abs(each[0]) for link, each in estimates.items() if link.op == LOADING}
    largest = {name: link for link in sorted(sizes, key=sizes.__getitem__) for name in link[:2]}
    small = {link for link, size in sizes.items() if round(size, 2) < CUTOFF}
    hidden = small - set(largest.values())
    return {link: each for link, each in estimates.items() if link not in hidden}


def _size(name: str, is_factor: bool) -> Array:
    font = FontProperties(size=_FONT_SIZE)
    points, *_ = TextToPath().get_text_width_height_descent(_short(name), font, ismath=False)
    if is_factor:
        return np.array([max(1.15 * points / 72 + 0.25, 0.7), 0.48])
    return np.array([max(points / 72 + 0.2, 0.45), 0.26])


def _short(name: str) -> str:
    return shortened(name, _LONGEST_NAME)


def _panels(
    groups: Sequence[str], boxes: Mapping[str, Box], curves: Sequence[Curve]
) -> tuple[Figure, list[Axes]]:
    """Make a panel for each group, in which one unit is one inch."""
    corners = [box.center + sign * box.size / 2 for box in boxes.values() for sign in (-1, 1)]
    points = np.vstack([*corners, *(curve.points for curve in curves)])
    (left, bottom), (right, top) = points.min(axis=0) - _BORDER, points.max(axis=0) + _BORDER
    top += _BORDER if len(groups) > 1 else 0
    down = -(-len(groups) // _PANELS_ACROSS)
    across = -(-len(groups) // down)
    figure = plt.figure(figsize=(across * (right - left), down * (top - bottom)), layout="none")
    grid = figure.add_gridspec(down, across, left=0, right=1, bottom=0, top=1, wspace=0, hspace=0)
    axes = [figure.add_subplot(grid[place]) for place in range(len(groups))]
    for axis, label in zip(axes, groups, strict=True):
        axis.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
        axis.set_axis_off()
        middle = (left + right) / 2, top - _BORDER
        axis.text(*middle, _short(label), size=_FONT_SIZE + 1, weight="bold", **_TEXT)
    return figure, axes


def _shape(axis: Axes, name: str, box: Box, is_factor: bool) -> Patch:
    (x, y), (width, height) = box.center, box.size
    style: dict[str, Any] = {"edgecolor": "black", "linewidth": 0.8, "zorder": 3}
    shape = (
        Ellipse((x, y), width, height, facecolor="0.94", **style)
        if is_factor
        else Rectangle((x - width / 2, y - height / 2), width, height, facecolor="white", **style)
    )
    axis.text(x, y, _short(name), size=_FONT_SIZE, zorder=4, **_TEXT)
    return axis.add_patch(shape)


def _arrow(
    axis: Axes, link: Link, curve: Curve, shapes: Mapping[str, Patch], value: float, spot: Array
) -> None:
    is_arc = link.op == COVARIANCE
    arrow = FancyArrowPatch(
        tuple(curve.start),
        tuple(curve.end),
        arrowstyle="<|-|>" if is_arc else "-|>",
        connectionstyle=f"arc3,rad={curve.bend}",
        patchA=shapes[link.source],
        patchB=shapes[link.target],
        shrinkA=0,
        shrinkB=0,
        mutation_scale=8,
        color="0.45" if is_arc else "black",
        linewidth=1.2 if link.op == SLOPE else 0.7,
    )
    axis.add_artist(arrow)
    behind = {"facecolor": "white", "linewidth": 0, "pad": 1}
    text = for_print(value) if np.isfinite(value) else ""  # A negative variance has no sd.
    axis.text(spot[0], spot[1], text, size=_FONT_SIZE - 1, bbox=behind, zorder=2, **_TEXT)
