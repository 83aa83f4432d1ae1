"""What a manuscript takes from a fit: its table of loadings and its methods paragraph."""

from loadstone.inference.solution import Solution
from loadstone.presentation.overview import overview, title


def table(solution: Solution, format: str, probability: float, cutoff: float, labels: bool) -> str:
    """Return the loadings as text."""
    return overview(solution)


def methods(solution: Solution, probability: float) -> str:
    """Return the methods paragraph."""
    return title(solution)
