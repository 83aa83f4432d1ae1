"""The tables in which a manuscript gives a fit's estimates."""

from loadstone.inference.solution import Solution
from loadstone.presentation.estimates import CUTOFF, PROBABILITY, Labels, column_labels
from loadstone.presentation.kinds.structures import Style, structure_words
from loadstone.presentation.manuscript.exhibits import Exhibit
from loadstone.presentation.manuscript.loadings import loading_exhibits
from loadstone.presentation.manuscript.parameters import parameter_exhibits


def exhibits(
    solution: Solution,
    probability: float | None = PROBABILITY,
    cutoff: float = CUTOFF,
    labels: bool = True,
) -> list[Exhibit]:
    """Return a fit's loadings and Φ, or else the parameters of its structure."""
    said = column_labels(solution.table) if labels else Labels({})
    tabulated = structure_words(solution).tabulated()
    if isinstance(tabulated, Style):
        return loading_exhibits(solution, probability, cutoff, said, tabulated)
    return parameter_exhibits(solution, tabulated, probability or PROBABILITY, said)
