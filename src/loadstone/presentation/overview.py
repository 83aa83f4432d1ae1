"""The overview that a fit prints as."""

from dataclasses import replace
from textwrap import fill

import pandas as pd

from loadstone.core.settings import METHODS
from loadstone.core.wording import counted
from loadstone.inference.solution import Solution
from loadstone.presentation.as_text import as_text
from loadstone.presentation.estimates import PROBABILITY
from loadstone.presentation.exhibits import Exhibit, exhibits
from loadstone.presentation.indices import as_lines

_PRINTED_ROWS = 200


def title(solution: Solution) -> str:
    """Name the model, the method and the size of the table."""
    specification = solution.settings.specification
    name = specification.title
    sizes = (
        counted(solution.table.length, "row"),
        counted(len(solution.table.columns), "column"),
        counted(specification.n_factors, "factor"),
    )
    return f"{name[0].upper()}{name[1:]} by {METHODS[solution.settings.method]}: {', '.join(sizes)}"


def overview(
    solution: Solution, probability: float = PROBABILITY, indices: pd.Series | None = None
) -> str:
    """Return the fit's tables, any indices, the convergence figures and the warnings, as text."""
    tables = [as_text(_abridged(each)) for each in exhibits(solution, probability)]
    if indices is not None:
        tables.append(as_lines(indices))
    figures = solution.convergence or f"log-likelihood {solution.optima.best.log_likelihood:,.3f}"
    lines = [f"{'NOT CONVERGED' if solution.failure else 'Converged'}: {figures}."]
    lines += [fill(f"Warning: {each}", 96, subsequent_indent="  ") for each in solution.warnings]
    return "\n\n".join([title(solution), *tables, "\n".join(lines)])


def _abridged(exhibit: Exhibit) -> Exhibit:
    """Keep the head of each group, if the whole table would flood a terminal."""
    if len(exhibit.rows) <= _PRINTED_ROWS:
        return exhibit
    each = max(_PRINTED_ROWS // 4 // len(exhibit.groups), 1)
    groups = [rows[:each] for rows in exhibit.groups]
    hidden = len(exhibit.rows) - sum(map(len, groups))
    note = (
        f"Only each factor's strongest columns are shown. Fit.table and the command's files have "
        f"the other {hidden:,}. {exhibit.note}"
    )
    return replace(exhibit, groups=groups, note=note)
