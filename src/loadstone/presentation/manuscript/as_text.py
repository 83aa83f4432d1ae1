"""A table as plain text, for a terminal."""

from textwrap import fill

from loadstone.presentation.manuscript.exhibits import Cell, Exhibit
from loadstone.presentation.text import one_line, printable, shortened

_COLUMNS = 12
_COLUMNS_WITH_INTERVALS = 6
_LONGEST_LABEL = 60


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
    headings = [f"  {one_line(each)}" for each in exhibit.headings]
    grid = [[one_line(row.name), *map(_cell, row.cells)] for row in exhibit.rows]
    widths = [max(map(len, column)) for column in zip(["", *headings], *grid, strict=True)]

    def line(name: str, texts: list[str], label: str = "") -> str:
        padded = map(str.ljust, [name, *texts], widths)
        return f"{' '.join(padded)}  {shortened(label, _LONGEST_LABEL)}".rstrip()

    lines = [f"{exhibit.title}:", line("", headings)]
    for number, group in enumerate(exhibit.groups):
        if number:
            lines.append("")
        lines += [line(one_line(row.name), list(map(_cell, row.cells)), row.label) for row in group]
    return "\n".join(lines)


def _cell(cell: Cell | None) -> str:
    if cell is None:
        return ""
    if cell.weight == "fixed":
        return "  0"
    if cell.weight == "muted":
        return f"({cell.value: z.2f})"
    ends = " [{: z.2f}, {: z.2f}]".format(*cell.ends) if cell.ends else ""
    return f" {cell.value: z.2f}{ends}"
