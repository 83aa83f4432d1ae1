"""PPCA and factor analysis, declared in PyMC.

Nothing here imports `loadstone.analytic`, so that each can be a check on the other.
"""

from loadstone.models.generative import factor_analysis, ppca

__all__ = ["factor_analysis", "ppca"]
