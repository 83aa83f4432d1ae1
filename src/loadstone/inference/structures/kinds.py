"""The one place that tells the kinds of structure apart."""

from loadstone.analytic import Estimate
from loadstone.core.specification import Specification
from loadstone.inference.optima import Optima
from loadstone.inference.structures.factors import FactorStructure
from loadstone.inference.structures.paths import PathStructure
from loadstone.inference.structures.structure import Structure
from loadstone.storage.schema import SavedFit
from loadstone.tables.table import Table


def searched(table: Table, specification: Specification) -> Structure:
    """Return a model of a table, with its optimum."""
    kind = PathStructure if specification.paths else FactorStructure
    return kind.searched(table, specification)


def as_saved(saved: SavedFit) -> Structure:
    """Return the structure that a file holds."""
    specification = saved.settings.specification
    best, supported_factors = saved.optimum
    if isinstance(best, Estimate):
        return FactorStructure(saved.table, specification, Optima(best, supported_factors))
    assert specification.paths
    return PathStructure(saved.table, specification, specification.paths, best)
