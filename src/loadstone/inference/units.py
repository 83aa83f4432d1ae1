"""The units in which a fit's priors are stated."""

from loadstone.analytic.estimation.families import family_of
from loadstone.analytic.observations import observation_of
from loadstone.core.arrays import Array
from loadstone.core.specification import Specification
from loadstone.tables.table import Table


def units_of_priors(table: Table, specification: Specification) -> tuple[Array, Array]:
    """Return the centre and the scale of each column's response."""
    scale = family_of(specification).scale(table.statistics.variance)
    return observation_of(specification).units(table.statistics.mean, scale)
