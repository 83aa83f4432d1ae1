"""Columns that a model cannot use: empty, constant and duplicated ones."""

from typing import Any

import numpy as np

from loadstone.analytic.families import Family
from loadstone.analytic.statistics import Block
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.wording import listing
from loadstone.tables.table import Table


def usable(table: Table, family: Family, drop: bool) -> Table:
    """Refuse the columns that a model cannot use or, if `drop`, leave them out."""
    statistics, columns = table.statistics, list(table.columns)
    if statistics.n_rows < 3:
        raise InputError(f"A fit needs at least 3 rows, but there is data in {statistics.n_rows}.")
    reasons = {columns[i]: "is empty" for i in np.flatnonzero(statistics.counts == 0)}
    if not family.keeps_units:
        constant = np.flatnonzero((statistics.variance == 0) & (statistics.counts > 0))
        reasons |= {columns[i]: "is constant" for i in constant}
    if not family.allows_duplicates:
        reasons |= duplicates(table)
    if reasons and not drop:
        first = [f"column {listing([name])} {why}" for name, why in list(reasons.items())[:5]]
        more = f"; and so on, for {len(reasons)} columns" if len(reasons) > 5 else ""
        raise InputError(
            f"Some columns cannot be fitted: {'; '.join(first)}{more}. Remove them, or pass "
            "drop_unusable=True."
        )
    if len(columns) - len(reasons) < 2:
        raise InputError(
            f"A fit needs at least 2 usable columns, but has {len(columns) - len(reasons)}."
        )
    return table.without(reasons) if reasons else table


def duplicates(table: Table) -> dict[Any, str]:
    """Name each column that repeats an earlier one, in any units or direction."""
    statistics, complete = table.statistics, table.statistics.complete
    # If all columns are alike, the rank is the thing to report.
    if statistics.pairwise.rank < 2:
        return {}

    def sketch(deviations: Array) -> Array:
        return np.random.default_rng(0).standard_normal((8, len(deviations))) @ deviations

    def of_block(block: Block) -> Array:
        return sketch((block.values - mean) * block.seen)

    # Columns that repeat each other have the same few random projections, up to sign.
    mean, varying = statistics.mean, np.flatnonzero(statistics.variance)
    keys = sketch(np.vstack([complete.root, np.sqrt(complete.count) * (complete.mean - mean)]))
    keys = (keys + statistics.total(of_block) if statistics.total else keys)[:, varying]
    keys /= np.linalg.norm(keys, axis=0)
    first = (np.abs(keys.T @ keys) > 1 - 1e-12).argmax(axis=0) if len(varying) else varying
    names = list(table.columns[varying])
    return {
        names[i]: f"duplicates column {listing([names[j]])}" for i, j in enumerate(first) if j < i
    }
