"""The ways of observing x: what the rest of the package asks of one, and the place that chooses.

Each has a folder of its own. Ordinal columns under another link need a `Link` and a point model.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

from loadstone.analytic.draws import Draws, ModelDraws
from loadstone.analytic.estimate import Estimate
from loadstone.analytic.gaussian.observation import Continuous
from loadstone.analytic.ordinal.link import PROBIT
from loadstone.analytic.ordinal.observation import Ordinal
from loadstone.analytic.ordinal.probit import Probit
from loadstone.analytic.parameters import Parameters
from loadstone.analytic.structural.equations import Paths
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core.arrays import Array
from loadstone.core.specification import Specification

type PointModel = Parameters | Probit | Paths
"""A model at one value of its parameters, as users get it."""


class Observation(Protocol):
    """What a table shows of the responses x = μ + Λz + ε."""

    def draws(self, responses: Draws, read: Callable[[str, str], Array]) -> Draws:
        """Return draws of the whole model. `read(name, dimension)` gives any further variable."""

    def point_model(self, responses: Parameters, read: Callable[[str, str], Array]) -> PointModel:
        """Return the model with these responses, and with the mean of any further variable."""

    def units(self, center: Array, scale: Array) -> tuple[Array, Array]:
        """Return the centre and scale of each response, given those of its column."""

    def check_size(self, n: int, p: int, q: int) -> None:
        """Refuse a table that is too large to be sampled in this way."""

    def n_simulated_rows(self, statistics: Statistics) -> int:
        """Return how many rows must be drawn, to simulate the moments of a table like this."""

    def to_search(self, statistics: Statistics, rows: Callable[[], Array]) -> Statistics:
        """Return the table whose Gaussian likelihood is searched: this one, or a stand-in."""

    def maxima(self, best: Estimate) -> list[Estimate]:
        """Return the maxima of the model's own likelihood that the search found, the best first."""

    def doubts(self, draws: ModelDraws, columns: Sequence[object]) -> list[str]:
        """Return a sentence for each weakness that only the fitted draws show."""


def observation_of(specification: Specification) -> Observation:
    """Return the analytic half of a model's way of observing x."""
    if specification.categories:
        return Ordinal(specification.categories, PROBIT, Probit)
    return Continuous()
