"""A few rows that stand for a table, in a check."""

import numpy as np
import pandas as pd

_CHECKED_CELLS = 2500
_CHECKED_ROWS = (10, 50)


def checked_rows(rows: pd.DataFrame) -> np.ndarray:
    """Return the positions of the rows whose z an ordinal fit keeps for its check."""
    return choose_rows(rows, int(np.clip(_CHECKED_CELLS // rows.shape[1], *_CHECKED_ROWS)))


def choose_rows(rows: pd.DataFrame, most: int) -> np.ndarray:
    """Return evenly spaced positions, giving up to a quarter of the places to incomplete rows."""
    incomplete = rows.isna().any(axis=1).to_numpy()
    gaps = spaced(np.flatnonzero(incomplete), max(most // 4, most - int(np.sum(~incomplete))))
    return np.sort(np.append(gaps, spaced(np.flatnonzero(~incomplete), most - len(gaps))))


def spaced(items: np.ndarray, most: int) -> np.ndarray:
    """Return at most this many of the items, evenly spaced."""
    return items if len(items) <= most else items[np.arange(most) * len(items) // max(most, 1)]
