"""The figures of a fit's scores, its chains and its number of factors."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import special

from loadstone.core import names
from loadstone.core.errors import InputError
from loadstone.inference.summaries import summary
from loadstone.presentation.estimates import PROBABILITY
from loadstone.presentation.selection import Selection, or_more
from loadstone.presentation.text import for_plot

_MOST_ROWS = 300


def scores(table: pd.DataFrame, probability: float = PROBABILITY) -> Figure:
    """Plot the rows' scores in order, with their intervals, for up to six factors.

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
        reach = special.ndtri((1 + probability) / 2) * rows[f"{factor}_sd"].to_numpy()
        axis.vlines(shown + 1, mean - reach, mean + reach, color="C0", alpha=0.35, linewidth=1)
        axis.plot(shown + 1, mean, ".", color="C0", markersize=2.5)
        axis.set(title=for_plot(factor), xlabel="rank of the row")
        axis.set_ylabel("score" if place % 3 == 1 else "")
        axis.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    return figure


def selection(found: Selection) -> Figure:
    """Plot each criterion of `select` by the number of factors, with a line at its choice."""
    figure, axes = plt.subplots(1, len(found.choices), figsize=(9.6, 3.2), layout="constrained")
    axes[0].plot(found.eigenvalues["eigenvalue"], "o-", markersize=4, label="data")
    axes[0].plot(found.eigenvalues["noise"], "--", color="0.4", label="pure noise")
    axes[0].set_ylabel("eigenvalue")
    axes[0].legend(frameon=False)
    models = found.table.index.unique("model")
    for model in models:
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
    if len(models) > 1:
        axes[1].legend(frameon=False)
    for axis, (name, choice) in zip(axes, found.choices.items(), strict=True):
        axis.axvline(choice, color="C3", linewidth=0.8, zorder=0)
        axis.set(title=f"{name}: {or_more(choice, found.ceiling)}", xlabel="factors")
        axis.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def chains(idata: xr.DataTree) -> Figure:
    """Draw ArviZ's trace plots of the four parameters with the largest R-hat."""
    import arviz_plots

    posterior = _sampled(idata)["posterior"].to_dataset()
    of_factors = [names.LOADINGS, names.NOISE_VARIANCE]
    variables = [names.PARAMETERS] if names.PARAMETERS in posterior else of_factors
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
