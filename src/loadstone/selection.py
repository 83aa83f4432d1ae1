"""How many factors, and which model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from statistics import median_low
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

from loadstone import criteria, limits
from loadstone.alignment import as_mixture
from loadstone.analytic.estimation import most_factors
from loadstone.analytic.indices import bic
from loadstone.analytic.profile import WHOLE_SEARCH
from loadstone.checks import Array, Seed, as_count, check_choice, counted
from loadstone.problem import Problem
from loadstone.progress import Stages, showing
from loadstone.settings import METHODS, MODELS, Settings, as_seed
from loadstone.table import Table, as_table, usable
from loadstone.threads import single_threaded

_PREDICTIVE = {"nuts": "PSIS-LOO", "ml": "cross-validation"}
_USUAL_MOST = 8
_DRAWS = 500


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The evidence for each number of factors, and a recommendation."""

    n_factors: int
    """The recommended number, which is the middle one of the criteria's choices."""
    model: str
    """The recommended model."""
    reason: str
    """Why, and where the criteria disagree."""
    choices: Mapping[str, int]
    """The number that each criterion chooses, for the recommended model."""
    table: pd.DataFrame
    """The log_likelihood, bic, elpd, elpd_diff from the best and elpd_diff_se of each candidate."""
    eigenvalues: pd.DataFrame
    """The eigenvalues of the correlation matrix, beside the 95th percentiles of pure noise."""
    warnings: tuple[str, ...]
    """What weakens the evidence, in plain sentences."""

    def __repr__(self) -> str:
        sentences = [self.reason, *(f"Warning: {each}" for each in self.warnings)]
        table = self._display().to_string(index=False)
        return "\n".join([table, "", *(fill(each, 96) for each in sentences)])

    def _repr_html_(self) -> str:
        sentences = "".join(f"<p>{escape(each)}</p>" for each in (self.reason, *self.warnings))
        return f"<div>{self._display().to_html(index=False, border=0)}{sentences}</div>"

    def _display(self) -> pd.DataFrame:
        table = self.table.reset_index().join(self.eigenvalues, on="n_factors")
        formats = {"eigenvalue": ".2f", "noise": ".2f", "bic": ",.1f"}
        formats |= {name: ",.1f" for name in ("elpd_diff", "elpd_diff_se") if name in table}
        shown = table[["model", "n_factors"]].copy()
        for name, spec in formats.items():
            shown[name] = [format(v, spec) if np.isfinite(v) else "" for v in table[name]]
        shown["chosen by"] = [
            ", ".join(k for k, v in self.choices.items() if (model, q) == (self.model, v))
            for model, q in self.table.index
        ]
        return shown


def select(
    data: Any,
    max_factors: int | None = None,
    model: str | Sequence[str] = "fa",
    method: str = "nuts",
    seed: Seed = None,
    *,
    n_rows: int | None = None,
    drop_unusable: bool = False,
    standardize: bool = False,
    progress: bool | None = None,
) -> Selection:
    """Set parallel analysis, BIC and predictive accuracy side by side, from 0 factors up.

    Parameters
    ----------
    data : array, DataFrame or Dask collection of shape (N, p)
    max_factors : int, optional
        By default 8, or two more than parallel analysis finds, as far as the table allows.
    model : {"fa", "ppca"}, or both in a list
    method : {"nuts", "ml"}
        Whether to predict by PSIS-LOO on NUTS draws or, much faster, by cross-validating maximum
        likelihood. Either chooses the fewest factors within two standard errors of the best.
    seed, n_rows, drop_unusable, standardize, progress
        As for `fit`.
    """
    models = [model] if isinstance(model, str) else list(dict.fromkeys(model))
    for each in models or [""]:
        check_choice(each, "model", MODELS)
    check_choice(method, "method", METHODS)
    table = usable(as_table(data, n_rows), min(models), drop_unusable, standardize)
    with showing(progress) as stages:
        return select_table(table, max_factors, models, method, as_seed(seed), standardize, stages)


