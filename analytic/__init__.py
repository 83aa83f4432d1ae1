"""Closed forms and maximum likelihood, in NumPy and SciPy alone.

Begin with `equations`: the distribution of x (3.6), and that of z given x (3.7). All else is built
on those two. `draws` averages them over a posterior. `observations` chooses the way of observing x
(`gaussian`, `ordinal`). `estimation` maximises the likelihood, and `measures` judges the result.
`structural` has all of that for models with regressions, residual covariances or groups.

Nothing here imports `loadstone.models`, so that each can be a check on the other.
"""

from loadstone.analytic.equations import (
    Posterior,
    Simulation,
    joint,
    log_density,
    marginal,
    posterior,
    simulate,
)
from loadstone.analytic.estimate import Estimate
from loadstone.analytic.estimation.components import PrincipalComponents, pca
from loadstone.analytic.estimation.exploratory import fit_factor_analysis, fit_ppca
from loadstone.analytic.multivariate import Gaussian
from loadstone.analytic.ordinal.probit import Probit
from loadstone.analytic.parameters import Parameters
from loadstone.analytic.rotation import Rotation, rotate
from loadstone.analytic.structural.equations import Paths

__all__ = [
    "Estimate",
    "Gaussian",
    "Parameters",
    "Paths",
    "Posterior",
    "PrincipalComponents",
    "Probit",
    "Rotation",
    "Simulation",
    "fit_factor_analysis",
    "fit_ppca",
    "joint",
    "log_density",
    "marginal",
    "pca",
    "posterior",
    "rotate",
    "simulate",
]
