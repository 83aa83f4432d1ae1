"""A table as LaTeX, for the packages booktabs and longtable."""

import re

from loadstone.presentation.manuscript.exhibits import Cell, Exhibit, Row
from loadstone.presentation.text import one_line

_COLUMNS = 9
_COLUMNS_WITH_INTERVALS = 6
# In em of the table's font, padding included.
_CELL_WIDTH = 2.9
_CELL_WIDTH_WITH_INTERVAL = 5.3
_LETTER_WIDTH = 0.56
_MOST_TAKEN = 24

_OPENING_QUOTE = re.compile(r'(?<![^\s(\[])"(?=\S)')
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # After the end of a row, a bracket or a star would be read as that command's option.
    | {character: f"{{{character}}}" for character in "[]*`"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': "''",
        "“": "``",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "≠": r"$\neq$",
        "−": "$-$",
    }
)


def as_latex(exhibit: Exhibit) -> str:
    """Write a table that may run over pages. Strong cells are bold, and muted ones smaller."""
    most = _COLUMNS_WITH_INTERVALS if exhibit.has_intervals else _COLUMNS
    return "\n\n".join(map(_panel, exhibit.for_a_page().panels(most)))


def _panel(exhibit: Exhibit) -> str:
    head = [r"\toprule", _line(["", *map(_escaped, exhibit.headings)]), r"\midrule"]
    is_crowded = _is_crowded(exhibit)
    groups = [
        _subtitle(subtitle, exhibit) + "\n".join(_row(row, is_crowded) for row in rows)
        for subtitle, rows in exhibit.parts
    ]
    note = exhibit.note
    if exhibit.cutoff:
        note += f" Loadings of {exhibit.cutoff:g} and more in size are bold."
    lines = [
        r"% Needs \usepackage{booktabs,longtable}",
        r"\begingroup\small\setlength{\tabcolsep}{3pt}",
        rf"\begin{{longtable}}{{@{{}}{_stub(exhibit)}{'r' * len(exhibit.headings)}@{{}}}}",
        rf"\caption{{{_escaped(exhibit.title)}. {_escaped(note)}}} \\",
        *head,
        r"\endfirsthead",
        *head,
        r"\endhead",
        r"\bottomrule",
        r"\endfoot",
        "\n\\addlinespace\n".join(groups),
        r"\end{longtable}",
        r"\endgroup",
    ]
    return "\n".join(lines)


def _stub(exhibit: Exhibit) -> str:
    """Return the first column's type: long text wraps in the width that the numbers leave."""
    if not exhibit.has_long_stubs or _is_crowded(exhibit):
        return "l"
    return rf"p{{\dimexpr\linewidth-{_taken(exhibit):.1f}em\relax}}"


def _taken(exhibit: Exhibit) -> float:
    least = _CELL_WIDTH_WITH_INTERVAL if exhibit.has_intervals else _CELL_WIDTH
    return sum(max(least, _LETTER_WIDTH * len(each) + 0.7) for each in exhibit.headings)


def _is_crowded(exhibit: Exhibit) -> bool:
    """Tell whether the numbers leave too little width for long text beside them."""
    return exhibit.has_long_stubs and _taken(exhibit) > _MOST_TAKEN


def _subtitle(text: str, exhibit: Exhibit) -> str:
    line = (
        rf"\multicolumn{{{len(exhibit.headings) + 1}}}{{@{{}}l}}{{\emph{{{_escaped(text)}}}}} \\*"
    )
    return f"{line}\n" if text else ""


def _row(row: Row, is_crowded: bool) -> str:
    stub = rf"\raggedright {_escaped(row.stub)}"
    cells = list(map(_cell, row.cells))
    if not is_crowded:
        return _line([stub, *cells])
    above = rf"\multicolumn{{{len(cells) + 1}}}{{@{{}}p{{\linewidth}}@{{}}}}{{{stub}}} \\*"
    return f"{above}\n{_line(['', *cells])}"


def _cell(cell: Cell | None) -> str:
    if cell is None:
        return ""
    value, *ends = cell.for_print(minus="$-$")
    if cell.weight == "strong":
        value = rf"\textbf{{{value}}}"
    elif cell.weight in ("muted", "fixed"):
        value = rf"{{\footnotesize {value}}}"
    if not ends:
        return value
    below = rf"\scriptsize[{', '.join(ends)}]"
    return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{value}\\[-2pt]{{{below}}}\end{{tabular}}"


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _escaped(text: str) -> str:
    return _OPENING_QUOTE.sub("“", one_line(text)).translate(_ESCAPES)
