"""A table as plain text, for a terminal."""

import re
from collections.abc import Sequence
from textwrap import fill

from loadstone.presentation.manuscript.exhibits import Cell, Exhibit
from loadstone.presentation.text import one_line, printable, shortened

_COLUMNS = 12
_COLUMNS_WITH_INTERVALS = 6
_LONGEST_LABEL = 60
_WHOLE_PART = re.compile(r"\D*\d*")


def as_text(exhibit: Exhibit) -> str:
    """Write a table. A muted cell stands in parentheses, without its interval."""
    most = _COLUMNS_WITH_INTERVALS if exhibit.has_intervals else _COLUMNS
    note = exhibit.note
    if exhibit.has_muted_cells:
        note += f" Loadings below {exhibit.cutoff:g} in size are in parentheses."
    return (
        "\n\n".join(map(_panel, exhibit.panels(most)))
        + "\n"
        + fill(printable(note), 96, break_on_hyphens=False)
    )


def _panel(exhibit: Exhibit) -> str:
    headings = ["", *(f"  {one_line(each)}" for each in exhibit.headings)]
    indent = "  " if exhibit.subtitles else ""
    stubs = [indent + one_line(row.name) for row in exhibit.rows]
    columns = [stubs, *map(_column, zip(*(row.cells for row in exhibit.rows), strict=True))]
    widths = [max(map(len, [top, *each])) for top, each in zip(headings, columns, strict=True)]

    def line(texts: Sequence[str], label: str = "") -> str:
        padded = map(str.ljust, texts, widths)
        return f"{' '.join(padded)}  {shortened(label, _LONGEST_LABEL)}".rstrip()

    grid = zip(*columns, strict=True)
    lines = [f"{exhibit.title}:", line(headings)]
    for number, (subtitle, rows) in enumerate(exhibit.parts):
        if number or subtitle:
            lines.append(one_line(subtitle))
        lines += [line(next(grid), row.label) for row in rows]
    return "\n".join(lines)


def _column(cells: Sequence[Cell | None]) -> list[str]:
    """Write cells so that their units stand one above another."""
    texts = list(map(_cell, cells))
    wholes = [len(_WHOLE_PART.findall(each)[0]) for each in texts]
    most = max(wholes)
    return [" " * (most - whole) + text for whole, text in zip(wholes, texts, strict=True)]


def _cell(cell: Cell | None) -> str:
    if cell is None:
        return ""
    if cell.weight == "fixed":
        return f" {cell.value: zg}"
    decimals = 2 if cell.decimals is None else cell.decimals
    value, *ends = (f"{each: z.{decimals}f}" for each in (cell.value, *(cell.ends or ())))
    if cell.weight == "muted":
        return f"({value})"
    return f" {value} [{', '.join(ends)}]" if ends else f" {value}"
