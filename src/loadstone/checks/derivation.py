"""Judge a user's formula for z given x against the PyMC models."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from loadstone import analytic
from loadstone.analytic import Parameters
from loadstone.checks.latent import sample_z
from loadstone.core.arguments import Seed, as_probability, check_choice
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.progress import showing
from loadstone.core.specification import FAMILIES
from loadstone.judges.conditional import validate
from loadstone.judges.formula import Formula, claim
from loadstone.judges.verdict import Verdict, combine, percent, title

_COLUMNS = 7
_ROWS = 100
_RELATIVE_NOISE = {"fa": np.geomspace(0.3, 3, _COLUMNS), "ppca": np.full(_COLUMNS, 0.8)}


class _Design(NamedTuple):
    label: str
    n_factors: int
    noise: float
    overlap: float = 0.0
    """How much the columns of Λ have in common."""
    missing: float = 0.0


_DESIGNS = (
    _Design("1 factor", 1, noise=1.0),
    _Design("3 factors, high noise", 3, noise=5.0),
    _Design("3 factors, low noise", 3, noise=0.02),
    _Design("2 correlated factors", 2, noise=0.5, overlap=1.5),
    _Design("missing cells", 2, noise=0.5, overlap=0.5, missing=0.25),
)


def check_derivation(
    formula: Formula,
    *,
    model: str | None = None,
    missing: bool = False,
    alpha: float = 0.01,
    seed: Seed = 0,
    progress: bool | None = None,
) -> Verdict:
    """Judge a formula for z given x against NUTS draws, on a spread of simulated problems.

    The problems cover both models; one factor and several; factors that are correlated given x;
    and high and low noise.

    Parameters
    ----------
    formula : callable
        ``formula(parameters, x)`` returns a mean of shape (N, q), and a covariance of shape (q, q)
        or (N, q, q). ``parameters.noise_variance`` is a vector in both models.
    model : {"ppca", "fa"}, optional
        The only model that the formula is meant for.
    missing : bool
        Whether the formula is meant for rows with missing cells too.
    alpha : float
        The most that a right formula should risk failing, over all the problems.
    seed : int, optional
    progress : bool, optional
        Whether to show a progress bar. By default, only in a terminal.

    Raises
    ------
    InputError
        If the formula raises, or returns a wrong shape or an invalid covariance.
    """
    families = list(FAMILIES) if model is None else [model]
    check_choice(families[0], "model", FAMILIES)
    alpha = as_probability(alpha, "alpha")
    rng = np.random.default_rng(seed)
    problems = [problem for family in families for problem in _problems(family, missing, rng)]
    for label, parameters, x in problems:
        try:
            claim(formula, [parameters], x)
        except InputError as error:
            raise InputError(f"On the problem '{title(label)}': {error}") from error
    parts = {}
    wrong: Counter[str] = Counter()
    share = alpha / len(problems)
    with showing(progress) as stages:
        for label, parameters, x in stages.track(problems, "Sampling z given x"):
            draws = sample_z(parameters, x, rng)
            judge = partial(validate, draws, x, parameters, alpha=share)
            parts[label] = judge(formula=formula)
            wrong.update(_wrong_moments(parts[label], formula, judge))
    seen = pd.concat([part.checks["detectable"] for part in parts.values()], axis=1).max(axis=1)
    note = (
        f"The {len(parts)} problems share alpha = {alpha:g}. "
        f"All could have seen an error of {percent(seen['shrinkage'])} in the means, and of "
        f"{percent(seen['spread'])} in the variances."
    )
    verdict = combine("the formula, against z given x sampled in PyMC", parts, [note])
    return replace(verdict, findings=(*_summary(wrong, len(parts)), *verdict.findings))


def _wrong_moments(part: Verdict, formula: Formula, judge: Callable[..., Verdict]) -> list[str]:
    """Tell which of "means" and "covariances" a problem showed to be wrong."""
    found = []
    if _fails(part, ["offset", "shrinkage", "row means"]):
        found.append("means")
        # Spread is measured about the means, so only exact ones leave the covariances to be seen.
        part = judge(formula=lambda *given: (analytic.posterior(*given)[0], formula(*given)[1]))
    if _fails(part, ["spread", "row spreads"]):
        found.append("covariances")
    return found


def _fails(part: Verdict, checks: list[str]) -> bool:
    return part.status == "fail" and not part.checks["passed"][checks].all()


def _summary(wrong: Counter[str], n_problems: int) -> list[str]:
    if not wrong:
        return []
    (first, count), *_ = wrong.most_common()
    other = "covariances" if first == "means" else "means"
    rest = f"its {other} in {wrong[other]}" if wrong[other] else f"no error was seen in its {other}"
    return [f"The formula's {first} are wrong in {count} of {n_problems} problems, and {rest}."]


def _problems(
    family: str, missing: bool, rng: np.random.Generator
) -> Iterator[tuple[str, Parameters, Array]]:
    for design in _DESIGNS:
        if design.missing and not missing:
            continue
        loadings = rng.standard_normal((_COLUMNS, design.n_factors))
        loadings += design.overlap * rng.standard_normal((_COLUMNS, 1))
        noise = design.noise * _RELATIVE_NOISE[family]
        parameters = Parameters(loadings, noise, rng.normal(0, 2, _COLUMNS))
        x = analytic.simulate(parameters, _ROWS, seed=rng).x
        if design.missing:
            x[rng.random(x.shape) < design.missing] = np.nan
        yield f"{family}, {design.label}", parameters, x
