"""Maximum likelihood for each number of factors, and the number that it recommends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from loadstone.analytic.estimation.exploratory import most_factors, n_parameters
from loadstone.analytic.estimation.families import family_of
from loadstone.analytic.measures.indices import bic
from loadstone.core import limits
from loadstone.core.arrays import Array
from loadstone.core.progress import Stages
from loadstone.core.specification import Specification
from loadstone.core.threads import single_threaded
from loadstone.core.wording import counted
from loadstone.inference.optima import Optima, find_optima
from loadstone.inference.selection import criteria
from loadstone.tables.table import Table
from loadstone.tables.warnings.scales import overcounting
from loadstone.tables.warnings.suspicions import suspicions

PARALLEL_ANALYSIS = "parallel analysis"
BIC = "BIC"
USUAL_MOST = 8


@dataclass(frozen=True, eq=False)
class Evidence:
    """What each criterion says of each candidate."""

    family: str
    """The family that BIC prefers."""
    n_factors: int
    """Its number of major factors."""
    choices: Mapping[str, int]
    """The number of factors that each criterion chooses for it."""
    ceiling: int | None
    """The most factors that were tried, if the table allows more."""
    candidates: pd.DataFrame
    eigenvalues: pd.DataFrame
    warnings: tuple[str, ...]
    basis: str | None = None
    """What the criteria were applied to, if not to the columns as they are."""


class Search:
    """Fits more and more factors, of one family or of several.

    If the table holds weighted correlations, `weights` says by how much each column's were shrunk.
    """

    def __init__(
        self,
        table: Table,
        families: Sequence[Specification],
        stages: Stages,
        thorough: bool,
        weights: Array | float = 1.0,
    ) -> None:
        self.weights = weights
        self.table = table
        self.families = {each.family: each for each in families}
        self.stages = stages
        self.thorough = thorough
        self.optima: dict[Specification, Optima] = {}
        stages.begin("Parallel analysis")
        self.eigenvalues = criteria.parallel_analysis(table, limits.FACTORS + 1)

    def run(self, max_factors: int | None, least: int) -> Evidence:
        """Fit up to `max_factors`; or else `least`, and more for as long as all are recommended."""
        asked = max_factors or max(least, criteria.count_above_noise(self.eigenvalues) + 2)
        evidence = self._up_to(asked)
        while max_factors is None and evidence.n_factors == evidence.ceiling:
            asked += 2
            evidence = self._up_to(asked)
        warnings = [*suspicions(self.table), *overcounting(self.table), *self._close_call()]
        if max_factors and max_factors > (most := self._most(evidence.family)):
            warnings.append(f"The table allows at most {counted(most, 'factor')}.")
        return replace(evidence, warnings=tuple(warnings))

    def candidate(self, family: str, q: int) -> Specification:
        """Return the model of this family with q factors."""
        return replace(self.families[family], n_factors=q)

    def _up_to(self, asked: int) -> Evidence:
        keys = [
            (name, q) for name in self.families for q in range(min(asked, self._most(name)) + 1)
        ]
        rows = {
            key: self._fitted(self.candidate(*key))
            for key in self.stages.track(keys, "Fitting each number of factors")
        }
        results = pd.DataFrame(rows).T.rename_axis(["model", "n_factors"])
        family, _ = min(rows, key=lambda key: rows[key]["bic"])
        own = results.loc[family]
        choices = {
            PARALLEL_ANALYSIS: min(criteria.count_above_noise(self.eigenvalues), len(own) - 1),
            BIC: int(own["bic"].argmin()),
        }
        solutions = [self.optima[self.candidate(family, q)].best.parameters for q in own.index]
        loadings = [criteria.standardized_loadings(each, self.weights) for each in solutions]
        with single_threaded():
            n_factors = criteria.major_factors(loadings, choices[PARALLEL_ANALYSIS], choices[BIC])
        return Evidence(
            family=family,
            n_factors=n_factors,
            choices=choices,
            ceiling=asked if asked < self._most(family) else None,
            candidates=results,
            eigenvalues=self.eigenvalues[["eigenvalue", "noise"]][: max(q for _, q in keys) + 1],
            warnings=(),
        )

    def _fitted(self, candidate: Specification) -> dict[str, float]:
        if candidate not in self.optima:
            self.optima[candidate] = find_optima(self.table, candidate, self.thorough)
        height = self.optima[candidate].best.log_likelihood
        free = n_parameters(family_of(candidate), len(self.table.columns), candidate.n_factors)
        return {"log_likelihood": height, "bic": bic(height, self.table.statistics.n_rows, free)}

    def _most(self, family: str) -> int:
        allowed = most_factors(self.table.statistics, family_of(self.families[family]))
        return min(allowed, limits.FACTORS)

    def _close_call(self) -> list[str]:
        q = criteria.close_call(self.eigenvalues)
        if q is None:
            return []
        eigenvalue, noise, _ = self.eigenvalues.loc[q]
        return [
            f"For parallel analysis, factor {q} is too close to call: its eigenvalue is "
            f"{eigenvalue:.3f}, and that of pure noise {noise:.3f}."
        ]
