"""The outcome of a validation, and how it explains itself."""

import html
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from loadstone.core.arrays import Array
from loadstone.core.wording import listing

type Status = Literal["pass", "fail", "inconclusive"]

ROUNDING = 1e-8

_POWER = 0.95
_MOST_WHOLE_PARTS = 6
# Programs rely on the keys of a verdict's parts. Readers are shown these in their place.
_TITLES = {
    "3.6": "the distribution of x (3.6)",
    "3.7": "z given x (3.7)",
    "3.7, joint": "the fit's own z given x (3.7)",
    "fa, 2 correlated factors": "fa, 2 factors, similar loadings",
    "ppca, 2 correlated factors": "ppca, 2 factors, similar loadings",
}


class Check(NamedTuple):
    """The test of a family of statistics. It reports the member that is farthest from zero."""

    name: str
    unit: str
    error: float
    detectable: float
    score: float
    limit: float
    member: int

    @property
    def failed(self) -> bool:
        """Whether the member lies beyond what chance allows."""
        return not abs(self.score) <= self.limit


def judge(name: str, unit: str, error: Array, se: Array, df: float, alpha: float) -> Check:
    """Test that a family's errors are all zero, sharing alpha equally among its members."""
    se = np.broadcast_to(se, np.shape(error)).ravel()
    error = np.ravel(error)
    scores = error / np.maximum(se, 1e-150)
    limit = -float(special.stdtrit(df, alpha / (2 * len(error))))
    worst = int(np.argmax(np.abs(scores)))
    detectable = float((limit + special.stdtrit(df, _POWER)) * se.max())
    return Check(name, unit, error[worst], detectable, scores[worst], limit, worst)


def judge_exactly(name: str, errors: Array, tolerance: float) -> Check:
    """Test relative errors in which chance plays no part. NaN fails."""
    errors = np.ravel(errors)
    worst = int(np.argmax(np.abs(errors)))
    return Check(name, "relative", errors[worst], tolerance, errors[worst] / tolerance, 1, worst)


def judge_variances(name: str, mean_squares: Array, n: int, alpha: float) -> Check:
    """Test that each mean of n squares is that of independent standard normals."""
    # The cube root of a chi-square is very nearly normal (Wilson and Hilferty).
    errors = 3 * (np.cbrt(mean_squares) - 1 + 2 / (9 * n))
    return judge(name, "relative", errors, np.sqrt(2 / n), np.inf, alpha)


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """Whether draws agree with a formula, and if not, where they differ.

    It speaks of the computation, and never of whether a model suits the data. It is true only if
    it passed. In a test, call `assert_passed`.
    """

    subject: str
    """What was compared with what."""
    status: Status
    """"pass", "fail", or "inconclusive" if the draws were too poor to tell."""
    findings: tuple[str, ...] = ()
    """What is wrong and where, or why nothing could be concluded; the gravest first."""
    notes: tuple[str, ...] = ()
    """Which draws, rows and parameter values were used."""
    parts: Mapping[str, "Verdict"] = field(default_factory=dict)
    """The verdicts that this one combines, by name."""
    evidence: xr.Dataset = field(default_factory=xr.Dataset)
    """The numbers that the plots draw."""
    _checks: tuple[Check, ...] = ()
    unchecked: tuple[str, ...] = ()
    """The parameters whose draws could not be judged, so that a pass does not speak for them."""

    @property
    def passed(self) -> bool:
        """Whether the status is "pass"."""
        return self.status == "pass"

    @property
    def checks(self) -> pd.DataFrame:
        """One row for each check.

        `error` is the discrepancy of the check's worst member, in `unit`, and `score` is the same
        in standard errors. It fails beyond `limit`. `detectable` is the smallest error that it
        would have seen 19 times in 20, in whichever member is hardest to see.
        """
        if self.parts:
            return pd.concat({k: part.checks for k, part in self.parts.items()}, names=["part"])
        table = pd.DataFrame(self._checks, columns=Check._fields).drop(columns="member")
        table["passed"] = np.array([not check.failed for check in self._checks], dtype=bool)
        return table.rename(columns={"name": "check"}).set_index("check")

    def assert_passed(self) -> None:
        """Raise an AssertionError that holds the whole explanation, unless the verdict passed."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(str(self))

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        lines = [f"{self.status.upper()}: {headline(self)}"]
        lines += [_wrap(finding, "  - ") for finding in self.findings]
        if len(table := as_table(self)):
            cells = [list(table.columns), *table.to_numpy().tolist()]
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            rows = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
            lines += ["", *(f"  {row}" for row in rows)]
        if self.notes:
            lines += ["", *(_wrap(note, "  ") for note in self.notes)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        colour = {"pass": "#1a7f4b", "fail": "#c62828", "inconclusive": "#a86500"}[self.status]
        findings = "".join(f"<li>{html.escape(finding)}</li>" for finding in self.findings)
        table = as_table(self)
        return (
            f'<div><p><strong style="color: {colour}">{self.status.upper()}</strong>: '
            f"{html.escape(headline(self))}</p>{f'<ul>{findings}</ul>' if findings else ''}"
            f"{table.to_html(index=False, border=0) if len(table) else ''}"
            f"<p><small>{html.escape(' '.join(self.notes))}</small></p></div>"
        )


def headline(verdict: Verdict) -> str:
    """Say what was compared, and what was left out."""
    if not verdict.unchecked:
        return verdict.subject
    return f"{verdict.subject}; but NOT the draws of {listing(verdict.unchecked)}"


def title(label: str) -> str:
    """Return the words for a part, given its key."""
    return _TITLES.get(label, label)


def as_table(verdict: Verdict) -> pd.DataFrame:
    """Return the checks as text. Of many parts, show each one's worst only."""
    rows = []
    for label, part in (verdict.parts or {"": verdict}).items():
        checks = part._checks
        if len(verdict.parts) > _MOST_WHOLE_PARTS:
            checks = tuple(sorted(checks, key=_gravity)[:1])
        for check in checks:
            result = "FAIL" if check.failed else "ok"
            rows.append(
                {
                    "part": title(label),
                    "check": check.name,
                    "worst error": _error(check),
                    "could see": _amount(check.detectable, check.unit),
                    "score/limit": f"{abs(check.score):.1f}/{check.limit:.1f}",
                    "result": "?" if part.status == "inconclusive" else result,
                }
            )
    table = pd.DataFrame(rows)
    return table if verdict.parts else table.drop(columns="part", errors="ignore")


