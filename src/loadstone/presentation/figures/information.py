"""The information curves of ordinal columns, and of their scales."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from loadstone.core.names import FACTOR
from loadstone.inference.assessment import validity
from loadstone.inference.solution import Solution
from loadstone.presentation.text import for_plot

_ACROSS = 3
_MOST_NAMED = 10


def information(solution: Solution) -> Figure:
    """Plot what `Fit.information` returns, in a panel for each factor."""
    table = validity.information(solution)
    factors = table.index.unique(FACTOR)
    down = -(-len(factors) // _ACROSS)
    across = -(-len(factors) // down)
    size = (4 * across + 0.4, 2.7 * down)
    figure, axes = plt.subplots(
        down, across, figsize=size, sharey=True, squeeze=False, layout="constrained"
    )
    for axis, factor in zip(axes.flat, factors, strict=False):
        curves = table.loc[factor].dropna(axis=1)
        is_named = curves.shape[1] <= _MOST_NAMED
        lines = axis.plot(curves.sum(axis=1), color="black", linewidth=2)
        labels = ["the scale"]
        for name, curve in curves.items():
            line = axis.plot(curve, linewidth=1, color=None if is_named else "0.6")
            lines += line * is_named
            labels += [for_plot(name, 16)] * is_named
        axis.legend(
            lines, labels, loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, frameon=False
        )
        axis.set_xlabel(for_plot(factor, 30))
        axis.set_xlim(np.min(curves.index), np.max(curves.index))
    for axis in axes.flat[len(factors) :]:
        axis.remove()
    axes.flat[0].set_ylim(bottom=0)
    figure.supylabel("information", fontsize=10)
    return figure
