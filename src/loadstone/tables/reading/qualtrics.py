"""Qualtrics exports, with each question's text and its import ID under the header."""

from dataclasses import replace

import pandas as pd

from loadstone.tables.reading.grid import Grid

_ID = "ResponseId"
_RECORDED = (
    *("StartDate", "EndDate", "RecordedDate", "Duration (in seconds)", "Progress", "Finished"),
    *("Status", "IPAddress", "LocationLatitude", "LocationLongitude", "ExternalReference"),
    *("RecipientLastName", "RecipientFirstName", "RecipientEmail", "DistributionChannel"),
    *("UserLanguage", "Q_RecaptchaScore"),
)


def without_survey_rows(grid: Grid) -> Grid:
    """Take an export's questions as labels, and set aside what Qualtrics records by itself."""
    top = grid.cells.head(2).astype(str)
    n_rows = _count_survey_rows(top)
    if n_rows == 0:
        return grid
    grid = replace(
        grid.from_row(n_rows),
        labels={name: " ".join(text.split()) for name, text in top.iloc[0].items() if text},
        set_aside={name: "is Qualtrics's own record" for name in _RECORDED if name in top},
        id_column=_ID if _ID in top else None,
    )
    return grid.noting("The rows that Qualtrics puts under the header were read as labels.")


def _count_survey_rows(top: pd.DataFrame) -> int:
    if len(top) == 2 and top.iloc[1].str.startswith('{"ImportId"').any():
        return 2
    # An export for Excel has the questions alone.
    return int(_ID in top and top[_ID].iloc[0] == "Response ID")
