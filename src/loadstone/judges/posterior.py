"""Judge draws of any smooth density by Stein's identity, a few draws at a time.

With g the gradient of the log-density in one unknown, f·g + f′ has mean zero for every smooth f.
With d that unknown's distance from its centre, in sds, four choices of f are tested:

    location     1
    spread       d
    skew         a bell in d, which is d² near the centre but cannot grow in a heavy tail
    dependence   Σ Mₖdₖ over the other unknowns, where Mₖ is the covariance of g and dₖ

The centres, sds and M come from a pilot: the last tenth of each chain, which is not judged. So
each statistic has mean zero exactly, however many unknowns there are. M is never formed, but
applied through the pilot's draws, which keeps memory in proportion to the number of unknowns.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from loadstone.core.arrays import Array, spaced
from loadstone.core.wording import counted
from loadstone.judges.folding import Fold, View, views_of
from loadstone.judges.series import (
    SkewedSeries,
    batches,
    chunks,
    doubts_of_count,
    doubts_of_divergences,
    doubts_of_mixing,
)
from loadstone.judges.verdict import (
    ROUNDING,
    Check,
    Verdict,
    combine,
    conclude,
    judge,
    wrong_spread,
)

SUBJECT = "draws of a posterior, against the gradient of the model as it was declared"

_UNITS = {"location": "sd", "spread": "relative", "skew": "sd", "dependence": "sd"}
_SPREAD = list(_UNITS).index("spread")
_TOGETHER = "all together"
_SEVERAL = (
    "One wrong variable makes those that are tied to it fail too, so the first that is named need "
    "not be the cause."
)
_MOST_PILOT_DRAWS = 200
_LEAST_AT_ONCE = 16  # With fewer draws, the products with the pilot would be slow.
_WATCHED_OF_EACH = 30
_IQR = 1.349  # of a standard normal


class Points(NamedTuple):
    """Some draws in unbounded coordinates, and the log-density's gradient, as (draw, unknown)."""

    position: Array
    gradient: Array


class Variable(NamedTuple):
    """A run of successive unknowns."""

    name: str
    size: int
    label: Callable[[int], str]
    """Names one of them, given its place in the run."""


type Reader = Callable[[int, slice], Points]
"""Returns some draws of one chain."""


