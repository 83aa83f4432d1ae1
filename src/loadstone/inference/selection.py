"""Weigh the evidence for each number of factors, and for each family."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median_low
from typing import Any

import numpy as np
import pandas as pd

from loadstone.analytic.estimation import most_factors, n_parameters
from loadstone.analytic.families import family_of
from loadstone.analytic.indices import bic
from loadstone.analytic.profile import WHOLE_SEARCH
from loadstone.core import limits
from loadstone.core.arrays import Array
from loadstone.core.names import LOADINGS
from loadstone.core.progress import Stages
from loadstone.core.settings import Orientation, Settings
from loadstone.core.specification import Specification
from loadstone.core.threads import single_threaded
from loadstone.core.wording import counted
from loadstone.inference import criteria
from loadstone.inference.draws import stack
from loadstone.inference.optima import Optima, find_optima
from loadstone.inference.solution import check_sampling
from loadstone.tables.suspicions import suspicions
from loadstone.tables.table import Table

USUAL_MOST = 8


@dataclass(frozen=True, eq=False)
class Evidence:
    """What each criterion says of each candidate."""

    family: str
    """The family that BIC prefers."""
    choices: Mapping[str, int]
    """The number of factors that each criterion chooses for it."""
    candidates: pd.DataFrame
    eigenvalues: pd.DataFrame
    warnings: tuple[str, ...]

    @property
    def n_factors(self) -> int:
        """The middle one of the choices."""
        return median_low(self.choices.values())


def weigh(
    table: Table,
    families: Sequence[str],
    settings: Settings,
    priors: Mapping[str, Any],
    stages: Stages,
    max_factors: int | None = None,
    least: int = USUAL_MOST,
) -> Evidence:
    """Fit each family with each number of factors: up to `max_factors`, or else `least` or more.

    Each candidate has these settings, but for its family and its number of factors.
    """
    rng = np.random.default_rng(settings.seed)
    stages.begin("Parallel analysis")
    eigenvalues = criteria.parallel_analysis(table, limits.FACTORS + 1, rng)
    above_noise = criteria.count_above_noise(eigenvalues)
    asked = max_factors or max(least, above_noise + 2)

    candidates = []
    most = {}
    for name in families:
        specification = replace(settings.specification, family=name)
        most[name] = min(most_factors(table.statistics, family_of(specification)), limits.FACTORS)
        candidates += [
            replace(specification, n_factors=q) for q in range(min(asked, most[name]) + 1)
        ]
    largest = max(candidates, key=lambda each: each.n_factors)

    predictor: _LeaveOneOut | _CrossValidation | None = None
    if table.frame is not None and settings.sampled:
        check_sampling(table, replace(settings, specification=largest))
        predictor = _LeaveOneOut(table, settings, priors, rng)
    elif table.frame is not None:
        predictor = _CrossValidation(table, settings.specification.standardize, rng)
    results, pointwise = _fit_each(table, candidates, predictor, stages)

    family = results["bic"].idxmin()[0]
    own = results.loc[family]
    choices = {
        "parallel analysis": int(min(above_noise, own.index[-1])),
        "BIC": int(own["bic"].idxmin()),
    }
    if predictor and family in pointwise:
        gaps = _differences(pointwise[family])
        choices[predictor.name] = int((gaps["elpd_diff"] >= -2 * gaps["elpd_diff_se"]).idxmax())

    warnings = ["Predictive accuracy needs the rows in memory, so it was not weighed."]
    if predictor:
        warnings = predictor.warnings()
    if at_edge := [name for name, q in choices.items() if q == asked < most[family]]:
        warnings.append(
            f"{' and '.join(at_edge)} chose the most factors that were tried, and might choose "
            "more. Run select with a higher max_factors."
        )
    if max_factors and max_factors > most[family]:
        warnings.append(f"The table allows at most {counted(most[family], 'factor')}.")
    shown = eigenvalues.iloc[: largest.n_factors + 1]
    return Evidence(family, choices, results, shown, (*suspicions(table), *warnings))


class _CrossValidation:
    """Predicts each row by maximum likelihood on other rows."""

    name = "cross-validation"

    def __init__(self, table: Table, standardize: bool, rng: np.random.Generator) -> None:
        x = table.rows("Cross-validation").dropna(how="all").to_numpy()
        self.folds = criteria.Folds(x / np.nanstd(x, axis=0) if standardize else x, rng)

    def log_densities(self, specification: Specification, _optima: Optima) -> Array:
        family = family_of(replace(specification, standardize=False))  # The folds already are.
        with single_threaded():
            return self.folds.log_densities(family, specification.n_factors)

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
        from loadstone.inference.posterior import sample_posterior
        from loadstone.inference.standardized import StandardizedModel

        settings = replace(self.settings, specification=specification)
        priors = dict(self.priors)
        if specification.n_factors == 0:
            priors.pop(LOADINGS, None)
        model = StandardizedModel.of(self.table, settings, optima, priors)
        posterior = sample_posterior(model, Stages())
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


def _fit_each(
    table: Table,
    candidates: list[Specification],
    predictor: _LeaveOneOut | _CrossValidation | None,
    stages: Stages,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each candidate's criteria, and its predictive log-density of each row."""
    p = len(table.columns)
    rows = {}
    elpd = {}
    for each in stages.track(candidates, "Fitting each number of factors"):
        key = each.family, each.n_factors
        # With many columns, BIC's penalty for a factor dwarfs the gaps between local optima.
        optima = find_optima(table, each, thorough=p <= WHOLE_SEARCH)
        height = optima.best.log_likelihood
        free = n_parameters(family_of(each), p, each.n_factors)
        rows[key] = {"log_likelihood": height, "bic": bic(height, table.statistics.n_rows, free)}
        if predictor:
            elpd[key] = predictor.log_densities(each, optima)
    results = pd.DataFrame(rows).T.rename_axis(["model", "n_factors"])
    pointwise = pd.DataFrame(elpd).dropna(axis=1)
    if len(pointwise.columns):
        results = results.join(_differences(pointwise).rename_axis(results.index.names))
    return results, pointwise


def _differences(pointwise: pd.DataFrame) -> pd.DataFrame:
    """Sum each model's rows, and compare it with the best row by row."""
    total = pointwise.sum()
    gaps = pointwise.sub(pointwise[total.idxmax()], axis=0)
    error = gaps.std() * np.sqrt(len(gaps))
    return pd.DataFrame({"elpd": total, "elpd_diff": gaps.sum(), "elpd_diff_se": error})
