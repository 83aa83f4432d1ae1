"""Keep users' names and labels as text, wherever they are shown."""

import re
from collections.abc import Hashable
from textwrap import fill
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def paragraph(text: str) -> str:
    """Wrap text for a terminal, with a hanging indent."""
    return fill(printable(text), 96, subsequent_indent="  ")


def one_line(label: object) -> str:
    """Return a label as one line of printable text."""
    return " ".join(printable(str(label)).split())


def shortened(label: object, most: int) -> str:
    """Cut a long label in the middle, since those of one questionnaire often begin alike."""
    text = one_line(label)
    if len(text) <= most:
        return text
    tail = (most - 1) // 2
    return f"{text[: most - 1 - tail]}…{text[-tail:]}"


def for_plot(label: object, most: int = 28) -> str:
    """Shorten a label, and keep matplotlib from reading it as mathematics."""
    return shortened(label, most).replace("$", r"\$")


def for_print(value: float, minus: str = "−") -> str:
    """Write a loading or a correlation as journals do: to two decimals, with no leading zero."""
    return re.sub(r"\b0\.", ".", f"{value:z.2f}").replace("-", minus)


def to_csv(table: "pd.DataFrame") -> str:
    """Write CSV in which no label can run as a spreadsheet's formula: such get a leading '."""

    def quoted(label: Hashable) -> Hashable:
        risky = isinstance(label, str) and _FORMULA.match(label) and not _NUMBER.fullmatch(label)
        return f"'{label}" if risky else label

    stub = f"{table.index.name} (row)" if table.index.name in table.columns else table.index.name
    safe = table.rename(index=quoted, columns=quoted)
    if table.index.nlevels == 1:
        safe.index.name = quoted(stub)
    return safe.to_csv(float_format="%.10g", lineterminator="\n")
