"""The words for each structure, and so for how the factors were oriented."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from loadstone.analytic.rotation import OBLIQUE
from loadstone.core.settings import Orientation
from loadstone.core.structural.table import ParameterTable
from loadstone.core.structure import Structure
from loadstone.core.symmetry import MATCHED, SIGNS_AND_ORDER
from loadstone.inference.solution import Solution
from loadstone.presentation.estimates import Weight
from loadstone.presentation.kinds.results import ResultWords

_ROTATIONS = {
    "promax": "promax (power 4, from varimax)",
    "oblimin": "direct oblimin (gamma 0, or quartimin)",
    "geomin": "oblique geomin (epsilon 0.01)",
    "oblique_target": "oblique rotation toward a target",
    "target": "orthogonal rotation toward a target",
}
_NORMALIZED_BY_DEFAULT = ("varimax", "promax")


class Style(NamedTuple):
    """What a structure changes about the table of loadings."""

    small: Weight
    """How it shows a free loading that is below the cutoff."""
    note: str | None


class StructureWords(Protocol):
    """What readers are told of a structure."""

    def factors(self) -> str | None:
        """Say, for the methods paragraph, which columns load on which factors."""

    def orientation(self, result: ResultWords) -> str:
        """Say, for the methods paragraph, what gave the factors their directions."""

    def tabulated(self) -> Style | ParameterTable:
        """Return the style of the table of loadings, or the parameters to list in its place."""

    def arguments(self) -> list[str]:
        """Write the arguments of `fit` that ask for this."""


@dataclass
class Exploratory:
    """Every loading is free, and a rotation chooses among the equally good solutions."""

    n_factors: int
    turned: Orientation

    def factors(self) -> None:
        return None

    def orientation(self, result: ResultWords) -> str:
        if self.turned.rotation == SIGNS_AND_ORDER:
            return (
                "The prior of the loadings sets their orientation, so the draws were not rotated, "
                "but only matched in the signs and order that it leaves open."
            )
        if self.n_factors == 1:
            return "One factor needs no rotation."
        oblique = self.turned.rotation in OBLIQUE
        sentence = "The factors were not rotated, so ΛᵀΨ⁻¹Λ is diagonal."
        if rotation := self._rotation():
            effect = "lets the factors correlate" if oblique else "keeps the factors uncorrelated"
            sentence = f"The rotation was {rotation}, which {effect}."
        return " ".join([sentence, *result.alignment(oblique)])

    def tabulated(self) -> Style:
        return Style("muted", f"Rotation: {self._rotation() or 'none'}.")

    def arguments(self) -> list[str]:
        return [str(self.n_factors)]

    def _rotation(self) -> str | None:
        """Name any rotation with its variant, in which programs differ."""
        rotation = self.turned.rotation
        if self.n_factors < 2 or rotation in ("none", *MATCHED):
            return None
        normalized = self.turned.normalize
        if normalized is None:
            normalized = rotation in _NORMALIZED_BY_DEFAULT
        name = _ROTATIONS.get(rotation, rotation)
        return f"{name} {'with' if normalized else 'without'} Kaiser normalisation"


@dataclass
class Confirmatory:
    """Each factor has its own list of columns."""

    listed: Structure

    def factors(self) -> str:
        lists = "; ".join(
            f"{factor} ({', '.join(map(str, columns))})"
            for factor, columns in self.listed.as_listing().items()
        )
        if len(self.listed.factors) == 1:
            return f"The factor was {lists}, with variance 1."
        relation = "free to correlate" if self.listed.correlated else "uncorrelated"
        return (
            f"The factors were {lists}. All other loadings were held at zero. The factors had "
            f"variance 1 and were {relation}."
        )

    def orientation(self, result: ResultWords) -> str:
        return "Each factor was signed so that its first listed variable loads positively."

    def tabulated(self) -> Style:
        note = None if self.listed.free.all() else "Loadings shown as 0 were held at zero."
        # The free loadings are the model's claims, so none is muted.
        return Style("plain", note)

    def arguments(self) -> list[str]:
        return [f"structure={self.listed.as_listing()!r}", f"correlated={self.listed.correlated}"]


@dataclass
class Structural:
    """A table of parameters says how factors and columns depend on each other, in each group."""

    paths: ParameterTable

    def factors(self) -> None:
        return None

    def orientation(self, result: ResultWords) -> str:
        return ""

    def tabulated(self) -> ParameterTable:
        return self.paths

    def arguments(self) -> list[str]:
        given = self.paths.request._asdict()
        del given["unit_variance"]
        return [f"{name}={value!r}" for name, value in given.items() if value not in (None, ())]


def structure_words(solution: Solution) -> StructureWords:
    """Return the words for a fit's structure."""
    specification = solution.settings.specification
    if specification.paths:
        return Structural(specification.paths)
    if specification.structure:
        return Confirmatory(specification.structure)
    return Exploratory(specification.n_factors, solution.settings.orientation)
