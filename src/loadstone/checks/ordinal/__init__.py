"""The checks of a model with ordinal columns, against integrals over z."""

from loadstone.checks.ordinal.fit import check_fit
from loadstone.checks.ordinal.parameters import check_draws, quantities

__all__ = ["check_draws", "check_fit", "quantities"]
