"""What a table's own values give cause to doubt, in plain sentences.

A row is named by its position and never by its label, so that a report is safe to share.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from loadstone.core.arrays import Array
from loadstone.core.wording import counted, listing
from loadstone.tables.table import Table
from loadstone.tables.warnings.codes import likely_codes
from loadstone.tables.warnings.odd_rows import Outliers, Totals, find_outliers, find_totals
from loadstone.tables.warnings.scales import stray_fractions, unlike_columns

_SAMPLED_ROWS = 10_000
_SHOWN = 8


def suspicions(table: Table, no_items: Collection[str] = ()) -> list[str]:
    """Return a sentence for each doubt. Without its rows, a table is checked only for links.

    The columns in `no_items` measure no factor, and so need not be like the others.
    """
    sentences = _about_links(table)
    x = table.rows_in_memory.to_numpy()
    totals = find_totals(x)
    sample = _sample(x, totals)
    codes = likely_codes(sample)
    if totals:
        sentences.append(
            f"Row {totals.position + 1} (counting from 1) holds the {totals.kind} of the other "
            "rows, and was fitted as one of them. Remove it, with any other summary beside it."
        )
    labelled = _about_non_answers(table)
    sentences += labelled.values()
    named = [code for code, _ in labelled]
    sentences += _about_codes({k: v for k, v in codes.items() if k not in named}, table.columns)
    is_ordinal = table.columns.map(str).isin(table.scales)
    is_item = ~table.columns.map(str).isin(no_items)
    items = _without(codes, sample)[:, is_item]
    if is_item.any() and (unlike := unlike_columns(items, len(x), is_ordinal[is_item])):
        sentences.append(_about_unlike(unlike, table.columns[is_item]))
    sentences += stray_fractions(table)

    # Sums and codes lie far out too, and have had their say.
    if totals is None or totals.kind == "means":
        for positions in codes.values():
            sample[:, positions] = np.nan
        outliers = find_outliers(x, table.statistics, sample)
        if outliers and not is_ordinal[outliers.column]:
            sentences.append(_about_outliers(outliers, table.columns))
    return sentences


def suspicions_of_new_file(fitted: Table, new: Table) -> list[str]:
    """Return a sentence for each doubt about a file's rows that are to be scored."""
    rows = fitted.matching(new.rows("Scoring"))
    return [*_about_non_answers(new).values(), *suspicions_of_new_rows(fitted, rows)]


def suspicions_of_new_rows(fitted: Table, rows: pd.DataFrame) -> list[str]:
    """Return a sentence for each kind of value that is out of place among the fitted rows."""
    least, most = fitted.extremes
    x = rows.to_numpy()
    is_within = (least <= x) & (x <= most)
    strays = x[(~is_within & ~np.isnan(x)).any(axis=1)]
    if len(strays) == 0:
        return []
    together = np.vstack([_sample(fitted.rows_in_memory.to_numpy(), None), strays[:_SAMPLED_ROWS]])
    codes = {
        code: new
        for code, positions in likely_codes(together).items()
        if (new := [i for i in positions if not least[i] <= code <= most[i]])
    }
    others = _without(codes, strays)
    width = np.where(most > least, most - least, np.inf)
    is_far = ((others < least - width) | (others > most + width)).any(axis=0)
    sentences = _about_codes(codes, rows.columns)
    if far := list(rows.columns[is_far]):
        sentences.append(
            f"The new rows have values far outside the fitted range in column {listing(far, 4)}. "
            "Look for a slip, or for other units."
        )
    return sentences


def _about_non_answers(table: Table) -> dict[tuple[float, str], str]:
    """Return a sentence for each code and label of no answer that some cell holds."""
    frame = table.rows_in_memory
    found: dict[tuple[float, str], list[str]] = {}
    for column, code, label in table.non_answers:
        if column in frame and (frame[column] == code).any():
            found.setdefault((code, label), []).append(column)
    return {
        (code, label): _about_code(code, f"is labelled '{label}'", columns)
        for (code, label), columns in found.items()
    }


def _sample(x: Array, totals: Totals | None) -> Array:
    """Copy enough rows to show what each column is like, always the same ones."""
    size = min(len(x), _SAMPLED_ROWS)
    positions = np.random.default_rng(0).choice(len(x), size, replace=False)
    return np.asfortranarray(x[np.setdiff1d(positions, totals.block if totals else [])])


def _without(codes: dict[float, list[int]], sample: Array) -> Array:
    return np.where(np.isin(sample, list(codes)), np.nan, sample)


def _about_links(table: Table) -> list[str]:
    """Name the sets of columns that no row links, directly or through a third column."""
    statistics = table.statistics
    if statistics.complete.count or statistics.total is None:
        return []
    together = statistics.total(lambda block: block.masks.T @ block.masks)
    n_sets, membership = connected_components(together, directed=False)
    if n_sets == 1:
        return []
    sets = [list(table.columns[membership == each]) for each in range(n_sets)]
    shown = "; ".join(listing(each, 4) for each in sets[:_SHOWN])
    return [
        f"No row links these {len(sets)} sets of columns: {shown}. The data say nothing of how "
        "one set correlates with another, so a factor's match and sign across them are arbitrary. "
        "Fit each set alone, or add rows that have both."
    ]


def _about_codes(codes: dict[float, list[int]], columns: pd.Index) -> list[str]:
    apart = "lies apart from all others"
    return [_about_code(code, apart, list(columns[where])) for code, where in codes.items()]


def _about_code(code: float, sign: str, columns: list[str]) -> str:
    return (
        f"The value {code:.12g} {sign} in {counted(len(columns), 'column')} "
        f"({listing(columns, 4)}), and was taken at face value. If it means missing, make those "
        f"cells NaN or, on the command line, give --missing={code:.12g}."
    )


def _about_unlike(reasons: dict[int, str], columns: pd.Index) -> str:
    clauses = [f"{listing([columns[position]])} {why}" for position, why in reasons.items()]
    if len(clauses) > _SHOWN:
        clauses[_SHOWN:] = [f"and {len(clauses) - _SHOWN} more"]
    return (
        f"Some columns are unlike the rest, and were fitted with them: {'; '.join(clauses)}. Leave "
        "out any that the factors are not meant to explain (--exclude, on the command line)."
    )


def _about_outliers(outliers: Outliers, columns: pd.Index) -> str:
    rows = listing((outliers.positions + 1).tolist())
    subject = f"Row {rows} (counting from 1) lies far from the others, and makes"
    if len(outliers.positions) > 1:
        subject = f"Rows {rows} (counting from 1) lie far from the others, and make"
    return (
        f"{subject} up {outliers.share:.0%} of the variance of column "
        f"{listing([columns[outliers.column]])}, enough to drive the result. Look for a slip; if "
        "there is none, transform the column, or compare a fit without such rows."
    )