def conclude(
    subject: str,
    explained: Sequence[tuple[Check, str]],
    doubts: Sequence[str] = (),
    notes: Sequence[str] = (),
    evidence: xr.Dataset | None = None,
) -> Verdict:
    """Reach a verdict from checks, each with the sentence to show if it failed.

    Any `doubts` about the draws make the verdict inconclusive.
    """
    ranked = sorted(explained, key=lambda pair: _gravity(pair[0]))
    findings = [sentence for check, sentence in ranked if check.failed]
    status: Status = "pass"
    if doubts:
        status = "inconclusive"
    elif findings:
        status = "fail"
    return Verdict(
        subject,
        status,
        tuple(doubts or findings),
        tuple(notes),
        evidence=xr.Dataset() if evidence is None else evidence,
        _checks=tuple(check for check, _ in explained),
    )


def flattened(verdict: Verdict) -> Verdict:
    """Return a verdict without parts, which keeps the worst of their checks of each name."""
    checks = [check for part in verdict.parts.values() for check in part._checks]
    worst = []
    for name in dict.fromkeys(check.name for check in checks):
        alike = [check for check in checks if check.name == name]
        detectable = max(check.detectable for check in alike)
        worst.append(min(alike, key=_gravity)._replace(detectable=detectable))
    return replace(verdict, parts={}, _checks=tuple(worst))


def combine(subject: str, parts: Mapping[str, Verdict], notes: Sequence[str] = ()) -> Verdict:
    """Return a verdict that passes only if every part does. The parts must have shared alpha."""
    order: list[Status] = ["fail", "inconclusive", "pass"]
    status = min((part.status for part in parts.values()), key=order.index)
    findings = [f"{title(k)}: {part.findings[0]}" for k, part in parts.items() if part.findings]
    unchecked = tuple(name for part in parts.values() for name in part.unchecked)
    return Verdict(subject, status, tuple(findings), tuple(notes), dict(parts), unchecked=unchecked)


def notes_of(parts: Mapping[str, Verdict]) -> list[str]:
    """Return each part's notes, under its name."""
    return [f"{title(label)}: {' '.join(part.notes)}" for label, part in parts.items()]


def percent(share: float) -> str:
    """Write the size of a share as a percentage, to two significant digits or a whole number."""
    size = 100 * abs(share)
    return f"{size:.2g}%" if size < 9.95 else f"{size:,.0f}%"


def above(difference: float) -> str:
    """Return "above" or "below"."""
    return "above" if difference > 0 else "below"


def wrong_spread(error: float) -> str:
    """Say how draws spread, given the error of Stein's statistic for that.

    It is the relative error of their variance only if all else is about right. Then it exceeds −1.
    """
    if error <= -1:
        return "spread in a way that no error of their variance alone could explain"
    how = "widely" if error > 0 else "narrowly"
    return f"spread too {how}, by about {percent(error)} in variance"


def _gravity(check: Check) -> float:
    return -abs(check.score) / check.limit


def _error(check: Check) -> str:
    if "spread" in check.name and check.error <= -1:  # No variance can fall so far.
        return "off the scale"
    return _amount(check.error, check.unit, "+")


def _amount(value: float, unit: str, sign: str = "") -> str:
    if unit == "relative" and abs(value) > 1e-6:
        return ("-" if value < 0 else sign) + percent(value)
    return f"{value:{sign}.2g} {unit}".strip()


def _wrap(text: str, indent: str) -> str:
    return textwrap.fill(text, 96, initial_indent=indent, subsequent_indent=" " * len(indent))
