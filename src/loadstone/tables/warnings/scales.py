"""The values that each column takes: too few, unchosen, uneven, or unlike the other columns'."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from loadstone.analytic.patterns import Mask
from loadstone.core.arrays import Array
from loadstone.core.wording import counted, listing
from loadstone.tables.table import Table

_EVEN = 0.97  # 0, 0.33, 0.67 and 1 are evenly spaced.
_FEW = 4
_USUAL_SCALE = 7
_FIRST_ROWS = 200
_SHOWN = 8
_LEAST_ROWS = 30
_MOST_SHARE = 0.4  # Past this, the table is a mixed one, and has no rest to be unlike.
_LONGEST_SCALE = 11
_LEAST_ON_SCALE = 0.1


def few_values(table: Table, no_items: Collection[str] = ()) -> str | None:
    """Mention the ordinal model, if some columns that measure factors have two to four values."""
    few = [name for name in _with_few_values(table, _FEW) if str(name) not in no_items]
    if not few:
        return None
    return (
        f"Treated as numbers, {counted(len(few), 'column')} with two to four values "
        f"({listing(few, 4)}) will have loadings that are too small. If they are ordered "
        'categories, fit them with ordinal= and model="fa" (--ordinal, on the command line).'
    )


def overcounting(table: Table) -> list[str]:
    """Warn that ratings and yes/no answers, taken as numbers, can show factors that they lack."""
    few = _with_few_values(table, _USUAL_SCALE)
    if len(few) < 2:
        return []
    return [
        f"Treated as numbers, {counted(len(few), 'column')} with two to seven values "
        f"({listing(few, 4)}) can show too many factors, since items of like difficulty or skew "
        'look like a factor. If they are ordered categories, give select ordinal= and method="wls" '
        "(--ordinal, on the command line)."
    ]


def unchosen_categories(table: Table) -> str | None:
    """Name the categories that no row has: declared ones, and gaps in the table's usual scale."""
    scales = table.scales
    frame = table.rows_in_memory.rename(columns=str)
    usual = Counter(tuple(scale.items()) for scale in scales.values()).most_common(1)[0][0]
    kept = []
    lost = []
    for name, scale in scales.items():
        chosen = set(frame[name].unique())
        kept += [f"'{label}' in '{name}'" for label, value in scale.items() if value not in chosen]
        if len(scale) > 2 and set(scale.items()) < set(usual):
            lost += [f"'{label}' in '{name}'" for label, _ in usual if label not in scale]
    sentences = []
    if kept:
        sentences.append(f"No row has {_some(kept)}, so the thresholds there rest on the prior.")
    if lost:
        sentences.append(
            f"No row has {_some(lost)}, as other columns do, so that is no category there and has "
            "no threshold. NUTS keeps it if the column is an ordered pandas Categorical."
        )
    return " ".join(sentences) or None


def stray_fractions(table: Table) -> list[str]:
    """Name the ordinal columns whose categories hold a fraction and are not evenly spaced."""
    uneven = []
    for name, scale in table.scales.items():
        values = np.array(list(scale.values()))
        gaps = np.diff(values)
        if len(gaps) and (values % 1).any() and gaps.min() < _EVEN * gaps.max():
            uneven.append(name)
    if not uneven:
        return []
    return [
        f"Some categories look like imputed or miscomputed cells, in column {listing(uneven, 4)}: "
        f"'{uneven[0]}' has the categories {_some(list(table.scales[uneven[0]]))}. Each got its "
        "own threshold. Round such cells or, if they were imputed, leave them empty."
    ]


def unlike_columns(x: Array, n_rows: int, is_ordinal: Mask) -> dict[int, str]:
    """Say what sets apart each column such as age or sex, by position, from a sample of n_rows."""
    # A user who has listed only some columns as ordinal knows that the others are unlike them.
    if len(x) < _LEAST_ROWS or is_ordinal.any() != is_ordinal.all():
        return {}
    columns = [column[np.isfinite(column)] for column in x.T]
    levels = [np.unique(column) for column in columns]
    scale = _shared_scale(levels)
    mostly_graded = np.median([len(each) for each in levels]) >= 4

    reasons = {}
    for position, (column, values) in enumerate(zip(columns, levels, strict=True)):
        if len(column) < _LEAST_ROWS or len(values) < 2:
            continue
        if len(values) == 2 and is_ordinal[position]:  # A yes/no item, and known to be one.
            continue
        if len(values) == len(column) and _is_serial(values, n_rows):
            reasons[position] = "numbers the rows"
        elif len(values) == 2 and mostly_graded:
            reasons[position] = "has only two values"
        elif len(scale) and np.isin(column, scale).mean() < _LEAST_ON_SCALE:
            reasons[position] = f"is not on their scale of {scale[0]:g} to {scale[-1]:g}"
    return reasons if len(reasons) <= _MOST_SHARE * len(columns) else {}


def _with_few_values(table: Table, most: int) -> list[object]:
    frame = table.rows_in_memory
    candidates = frame.loc[:, frame.iloc[:_FIRST_ROWS].nunique() <= most]
    counts = candidates.nunique()
    # In a very short table, any column has few values.
    return list(counts.index[counts.between(2, most) & (candidates.count() >= 3 * counts)])


def _shared_scale(levels: list[Array]) -> Array:
    """Return the few whole numbers that most columns are rated on, or nothing if there are none."""
    ratings = [each for each in levels if len(each) <= _LONGEST_SCALE and _is_whole(each)]
    if len(ratings) <= len(levels) / 2:
        return np.empty(0)
    values, counts = np.unique(np.concatenate(ratings), return_counts=True)
    return np.asarray(values[counts > len(ratings) / 2])


def _is_serial(values: Array, n_rows: int) -> bool:
    """Tell whether distinct values are packed too closely to have been measured."""
    return bool(_is_whole(values) and np.ptp(values) < 3 * n_rows)


def _is_whole(values: Array) -> bool:
    return bool((values == values.round()).all())


def _some(items: list[str]) -> str:
    more = f" and {len(items) - _SHOWN} more" if len(items) > _SHOWN else ""
    return ", ".join(items[:_SHOWN]) + more
