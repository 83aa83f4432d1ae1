"""What there is to say of columns that take only a few values."""

from collections import Counter

import numpy as np
import pandas as pd

from loadstone.core.wording import counted, listing
from loadstone.tables.table import Table

_FEW = 4
_FIRST_ROWS = 200
_SHOWN = 8


def few_values(table: Table) -> str | None:
    """Mention the ordinal model, if some columns have two to four values."""
    if (frame := table.frame) is None:
        return None
    candidates = frame.loc[:, frame.iloc[:_FIRST_ROWS].nunique() <= _FEW]
    counts = candidates.nunique()
    # In a very short table, any column has few values.
    few = counts.index[counts.between(2, _FEW) & (candidates.count() >= 3 * counts)]
    if few.empty:
        return None
    return (
        f"Treated as numbers, {counted(len(few), 'column')} with two to four values "
        f"({listing(list(few), 4)}) will have loadings that are too small. If they are ordered "
        'categories, fit them with ordinal= and model="fa" (--ordinal, on the command line).'
    )


def unchosen_categories(table: Table) -> str | None:
    """Name the categories that no row has: declared ones, and gaps in the table's usual scale."""
    assert table.categories
    scales = table.categories.as_listing()
    usual = Counter(tuple(scale.items()) for scale in scales.values()).most_common(1)[0][0]
    kept = []
    lost = []
    for name, cells in table.rows("An ordinal model").rename(columns=str).items():
        if scale := scales.get(name):
            kept += _absent(name, cells, scale)
            if len(scale) > 2 and set(scale.items()) < set(usual):
                lost += [f"'{label}' in '{name}'" for label, _ in usual if label not in scale]
    sentences = []
    if kept:
        sentences.append(f"No row has {_some(kept)}, so the thresholds there rest on the prior.")
    if lost:
        sentences.append(
            f"No row has {_some(lost)}, as other columns do, so that is no category there and has "
            "no threshold. To keep it, give the column as an ordered pandas Categorical."
        )
    return " ".join(sentences) or None


def _absent(name: str, cells: pd.Series, scale: dict[str, float]) -> list[str]:
    is_chosen = np.isin(list(scale.values()), cells)
    pairs = zip(scale, is_chosen, strict=True)
    return [f"'{label}' in '{name}'" for label, has in pairs if not has]


def _some(items: list[str]) -> str:
    more = f" and {len(items) - _SHOWN} more" if len(items) > _SHOWN else ""
    return ", ".join(items[:_SHOWN]) + more
