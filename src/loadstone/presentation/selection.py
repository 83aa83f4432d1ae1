"""The evidence for each number of factors, as users see it."""

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from textwrap import fill

import numpy as np
import pandas as pd

from loadstone.core.specification import FAMILIES
from loadstone.core.wording import counted
from loadstone.inference.selection.candidates import BIC, PARALLEL_ANALYSIS, Evidence
from loadstone.inference.selection.criteria import MAJOR_COLUMNS, MAJOR_LOADING


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The evidence for each number of factors, and a recommendation."""

    n_factors: int
    """The recommended number: that of the major factors. It does not depend on the seed.

    If parallel analysis and BIC agree, it is their choice. If not, it is the most, up to the higher
    choice, at which every factor after promax holds the largest loadings of three columns, each 0.3
    or more in size; or, if there is no such number, the lower choice.
    """
    model: str
    """The recommended model."""
    reason: str
    """Why, and where the criteria disagree."""
    choices: Mapping[str, int]
    """The number that each criterion chooses, for the recommended model."""
    table: pd.DataFrame
    """The log_likelihood, bic, elpd, elpd_diff from the best and elpd_diff_se of each candidate.

    Under method="wls" it has the first two, which take the weighted correlations for Pearson's.
    """
    eigenvalues: pd.DataFrame
    """The eigenvalues of the correlation matrix, beside the 95th percentiles of pure noise.

    Under method="wls" the matrix is that of the weighted polychoric correlations.
    """
    warnings: tuple[str, ...]
    """What weakens the evidence, in plain sentences."""
    ceiling: int | None = None
    """The most factors that were tried, if the table allows more. To choose it means "or more"."""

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
        reason=_reason(evidence),
        choices=evidence.choices,
        table=evidence.candidates,
        eigenvalues=evidence.eigenvalues,
        warnings=(*evidence.warnings, *_cut_short(evidence)),
        ceiling=evidence.ceiling,
    )


def or_more(q: int, ceiling: int | None) -> str:
    """Write a choice. One at the ceiling of the search is no optimum."""
    return f"{q} or more" if q == ceiling else str(q)


def objection(selection: Selection, q: int) -> str | None:
    """Say so if all the evidence is for more factors than q, or all of it for fewer."""
    choices = [selection.n_factors, *selection.choices.values()]
    if q < min(choices):
        return f"Every criterion chooses more than {counted(q, 'factor')}: at least {min(choices)}."
    if q > max(choices):
        return f"Every criterion chooses fewer than {counted(q, 'factor')}: at most {max(choices)}."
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
        _chosen_by(selection, q) if model == selection.model else ""
        for model, q in selection.table.index
    ]
    return shown


def _chosen_by(selection: Selection, q: int) -> str:
    names = ", ".join(name for name, choice in selection.choices.items() if choice == q)
    return f"{names} (or more)" if names and q == selection.ceiling else names


def _cut_short(evidence: Evidence) -> list[str]:
    names = [name for name, q in evidence.choices.items() if q == evidence.ceiling]
    if not names:
        return []
    return [
        f"The choice of {' and '.join(names)} is the most factors that were tried, and might be "
        "more. To find out, run select with a higher max_factors."
    ]


def _reason(evidence: Evidence) -> str:
    choices = evidence.choices
    q = evidence.n_factors
    bound = "at least " if q == evidence.ceiling else ""
    sentences = [f"Recommended: {bound}{counted(q, 'factor')}."]
    if evidence.basis:
        sentences.append(f"The count rests on the {evidence.basis}.")
    if len(set(choices.values())) == 1:
        sentences.append(f"The criteria agree on it: {', '.join(choices)}.")
    else:
        each = (f"{name} chooses {or_more(n, evidence.ceiling)}" for name, n in choices.items())
        sentences.append(f"The criteria disagree: {', '.join(each)}.")
    if q < max(choices[PARALLEL_ANALYSIS], choices[BIC]):
        sentences.append(
            f"Further factors are minor: with them, some factor holds fewer than {MAJOR_COLUMNS} "
            f"columns' largest loadings of {MAJOR_LOADING} or more."
        )
    elif choices[PARALLEL_ANALYSIS] != choices[BIC]:
        sentences.append(
            f"Each of them is major: it holds at least {MAJOR_COLUMNS} columns' largest loadings "
            f"of {MAJOR_LOADING} or more."
        )
    if len(best := evidence.candidates["bic"].groupby("model").min()) > 1:
        gap = best.max() - best.min()
        sentences.append(f"BIC prefers {FAMILIES[evidence.family]}, by {gap:,.1f}.")
    return " ".join(sentences)
