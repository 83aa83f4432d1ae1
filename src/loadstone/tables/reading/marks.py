"""The decimal mark, and the columns in which a mark could as well separate thousands."""

import pandas as pd

from loadstone.core.errors import InputError
from loadstone.tables.reading.grid import written
from loadstone.tables.reading.notation import CURRENCIES, OTHER_MARK

_SPACES = " \u00a0\u202f"
_AROUND = f'[-+−()"%{CURRENCIES}{_SPACES}]*'


def evident_mark(cells: pd.DataFrame) -> str | None:
    """Return the decimal mark of most cells that can be read in only one way, if there are any."""
    text = pd.concat([pd.Series(dtype=str), *(written(column) for _, column in cells.items())])
    counts = {mark: _count_evidence(text, mark) for mark in OTHER_MARK}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def usual_mark(separator: str | None) -> str:
    """Return the decimal mark that goes with a separator."""
    return "," if separator == ";" else "."


def check_marks(cells: pd.Series, values: pd.Series, decimal: str, is_evident: bool) -> None:
    """Refuse a column in which cells such as 2,514 may have been misread a thousandfold.

    The column's other numbers are the witnesses: beside 980, that cell is hardly 2.514.
    """
    text = written(cells)
    if text.empty:
        return
    text = text[values.reindex(text.index).notna().to_numpy()]
    for mark in OTHER_MARK:
        ambiguous = text.str.fullmatch(_either_way(mark)).to_numpy()
        has_mark = text.str.contains(mark, regex=False).to_numpy()
        if not ambiguous.any() or (has_mark & ~ambiguous).any():
            continue
        marked = text[ambiguous]
        others = values.drop(marked.index).dropna().abs()
        as_fraction = values[marked.index].abs().median() / (1 if mark == decimal else 1000)
        looks_like_thousands = others.quantile(0.9) > 10 * as_fraction
        if mark == decimal:
            doubtful = looks_like_thousands
        else:
            could_be_a_slip = (others % 1 > 0).any() or not is_evident
            doubtful = could_be_a_slip and not looks_like_thousands
        if doubtful:
            raise InputError(
                f"In column '{cells.name}', row {marked.index[0] + 1} holds '{marked.iloc[0]}', "
                f"where '{mark}' could be a decimal mark or could separate thousands. Give "
                f"--decimal '{mark}' if it is the first, or --decimal '{OTHER_MARK[mark]}' if not."
            )


def _either_way(mark: str) -> str:
    return rf"{_AROUND}[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}{_AROUND}"


def _count_evidence(text: pd.Series, mark: str) -> int:
    """Count the cells such as 0.5, 1,250.5 and 1,250,000, which all show the mark to be a point."""
    other = OTHER_MARK[mark]
    groups = rf"[1-9][0-9]{{0,2}}([{other}'{_SPACES}][0-9]{{3}})+"
    fraction = rf"([0-9]*|{groups})[{mark}][0-9]+([eE][-+]?[0-9]+)?"
    millions = rf"[1-9][0-9]{{0,2}}([{other}][0-9]{{3}}){{2,}}"
    shows = text.str.fullmatch(f"{_AROUND}({fraction}|{millions}){_AROUND}")
    return int((shows & ~text.str.fullmatch(_either_way(mark))).sum())
