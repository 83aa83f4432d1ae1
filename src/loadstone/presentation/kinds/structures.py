"""The words for each structure, and so for how the factors were oriented."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from loadstone.analytic.estimation.families import family_of
from loadstone.analytic.estimation.structures import structure_of
from loadstone.analytic.rotation import OBLIQUE
from loadstone.core import names
from loadstone.core.settings import Orientation
from loadstone.core.specification import Specification
from loadstone.core.structural.defaults import terms_freed
from loadstone.core.structural.syntax import COVARIANCE, LOADING, MEAN
from loadstone.core.structural.table import FIXED, ParameterTable
from loadstone.core.structure import Structure
from loadstone.core.symmetry import MATCHED, SIGNS_AND_ORDER
from loadstone.core.wording import counted
from loadstone.inference.solution import Solution
from loadstone.inference.summaries import point
from loadstone.presentation.estimates import Weight
from loadstone.presentation.kinds.observations import ObservationWords, observation_words

_ROTATIONS = {
    "promax": "promax (power 4, from varimax)",
    "oblimin": "direct oblimin (gamma 0, or quartimin)",
    "geomin": "oblique geomin (epsilon 0.01)",
    "oblique_target": "oblique rotation toward a target",
    "target": "orthogonal rotation toward a target",
}
_NORMALIZED_BY_DEFAULT = ("varimax", "promax")
_EQUAL = {
    "residuals": "residual variances",
    "residual.covariances": "residual covariances",
    "means": "factor means",
    "lv.variances": "factor variances",
    "lv.covariances": "factor covariances",
    "regressions": "regression slopes",
}
_COMMENT = re.compile(r"""(`[^`\n]+`|"[^"\n]*"|'[^'\n]*')|[#!].*""")
_CONTINUED = re.compile(r"(?<=[-+*/~=(,]);|; (?=[+~=:])")

type Alignment = Callable[[bool], list[str]]
"""Says how any draws were brought to one rotation, given whether that is oblique."""


class Style(NamedTuple):
    """What a structure changes about the table of loadings."""

    small: Weight
    """How it shows a free loading that is below the cutoff."""
    note: str | None


class StructureWords(Protocol):
    """What readers are told of a structure."""

    section: str
    """The report's section on the estimates."""
    prior_units: str
    """The beginning of the sentence that lists the priors."""
    score_units: str
    """The end of the report's sentence on what a score is."""

    def model(self, data: str) -> str:
        """State, for the methods paragraph, what was fitted to the data so described."""

    def scaling(self) -> str | None:
        """Say, for the methods paragraph, how the variables were scaled."""

    def units(self) -> str:
        """Say, for the report, what units the estimates are in."""

    def bounds(self) -> str:
        """Say what bounds a search for the best estimate kept to, after the word "with"."""

    def extent(self) -> str:
        """Say, for the report's summary, how much the model holds."""

    def factors(self) -> str | None:
        """Say, for the methods paragraph, which columns load on which factors, or what is equal."""

    def orientation(self, alignment: Alignment) -> str:
        """Say, for the methods paragraph, what gave the factors their directions."""

    def tabulated(self) -> Style | ParameterTable:
        """Return the style of the table of loadings, or the parameters to list in its place."""

    def arguments(self) -> list[str]:
        """Write the arguments of `fit` that ask for this."""


@dataclass
class _FactorModel:
    """What exploratory and confirmatory models share: x depends on z alone, with diagonal noise."""

    solution: Solution

    section = "loadings"
    prior_units = "On that scale"
    score_units = "on a scale where the population has mean 0 and sd 1"

    def model(self, data: str) -> str:
        specification = self._specification
        correlated = structure_of(specification).correlated
        measurement = self._observation.measurement(family_of(specification).noise_description)
        return (
            f"We fitted {specification.title} with {counted(specification.n_factors, 'factor')} to "
            f"{data}. The model is z ~ N(0, {'Φ' if correlated else 'I'}) and {measurement}."
        )

    def scaling(self) -> str | None:
        return self._observation.scaling()

    def units(self) -> str:
        standardized = "Standardised loadings divide by each column's sd under the model."
        return f"{self._observation.units()} {standardized}"

    def bounds(self) -> str:
        family = family_of(self._specification)
        whose = "the least variable's" if family.keeps_units else "its variable's"
        return f"each noise variance at least {family.floor:g} of {whose} variance"

    def extent(self) -> str:
        explained = point(self.solution.draws, names.VARIANCE_EXPLAINED).sum()
        return (
            f"The model has {counted(self._specification.n_factors, 'factor')}, explaining "
            f"{explained:.0%} of the variance of "
            f"{counted(len(self.solution.table.columns), 'column')}{self._observation.explained}."
        )

    @property
    def _specification(self) -> Specification:
        return self.solution.settings.specification

    @property
    def _observation(self) -> ObservationWords:
        return observation_words(self.solution)


@dataclass
class Exploratory(_FactorModel):
    """Every loading is free, and a rotation chooses among the equally good solutions."""

    n_factors: int
    turned: Orientation

    def factors(self) -> None:
        return None

    def orientation(self, alignment: Alignment) -> str:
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
        return " ".join([sentence, *alignment(oblique)])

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
class Confirmatory(_FactorModel):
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

    def orientation(self, alignment: Alignment) -> str:
        return "Each factor was signed so that its first listed variable loads positively."

    def tabulated(self) -> Style:
        note = None if self.listed.free.all() else "Loadings shown as 0 were held at zero."
        # The free loadings are the model's claims, so none is muted.
        return Style("plain", note)

    def arguments(self) -> list[str]:
        given = self.listed.text or self.listed.as_listing()
        return [f"structure={given!r}", f"correlated={self.listed.correlated}"]


@dataclass
class Structural:
    """A table of parameters says how factors and columns depend on each other, in each group."""

    paths: ParameterTable
    observation: ObservationWords

    section = "parameters"
    prior_units = (
        "With each variable centred and in units of its sd, and each factor in the units of the "
        "variable or the variance that sets its scale,"
    )
    score_units = (
        "in units of the factor's sd (with groups, in the first). It keeps any mean that the model "
        "gives the factor, through covariates, groups or an intercept"
    )

    def model(self, data: str) -> str:
        paths = self.paths
        kind = "a structural equation model" if paths.factors else "a path model"
        if paths.is_confirmatory:
            kind = f"a {'multiple-group ' * (len(paths.groups) > 1)}confirmatory factor analysis"
        sentences = [
            f"We fitted {kind} to {data}.",
            f"In lavaan's syntax, with the defaults of its sem(), the model was “{self._text}”.",
            "Covariances of factors that it does not name were held at zero."
            if paths.request.correlated is False
            else "",
            self.observation.treatment(),
            f"It is conditional on {', '.join(paths.covariates)}, whose distribution was not "
            "modelled."
            if paths.covariates
            else "",
        ]
        return " ".join(filter(None, sentences))

    def scaling(self) -> None:
        return None

    def units(self) -> str:
        return (
            "Estimates are in the columns' own units, and in those that the structure gives each "
            "factor. Standardised ones divide by each variable's sd under the model."
        )

    def bounds(self) -> str:
        return "no bounds on the variances"

    def extent(self) -> str:
        paths = self.paths
        sizes = [counted(len(paths.columns) - len(paths.covariates), "modelled column")]
        sizes += [counted(len(paths.factors), "factor")] * bool(paths.factors)
        sizes += [counted(len(paths.covariates), "covariate")] * bool(paths.covariates)
        return " ".join(filter(None, [f"The model has {_joined(sizes)}.", self.factors()]))

    def factors(self) -> str | None:
        request = self.paths.request
        if request.group is None:
            return None
        if not request.equal:
            return "Each group had its own parameters, but for any that the text labels alike."
        equal = _joined([_EQUAL.get(each, each) for each in request.equal])
        freed = [self._named(*term[:3]) for each in request.free for term in terms_freed(each)]
        exceptions = f", except {_joined(freed)}" if freed else ""
        sentence = f"The {equal} were held equal across the groups{exceptions}."
        means = [
            self._named(*key)
            for key, (first, *others) in self.paths.across_groups.items()
            if key[1] == MEAN and (first.unknown, first.value) == (FIXED, 0)
            if all(each.unknown != FIXED for each in others)
        ]
        if means == [f"the mean of {factor}" for factor in self.paths.factors]:
            means = ["the factors' means"] * bool(means)
        if means:
            sentence += (
                f" We fixed {_joined(means)} at zero in {self.paths.groups[0]}, and in no other "
                "group."
            )
        return sentence

    def orientation(self, alignment: Alignment) -> str:
        paths = self.paths
        fixed = []
        for (lhs, op, rhs), cells in paths.across_groups.items():
            if op != LOADING and not (lhs in paths.factors and lhs == rhs):
                continue
            for value in dict.fromkeys(c.value for c in cells if c.unknown == FIXED and c.value):
                own = [paths.groups[c.group] for c in cells if c.value == value]
                where = f" in {_joined(own)}" if len(own) < len(cells) else ""
                fixed.append(f"{self._named(lhs, op, rhs)} at {value:g}{where}")
        firsts = [(f, LOADING, name) for f in paths.factors for name in paths.indicators(f)[:1]]
        if fixed and set(fixed) == {f"{self._named(*key)} at 1" for key in firsts}:
            return "Each factor's first loading was fixed at 1."
        return f"We fixed {_joined(fixed)}." if fixed else ""

    def tabulated(self) -> ParameterTable:
        return self.paths

    def arguments(self) -> list[str]:
        given = self.paths.request._asdict()
        del given["unit_variance"]
        return [f"{name}={value!r}" for name, value in given.items() if value not in (None, ())]

    def _named(self, lhs: str, op: str, rhs: str) -> str:
        """Name a parameter in a sentence."""
        is_residual = not self.paths.predicted.isdisjoint((lhs, rhs))
        if op == MEAN:
            return f"the {'intercept' if is_residual else 'mean'} of {lhs}"
        if op == COVARIANCE:
            moment = f"variance of {lhs}" if lhs == rhs else f"covariance of {lhs} with {rhs}"
            return f"the {'residual ' * is_residual}{moment}"
        return f"the loading of {rhs} on {lhs}" if op == LOADING else f"the slope of {lhs} on {rhs}"

    @property
    def _text(self) -> str:
        """The structure on one line, without its comments."""
        given = self.paths.request.structure
        if not isinstance(given, str):
            return "; ".join(f"{factor} =~ {' + '.join(each)}" for factor, each in given.items())
        lines = (line.strip(" \t;") for line in _COMMENT.sub(r"\1", given).splitlines())
        text = "; ".join(" ".join(line.split()) for line in lines if line.strip())
        return _CONTINUED.sub(lambda match: " " * (len(match[0]) - 1), text)


def _joined(items: list[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def structure_words(solution: Solution) -> StructureWords:
    """Return the words for a fit's structure."""
    specification = solution.settings.specification
    if specification.paths:
        return Structural(specification.paths, observation_words(solution))
    if specification.structure:
        return Confirmatory(solution, specification.structure)
    return Exploratory(solution, specification.n_factors, solution.settings.orientation)
