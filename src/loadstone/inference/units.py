"""The units in which a fit's priors are stated."""

import numpy as np

from loadstone.analytic.estimation.families import family_of
from loadstone.core.arrays import Array
from loadstone.core.specification import Specification
from loadstone.tables.table import Table


def units_of_priors(table: Table, specification: Specification) -> tuple[Array, Array]:
    """Return each column's centre and scale. An ordinal column's response needs neither."""
    center = table.statistics.mean
    scale = family_of(specification).scale(table.statistics.variance)
    if specification.categories is None:
        return center, scale
    is_ordinal = specification.categories.is_ordinal
    return np.where(is_ordinal, 0, center), np.where(is_ordinal, 1, scale)
