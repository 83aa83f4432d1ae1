"""How the package's own plots and commands reach the values behind a fit."""

from loadstone.api.result import Fit
from loadstone.inference.solution import Solution


def solution_of(fit: Fit) -> Solution:
    """Return the fit's solution, which is no part of the public interface."""
    return fit._solution
