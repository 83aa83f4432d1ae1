"""How each kind of result is checked, and the one place that chooses."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from loadstone.checks.exact import (
    check_density,
    check_stationary,
    check_summaries,
    with_recorded_density,
)
from loadstone.checks.gaussian.parameters import check_draws
from loadstone.checks.parameters import as_fitted
from loadstone.core import names
from loadstone.core.wording import counted
from loadstone.inference.draws import flat
from loadstone.inference.solution import Solution
from loadstone.judges.verdict import Verdict


class ResultChecks(Protocol):
    """The checks of a fit's own numbers."""

    n_tests: int
    """How many of these checks can fail by chance, and so take a share of alpha."""
    values: str
    """What the fit's point values are called."""

    def parameters(self, alpha: float, rng: np.random.Generator) -> Verdict:
        """Judge the parameters by the exact gradient."""

    def density(self) -> Verdict:
        """Compare the log-likelihood that the fit was made with, and its summaries, with 3.6."""


@dataclass
class Posterior:
    """Draws, some of which were saved with the log-likelihood that the sampler saw."""

    solution: Solution

    n_tests = 1
    values = "posterior means"

    def parameters(self, alpha: float, rng: np.random.Generator) -> Verdict:
        return check_draws(*as_fitted(self.solution), alpha, rng)

    def density(self) -> Verdict:
        if (draws := with_recorded_density(self.solution)) is None:
            return check_summaries(self.solution)
        claimed = flat(draws, names.LOG_LIKELIHOOD)
        return check_density(self.solution, draws, claimed, counted(len(claimed), "draw"))


@dataclass
class MaximumLikelihood:
    """An estimate, with the log-likelihood that the search reached."""

    solution: Solution

    n_tests = 0
    values = "maximum-likelihood estimates"

    def parameters(self, alpha: float, rng: np.random.Generator) -> Verdict:
        return check_stationary(self.solution)

    def density(self) -> Verdict:
        claimed = np.array([self.solution.structure.log_likelihood])
        return check_density(self.solution, self.solution.draws, claimed, "the estimate")


def result_checks(solution: Solution) -> ResultChecks:
    """Return the checks that suit a fit's kind of result."""
    return Posterior(solution) if solution.settings.sampled else MaximumLikelihood(solution)
