"""The one place that chooses a model's way of observing x."""

from loadstone.core.specification import Specification
from loadstone.models.blocks import Observation
from loadstone.models.gaussian.observation import Explicit, Marginal
from loadstone.models.ordinal.observation import ProbitObservation
from loadstone.models.priors.families import family_of
from loadstone.models.priors.structures import structure_of
from loadstone.models.structural import unknowns


def observation_of(specification: Specification, marginalize: bool = False) -> Observation:
    """Return the way of observing x. Only the Gaussian one can integrate z out."""
    if specification.categories:
        return ProbitObservation(specification.categories)
    return (Marginal if marginalize else Explicit)(family_of(specification))


def describe_defaults(specification: Specification) -> dict[str, str]:
    """Write the default priors of standardised columns as text."""
    if specification.paths:
        return unknowns.describe_priors(specification.paths)
    of_factors = structure_of(specification).describe_priors()
    return of_factors | observation_of(specification).describe_priors()
