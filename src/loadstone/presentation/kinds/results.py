"""The words for each kind of result: draws from the posterior, or an estimate with its errors."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from loadstone.core import names
from loadstone.core.wording import counted
from loadstone.inference.results.posterior import PosteriorDraws
from loadstone.inference.results.result import Result
from loadstone.inference.solution import Solution
from loadstone.inference.structures.weighted import Weighted
from loadstone.presentation.estimates import level
from loadstone.presentation.kinds.observations import ObservationWords, observation_words
from loadstone.presentation.kinds.structures import StructureWords, structure_words

_PARAMETERS = {
    names.LOADINGS: "loadings",
    names.FACTOR_CORRELATION: "factor correlations",
    names.NOISE_VARIANCE: "noise variances",
    names.INTERCEPT: "intercepts",
    names.THRESHOLDS: "thresholds",
}
_PROGRAMS = {
    "python": "Python",
    "numpy": "NumPy",
    "scipy": "SciPy",
    "pymc": "PyMC",
    "pytensor": "PyTensor",
    "arviz": "ArviZ",
    "numpyro": "NumPyro",
}
_FULL_INFORMATION = (
    "the likelihood of all observed values (full information), which assumes that the others are "
    "missing at random"
)
_QUICK_PARAMETERS = 600
_QUICK_WORK = 20_000_000


class ResultWords(Protocol):
    """What readers are told of a kind of result."""

    name: str
    """What the fit found, as in "the estimates agree with closed forms"."""
    objective: str
    """The function whose gradient the checks use."""
    checked_code: str
    """The code that the checks are independent of."""
    score_sd: str
    """What the sd of a score does about the loadings' uncertainty."""
    missing_cells: str
    """What was done about missing cells, and what that assumes, after the word "used"."""

    def estimation(self, probability: float) -> list[str]:
        """Say, for the methods paragraph, how the estimates and their intervals were found."""

    def alignment(self, oblique: bool) -> list[str]:
        """Say how any draws were brought to one rotation."""

    def libraries(self) -> list[str]:
        """Return the libraries that did the work, beside NumPy and SciPy."""

    def note(self, probability: float) -> str:
        """Say what the cells of a table are."""

    def has_quick_intervals(self) -> bool:
        """Tell whether a printout can afford the intervals."""

    def diagnostics(self) -> str:
        """Return the figures that a printout gives after "Converged"."""

    def converged(self) -> tuple[str, str]:
        """Say that the fit converged: the words that the report stresses, and the rest."""


@dataclass
class Posterior:
    """Draws by NUTS."""

    result: PosteriorDraws
    observation: ObservationWords
    structure: StructureWords

    name = "draws of the parameters"
    objective = "log-posterior"
    checked_code = "sampler"
    score_sd = "includes the uncertainty of the loadings"
    missing_cells = _FULL_INFORMATION

    def estimation(self, probability: float) -> list[str]:
        intervals = f"We report posterior means with {level(probability)} equal-tailed intervals."
        return [self._priors(), self._sampler(), intervals]

    def alignment(self, oblique: bool) -> list[str]:
        if oblique:
            return ["Each draw was rotated by itself, and matched in order and sign."]
        return ["Each draw was turned toward that solution for the mean draw (Procrustes)."]

    def libraries(self) -> list[str]:
        return ["pymc", "pytensor", self.result.settings.sampling.sampler, "arviz"]

    def note(self, probability: float) -> str:
        return f"Posterior means, with {level(probability)} intervals."

    def has_quick_intervals(self) -> bool:
        return True

    def diagnostics(self) -> str:
        return str(self.result.convergence)

    def converged(self) -> tuple[str, str]:
        return "The fit converged.", f"Its chains agree: {self.diagnostics()}."

    def _priors(self) -> str:
        from loadstone.models.observations import describe_defaults  # It imports PyMC.

        settings = self.result.settings
        priors = describe_defaults(settings.specification) | dict(settings.priors)
        listed = (
            f"{_PARAMETERS.get(name, name.replace('_', ' '))}, {text}"
            for name, text in priors.items()
        )
        return f"{self.structure.prior_units} the priors were: {'; '.join(listed)}."

    def _sampler(self) -> str:
        settings = self.result.settings
        run = self.result.sample_stats.attrs  # A second run may have changed what was asked for.
        sizes = self.result.draws.sizes
        return (
            f"The posterior was sampled by the No-U-Turn sampler "
            f"({program(settings.sampling.sampler)}), with the factor scores "
            f"{self.observation.scores()}: {counted(sizes[names.CHAIN], 'chain')} of "
            f"{counted(sizes[names.DRAW], 'draw')} after {run['tune']:,} of warm-up, at target "
            f"acceptance {run['target_accept']:g}, started near {self.observation.starts}, with "
            f"seed {settings.seed} ({self.diagnostics()})."
        )


