"""Plots of a verdict."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from loadstone.analytic import Gaussian
from loadstone.core.errors import InputError
from loadstone.judges.verdict import Verdict
from loadstone.presentation.text import for_plot

_MOST_POINTS = 2000


def agreement(verdict: Verdict) -> Figure:
    """Plot each row's sampled mean and sd of z against the formula's."""
    evidence = _evidence(verdict, "exact_mean")
    evidence = evidence.isel(obs=slice(None, None, -(-evidence.sizes["obs"] // _MOST_POINTS)))
    figure, axes = plt.subplots(1, 2, figsize=(8, 3.8), layout="constrained")
    for axis, moment in zip(axes, ("mean", "sd"), strict=True):
        exact = evidence[f"exact_{moment}"]
        sampled = evidence[f"sampled_{moment}"]
        for factor in evidence.factor.data:
            axis.scatter(exact.sel(factor=factor), sampled.sel(factor=factor), 9, alpha=0.6)
        ends = np.array([min(exact.min(), sampled.min()), max(exact.max(), sampled.max())])
        ends += np.array([-1, 1]) * 0.08 * np.abs(ends).max()
        axis.plot(ends, ends, color="0.3", linewidth=0.8, zorder=0)
        axis.set(xlabel=f"the formula's {moment}", ylabel=f"sampled {moment}", xlim=ends, ylim=ends)
    _legend(axes[0], axes[0].collections, evidence.factor.data)
    return figure


def whitened(verdict: Verdict) -> Figure:
    """Plot the whitened draws against the standard normal, as a density and by quantiles."""
    u = _evidence(verdict, "whitened")["whitened"]
    figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3.4), layout="constrained")
    grid = np.linspace(-4.5, 4.5, 91)
    normal = np.linspace(-3.5, 3.5, 57)
    for factor in u.factor.data:
        values = u.sel(factor=factor).data.ravel()
        left.stairs(np.histogram(values, grid)[0] / (len(values) * 0.1), grid)
        right.plot(normal, np.quantile(values, special.ndtr(normal)), ".", markersize=4)
    left.plot(grid, np.exp(-(grid**2) / 2) / np.sqrt(2 * np.pi), "k", linewidth=0.8)
    left.set(xlabel="whitened draw", ylabel="density")
    _legend(right, [*left.patches, *left.lines], [*u.factor.data, "N(0, 1)"])
    right.axline((0, 0), slope=1, color="0.3", linewidth=0.8)
    right.set(xlabel="normal quantile", ylabel="sampled quantile")
    return figure


def row_posterior(verdict: Verdict, row: int = 0, factors: tuple[int, int] = (0, 1)) -> Figure:
    """Plot one row's draws under the formula's 50%, 90% and 99% ellipses.

    `row` and `factors` are positions; draws are kept for the first 200 rows. With one factor, the
    plot is a histogram under the exact density. In a joint fit, each draw is shown relative to its
    own exact mean.
    """
    evidence = _evidence(verdict, "deviation")
    kept = evidence.sizes["kept_obs"]
    q = evidence.sizes["factor"]
    pair = list(factors) if q > 1 else [0]
    if row not in range(kept) or len(set(pair) & set(range(q))) != min(q, 2):
        raise InputError(f"row must be below {kept}, and factors two distinct positions below {q}.")
    chosen = evidence.isel(obs=row, kept_obs=row, factor=pair, other_factor=pair)
    mean = chosen.exact_mean.data
    sd = chosen.exact_sd.data
    labels = [for_plot(each) for each in chosen.factor.data]
    exact = Gaussian(mean, chosen.exact_correlation.data * np.outer(sd, sd))
    draws = mean + chosen.deviation.data
    figure, axis = plt.subplots(figsize=(4.6, 4.2), layout="constrained")
    if q == 1:
        grid = mean + sd * np.linspace(-4, 4, 200)[:, None]
        axis.hist(draws[:, 0], bins=30, density=True, alpha=0.5, label="sampled")
        axis.plot(grid, np.exp(exact.log_density(grid)), "k", label="the formula")
        axis.set(xlabel=labels[0], ylabel="density")
    else:
        axis.scatter(draws[:, 0], draws[:, 1], 6, alpha=0.4, linewidths=0, label="sampled")
        lines = [axis.plot(*exact.ellipse(p).T, "k", linewidth=1)[0] for p in (0.5, 0.9, 0.99)]
        lines[0].set_label("the formula's 50, 90 and 99%")
        axis.set(xlabel=labels[0], ylabel=labels[1])
    figure.legend(frameon=False, loc="outside upper center", ncols=2)
    return figure


def ranks(verdict: Verdict) -> Figure:
    """Plot the ranks from `calibrate` with ArviZ: each ECDF less the uniform's, near 0 if right."""
    import arviz_plots

    rank = _evidence(verdict, "rank")["rank"].to_dataset("quantity")
    collection: Any = arviz_plots.plot_ecdf_pit(
        xr.DataTree.from_dict({"prior_sbc": rank}),
        sample_dims=["run"],
        backend="matplotlib",
        visuals={"xlabel": {"text": "rank"}},
        figure_kwargs={"figsize": (10, 4.6), "layout": "constrained"},
    )
    figure: Figure = collection.viz["figure"].item()
    return figure


def _legend(axis: Axes, marks: Sequence[Artist], labels: Sequence[str]) -> None:
    shown = [for_plot(each, 18) for each in labels]
    axis.legend(marks, shown, frameon=False, loc="upper left", ncols=1 + len(shown) // 9)


def _evidence(verdict: Verdict, name: str) -> xr.Dataset:
    """Return the evidence of the verdict, or of its first part that has any, failures first."""
    for each in (verdict, *sorted(verdict.parts.values(), key=bool)):
        if name in each.evidence:
            return each.evidence
    if name == "rank":
        raise InputError("This plot needs a verdict from calibrate.")
    raise InputError(
        "This plot needs a verdict from validate that checks z given x (3.7). A fit has that part "
        "only if it has rows, and no ordinal column."
    )
