"""The checks of a model whose columns are all continuous, against closed forms."""

from loadstone.checks.gaussian.fit import check_fit
from loadstone.checks.gaussian.parameters import check_draws, quantities

__all__ = ["check_draws", "check_fit", "quantities"]
