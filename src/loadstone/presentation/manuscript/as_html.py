"""A table as HTML that pastes into Word, which keeps only the styles on the elements themselves."""

from collections.abc import Sequence
from html import escape

from loadstone.presentation.manuscript.exhibits import Cell, Exhibit, Row
from loadstone.presentation.text import one_line

_COLUMNS = 10
_COLUMNS_WITH_INTERVALS = 6
_WIDTH = 7  # Of a column of numbers, as a percentage of the page.
_WIDTH_WITH_INTERVAL = 11

_ABOVE = "border-top:1px solid black;"
_BELOW = "border-bottom:1px solid black;"
_GAP = "padding-top:8pt;"
_GREY = "color:#6b6b6b;"


def as_document(exhibits: Sequence[Exhibit]) -> str:
    """Write tables as a whole page, which declares its encoding so that Word can open it."""
    lines = [
        "<!DOCTYPE html>",
        f'<html lang="en"><head><meta charset="utf-8"><title>{escape(exhibits[0].title)}</title>',
        "</head><body style=\"font-family:'Times New Roman',serif;font-size:10pt\">",
        *map(as_html, exhibits),
        "</body></html>",
    ]
    return "\n".join(lines)


def as_html(exhibit: Exhibit) -> str:
    """Write a table under its title. Strong cells are bold, and muted ones grey."""
    exhibit = exhibit.for_a_page()
    most = _COLUMNS_WITH_INTERVALS if exhibit.has_intervals else _COLUMNS
    note = exhibit.note
    if exhibit.cutoff:
        note += f" Loadings of {exhibit.cutoff:g} and more in size are bold."
    panels = "\n".join(map(_panel, exhibit.panels(most)))
    return f'{panels}\n<p class="aside"><em>Note.</em> {escape(note)}</p>'


def _panel(exhibit: Exhibit) -> str:
    # Word fits a table to the page only if it is told the widths.
    least = _WIDTH_WITH_INTERVAL if exhibit.has_intervals else _WIDTH
    widths = [max(least, min(len(each) + 3, 15)) for each in exhibit.headings]
    longest = max(len(row.stub) for row in exhibit.rows)
    stub = max(min(100 - sum(widths), longest + 5), 19)
    total = stub + sum(widths)
    headings = "".join(
        f'<th width="{100 * width // total}%" align="right" style="{_ABOVE}{_BELOW}">'
        f"{escape(one_line(heading))}</th>"
        for heading, width in zip(("", *exhibit.headings), (stub, *widths), strict=True)
    )
    last = exhibit.groups[-1][-1]
    rows = []
    for subtitle, group in exhibit.parts:
        if subtitle:
            cell = f'<td colspan="{len(widths) + 1}" style="{_GAP}">'
            rows.append(f"<tr>{cell}<em>{escape(subtitle)}</em></td></tr>")
        for row in group:
            gap = _GAP if row is group[0] and not subtitle else ""
            rows.append(_row(row, gap + (_BELOW if row is last else "")))
    lines = [
        f"<p><strong>{escape(exhibit.title)}</strong></p>",
        f'<div class="exhibit{" long" if len(rows) > 100 else ""}">',
        f'<table width="{min(total, 100)}%" cellpadding="2" style="border-collapse:collapse">',
        f"<thead><tr>{headings}</tr></thead>",
        "<tbody>",
        *rows,
        "</tbody></table></div>",
    ]
    return "\n".join(lines)


def _row(row: Row, style: str) -> str:
    stub = escape(one_line(row.stub))
    cells = "".join(
        f'<td align="right" valign="top" style="{style}">{_cell(cell)}</td>' for cell in row.cells
    )
    return f'<tr><td valign="top" style="{style}">{stub}</td>{cells}</tr>'


def _cell(cell: Cell | None) -> str:
    if cell is None:
        return ""
    text, *ends = cell.for_print()
    if cell.weight == "strong":
        text = f"<strong>{text}</strong>"
    if ends:
        text += f"<br><small>[{',&nbsp;'.join(ends)}]</small>"
    return f'<span style="{_GREY}">{text}</span>' if cell.weight in ("muted", "fixed") else text
