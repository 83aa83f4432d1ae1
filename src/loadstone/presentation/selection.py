"""The evidence for each number of factors, as users see it."""

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from textwrap import fill

import numpy as np
import pandas as pd

from loadstone.core.specification import FAMILIES
from loadstone.core.wording import counted
from loadstone.inference.selection import Evidence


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
        table = as_table(self).to_string(index=False)
        return "\n".join([table, "", *(fill(each, 96) for each in sentences)])

    def _repr_html_(self) -> str:
        sentences = "".join(f"<p>{escape(each)}</p>" for each in (self.reason, *self.warnings))
        return f"<div>{as_table(self).to_html(index=False, border=0)}{sentences}</div>"


def recommend(evidence: Evidence) -> Selection:
    """Put the evidence into words."""
    return Selection(
        n_factors=evidence.n_factors,
        model=evidence.family,
        reason=_reason(evidence.n_factors, evidence.family, evidence.choices, evidence.candidates),
        choices=evidence.choices,
        table=evidence.candidates,
        eigenvalues=evidence.eigenvalues,
        warnings=evidence.warnings,
    )


def objection(selection: Selection, q: int) -> str | None:
    """Say so if every criterion chooses more factors than q, or every one fewer."""
    least = min(selection.choices.values())
    most = max(selection.choices.values())
    if q < least:
        return f"Every criterion chooses more than {counted(q, 'factor')}: at least {least}."
    if q > most:
        return f"Every criterion chooses fewer than {counted(q, 'factor')}: at most {most}."
    return None


def as_table(selection: Selection) -> pd.DataFrame:
    """Return the evidence as text, with a row for each candidate."""
    table = selection.table.reset_index().join(selection.eigenvalues, on="n_factors")
    formats = {"eigenvalue": ".2f", "noise": ".2f", "bic": ",.1f"}
    formats |= {name: ",.1f" for name in ("elpd_diff", "elpd_diff_se") if name in table}
    shown = table[["model", "n_factors"]].copy()
    for name, spec in formats.items():
        shown[name] = [format(v, spec) if np.isfinite(v) else "" for v in table[name]]
    shown["chosen by"] = [
        ", ".join(k for k, v in selection.choices.items() if (model, q) == (selection.model, v))
        for model, q in selection.table.index
    ]
    return shown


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
        reason += f" BIC prefers {FAMILIES[model]}, by {best.max() - best.min():,.1f}."
    return reason
