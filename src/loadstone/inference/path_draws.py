"""What a fit reports of a table of parameters, beside the unknowns themselves."""

from functools import partial

import numpy as np
import xarray as xr

from loadstone.analytic.rotation import to_pairs
from loadstone.analytic.structural.cells import cells_at, converted, defined
from loadstone.analytic.structural.draws import Rows, StructuralDraws, correlations
from loadstone.analytic.structural.equations import Matrices
from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.names import DEFINITION, FACTOR, FACTOR_PAIR, FEATURE, GROUP, PARAMETER
from loadstone.core.structural.scaling import anchored
from loadstone.core.structural.table import ParameterTable
from loadstone.inference.draws import flat, unflat
from loadstone.tables.frames import coordinate
from loadstone.tables.table import Table

_DIMS = {
    names.LOADINGS: (FEATURE, FACTOR),
    names.STANDARDIZED_LOADINGS: (FEATURE, FACTOR),
    names.NOISE_VARIANCE: (FEATURE,),
    names.UNIQUENESS: (FEATURE,),
    names.COMMUNALITY: (FEATURE,),
    names.VARIANCE_EXPLAINED: (FACTOR,),
    names.INTERCEPT: (FEATURE,),
    names.FACTOR_CORRELATION: (FACTOR_PAIR,),
}


def with_reported(draws: xr.Dataset, table: Table, paths: ParameterTable) -> xr.Dataset:
    """Given draws of `parameters`, add what := defines, and the variables of a factor model."""
    written = flat(draws, names.PARAMETERS, PARAMETER)
    fitted = anchored(paths)
    stacked = StructuralDraws(converted(written, paths, fitted), fitted, Rows())
    blocks = list(stacked.in_blocks(partial(_derived, paths)))
    variables = {names.PARAMETERS: draws[names.PARAMETERS].variable}
    if paths.definitions:
        variables[names.DEFINED] = unflat(
            draws, defined(paths, cells_at(paths, written)), DEFINITION
        )
    for name, dims in _DIMS.items():
        values = unflat(draws, np.concatenate([each[name] for each in blocks]), GROUP, *dims)
        variables[name] = values if table.grouping else values.squeeze(GROUP)
    if not table.has_means:
        del variables[names.INTERCEPT]
    if len(paths.factors) < 2:
        del variables[names.FACTOR_CORRELATION]

    reported = draws.assign(variables)[[*variables, *(k for k in draws if k not in variables)]]
    labels = {
        PARAMETER: paths.unknown_names,
        DEFINITION: [each.name for each in paths.definitions],
        GROUP: list(paths.groups),
        FEATURE: coordinate(table.columns),
        FACTOR: np.array(paths.factors, dtype=str),
        FACTOR_PAIR: names.pair_labels(paths.factors),
    }
    return reported.assign_coords({k: v for k, v in labels.items() if k in reported.dims})


def _derived(paths: ParameterTable, models: Matrices) -> dict[str, Array]:
    """Return the variables, as (draw, group, ...). A loading is a path from factor to column."""
    q = len(paths.factors)
    sd = np.sqrt(np.where(models.variances > 0, models.variances, np.nan))
    among = correlations(models)
    loadings = models.slopes[..., q:, :q]
    standardized = np.where(loadings == 0, 0, loadings * sd[..., None, :q] / sd[..., q:, None])
    noise = np.diagonal(models.covariance, axis1=2, axis2=3)[..., q:]
    uniqueness = noise / models.variances[..., q:]
    credited = (standardized * among[..., q:, :q])[..., ~paths.is_covariate, :]
    return {
        names.LOADINGS: loadings,
        names.STANDARDIZED_LOADINGS: standardized,
        names.NOISE_VARIANCE: noise,
        names.UNIQUENESS: uniqueness,
        names.COMMUNALITY: 1 - uniqueness,
        names.VARIANCE_EXPLAINED: credited.mean(axis=2),
        names.INTERCEPT: models.intercept[..., q:],
        names.FACTOR_CORRELATION: to_pairs(among[..., :q, :q]),
    }
