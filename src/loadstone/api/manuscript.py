"""What a manuscript takes from a fit: its tables and its methods paragraph."""

from loadstone.core.arguments import as_probability, check_choice
from loadstone.core.errors import InputError
from loadstone.inference.solution import Solution
from loadstone.presentation.manuscript.as_html import as_document
from loadstone.presentation.manuscript.as_latex import as_latex
from loadstone.presentation.manuscript.as_text import as_text
from loadstone.presentation.manuscript.methods import methods as paragraph
from loadstone.presentation.manuscript.results import exhibits


def table(solution: Solution, format: str, probability: float, cutoff: float, labels: bool) -> str:
    """Check the arguments of `Fit.table`, and write the tables."""
    check_choice(format, "format", ("text", "latex", "html"))
    if not 0 <= cutoff <= 1:
        raise InputError(f"cutoff must lie from 0 to 1, but is {cutoff!r}.")
    found = exhibits(solution, as_probability(probability, "probability"), cutoff, labels)
    if format == "html":
        return as_document(found)
    return "\n\n".join(map(as_latex if format == "latex" else as_text, found))


def methods(solution: Solution, probability: float) -> str:
    """Check the argument of `Fit.methods`, and write the paragraph."""
    return paragraph(solution, as_probability(probability, "probability"))
