"""Columns that a model cannot use: empty, constant and duplicated ones."""

from collections.abc import Collection, Hashable

import numpy as np

from loadstone.analytic.estimation.families import Family
from loadstone.analytic.sufficient.statistics import Block, Statistics
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.wording import listing
from loadstone.tables.table import Table


def usable(table: Table, family: Family, drop: bool, may_repeat: Collection[str] = ()) -> Table:
    """Refuse the columns that a model cannot use or, if `drop`, leave them out.

    The columns that `may_repeat` another are ordinal: two votes can agree by chance.
    """
    n_rows = table.statistics.n_rows
    if n_rows < 3:
        raise InputError(f"A fit needs at least 3 rows, but there is data in {n_rows}.")
    reasons = _unusable(table, family, may_repeat)
    if reasons and not drop:
        first = [f"column {listing([name])} {why}" for name, why in list(reasons.items())[:5]]
        more = f"; and so on, for {len(reasons)} columns" if len(reasons) > 5 else ""
        raise InputError(
            f"Some columns cannot be fitted: {'; '.join(first)}{more}. Remove them, or pass "
            "drop_unusable=True."
        )
    n_usable = len(table.columns) - len(reasons)
    if n_usable < 2:
        raise InputError(f"A fit needs at least 2 usable columns, but has {n_usable}.")
    return table.without(reasons) if reasons else table


def duplicates(table: Table) -> dict[Hashable, str]:
    """Name each column that repeats an earlier one, in any units or direction."""
    statistics = table.statistics
    varying = np.flatnonzero(statistics.variance)
    # If all columns are alike, the rank is the thing to report.
    if len(varying) == 0 or statistics.pairwise.rank < 2:
        return {}
    # Columns that repeat each other have the same few random projections, up to sign.
    keys = _projections(statistics)[:, varying]
    keys /= np.linalg.norm(keys, axis=0)
    first = (np.abs(keys.T @ keys) > 1 - 1e-12).argmax(axis=0)
    names = list(table.columns[varying])
    return {
        names[i]: f"duplicates column {listing([names[j]])}" for i, j in enumerate(first) if j < i
    }


def _unusable(table: Table, family: Family, may_repeat: Collection[str]) -> dict[Hashable, str]:
    empty = table.statistics.counts == 0
    reasons = dict.fromkeys(table.columns[empty], "is empty")
    if not family.keeps_units:
        constant = (table.statistics.variance == 0) & ~empty
        reasons |= dict.fromkeys(table.columns[constant], "is constant")
    if not family.allows_duplicates:
        reasons |= {k: why for k, why in duplicates(table).items() if str(k) not in may_repeat}
    return reasons


def _projections(statistics: Statistics) -> Array:
    """Project each column's deviations from its mean on the same eight random directions."""
    mean = statistics.mean
    complete = statistics.complete

    def project(deviations: Array) -> Array:
        return np.random.default_rng(0).standard_normal((8, len(deviations))) @ deviations

    def of_block(block: Block) -> Array:
        return project((block.values - mean) * block.seen)

    keys = project(np.vstack([complete.root, np.sqrt(complete.count) * (complete.mean - mean)]))
    return keys + statistics.total(of_block) if statistics.total else keys
