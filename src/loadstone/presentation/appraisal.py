"""How well a model suits its table and measures its factors, as tables and sentences."""

from dataclasses import dataclass

import pandas as pd

from loadstone.core.wording import listing
from loadstone.presentation.estimates import Estimates, level
from loadstone.presentation.manuscript.exhibits import Cell, Exhibit, Row, cells_of
from loadstone.presentation.text import one_line

_COEFFICIENTS = {
    "omega": "Omega",
    "omega_hierarchical": "Hierarchical omega",
    "factor_share": "Factor's share",
    "alpha": "Alpha",
    "determinacy": "Determinacy",
}
_MOST_MODIFICATIONS = 5
_MOST_KMO = 30
_MOST_NAMED = 40


@dataclass(frozen=True, eq=False)
class Appraisal:
    """What the report and the command say beside the estimates. What is None is not shown."""

    indices: pd.Series | None = None
    kmo: pd.Series | None = None
    reliability: Exhibit | None = None
    modifications: Exhibit | None = None


def kmo_sentence(kmo: pd.Series) -> str:
    """List the columns' sampling adequacy, from the lowest."""
    lowest = kmo.sort_values(kind="stable")[:_MOST_KMO]
    listed = ", ".join(f"{one_line(name)} {value:.2f}" for name, value in lowest.items())
    hidden = len(kmo) - len(lowest)
    rest = f"; the report has the other {hidden:,}" if hidden else ""
    return f"KMO by column, from the lowest: {listed}{rest}."


def reliability_exhibit(table: pd.DataFrame, probability: float) -> Exhibit:
    """Tabulate what `Fit.reliability` returns. The note says what each factor's scale is."""
    shown = [name for name in _COEFFICIENTS if name in table]
    if "omega_hierarchical" in shown:  # It is a bifactor model's name for the factor's share.
        shown.remove("factor_share")
    rows = []
    for factor, found in table.iterrows():
        ends = ([found[name + end] for name in shown] for end in ("", "_lower", "_upper"))
        cells = [None if pd.isna(cell.value) else cell for cell in cells_of(Estimates(*ends))]
        rows.append(Row(f"{factor} ({len(found['columns'])})", cells))
    turned = [
        f"{listing(columns, _MOST_NAMED)} in {factor}"
        for factor, columns in table["reversed"].items()
        if columns
    ]
    sentences = [
        "A factor's scale is the sum of its columns, whose number is in parentheses. They were "
        f"assigned by {table['assigned_by'].iloc[0]}.",
        f"Reversed before summing: {'; '.join(turned) or 'none'}.",
        "Omega is the share of the sum's variance that is not noise, and the next column the share "
        "that the factor accounts for alone.",
        "Determinacy is the correlation of a factor with its scores.",
    ]
    if any(cell and cell.ends for row in rows for cell in row.cells):
        sentences.append(f"The intervals are {level(probability)}.")
    headings = [_COEFFICIENTS[name] for name in shown]
    return Exhibit("Reliability of each factor's scale", headings, [rows], " ".join(sentences))


def modifications_exhibit(table: pd.DataFrame) -> Exhibit | None:
    """Tabulate the head of what `Fit.modification_indices` returns, if any loading can be freed."""
    rows = [
        Row(f"{column} on {factor}", [Cell(index), Cell(loading)])
        for (column, factor), index, loading in table.dropna()[:_MOST_MODIFICATIONS].itertuples()
    ]
    note = (
        "An index is about how far chi-square would fall if that loading alone were freed, and the "
        "expected loading is standardised. A model that is changed by these needs new data to "
        "confirm it."
    )
    headings = ["Index", "Expected loading"]
    return Exhibit("Largest modification indices", headings, [rows], note) if rows else None
