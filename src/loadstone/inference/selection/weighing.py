"""Weigh the evidence for each number of factors, and for each family."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from loadstone.analytic.estimation.families import family_of
from loadstone.analytic.estimation.profile import WHOLE_SEARCH
from loadstone.core.arrays import Array
from loadstone.core.names import LOADINGS
from loadstone.core.progress import Stages
from loadstone.core.settings import Orientation, Settings
from loadstone.core.specification import Specification
from loadstone.core.threads import single_threaded
from loadstone.inference.draws import stack
from loadstone.inference.optima import Optima
from loadstone.inference.results.kinds import kind_of
from loadstone.inference.selection import criteria
from loadstone.inference.selection.candidates import USUAL_MOST, Evidence, Search
from loadstone.inference.solution import Solution
from loadstone.tables.table import Table

_NO_ROWS = "Predictive accuracy needs the rows in memory, so it was not weighed."


def weigh(
    table: Table,
    families: Sequence[str],
    settings: Settings,
    priors: Mapping[str, Any],
    stages: Stages,
    max_factors: int | None = None,
) -> Evidence:
    """Fit each family with each number of factors: up to `max_factors`, or else as far as needed.

    Each candidate has these settings, but for its family and its number of factors.
    """
    rng = np.random.default_rng(settings.seed)
    specifications = [replace(settings.specification, family=name) for name in families]
    # With many columns, BIC's penalty for a factor dwarfs the gaps between local optima.
    thorough = len(table.columns) <= WHOLE_SEARCH
    search = Search(table, specifications, stages, thorough)
    evidence = search.run(max_factors, USUAL_MOST)
    if table.frame is None:
        return replace(evidence, warnings=(_NO_ROWS, *evidence.warnings))

    largest = max(search.optima, key=lambda each: each.n_factors)
    kind_of(settings).check_size(table, replace(settings, specification=largest))
    predictor: _LeaveOneOut | _CrossValidation
    if settings.sampled:
        predictor = _LeaveOneOut(table, settings, priors, rng)
    else:
        predictor = _CrossValidation(table, rng)
    elpd = {}
    for key in stages.track(list(evidence.candidates.index), "Predicting unseen rows"):
        candidate = search.candidate(*key)
        elpd[key] = predictor.log_densities(candidate, search.optima[candidate])
    evidence = replace(evidence, warnings=(*evidence.warnings, *predictor.warnings()))
    return _with_prediction(evidence, predictor.name, pd.DataFrame(elpd).dropna(axis=1))


def weigh_around(solution: Solution, stages: Stages) -> Evidence:
    """Weigh a fit's number of factors quickly: with no prediction, and one start for the others."""
    specification = solution.settings.specification
    search = Search(solution.table, [specification], stages, thorough=False)
    search.optima[specification] = Optima(solution.structure.maxima[0], specification.n_factors)
    return search.run(None, specification.n_factors + 2)


class _CrossValidation:
    """Predicts each row by maximum likelihood on other rows."""

    name = "cross-validation"

    def __init__(self, table: Table, rng: np.random.Generator) -> None:
        x = table.rows("Cross-validation").dropna(how="all").to_numpy()
        self.folds = criteria.Folds(x, rng)

    def log_densities(self, specification: Specification, _optima: Optima) -> Array:
        with single_threaded():
            return self.folds.log_densities(family_of(specification), specification.n_factors)

    def warnings(self) -> list[str]:
        return []


class _LeaveOneOut:
    """Predicts each row by PSIS-LOO on NUTS draws, and keeps note of what weakens that."""

    name = "PSIS-LOO"

    def __init__(
        self, table: Table, settings: Settings, priors: Mapping[str, Any], rng: np.random.Generator
    ) -> None:
        self.table = table
        self.settings = replace(settings, orientation=Orientation("none"))
        self.priors = priors
        self.x = table.rows("PSIS-LOO").dropna(how="all").to_numpy()
        self.subsampled = len(self.x) > criteria.LOO_ROWS
        if self.subsampled:
            self.x = rng.choice(self.x, criteria.LOO_ROWS, replace=False)
        self.unconverged: list[str] = []
        self.unreliable: list[str] = []

    def log_densities(self, specification: Specification, optima: Optima) -> Array:
        # Maximum likelihood never needs to import PyMC.
        from loadstone.inference.posterior.standardized import StandardizedModel

        settings = replace(self.settings, specification=specification)
        priors = dict(self.priors)
        if specification.n_factors == 0:
            priors.pop(LOADINGS, None)
        posterior, _ = StandardizedModel(self.table, settings, optima, priors).sample(Stages())
        elpd, pareto_k = criteria.leave_one_out(stack(posterior.draws), self.x)
        label = f"{specification.family} {specification.n_factors}"
        if not posterior.convergence.sound:
            self.unconverged.append(label)
        if np.mean(pareto_k > 0.7) > 0.01:
            self.unreliable.append(label)
        return elpd

    def warnings(self) -> list[str]:
        sentences = []
        if self.subsampled:
            sentences.append(f"PSIS-LOO is summed over {criteria.LOO_ROWS:,} random rows.")
        if self.unconverged:
            sentences.append(
                f"The sampling did not converge for {', '.join(self.unconverged)}, so PSIS-LOO is "
                "only rough there. Surplus factors often do this."
            )
        if self.unreliable:
            sentences.append(
                f"PSIS-LOO is unreliable for {', '.join(self.unreliable)}: Pareto k is above 0.7 "
                'in over 1% of rows. Cross-validate instead, with method="ml".'
            )
        return sentences


def _with_prediction(evidence: Evidence, name: str, pointwise: pd.DataFrame) -> Evidence:
    """Add a criterion, from each candidate's predictive log-density of each row."""
    if evidence.family not in pointwise:
        return evidence
    gaps = _differences(pd.DataFrame(pointwise[evidence.family]))
    choice = int(gaps.index[gaps["elpd_diff"] >= -2 * gaps["elpd_diff_se"]][0])
    results = evidence.candidates
    return replace(
        evidence,
        choices={**evidence.choices, name: choice},
        candidates=results.join(_differences(pointwise).rename_axis(results.index.names)),
    )


def _differences(pointwise: pd.DataFrame) -> pd.DataFrame:
    """Sum each model's rows, and compare it with the best row by row."""
    total = pointwise.sum()
    gaps = pointwise.sub(pointwise[total.idxmax()], axis=0)
    error = gaps.std() * np.sqrt(len(gaps))
    return pd.DataFrame({"elpd": total, "elpd_diff": gaps.sum(), "elpd_diff_se": error})
