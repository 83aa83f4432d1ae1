"""The one place that tells the kinds of structure apart, and the ways of fitting them."""

from dataclasses import replace

from loadstone.analytic import Estimate
from loadstone.core.errors import InputError
from loadstone.core.settings import Settings
from loadstone.inference.optima import Optima
from loadstone.inference.structures.factors import FactorStructure
from loadstone.inference.structures.likelihood import (
    ByLikelihood,
    LikelihoodFactors,
    LikelihoodPaths,
)
from loadstone.inference.structures.paths import PathStructure
from loadstone.inference.structures.structure import FittedStructure
from loadstone.inference.structures.weighted import WeightedFactors, WeightedPaths
from loadstone.storage.schema import SavedFit
from loadstone.tables.table import Table


def searched(table: Table, settings: Settings) -> FittedStructure:
    """Return a model of a table, with its optimum."""
    factors, paths = _kinds(settings)
    kind = paths if settings.specification.paths else factors
    return _as_asked(kind.searched(table, settings.specification), settings)


def as_saved(saved: SavedFit) -> FittedStructure:
    """Return the structure that a file holds."""
    factors, paths = _kinds(saved.settings)
    specification = saved.settings.specification
    best, supported_factors = saved.optimum
    if isinstance(best, Estimate):
        optima = Optima(best, supported_factors)
        return _as_asked(factors(saved.table, specification, optima), saved.settings)
    assert specification.paths
    return _as_asked(paths(saved.table, specification, specification.paths, best), saved.settings)


def by_likelihood(structure: FittedStructure, what: str) -> ByLikelihood:
    """Return a structure that has the maximum of its own likelihood, or refuse what needs one."""
    if not isinstance(structure, ByLikelihood) or structure.specification.categories:
        raise InputError(
            f"{what} come from the Gaussian likelihood, so an ordinal fit has none. "
            "residual_intervals shows which pairs of columns the model misses."
        )
    return structure


def _kinds(settings: Settings) -> tuple[type[FactorStructure], type[PathStructure]]:
    if settings.method == "wls":
        return WeightedFactors, WeightedPaths
    return LikelihoodFactors, LikelihoodPaths


def _as_asked(structure: FittedStructure, settings: Settings) -> FittedStructure:
    if isinstance(structure, ByLikelihood):
        return replace(structure, robust=settings.robust)
    return structure