def select_table(
    table: Table,
    max_factors: int | None,
    models: Sequence[str],
    method: str,
    seed: int,
    standardize: bool,
    stages: Stages,
    least: int = _USUAL_MOST,
) -> Selection:
    """Weigh the numbers of factors for a checked table; without a maximum, `least` or more."""
    rng, p = np.random.default_rng(seed), len(table.columns)
    most = {model: min(most_factors(table.sample, model)[0], limits.FACTORS) for model in models}
    if max_factors is not None:
        limits.check_factors(as_count(max_factors, "max_factors"))
    stages.begin("Parallel analysis")
    eigenvalues = criteria.parallel_analysis(table, limits.FACTORS + 1, rng)
    above_noise = criteria.count_above_noise(eigenvalues)
    asked = max_factors or max(least, above_noise + 2)
    keys = [(model, q) for model in models for q in range(min(asked, most[model]) + 1)]
    if table.frame is None:
        method = "ml"
    elif method == "nuts":
        limits.check_sampling(p, max(q for _, q in keys), table.sample.n_incomplete, 0)

    draws = _DRAWS if method == "nuts" else Settings.draws
    rows, elpd, scorer = {}, {}, _Scorer(table, method, standardize, rng)
    for model, q in stages.track(keys, "Fitting each number of factors"):
        settings = Settings(q, model, method, seed, "none", standardize=standardize, draws=draws)
        # With many columns, BIC's penalty for a factor dwarfs the gaps between local optima.
        problem = Problem.solve(table, settings, search=p <= WHOLE_SEARCH)
        fitted = problem.estimate.log_likelihood
        rows[model, q] = {
            "log_likelihood": fitted,
            "bic": bic(fitted, table.sample.n_rows, p, q, model),
        }
        if table.frame is not None:
            elpd[model, q] = scorer.score(problem)
    results = pd.DataFrame(rows).T.rename_axis(["model", "n_factors"])
    pointwise = pd.DataFrame(elpd).dropna(axis=1)
    if len(pointwise.columns):
        results = results.join(_differences(pointwise).rename_axis(results.index.names))

    model = results["bic"].idxmin()[0]
    own = results.loc[model]
    choices = {"parallel analysis": min(above_noise, own.index[-1]), "BIC": own["bic"].idxmin()}
    if model in pointwise:
        gaps = _differences(pointwise[model])
        choices[_PREDICTIVE[method]] = (gaps["elpd_diff"] >= -2 * gaps["elpd_diff_se"]).idxmax()
    choices = {name: int(q) for name, q in choices.items()}
    warnings = scorer.warnings()
    if at_edge := [name for name, q in choices.items() if q == asked < most[model]]:
        warnings.append(
            f"{' and '.join(at_edge)} chose the most factors that were tried, and might choose "
            "more. Run select with a higher max_factors."
        )
    if max_factors and max_factors > most[model]:
        warnings.append(f"The table allows at most {counted(most[model], 'factor')}.")
    q, shown = median_low(choices.values()), eigenvalues.iloc[: max(q for _, q in keys) + 1]
    return Selection(
        q, model, _reason(q, model, choices, results), choices, results, shown, tuple(warnings)
    )


class _Scorer:
    """Gives each row's out-of-sample log-density, and keeps note of what weakens it."""

    def __init__(
        self, table: Table, method: str, standardize: bool, rng: np.random.Generator
    ) -> None:
        self.unconverged: list[str] = []
        self.unreliable: list[str] = []
        self.notes = ["Predictive accuracy needs the rows in memory, so it was not weighed."]
        if table.frame is None:
            return
        x, self.notes, self.folds = table.frame.dropna(how="all").to_numpy(), [], None
        if method == "ml":
            self.folds = criteria.CrossValidation(
                x / np.nanstd(x, axis=0) if standardize else x, rng
            )
        elif len(x) > criteria.LOO_ROWS:
            self.notes = [f"PSIS-LOO is summed over {criteria.LOO_ROWS:,} random rows."]
            x = rng.choice(x, criteria.LOO_ROWS, replace=False)
        self.x = x

    def score(self, problem: Problem) -> Array:
        q, model = problem.settings.n_factors, problem.settings.model
        if self.folds:
            with single_threaded():
                return self.folds.log_densities(q, model)
        from loadstone.route import Route  # Maximum likelihood never needs to import PyMC.

        outcome = Route(problem, {}).run(Stages())
        elpd, pareto_k = criteria.leave_one_out(as_mixture(outcome.posterior), self.x)
        if not outcome.convergence.sound:
            self.unconverged.append(f"{model} {q}")
        if np.mean(pareto_k > 0.7) > 0.01:
            self.unreliable.append(f"{model} {q}")
        return elpd

    def warnings(self) -> list[str]:
        sentences = list(self.notes)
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


def _differences(pointwise: pd.DataFrame) -> pd.DataFrame:
    """Sum each model's rows, and compare it with the best row by row."""
    total = pointwise.sum()
    gaps = pointwise.sub(pointwise[total.idxmax()], axis=0)
    error = gaps.std() * np.sqrt(len(gaps))
    return pd.DataFrame({"elpd": total, "elpd_diff": gaps.sum(), "elpd_diff_se": error})


def _reason(q: int, model: str, choices: Mapping[str, int], results: pd.DataFrame) -> str:
    reason = f"Recommended: {counted(q, 'factor')}."
    if len(set(choices.values())) == 1:
        reason += f" The criteria agree on it: {', '.join(choices)}."
    else:
        each = ", ".join(f"{name} chooses {number}" for name, number in choices.items())
        reason += (
            f" The criteria disagree: {each}. This is the "
            f"{'middle' if len(choices) == 3 else 'lower'} choice."
        )
        if choices["parallel analysis"] == min(choices.values()):
            reason += (
                " Parallel analysis counts strong factors; with many rows, the others also reward "
                "minor ones."
            )
    if len(best := results["bic"].groupby("model").min()) > 1:
        reason += f" BIC prefers {MODELS[model]}, by {best.max() - best.min():,.1f}."
    return reason
