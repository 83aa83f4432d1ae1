"""Keep users' names and labels as text, wherever they are shown."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def for_plot(label: object, most: int = 28) -> str:
    """Shorten a label, and keep matplotlib from reading it as mathematics."""
    text = " ".join(printable(str(label)).split())
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")


def to_csv(table: "pd.DataFrame") -> str:
    """Write CSV in which no label can run as a spreadsheet's formula: such get a leading '."""

    def quoted(label: object) -> object:
        risky = isinstance(label, str) and _FORMULA.match(label) and not _NUMBER.fullmatch(label)
        return f"'{label}" if risky else label

    safe = table.rename(index=quoted, columns=quoted).rename_axis(index=quoted(table.index.name))
    return str(safe.to_csv(float_format="%.10g", lineterminator="\n"))
