"""The checks that each way of observing x offers, and the one place that chooses among them."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from loadstone.analytic.draws import Draws
from loadstone.checks import gaussian, ordinal, structural
from loadstone.checks.examination import Examination
from loadstone.checks.parameters import Sampled, Target
from loadstone.core.arrays import Array
from loadstone.core.specification import Specification
from loadstone.judges.verdict import Verdict


class Checks(Protocol):
    """What each folder of checks of a factor model offers."""

    def check_fit(self, asked: Examination) -> Verdict:
        """Check a fit's own numbers and, given rows, its scores and the PyMC models."""

    def check_draws(
        self,
        sampled: Sampled,
        target: Target,
        alpha: float,
        rng: np.random.Generator,
        notes: Sequence[str] = (),
    ) -> Verdict:
        """Judge any sampler's draws of the parameters by the gradient of their log-posterior."""

    def quantities(self, draws: Draws) -> dict[str, Array]:
        """Return what calibration ranks of the parameters other than Λ and Φ."""


def checks_of(specification: Specification) -> Checks:
    """Return the checks that suit a factor model."""
    if specification.categories:
        return ordinal
    return gaussian


def check_fit(asked: Examination) -> Verdict:
    """Run the checks that suit a fit of any model."""
    specification = asked.solution.settings.specification
    if specification.paths and not specification.categories:
        return structural.check_fit(asked)
    return checks_of(specification).check_fit(asked)
