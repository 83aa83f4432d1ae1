"""The way of observing x in which a table shows x itself."""

from collections.abc import Callable, Sequence

from loadstone.analytic.draws import Draws, ModelDraws
from loadstone.analytic.estimate import Estimate, comparable_optima
from loadstone.analytic.parameters import Parameters
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core.arrays import Array


class Continuous:
    """Every column is its own response, so the Gaussian model is the whole model."""

    def draws(self, responses: Draws, read: Callable[[str, str], Array]) -> Draws:
        return responses

    def point_model(self, responses: Parameters, read: Callable[[str, str], Array]) -> Parameters:
        return responses

    def units(self, center: Array, scale: Array) -> tuple[Array, Array]:
        return center, scale

    def check_size(self, n: int, p: int, q: int) -> None:
        pass  # Complete rows cost nothing, since their moments stand in for them.

    def n_simulated_rows(self, statistics: Statistics) -> int:
        return statistics.n_rows if statistics.n_incomplete else 0

    def to_search(self, statistics: Statistics, rows: Callable[[], Array]) -> Statistics:
        return statistics

    def maxima(self, best: Estimate) -> list[Estimate]:
        return comparable_optima(best)

    def doubts(self, draws: ModelDraws, columns: Sequence[object]) -> list[str]:
        return []
