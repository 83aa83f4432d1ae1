"""Take the rows' labels out of a verdict, so that a report is safe to share."""

import re
from dataclasses import replace

import pandas as pd

from loadstone.judges.verdict import Verdict

# A finding names a row in one of these three ways. A label may hold any text, so each is greedy.
_ROW = re.compile(
    r"(?<=The draws of )row (.*)(?= are stuck)"
    r"|(?<=, most in )row (.*)(?=: (?:its sampled|factors \d))"
    r"|(?<= in )row (.*)(?= lies \S+ sd )",
    re.DOTALL,
)


def without_row_labels(verdict: Verdict, labels: pd.Index | None) -> Verdict:
    """Return a verdict whose findings name rows by their positions among these labels."""

    def position(match: re.Match[str]) -> str:
        label = match[1] or match[2] or match[3]
        found = [i for i, each in enumerate(() if labels is None else labels) if str(each) == label]
        return f"row {found[0] + 1} (counting from 1)" if len(found) == 1 else "one row"

    return replace(
        verdict,
        findings=tuple(_ROW.sub(position, each) for each in verdict.findings),
        parts={name: without_row_labels(part, labels) for name, part in verdict.parts.items()},
    )
