"""A verdict as users see it: with their factors' names, without rows' labels, or in brief."""

import re
from collections.abc import Sequence
from dataclasses import replace
from textwrap import fill

import pandas as pd

from loadstone.core.names import FACTOR
from loadstone.judges.verdict import Verdict, headline, title

_LIMIT = "That checks the arithmetic, not whether the model suits the data."
# A finding names a row in one of these three ways. A label may hold any text, so each is greedy.
_ROW = re.compile(
    r"(?<=The draws of )row (.*)(?= are stuck)"
    r"|(?<=, most in )row (.*)(?=: (?:its sampled|factors \d))"
    r"|(?<= in )row (.*)(?= lies \S+ sd )",
    re.DOTALL,
)


def with_factor_names(verdict: Verdict, factors: Sequence[str]) -> Verdict:
    """Return a verdict whose evidence, and so whose plots, call the factors by these names."""
    evidence = verdict.evidence
    if evidence.sizes.get(FACTOR) == len(factors):
        evidence = evidence.assign_coords({FACTOR: list(factors)})
    parts = {name: with_factor_names(part, factors) for name, part in verdict.parts.items()}
    return replace(verdict, evidence=evidence, parts=parts)


def without_row_labels(verdict: Verdict, labels: pd.Index) -> Verdict:
    """Return a verdict whose findings name rows by position, so that it is safe to share."""

    def position(match: re.Match[str]) -> str:
        label = match[1] or match[2] or match[3]
        found = [i for i, each in enumerate(labels) if str(each) == label]
        return f"row {found[0] + 1} (counting from 1)" if len(found) == 1 else "one row"

    return replace(
        verdict,
        findings=tuple(_ROW.sub(position, each) for each in verdict.findings),
        parts={name: without_row_labels(part, labels) for name, part in verdict.parts.items()},
    )


def briefly(verdict: Verdict) -> str:
    """Return what passed and what that means; or, if it did not pass, the whole verdict."""
    if not verdict.passed:
        return str(verdict)
    checked = ", ".join(map(title, verdict.parts or verdict.checks.index))
    lines = [f"Checked: {checked}.", f"{_LIMIT} --details lists {len(verdict.checks)} checks."]
    indented = [fill(line, 96, initial_indent="  ", subsequent_indent="  ") for line in lines]
    return "\n".join([f"PASS: {headline(verdict)}", *indented])
