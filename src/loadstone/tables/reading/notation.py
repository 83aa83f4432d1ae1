"""How one cell writes a number, or says that it has none."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

MISSING = ("", ".", "na", "n/a", "#n/a", "<na>", "nan", "null")
OTHER_MARK = {".": ",", ",": "."}
CURRENCIES = "$€£¥₹₩₽₺₪"

_LOOK_ALIKES = str.maketrans("−–－＋．，％\u00a0\u202f\u2009’", "---+.,%   '")
_UNIT = re.compile(rf"(?<![0-9])[{CURRENCIES}] ?| ?[%{CURRENCIES}](?![0-9])")


class Number(NamedTuple):
    """What a cell stands for."""

    value: float
    unit: str
    """A currency's sign, a percent sign, or nothing."""


def plain(decimal: str) -> str:
    """Return the pattern of a number as programs write it."""
    mark = re.escape(decimal)
    return rf"[-+]?(([0-9]+{mark}?[0-9]*|{mark}[0-9]+)([eE][-+]?[0-9]+)?|[iI]nf(inity)?)"


def read_number(cell: str, decimal: str) -> Number | None:
    """Read a number as people write it: 45%, $12, (0.16), 125-, 1,250.5 or ١٢."""
    text = re.sub(r"\d", lambda digit: str(int(digit[0])), cell.translate(_LOOK_ALIKES))
    unit = "".join(_UNIT.findall(text)).strip()
    text = _UNIT.sub("", text)
    text = re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", text)
    grouped = rf"[-+]?[1-9]\d{{0,2}}([ '{OTHER_MARK[decimal]}])\d{{3}}(\1\d{{3}})*([{decimal}]\d*)?"
    if match := re.fullmatch(grouped, text):
        text = text.replace(match[1], "")
    if len(unit) > 1 or not re.fullmatch(plain(decimal), text):
        return None
    value = float(text.replace(",", "."))
    return Number(value / 100 if unit == "%" else value, unit)


def column_code(column: str, low: float, high: float) -> str:
    """Write a code for missing that holds in one column: "-9 in age", or "97 to 99 in age"."""
    first, last = (str(float(end)).removesuffix(".0") for end in (low, high))
    return f"{first} in {column}" if first == last else f"{first} to {last} in {column}"


def missing_ranges(codes: Iterable[str], column: str) -> Iterator[tuple[float, float]]:
    """Yield the lowest and highest number of each code for missing that holds in this column."""
    own = (code.removesuffix(f" in {column}") for code in codes)
    for code in (each for each in own if " in " not in each):
        first, _, last = code.replace(",", ".").partition(" to ")
        low, high = (read_number(end.strip(), ".") for end in (first, last or first))
        if low and high:
            yield low.value, high.value


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number, with either decimal mark."""
    return any(read_number(cell.strip('"'), decimal) for decimal in OTHER_MARK)


def is_word(cell: str) -> bool:
    """Tell whether a cell is neither a number nor missing."""
    return cell.lower() not in MISSING and not is_number(cell)


def count_numbers(cells: Iterable[str]) -> int:
    """Count the cells that are numbers."""
    return sum(map(is_number, cells))
