"""The checks that each way of observing x offers, and the one place that chooses among them."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
import pandas as pd

from loadstone.analytic.draws import Draws
from loadstone.checks import gaussian, ordinal, structural
from loadstone.checks.parameters import Sampled, Target
from loadstone.core.arrays import Array
from loadstone.core.progress import Stages
from loadstone.core.specification import Specification
from loadstone.inference.solution import Solution
from loadstone.judges.verdict import Verdict


class FitChecks(Protocol):
    """What every folder of checks offers."""

    def check_fit(
        self,
        solution: Solution,
        rows: pd.DataFrame | None,
        score: Callable[[pd.DataFrame], pd.DataFrame],
        alpha: float,
        rng: np.random.Generator,
        stages: Stages,
    ) -> Verdict:
        """Check a fit's own numbers and, on these rows, `score` and the PyMC models."""


class Checks(FitChecks, Protocol):
    """What those of factor models offer besides."""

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


def fit_checks_of(specification: Specification) -> FitChecks:
    """Return the checks that suit a fit of any model."""
    if specification.paths and not specification.categories:
        return structural
    return checks_of(specification)
