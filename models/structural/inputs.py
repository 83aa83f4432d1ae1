"""A user's frame, as the rows of a structural block."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from loadstone.core.arguments import as_rows, row_labels
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.grouping import Grouping
from loadstone.core.specification import Specification
from loadstone.core.specifying import positions_named, with_structure
from loadstone.core.structural import scaling
from loadstone.core.structural.table import ParameterTable, Request
from loadstone.core.wording import listing
from loadstone.models.inputs import in_row_order
from loadstone.models.structural.rows import Rows


def named_in(
    x: object, request: Request, n_factors: int | None, known: object
) -> tuple[pd.DataFrame, Specification, Grouping | None]:
    """Return the columns that a structure names, their model, and any groups."""
    if known is not None:
        raise InputError("Fixed parameters need no structure. Give one or the other.")
    if not isinstance(x, pd.DataFrame):
        raise InputError(
            f"Text and groups name their columns, so x must be a DataFrame, not {type(x).__name__}."
        )
    frame = in_row_order(x, "The rows")
    grouping = None if request.group is None else Grouping.of(frame, request.group)
    frame = frame.iloc[:, positions_named(request, list(frame.columns))]
    if repeated := list(frame.columns[frame.columns.map(str).duplicated()]):
        raise InputError(f"More than one column is named {listing(repeated)}.")
    groups = grouping.labels if grouping else ("",)
    specification = with_structure(Specification("fa", 0), request, list(frame.columns), groups)
    if n_factors not in (None, q := specification.n_factors):
        raise InputError(f"n_factors is {n_factors!r}, but the structure has {q}.")
    return frame, specification, grouping


def refuse(z_mean: object, ordinal: object) -> None:
    """Refuse the arguments that only a factor model's block takes."""
    if z_mean is not None:
        raise InputError(
            "A structural model sets its factors' means, so it takes no z_mean. Write the "
            "regression in its text, as in 'visual ~ age'."
        )
    if ordinal is not False:
        raise InputError(
            "NUTS samples ordinal columns only under a structure that lists each factor's columns, "
            "in one group. Give such a structure, or treat the columns as continuous."
        )


def as_rows_of(
    table: ParameterTable, frame: pd.DataFrame, grouping: Grouping | None, priors: Collection[str]
) -> Rows:
    """Return a frame's rows, with the table that has taken its units from them."""
    values = np.array(as_rows(frame))
    if gaps := list(frame.columns[np.isnan(values).any(axis=0) & table.is_covariate]):
        raise InputError(
            f"The model is conditional on {listing(gaps)}, which has missing cells. Remove those "
            f"rows, or model the column too, by adding '{gaps[0]} ~~ {gaps[0]}'."
        )
    codes = grouping.codes if grouping else np.zeros(len(values), dtype=np.intp)
    pairs = [_moments(values[codes == g], frame.columns) for g in range(len(table.groups))]
    means, covariances = zip(*pairs, strict=True)
    if constant := list(frame.columns[np.diag(np.sum(covariances, axis=0)) == 0]):
        raise InputError(f"Constant columns cannot be fitted. Remove column {listing(constant)}.")
    table = scaling.for_data(table, means, covariances, scaling.allows_anchors(priors))
    return Rows(table, values, codes, row_labels(frame))


def _moments(rows: Array, columns: pd.Index) -> tuple[Array, Array]:
    """Return each column's mean, and each pair's covariance over the rows that have both."""
    has = ~np.isnan(rows)
    if empty := list(columns[~has.any(axis=0)]):
        raise InputError(f"Column {listing(empty)} is empty, in all rows or in one group.")
    least = np.nanmin(rows, axis=0)
    mean = least + np.nanmean(rows - least, axis=0)  # That of a constant column is then exact.
    deviations = np.nan_to_num(rows - mean)
    return mean, deviations.T @ deviations / np.maximum(has.T.astype(float) @ has, 1)