def judge_posterior(
    read: Reader,
    shape: tuple[int, int],
    variables: Sequence[Variable],
    folds: Sequence[Fold],
    divergences: int | None,
    alpha: float,
) -> Verdict:
    """Return a verdict with a part for each variable. Its evidence holds each unknown's scores."""
    chains, length = shape
    notes = [
        f"{counted(chains, 'chain')} of {counted(length, 'draw')}, for "
        f"{counted(sum(each.size for each in variables), 'unknown')}; alpha is {alpha:.2g}."
    ]
    if divergences is None:
        notes.append("The draws came without a record of divergences.")
    if doubts := doubts_of_count(chains * length):
        return conclude(SUBJECT, [], doubts, notes)
    if length < 2:
        return conclude(SUBJECT, [], ["Chains of one draw are too short to tell."], notes)

    judged = length - max(length // 10, 1)
    tally = _Tally(_pilot(read, chains, judged, length), variables, folds)
    watched = []
    for chain, batch in batches(chains, judged):
        for chunk in chunks(batch, tally.size, _LEAST_AT_ONCE):
            watched.append(tally.add(read(chain, chunk)))
        tally.series.close_batch()

    # Without mixing, no standard error can be trusted. With a divergence, a failure still stands.
    doubts = doubts_of_mixing(
        np.concatenate(watched).reshape(chains, judged, -1), tally.watched_names
    )
    parts = dict(tally.verdicts(alpha, doubts))
    if sum(parts[each.name].status == "fail" for each in variables) > 1:
        notes.append(_SEVERAL)
    verdict = replace(combine(SUBJECT, parts, notes), evidence=tally.evidence())
    findings = [*(doubts or verdict.findings), *doubts_of_divergences(divergences)]
    status = "inconclusive" if verdict.passed and divergences else verdict.status
    return replace(verdict, status=status, findings=tuple(findings))


def _pilot(read: Reader, chains: int, start: int, stop: int) -> Points:
    step = -(-chains * (stop - start) // _MOST_PILOT_DRAWS)
    some = [
        read(int(chain), slice(start, stop, step))
        for chain in spaced(np.arange(chains), _MOST_PILOT_DRAWS)
    ]
    return Points(*map(np.concatenate, zip(*some, strict=True)))


class _Statistics:
    """The four statistics of the unknowns that one view judges."""

    def __init__(self, view: View, pilot: Points, rng: np.random.Generator) -> None:
        self.view = view
        position, gradient = view.of(*pilot, rng)
        lower, self._center, upper = np.quantile(position, [0.25, 0.5, 0.75], axis=0)
        self._sd = np.where(upper > lower, (upper - lower) / _IQR, 1)
        distance, gradient = self._standardized(position, gradient)
        size = np.sqrt(np.mean(gradient**2, axis=0))
        self._size = np.where(size > 0, size, 1)
        self._distances = _bounded(distance)
        self._gradients = (gradient - gradient.mean(axis=0)) / (self._size * len(gradient))
        self._own = np.einsum("di,di->i", self._distances[:, view.judged], self._gradients)

    def of(self, position: Array, gradient: Array) -> list[Array]:
        """Return each statistic as (draw, unknown), given draws in this view."""
        distances, g = self._standardized(position, gradient)
        d = distances[:, self.view.judged]
        bell = np.exp(-(d**2) / 4)
        skew = (np.sqrt(2 / 3) - bell) * g + d * bell / 2
        bounded = _bounded(distances)
        others = (bounded @ self._distances.T) @ self._gradients
        others -= self._own * bounded[:, self.view.judged]
        others[np.abs(others) < ROUNDING] = 0  # What is left of an unknown that is alone.
        return [g / self._size, d * g + 1, skew / self._size, others * g / self._size]

    def _standardized(self, position: Array, gradient: Array) -> tuple[Array, Array]:
        return (position - self._center) / self._sd, (gradient * self._sd)[:, self.view.judged]


def _bounded(distance: Array) -> Array:
    return distance.clip(-3, 3)


class _Tally:
    """Running sums of the statistics: of each unknown, of each variable, and of all together."""

    def __init__(self, pilot: Points, variables: Sequence[Variable], folds: Sequence[Fold]) -> None:
        self._rng = np.random.default_rng(0)
        self._variables = variables
        views = views_of(folds, *pilot, self._rng)
        self._statistics = [_Statistics(view, pilot, self._rng) for view in views]
        self._sizes = np.array([each.size for each in variables])
        self._starts = np.cumsum(self._sizes) - self._sizes
        self.size = int(self._sizes.sum())
        self._places = np.split(np.arange(self.size), self._starts[1:])
        self._watched = np.concatenate([spaced(each, _WATCHED_OF_EACH) for each in self._places])
        self._names = np.repeat([each.name for each in variables], self._sizes)
        self.watched_names = self._names[self._watched].tolist()
        pooled = np.concatenate([np.ones(self.size), self._sizes, [self.size]])
        self._least_variance = np.zeros((len(_UNITS), len(pooled)))
        self._least_variance[_SPREAD] = 2 / pooled  # That of a Gaussian.
        self.series = SkewedSeries()

    def add(self, points: Points) -> Array:
        """Add some draws, and return a few unknowns of each that show how the chains mix."""
        values = np.empty((len(points.position), *self._least_variance.shape))
        by_unknown = values[..., : self.size]
        watched = np.empty((len(values), len(self._watched)))
        for each in self._statistics:
            position, gradient = each.view.of(*points, self._rng)
            for kind, statistic in enumerate(each.of(position, gradient)):
                by_unknown[:, kind, each.view.judged] = statistic
            is_judged = each.view.judged[self._watched]
            watched[:, is_judged] = position[:, self._watched[is_judged]]
        values[..., self.size : -1] = np.add.reduceat(by_unknown, self._starts, -1) / self._sizes
        values[..., -1] = by_unknown.mean(axis=-1)
        self.series.add(values, self._least_variance)
        return watched

    def evidence(self) -> xr.Dataset:
        """Return how many standard errors each statistic of each unknown lies from zero."""
        error, se = self._errors()
        score = (error / se.clip(1e-150))[:, : self.size]
        coords = {"check": list(_UNITS), "variable": ("unknown", self._names)}
        return xr.Dataset({"score": (("check", "unknown"), score)}, coords)

    def verdicts(self, alpha: float, doubts: Sequence[str]) -> list[tuple[str, Verdict]]:
        """Return the verdict on each variable and on all together, those that failed first."""
        error, se = self._errors()
        is_heavy = self.series.is_heavy_tailed
        error = np.where(is_heavy, 0, error)  # There a standard error means little.
        families = list(self._families())
        share = alpha / (len(families) * len(_UNITS))
        df = self.series.batches - 1
        found = []
        for variable, members in families:
            checks = [
                judge(name, unit, error[kind, members], se[kind, members], df, share)
                for kind, (name, unit) in enumerate(_UNITS.items())
            ]
            explained = [(check, _explain(check, variable)) for check in checks]
            heavy = np.flatnonzero(is_heavy[0, members])
            own_doubts = []
            if len(heavy) and not any(check.failed for check in checks):
                own_doubts = [_too_heavy(_subject(variable, heavy[0]))]
            verdict = conclude(SUBJECT, explained, doubts or own_doubts)
            gravity = max(1, *(abs(check.score) / check.limit for check in checks))
            found.append((gravity, variable.name, verdict))
        return [(name, verdict) for _, name, verdict in sorted(found, key=lambda each: -each[0])]

    def _families(self) -> Iterator[tuple[Variable, list[int]]]:
        """Yield each variable with its members: its unknowns, and then their mean."""
        for number, (variable, places) in enumerate(
            zip(self._variables, self._places, strict=True)
        ):
            yield variable, [*places, self.size + number] if variable.size > 1 else [*places]
        if len(self._variables) > 1:
            yield Variable(_TOGETHER, 1, lambda _: "all unknowns together"), [-1]

    def _errors(self) -> tuple[Array, Array]:
        # A gradient points back toward the posterior, so the draws' error has the opposite sign.
        unit = np.sqrt(self.series.variance)
        unit[_SPREAD] = 1
        unit[unit == 0] = 1
        return (0 - self.series.mean) / unit, self.series.standard_error / unit


def _subject(variable: Variable, member: int) -> str:
    return variable.label(member) if member < variable.size else f"{variable.name} as a whole"


def _explain(check: Check, variable: Variable) -> str:
    is_high = check.error > 0
    faults = {
        "location": f"lie {abs(check.error):.2g} sd too {'high' if is_high else 'low'}, given the "
        "other unknowns",
        "spread": wrong_spread(check.error),
        "skew": f"have the wrong skew: they lean too far to the {'right' if is_high else 'left'}",
        "dependence": "depend wrongly on the other unknowns",
    }
    return f"The draws of {_subject(variable, check.member)} {faults[check.name]}."


def _too_heavy(subject: str) -> str:
    return (
        f"The gradient in {subject} has tails too heavy to tell: a few draws outweigh all the "
        "others, as in the neck of a funnel. Take more draws, or write the model non-centred."
    )
