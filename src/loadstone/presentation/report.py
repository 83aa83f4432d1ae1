"""A fit as one self-contained HTML page."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from loadstone.core.wording import counted
from loadstone.inference.solution import Solution
from loadstone.judges import verdict
from loadstone.judges.verdict import Verdict
from loadstone.presentation import overview, selection
from loadstone.presentation.appraisal import Appraisal, index_rows
from loadstone.presentation.estimates import by_group, group_sizes, level
from loadstone.presentation.figures import categories as category_figures
from loadstone.presentation.figures import columns as column_figures
from loadstone.presentation.figures import factors as figures
from loadstone.presentation.figures import verdicts as verdict_figures
from loadstone.presentation.figures.diagram import diagram, why_no_diagram
from loadstone.presentation.figures.information import information
from loadstone.presentation.kinds.observations import observation_words
from loadstone.presentation.kinds.results import result_words
from loadstone.presentation.kinds.structures import structure_words
from loadstone.presentation.manuscript.as_html import as_html
from loadstone.presentation.manuscript.exhibits import thresholds_exhibit
from loadstone.presentation.manuscript.methods import methods
from loadstone.presentation.manuscript.results import exhibits
from loadstone.presentation.misfit import HEADLINE, written_p
from loadstone.presentation.repeating import python_call
from loadstone.presentation.selection import Selection
from loadstone.presentation.verdicts import with_factor_names, without_row_labels
from loadstone.tables.table import Table

_STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "svg.fonttype": "none",  # The browser then draws the text, in any script.
    "svg.hashsalt": "loadstone",
}
_SHOWN_ROWS = 10


@dataclass(frozen=True, eq=False)
class Contents:
    """All that the page shows. What is None is left out, and so is a section with nothing in it."""

    solution: Solution
    verdict: Verdict | None
    selection: Selection | None
    chosen: bool
    """Whether the selection chose the number of factors."""
    appraisal: Appraisal
    residuals: pd.DataFrame | None
    scores: pd.DataFrame | None
    command: str | None
    """The command that repeats the fit, if it was not made in Python."""
    probability: float
    show_rows: bool
    """Whether rows' labels and single rows' scores may be shown."""

    def sections(self) -> dict[str, str]:
        """Return the heading of each section to show. Its template is section_NAME.html."""
        estimates = structure_words(self.solution).section
        headings = {
            "summary": "Summary",
            "data": "Data",
            estimates: estimates.capitalize(),
            **observation_words(self.solution).sections(),
            "reliability": self.appraisal.reliability and "Reliability",
            "factors": self.selection and "Number of factors",
            "fit": None if self.residuals is None else "Fit",
            "scores": "Scores" if self.solution.factors else None,
            "validation": "Checks of the computation",
            "method": "Method",
        }
        return {name: heading for name, heading in headings.items() if heading}


def render(contents: Contents) -> str:
    """Return the page."""
    solution = contents.solution
    settings = solution.settings
    environment = Environment(
        loader=PackageLoader("loadstone.presentation"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["counted"] = counted
    shown = contents.verdict
    if shown is not None:
        shown = with_factor_names(shown, solution.factors)
        if not contents.show_rows:
            shown = without_row_labels(shown, solution.table.rows_in_memory.index)
    return environment.get_template("report.html").render(
        vars(contents),
        sections=contents.sections(),
        title=overview.title(solution),
        idata=xr.DataTree.from_dict(solution.groups()),
        table=solution.table,
        settings=settings,
        observation=observation_words(solution),
        result=result_words(solution),
        structure=structure_words(solution),
        verdict=shown,
        attention=_attention(contents),
        poor_fit=HEADLINE,
        missing=_missing(solution.table),
        exhibits=exhibits(solution, contents.probability),
        has_intervals=not solution.result.why_no_intervals,
        level=level(contents.probability),
        methods=methods(solution, contents.probability),
        command=contents.command or python_call(solution),
        as_html=as_html,
        index_rows=index_rows,
        largest=_largest,
        written_p=written_p,
        group_sizes=group_sizes,
        diagram=diagram,
        why_no_diagram=partial(why_no_diagram, solution),
        selection_table=selection.as_table,
        verdict_table=verdict.as_table,
        part_title=verdict.title,
        figures=figures,
        column_figures=column_figures,
        category_figures=category_figures,
        information_figure=information,
        thresholds_exhibit=thresholds_exhibit,
        verdict_figures=verdict_figures,
        image=_image,
    )


def _attention(contents: Contents) -> list[str]:
    solution = contents.solution
    sentences = [*solution.warnings, *solution.table.notes]
    q = solution.settings.specification.n_factors
    if contents.selection and (doubt := selection.objection(contents.selection, q)):
        sentences.append(doubt)
    signs, is_clear = contents.appraisal.misfit
    return sentences if is_clear or not signs else [" ".join(signs), *sentences]


def as_svg(plot: Callable[..., Figure], *arguments: object) -> bytes:
    """Draw a figure in the report's style."""
    with plt.style.context(["default", _STYLE]), plt.ioff(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = plot(*arguments)
        if engine := figure.get_layout_engine():
            engine.execute(figure)  # Left to savefig, the layout would cost a second drawing.
            figure.set_layout_engine(None)
        buffer = io.BytesIO()
        figure.savefig(buffer, format="svg", metadata={"Date": None})
        plt.close(figure)
    return buffer.getvalue()


def _image(plot: Callable[..., Figure], *arguments: object) -> str:
    """Draw a figure, and return it as the address of an inline image."""
    return "data:image/svg+xml;base64," + base64.b64encode(as_svg(plot, *arguments)).decode()


def _missing(table: Table) -> pd.Series:
    counts = table.length - pd.Series(table.statistics.counts, table.columns)
    return counts[counts > 0].astype(int).sort_values(ascending=False, kind="stable")


def _largest(residuals: pd.DataFrame) -> list[tuple[str, float]]:
    """Name the pairs of columns whose residual correlations are largest, in any group."""
    found = []
    for group, part in by_group(residuals).items():
        rows, columns = np.triu_indices(len(part), 1)
        values = part.to_numpy()[rows, columns]
        where = f", in {group}" if group else ""
        order = np.argsort(-np.abs(values))[: min(_SHOWN_ROWS, np.isfinite(values).sum())]
        found += [
            (f"{part.index[rows[i]]} and {part.index[columns[i]]}{where}", values[i]) for i in order
        ]
    return sorted(found, key=lambda each: -abs(each[1]))[:_SHOWN_ROWS]
