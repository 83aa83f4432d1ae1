"""The checks of a structural model, or of one with groups, against closed forms."""

from loadstone.checks.structural.fit import check_fit

__all__ = ["check_fit"]
