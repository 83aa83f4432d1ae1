"""PPCA and factor analysis, declared in PyMC.

Nothing here imports `loadstone.analytic`, so that each can be a check on the other.
"""

from loadstone.models.conditional import z_given_x
from loadstone.models.generative import factor_analysis, ppca
from loadstone.models.priors.horseshoe import horseshoe

__all__ = ["factor_analysis", "horseshoe", "ppca", "z_given_x"]