@dataclass
class MaximumLikelihood:
    """An estimate, with Wald's intervals if it has standard errors."""

    result: Result
    structure: StructureWords

    name = "estimates"
    objective = "log-likelihood"
    checked_code = "PyMC models"
    score_sd = "takes the loadings as known"
    missing_cells = _FULL_INFORMATION
    estimates = "Maximum-likelihood estimates"

    def estimation(self, probability: float) -> list[str]:
        sentences = [
            "The parameters were estimated by maximum likelihood, with no priors and with "
            f"{self.structure.bounds()}."
        ]
        if floored := sum(len(each.at_floor) for each in self.result.structure.maxima[:1]):
            sentences.append(f"That bound was reached for {counted(floored, 'variable')}.")
        return [*sentences, self._intervals(probability)]

    def alignment(self, oblique: bool) -> list[str]:
        return []

    def libraries(self) -> list[str]:
        return []

    def note(self, probability: float) -> str:
        if why_not := self.result.why_no_intervals:
            return f"{self.estimates}. {why_not}"
        sentence = f"{self.estimates}, with {level(probability)} {self._kind} intervals."
        if any(each.isnull().any() for each in self.result.with_errors.values()):
            sentence += (
                " An estimate has none if the data leave it undetermined, or if it is at its "
                "bound, where the others take it as known."
            )
        return sentence

    def has_quick_intervals(self) -> bool:
        # Standard errors take a pass over the incomplete rows for each parameter.
        table = self.result.table
        incomplete_cells = table.statistics.n_incomplete * len(table.columns)
        if incomplete_cells and table.frame is None:
            return False
        n_parameters = len(table.columns) * (self.result.settings.specification.n_factors + 2)
        return n_parameters <= _QUICK_PARAMETERS and n_parameters * incomplete_cells <= _QUICK_WORK

    def diagnostics(self) -> str:
        return f"log-likelihood {self.result.structure.log_likelihood:,.3f}"

    def converged(self) -> tuple[str, str]:
        return "The fit converged", "to a maximum of the likelihood."

    def _intervals(self, probability: float) -> str:
        if why_not := self.result.why_no_intervals:
            return why_not
        intervals = f"{level(probability)} Wald intervals"
        return f"We report {intervals}, from {self._source} by the delta method."

    @property
    def _kind(self) -> str:
        return "Wald"

    @property
    def _source(self) -> str:
        kind = "observed" if self.result.table.statistics.n_incomplete else "expected"
        return f"the {kind} information"


class Robust(MaximumLikelihood):
    """The same, with standard errors and a test that do not take the rows to be Gaussian."""

    def estimation(self, probability: float) -> list[str]:
        test = "Chi-square was scaled for non-normality (Yuan and Bentler, 2000; lavaan's MLR)."
        return [*super().estimation(probability), test]

    @property
    def _kind(self) -> str:
        return "robust Wald"

    @property
    def _source(self) -> str:
        return "sandwich (Huber-White) standard errors"


class LeastSquares(Robust):
    """An estimate from polychoric correlations."""

    estimates = "Estimates by weighted least squares"
    missing_cells = (
        "for each correlation the cases that have both variables (pairwise), which assumes that "
        "values are missing completely at random"
    )

    def estimation(self, probability: float) -> list[str]:
        structure = self.result.structure
        assert isinstance(structure, Weighted)
        columns = structure.table.columns
        is_mixed = len(structure.table.scales) < len(columns)
        kinds = "polychoric, polyserial and Pearson" if is_mixed else "polychoric"
        sentences = [
            f"The parameters were estimated by diagonally weighted least squares on the {kinds} "
            f"correlations, with no priors and with {self.structure.bounds()}."
        ]
        if floored := np.sum(structure.at_bounds(self.result.draws).get(names.NOISE_VARIANCE, 0)):
            sentences.append(f"That bound was reached for {counted(int(floored), 'variable')}.")
        if len(given := columns[structure.adjusted.objective.is_covariate]):
            listed = ", ".join(map(str, given))
            sentences.append(
                f"The predictors ({listed}) were not conditioned on, but taken as normal."
            )
        test = (
            "Chi-square was adjusted in mean and variance (Asparouhov and Muthén, 2010; lavaan's "
            "WLSMV), and each latent response has variance 1 in the table of parameters."
        )
        return [*sentences, self._intervals(probability), test]

    def diagnostics(self) -> str:
        return f"weighted sum of squares {abs(2 * self.result.structure.log_likelihood):,.3f}"

    def converged(self) -> tuple[str, str]:
        return "The fit converged", "to a minimum of the weighted sum of squares."


def result_words(solution: Solution) -> ResultWords:
    """Return the words for a fit's kind of result."""
    if isinstance(solution.result, PosteriorDraws):
        return Posterior(solution.result, observation_words(solution), structure_words(solution))
    if isinstance(solution.structure, Weighted):
        return LeastSquares(solution.result, structure_words(solution))
    kind = Robust if solution.settings.robust else MaximumLikelihood
    return kind(solution.result, structure_words(solution))


def program(name: str) -> str:
    """Return a library's name as its makers write it."""
    return _PROGRAMS.get(name, name)
