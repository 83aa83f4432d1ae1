"""The one place that tells the kinds of structure apart."""

from dataclasses import replace

from loadstone.analytic import Estimate
from loadstone.core.settings import Settings
from loadstone.inference.optima import Optima
from loadstone.inference.structures.factors import FactorStructure
from loadstone.inference.structures.paths import PathStructure
from loadstone.inference.structures.structure import Structure
from loadstone.inference.structures.weighted import WeightedFactors, WeightedPaths
from loadstone.storage.schema import SavedFit
from loadstone.tables.table import Table


def searched(table: Table, settings: Settings) -> Structure:
    """Return a model of a table, with its optimum."""
    factors, paths = _kinds(settings)
    kind = paths if settings.specification.paths else factors
    return replace(kind.searched(table, settings.specification), robust=settings.robust)


def as_saved(saved: SavedFit) -> Structure:
    """Return the structure that a file holds."""
    factors, paths = _kinds(saved.settings)
    specification, robust = saved.settings.specification, saved.settings.robust
    best, supported_factors = saved.optimum
    if isinstance(best, Estimate):
        return factors(saved.table, specification, Optima(best, supported_factors), robust=robust)
    assert specification.paths
    return paths(saved.table, specification, specification.paths, best, robust=robust)


def _kinds(settings: Settings) -> tuple[type[FactorStructure], type[PathStructure]]:
    if settings.method == "wls":
        return WeightedFactors, WeightedPaths
    return FactorStructure, PathStructure
