"""A verdict as users see it: with their names for the factors, and in a few lines."""

from collections.abc import Sequence
from dataclasses import replace
from textwrap import fill

from loadstone.core.names import FACTOR
from loadstone.judges.verdict import Verdict, headline

_LIMIT = "That checks the arithmetic, not whether the model suits the data."


def with_factor_names(verdict: Verdict, factors: Sequence[str]) -> Verdict:
    """Return a verdict whose evidence, and so whose plots, call the factors by these names."""
    evidence = verdict.evidence
    if evidence.sizes.get(FACTOR) == len(factors):
        evidence = evidence.assign_coords({FACTOR: list(factors)})
    parts = {name: with_factor_names(part, factors) for name, part in verdict.parts.items()}
    return replace(verdict, evidence=evidence, parts=parts)


def briefly(verdict: Verdict) -> str:
    """Return what passed and what that means; or, if it did not pass, the whole verdict."""
    if not verdict.passed:
        return str(verdict)
    checked = ", ".join(verdict.parts or verdict.checks.index)
    lines = [
        f"Checked: {checked} ({len(verdict.checks)} checks; --details lists them).",
        _LIMIT,
    ]
    indented = [fill(line, 96, initial_indent="  ", subsequent_indent="  ") for line in lines]
    return "\n".join([f"PASS: {headline(verdict)}", *indented])
