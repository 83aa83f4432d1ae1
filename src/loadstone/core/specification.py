"""Which model is meant, apart from how it is fitted and how its factors are turned."""

from dataclasses import dataclass
from typing import Any

from loadstone.core.arguments import as_count, check_choice
from loadstone.core.categories import Categories
from loadstone.core.errors import InputError
from loadstone.core.names import factor_labels
from loadstone.core.structural.table import ParameterTable
from loadstone.core.structure import Structure
from loadstone.core.symmetry import Symmetry

FAMILIES = {"fa": "factor analysis", "ppca": "probabilistic PCA"}


@dataclass(frozen=True)
class Specification:
    """A model, as a plain value. `analytic` and `models` each turn it into their own half."""

    family: str
    """How x depends on z. Users choose it with the argument `model`."""
    n_factors: int
    standardize: bool = False
    """Whether a family that depends on the columns' units gives them unit variance first."""
    structure: Structure | None = None
    """Which loadings are free. In an exploratory model all are."""
    categories: Categories | None = None
    """The scales of any ordinal columns. Such a column shows only the interval in which x lies."""
    paths: ParameterTable | None = None
    """In place of `structure`, a model that says more than which loadings are free."""

    def __post_init__(self) -> None:
        check_choice(self.family, "model", FAMILIES)
        as_count(self.n_factors, "n_factors", least=0)
        if self.categories and self.has_common_noise:
            raise InputError(
                'An ordinal column has no units for PPCA to keep. Use model="fa" with ordinal.'
            )

        if self.paths and self.has_common_noise:
            raise InputError(
                'A structural model takes no model="ppca". To make its residual variances equal, '
                "give them one label."
            )
        if self.paths and self.categories and len(self.paths.groups) > 1:
            raise InputError(
                "Groups of ordinal columns are not supported. Fit each group by itself, or the "
                "columns as continuous."
            )

    @property
    def has_common_noise(self) -> bool:
        """Whether all columns share one noise variance, as in PPCA."""
        return self.family == "ppca"

    @property
    def has_structure(self) -> bool:
        """Whether the user has said what each factor is, so that none can be rotated."""
        return bool(self.structure or self.paths)

    @property
    def title(self) -> str:
        """The model's name in a sentence."""
        scale = "ordinal " if self.categories else ""
        if self.paths and not self.paths.is_confirmatory:
            return f"{scale}structural equation modelling"
        structure = "confirmatory " if self.has_structure else ""
        return f"{structure}{scale}{FAMILIES[self.family]}"

    @property
    def factors(self) -> tuple[str, ...]:
        """The factors' names, as they are fitted."""
        named = self.structure or self.paths
        return named.factors if named else tuple(factor_labels(self.n_factors))

    def structure_arguments(self) -> dict[str, Any]:
        """Return the arguments of `fit` that ask for this structure."""
        if self.paths:
            structure, group, equal, free, correlated, _ = self.paths.request
            by_group = {"group": group, "equal": list(equal), "free": list(free)}
            return {"structure": structure, "correlated": correlated, **by_group}
        if self.structure:
            given = self.structure.text or self.structure.as_listing()
            return {"structure": given, "correlated": self.structure.correlated}
        return {"structure": None, "correlated": None}

    @property
    def symmetry(self) -> Symmetry:
        """The changes of the factors that leave the likelihood and the default priors alone."""
        if self.paths:
            return Symmetry(self.n_factors)
        if self.structure:
            return Symmetry.signs(self.structure.markers)
        return Symmetry.rotation(self.n_factors)
