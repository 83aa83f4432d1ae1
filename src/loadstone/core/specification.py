"""Which model is meant, apart from how it is fitted and how its factors are turned."""

from dataclasses import dataclass

from loadstone.core.arguments import as_count, check_choice

FAMILIES = {"fa": "factor analysis", "ppca": "probabilistic PCA"}


@dataclass(frozen=True)
class Specification:
    """A model, as a plain value. `analytic` and `models` each turn it into their own half."""

    family: str
    """How x depends on z. Users choose it with the argument `model`."""
    n_factors: int
    standardize: bool = False
    """Whether a family that depends on the columns' units gives them unit variance first."""

    def __post_init__(self) -> None:
        check_choice(self.family, "model", FAMILIES)
        as_count(self.n_factors, "n_factors", least=0)

    @property
    def title(self) -> str:
        """The model's name in a sentence."""
        return FAMILIES[self.family]
