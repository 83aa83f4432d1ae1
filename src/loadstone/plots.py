"""Every figure of the report, and of a verdict. Each function returns a matplotlib figure."""

from matplotlib.figure import Figure

from loadstone.api.result import Fit, as_fit, solution_of
from loadstone.core.arguments import as_probability
from loadstone.presentation.figures import categories as category_figures
from loadstone.presentation.figures import columns as column_figures
from loadstone.presentation.figures import factors as figures
from loadstone.presentation.figures import information as information_figures
from loadstone.presentation.figures.factors import selection
from loadstone.presentation.figures.verdicts import agreement, ranks, row_posterior, whitened
from loadstone.tables.frames import Data

__all__ = [
    "agreement",
    "category_curves",
    "chains",
    "energy",
    "information",
    "intervals",
    "loadings",
    "ranks",
    "residuals",
    "row_posterior",
    "scores",
    "selection",
    "whitened",
]


def loadings(fit: Fit) -> Figure:
    """Draw the standardised loadings as a heat map, with the columns grouped by factor.

    With groups, each column has a line for each. Loadings of factors on factors are not shown.
    """
    return column_figures.loadings(solution_of(fit))


def intervals(fit: Fit, probability: float = 0.9) -> Figure:
    """Plot the standardised loadings with their intervals, in a panel for each factor.

    Those of maximum likelihood are Wald's. Loadings that were held at zero are left blank.
    """
    return column_figures.intervals(solution_of(fit), as_probability(probability, "probability"))


def category_curves(fit: Fit) -> Figure:
    """Plot each category's probability along its column's main factor, for an ordinal fit.

    Of more than 30 ordinal columns, that many are shown, evenly spaced.
    """
    return category_figures.category_curves(solution_of(fit))


def information(fit: Fit) -> Figure:
    """Plot the information of each scale and its columns along its factor, for an ordinal fit."""
    return information_figures.information(solution_of(fit))


def residuals(fit: Fit) -> Figure:
    """Draw the observed correlations less the model's as a heat map, for each group."""
    return column_figures.residuals(as_fit(fit).residual_correlations())


def scores(fit: Fit, new: Data | None = None) -> Figure:
    """Plot the rows' scores in order, with 90% intervals, for up to six factors.

    Of more than 300 rows, that many are shown, evenly spaced in rank.
    """
    return figures.scores(as_fit(fit).scores(new))


def chains(fit: Fit) -> Figure:
    """Draw ArviZ's trace plots of the four parameters with the largest R-hat."""
    return figures.chains(as_fit(fit).idata)


def energy(fit: Fit) -> Figure:
    """Draw ArviZ's energy plot, in which the two distributions should be much alike."""
    return figures.energy(as_fit(fit).idata)
