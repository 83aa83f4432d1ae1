"""The curves of ordinal columns' categories."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from loadstone.analytic.ordinal.draws import OrdinalDraws
from loadstone.analytic.ordinal.link import Link
from loadstone.core import names
from loadstone.core.arrays import Array, spaced
from loadstone.core.errors import InputError
from loadstone.inference.solution import Solution
from loadstone.inference.summaries import point, structure_matrix, thresholds
from loadstone.presentation.text import for_plot

MOST_CURVES = 30

_ACROSS = 5
_MOST_NAMED_CATEGORIES = 8
_MOST_INNER_LETTERS = 10
_FACTOR = np.linspace(-3, 3, 121)


def category_curves(solution: Solution) -> Figure:
    """Plot each category's probability along the factor that its column correlates with most."""
    if not isinstance(draws := solution.stacked, OrdinalDraws):
        raise InputError("Category curves belong to ordinal columns, so fit with ordinal=True.")
    if not solution.factors:
        raise InputError("This model has no factor to plot its categories along.")
    scales = draws.categories.as_listing()
    communalities = point(solution.draws, names.COMMUNALITY)
    table = thresholds(solution.draws, draws.categories)
    correlations = structure_matrix(solution.draws, draws)
    shown = table.index[spaced(np.arange(len(table)), MOST_CURVES)]
    down = -(-len(shown) // _ACROSS)
    across = -(-len(shown) // down)
    size = (max(1.9 * across, 4), 1.75 * down + 0.2)
    figure, axes = plt.subplots(
        down, across, figsize=size, sharey=True, squeeze=False, layout="constrained"
    )
    for axis, name in zip(axes.flat, shown, strict=False):
        factor = correlations.loc[name].abs().idxmax()
        cuts = table.loc[name].dropna().to_numpy()
        curves = _probabilities(
            draws.link, cuts, correlations.loc[name, factor], communalities[name]
        )
        _draw(axis, curves, list(scales[str(name)]))
        axis.set_title(for_plot(name, 24), fontsize=9)
        axis.set_xlabel(for_plot(factor, 24), fontsize=8, labelpad=1)
    for axis in axes.flat[len(shown) :]:
        axis.remove()
    first, *others = (list(scales[str(name)]) for name in shown)
    is_shared = all(each == first for each in others)
    if is_shared and not _has_room(first) and len(first) <= _MOST_NAMED_CATEGORIES:
        labels = [for_plot(each, 24) for each in first]
        lines = axes.flat[0].lines
        figure.legend(lines, labels, loc="outside lower center", ncols=across + 1, fontsize=8)
    figure.supylabel("probability of each category", fontsize=9)
    return figure


def _probabilities(link: Link, thresholds: Array, correlation: float, communality: float) -> Array:
    """Return a curve for each category. The other factors vary as they do given this one."""
    left = 1 - correlation**2  # The response's variance, given the factor.
    standardized = (thresholds[:, None] - correlation * _FACTOR) / np.sqrt(left)
    of_other_factors = max(communality - correlation**2, 0) / left
    below = link.share_below(standardized, np.full_like(standardized, of_other_factors))
    return np.asarray(np.diff(below, axis=0, prepend=0, append=1))


def _has_room(labels: list[str]) -> bool:
    """Tell whether the inner categories' labels can stand on their curves without colliding."""
    inner = "".join(labels[1:-1])
    return len(labels) <= _MOST_NAMED_CATEGORIES and len(inner) <= _MOST_INNER_LETTERS


def _draw(axis: Axes, curves: Array, labels: list[str]) -> None:
    colours = plt.colormaps["viridis"](np.linspace(0, 0.85, len(curves)))
    for k, (curve, colour) in enumerate(zip(curves, colours, strict=True)):
        axis.plot(_FACTOR, curve, color=colour, linewidth=1.3)
        is_end = k in (0, len(curves) - 1)
        if is_end or _has_room(labels):
            top = curve.argmax()
            side = "left" if _FACTOR[top] < -2.5 else "right" if _FACTOR[top] > 2.5 else "center"
            text = for_plot(labels[k], 10)
            place = _FACTOR[top].clip(-2.9, 2.9), curve[top] + 0.02
            axis.text(*place, text, color=colour, size=7, ha=side, va="bottom")
    axis.set(xlim=(-3, 3), ylim=(0, 1.18), xticks=[-2, 0, 2], yticks=[0, 0.5, 1])
    axis.tick_params(labelsize=8)
