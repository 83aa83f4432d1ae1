"""A structure checked against the table that it is to be fitted to."""

from dataclasses import replace

import numpy as np

from loadstone.analytic.sufficient.moments import Moments
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.specification import Specification
from loadstone.core.specifying import columns_named, with_structure
from loadstone.core.structural.scaling import for_data
from loadstone.core.structural.table import ParameterTable, Request
from loadstone.core.wording import counted, listing
from loadstone.tables.intake import without_dropped
from loadstone.tables.table import Table

_LEAST_ROWS = 3


def specified(
    specification: Specification, request: Request, table: Table, may_anchor: bool = True
) -> Specification:
    """Return the model that a request makes of a table."""
    if not isinstance(request.structure, str):
        request = request._replace(structure=without_dropped(request.structure, table))
    elif gone := [name for name in columns_named(request) if name in table.left_out]:
        why = table.left_out[gone[0]]
        raise InputError(f"Column '{gone[0]}' {why}, so remove it from the structure's text.")
    labels = table.grouping.labels if table.grouping else ("",)
    found = with_structure(specification, request, list(table.columns), labels)
    if specification.n_factors not in (0, found.n_factors):
        asked = specification.n_factors
        raise InputError(f"n_factors is {asked}, but the structure has {found.n_factors}.")
    if found.paths is None:
        return found
    if found.paths.has_mean_structure and not table.has_means:
        raise InputError("A matrix holds no means, so its structure can have no '~ 1'.")
    covariances = [
        _covariance(*each, found.paths) for each in zip(table.by_group, labels, strict=True)
    ]
    means = [each.statistics.mean for each in table.by_group]
    return replace(found, paths=for_data(found.paths, means, covariances, may_anchor))


def _covariance(group: Table, label: str, paths: ParameterTable) -> Array:
    """Check one group's rows. Return their covariance, which is exact among the covariates."""
    where = f" in group '{label}'" if label else ""
    statistics = group.statistics
    if statistics.n_rows < _LEAST_ROWS:
        there = counted(statistics.n_rows, "row")
        raise InputError(f"There is data in {there}{where}, but each group needs {_LEAST_ROWS}.")
    if len(flat := group.columns[statistics.variance == 0]):
        raise InputError(f"Column {listing(list(flat))} is constant or empty{where}.")
    given = paths.is_covariate
    if len(gaps := group.columns[given & (statistics.counts < group.length)]):
        raise InputError(
            f"The covariate '{gaps[0]}' has missing cells, so the model cannot be conditional on "
            f"it. Remove those rows, or model it too, by adding '{gaps[0]} ~~ {gaps[0]}' and its "
            "covariances with the other predictors."
        )
    covariance = statistics.pairwise.covariance
    if not given.any():
        return covariance
    among = Moments(statistics.n_rows, statistics.mean[given], statistics.pairwise.root[:, given])
    if statistics.total:
        among = Moments.of(
            group.rows("A model with covariates and missing cells").to_numpy()[:, given]
        )
    if among.rank < given.sum():
        raise InputError(
            f"The covariates {listing(paths.covariates)} are linearly dependent{where}. Remove one."
        )
    covariance[np.ix_(given, given)] = among.covariance
    return covariance
