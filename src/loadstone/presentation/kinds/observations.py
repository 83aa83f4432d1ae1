"""The words for each way of observing x."""

from dataclasses import dataclass
from typing import Protocol

from loadstone.analytic.estimation.families import family_of
from loadstone.analytic.ordinal.draws import OrdinalDraws
from loadstone.core.categories import Categories
from loadstone.inference.solution import Solution


class ObservationWords(Protocol):
    """What readers are told of a way of observing x."""

    starts: str
    """What the chains started near."""
    reference: str
    """What the checks compare the fit with."""
    how_checked: str
    """The report's account of that, with places for the words of a `result`."""
    explained: str
    """The end of the sentence on how much of the columns' variance is explained."""

    def measurement(self, noise: str) -> str:
        """State the model of x given z, from the middle of a sentence. `noise` describes Ψ."""

    def treatment(self) -> str:
        """Say what a structural model, whose text gives its equations, takes the columns to be."""

    def scaling(self) -> str | None:
        """Say, for the methods paragraph, how the variables were scaled."""

    def units(self) -> str:
        """Say, for the report, whether the columns' units matter."""

    def scores(self) -> str:
        """Say what the sampler did with the factor scores."""

    def note(self) -> str | None:
        """Return a sentence for the note under the loadings."""

    def keywords(self) -> dict[str, object]:
        """Return the arguments of `fit` that ask for this."""

    def sections(self) -> dict[str, str]:
        """Return the heading of each section of the report that only this kind has."""


@dataclass
class Continuous:
    """Every column is a number."""

    keeps_units: bool
    marginalized: bool

    starts = "the likelihood's optima"
    reference = "closed forms"
    how_checked = (
        "Given the parameters, the distribution of a row x (3.6) is exactly Gaussian, as is that "
        "of its factors z given x (3.7); and the gradient of the {result.objective} has a closed "
        "form. Code that shares no arithmetic with the {result.checked_code} computes these."
    )
    explained = ""

    def measurement(self, noise: str) -> str:
        return f"x | z ~ N(μ + Λz, Ψ), with {noise}, so it treats every variable as continuous"

    def treatment(self) -> str:
        return "The model is linear with normal residuals, so it treats its outcomes as continuous."

    def scaling(self) -> str:
        if self.keeps_units:
            return "The variables were centred and divided by one common scale."
        return "The variables were standardised."

    def units(self) -> str:
        if self.keeps_units:
            return (
                "The columns were centred and divided by one common scale, so their relative units "
                "matter."
            )
        return (
            "Each column was centred and divided by its own sd, so the result does not depend on "
            "units."
        )

    def scores(self) -> str:
        return "integrated out" if self.marginalized else "sampled too"

    def note(self) -> None:
        return None

    def keywords(self) -> dict[str, object]:
        return {}

    def sections(self) -> dict[str, str]:
        return {}


@dataclass
class Ordinal:
    """Some columns, or all, show only the interval in which a latent response lies."""

    categories: Categories
    link: str

    starts = "a fit to normal scores"
    reference = "integrals"
    how_checked = (
        "With ordinal columns, a row's factors z given its cells have no closed form. Code that "
        "shares no arithmetic with the sampler integrates over z, for its moments and for the "
        "gradient of the log-posterior."
    )
    explained = ", or of the hidden responses behind those that are ordinal"

    def measurement(self, noise: str) -> str:
        which = f"Each of {self._listed}" if self._is_mixed else "Every variable"
        return (
            f"x = μ + Λz + ε, with Cov(ε) = {noise}. {which} was taken as ordinal: it shows only "
            f"between which two thresholds its x lies (a {self.link} model, with μ = 0 and ψ = 1)"
        )

    def treatment(self) -> str:
        return (
            f"The model is linear with normal residuals. Each of {self._listed} was taken as "
            "ordinal: it shows only between which two thresholds its latent response lies."
        )

    def scaling(self) -> str | None:
        others = "The other variables had normal noise, and were standardised."
        return others if self._is_mixed else None

    def units(self) -> str:
        what = "ordinal, so only the order of the categories matters."
        if self._is_mixed:
            others = "Each other column was centred and divided by its own sd."
            return f"{self._listed} are {what} {others}"
        return f"Every column is {what}"

    def scores(self) -> str:
        return "sampled too"

    def note(self) -> str:
        return f"An ordinal variable's figures are those of its latent response ({self.link})."

    def keywords(self) -> dict[str, object]:
        pairs = zip(self.categories.columns, self.categories.scales, strict=True)
        return {"ordinal": [name for name, scale in pairs if scale] if self._is_mixed else True}

    def sections(self) -> dict[str, str]:
        return {"categories": "Categories"}

    @property
    def _is_mixed(self) -> bool:
        return not self.categories.is_ordinal.all()

    @property
    def _listed(self) -> str:
        return ", ".join(self.categories.as_listing())


class EstimatedOrdinal(Ordinal):
    """The same, where nothing was sampled."""

    reference = "integrals and simulated rows"
    how_checked = (
        "Code that shares no arithmetic with the search finds whether the correlations are the "
        "most likely ones, and whether any small move would fit them better. It then simulates "
        "rows from the estimate, and compares their factors with their scores."
    )


def observation_words(solution: Solution) -> ObservationWords:
    """Return the words for a fit's way of observing x."""
    settings = solution.settings
    if isinstance(draws := solution.stacked, OrdinalDraws):
        kind = Ordinal if settings.sampled else EstimatedOrdinal
        return kind(draws.categories, draws.link_name)
    return Continuous(family_of(settings.specification).keeps_units, settings.sampling.marginalize)
