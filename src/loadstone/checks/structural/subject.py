"""A structural fit, in the forms in which its checks need it."""

from dataclasses import dataclass
from functools import cached_property

from loadstone.analytic.structural.draws import StructuralDraws
from loadstone.analytic.structural.likelihood import Likelihood
from loadstone.core.structural.table import ParameterTable
from loadstone.inference.solution import Solution


@dataclass(frozen=True, eq=False)
class Subject:
    """Everything here follows from the `parameters` that the user receives."""

    solution: Solution

    @property
    def written(self) -> ParameterTable:
        """The table on the scale that its text sets, as it is reported."""
        paths = self.solution.settings.specification.paths
        assert paths
        return paths

    @property
    def stacked(self) -> StructuralDraws:
        """The draws, or the estimate, as unknowns of the fitted table."""
        stacked = self.solution.stacked
        assert isinstance(stacked, StructuralDraws)
        return stacked

    @property
    def fitted(self) -> ParameterTable:
        """The table with its anchors, which the priors are for."""
        return self.stacked.table

    @cached_property
    def likelihood(self) -> Likelihood:
        """The likelihood of the fitted table."""
        return Likelihood(self.fitted, [each.statistics for each in self.solution.table.by_group])
