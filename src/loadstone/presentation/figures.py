"""The figures of a fit."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from loadstone.core import names
from loadstone.core.errors import InputError
from loadstone.inference.summaries import summary
from loadstone.presentation.overview import grouped
from loadstone.presentation.selection import Selection
from loadstone.presentation.text import for_plot

_LABELLED = 60
_MOST_ROWS = 300
_Z_90 = 1.645


def loadings(standardized: pd.DataFrame) -> Figure:
    """Draw the standardised loadings as a heat map, with the columns grouped by factor."""
    table = standardized.loc[grouped(standardized).index]
    p, q = table.shape
    height = 1 + 0.25 * (p if p <= _LABELLED else 28)
    figure, axis = plt.subplots(figsize=(min(3 + 0.6 * q, 11), height), layout="constrained")
    _heat_map(axis, table, 1, "standardised loading")
    axis.xaxis.tick_top()
    if p <= _LABELLED and q <= 15:
        for (i, j), value in np.ndenumerate(table.to_numpy()):
            axis.text(
                j, i, f"{value:z.2f}", ha="center", va="center", color=_ink(value), fontsize=8
            )
    return figure


def residuals(table: pd.DataFrame) -> Figure:
    """Draw the observed correlations less the model's as a heat map."""
    figure, axis = plt.subplots(
        figsize=(7, 5.8) if len(table) > 12 else (5.4, 4.4), layout="constrained"
    )
    _heat_map(axis, table, max(0.1, table.abs().max(axis=None)), "residual correlation")
    axis.tick_params(axis="x", labelrotation=90)
    return figure


def scores(table: pd.DataFrame) -> Figure:
    """Plot the rows' scores in order, with 90% intervals, for up to six factors.

    Of more than 300 rows, that many are shown, evenly spaced in rank.
    """
    factors = list(table.columns[: table.shape[1] // 2][:6])
    n = len(table)
    across = min(len(factors), 3)
    down = -(-len(factors) // across)
    figure = plt.figure(figsize=(max(3 * across, 6), 0.4 + 2.6 * down), layout="constrained")
    shown = np.unique(np.linspace(0, n - 1, min(n, _MOST_ROWS)).astype(int))
    for place, factor in enumerate(factors, start=1):
        rows = table.sort_values(factor).iloc[shown]
        axis = figure.add_subplot(down, across, place)
        mean = rows[factor].to_numpy()
        reach = _Z_90 * rows[f"{factor}_sd"].to_numpy()
        axis.vlines(shown + 1, mean - reach, mean + reach, color="C0", alpha=0.35, linewidth=1)
        axis.plot(shown + 1, mean, ".", color="C0", markersize=2.5)
        axis.set(title=factor, xlabel="rank of the row", ylabel="score" if place % 3 == 1 else "")
        axis.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    return figure


def selection(found: Selection) -> Figure:
    """Plot each criterion of `select` by the number of factors, with a line at its choice."""
    figure, axes = plt.subplots(1, len(found.choices), figsize=(9.6, 3.2), layout="constrained")
    axes[0].plot(found.eigenvalues["eigenvalue"], "o-", markersize=4, label="data")
    axes[0].plot(found.eigenvalues["noise"], "--", color="0.4", label="pure noise")
    axes[0].set_ylabel("eigenvalue")
    axes[0].legend(frameon=False)
    for model in found.table.index.unique("model"):
        table = found.table.loc[model]
        axes[1].plot(table["bic"] - found.table["bic"].min(), "o-", markersize=4, label=model)
        for axis in axes[2:]:
            loss = -table["elpd_diff"]
            error = 2 * table["elpd_diff_se"]
            axis.errorbar(table.index, loss, error, fmt="o-", markersize=4)
    for axis, label in zip(
        axes[1:], ("BIC above the best", "elpd below the best, ± 2 se"), strict=False
    ):
        axis.set_yscale("symlog", linthresh=10)
        axis.yaxis.set_major_formatter("{x:,.0f}")
        axis.set_ylabel(label)
    if found.table.index.levshape[0] > 1:
        axes[1].legend(frameon=False)
    for axis, (name, choice) in zip(axes, found.choices.items(), strict=True):
        axis.axvline(choice, color="C3", linewidth=0.8, zorder=0)
        axis.set(title=f"{name}: {choice}", xlabel="factors")
        axis.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def chains(idata: xr.DataTree) -> Figure:
    """Draw ArviZ's trace plots of the four loadings or noise variances with the largest R-hat."""
    import arviz_plots

    posterior = _sampled(idata)["posterior"].to_dataset()
    variables = [names.LOADINGS, names.NOISE_VARIANCE]
    r_hat = summary(posterior, variables, 0.9)["r_hat"]
    shape = posterior[names.LOADINGS].shape[:2]
    series = np.concatenate([posterior[name].data.reshape(*shape, -1) for name in variables], 2)
    worst = np.argsort(-r_hat.to_numpy())[:4]
    labels = [f"{for_plot(r_hat.index[i], 40)}, R-hat {r_hat.iloc[i]:.3f}" for i in worst]
    draws = xr.DataArray(
        series[..., worst],
        [range(shape[0]), range(shape[1]), range(len(worst))],
        ("chain", "draw", "place"),
    )
    tree = xr.DataTree.from_dict({"posterior": draws.to_dataset(name="worst")})
    figure = _figure(
        arviz_plots.plot_trace, tree, (9, 4.4), col_wrap=2, visuals={"trace": {"linewidth": 0.4}}
    )
    for axis, label in zip(figure.axes, labels, strict=False):
        axis.set_title(label)
    return figure


def energy(idata: xr.DataTree) -> Figure:
    """Draw ArviZ's energy plot, in which the two distributions should be much alike."""
    import arviz_plots

    return _figure(arviz_plots.plot_energy, _sampled(idata), (8, 3))


def _sampled(idata: xr.DataTree) -> xr.DataTree:
    if "posterior" not in idata:
        raise InputError('This plot needs draws, so fit with method="nuts".')
    return idata


def _figure(plot: Any, tree: xr.DataTree, size: tuple[float, float], **options: Any) -> Figure:
    layout = {"figsize": size, "layout": "constrained"}
    figure: Figure = (
        plot(tree, backend="matplotlib", figure_kwargs=layout, **options).viz["figure"].item()
    )
    return figure


def _heat_map(axis: Axes, table: pd.DataFrame, reach: float, meaning: str) -> None:
    image = axis.imshow(
        table, cmap="RdBu", vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest"
    )
    axis.figure.colorbar(image, ax=axis, label=meaning, shrink=0.8, aspect=30)
    for ticks, labels in ((axis.set_xticks, table.columns), (axis.set_yticks, table.index)):
        step = 1 if len(labels) <= _LABELLED else -(-len(labels) // 30)
        ticks(range(0, len(labels), step), [for_plot(each) for each in labels[::step]], fontsize=8)


def _ink(loading: float) -> str:
    """Return a colour that can be read on a loading's cell, and that mutes a small one."""
    if abs(loading) > 0.6:
        return "white"
    return "black" if abs(loading) >= 0.2 else "0.55"
