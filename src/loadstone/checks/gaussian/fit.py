"""Every check of a Gaussian fit, joined in one verdict."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from loadstone.checks.exact import can_be_verified
from loadstone.checks.gaussian.results import result_checks
from loadstone.core import names
from loadstone.core.errors import InputError
from loadstone.core.progress import Stages
from loadstone.inference.draws import stack
from loadstone.inference.solution import Solution
from loadstone.judges.conditional import validate
from loadstone.judges.verdict import Verdict, combine, notes_of

SUBJECT = "this fit's computation, against closed forms from independent code"

_NEED_ROWS = ("scores", "3.6", "3.7")
_ORDER = ("parameters", "density", *_NEED_ROWS, "3.7, joint")


def check_fit(
    solution: Solution,
    rows: pd.DataFrame | None,
    score: Callable[[pd.DataFrame], pd.DataFrame],
    alpha: float,
    rng: np.random.Generator,
    stages: Stages,
) -> Verdict:
    """Check the fit's own numbers and, given rows, its scores and its PyMC models."""
    notes = what_is_missing(solution, rows)
    result = result_checks(solution)
    joint = names.Z in solution.draws
    n_tests = result.n_tests + joint + (0 if rows is None else len(_NEED_ROWS))
    share = alpha / max(n_tests, 1)

    parts = {}
    stages.begin("Checking the parameters")
    if can_be_verified(solution):
        parts["parameters"] = result.parameters(share, rng)
        parts["density"] = result.density()
    if rows is not None:
        # Only these sample, and so need PyMC.
        from loadstone.checks.gaussian import rows as by_rows

        chosen = by_rows.rows_to_check(rows)
        parameters = solution.parameters
        parts["3.7"] = by_rows.check_conditional(parameters, chosen, share, rng, stages)
        parts["3.6"] = by_rows.check_marginal(parameters, chosen.to_numpy(), share, rng)
        parts["scores"] = by_rows.check_scores(
            stack(solution.draws), chosen, score(chosen), share, rng, stages
        )
        notes.append(what_was_used(result.values, rows, chosen))
    if joint:
        parts["3.7, joint"] = validate(xr.DataTree.from_dict(solution.groups()), alpha=share)
    return joined(parts, alpha, notes)


def joined(parts: Mapping[str, Verdict], alpha: float, notes: Sequence[str]) -> Verdict:
    """Return a fit's verdict."""
    parts = {label: parts[label] for label in _ORDER if label in parts}
    return combine(
        SUBJECT, parts, [*notes, f"The parts share alpha = {alpha:g}.", *notes_of(parts)]
    )


def what_is_missing(solution: Solution, rows: pd.DataFrame | None) -> list[str]:
    """Say what cannot be checked for lack of rows, and refuse if that is everything."""
    if rows is not None and rows.empty:
        raise InputError("Validation needs at least one row.")
    if rows is None and not can_be_verified(solution):
        raise InputError("The saved fit lacks its incomplete rows. Give some rows to validate.")
    if rows is None:
        return ["The fit has no rows in memory, so its scores and z were not checked."]
    if not can_be_verified(solution):
        return ["The saved fit lacks its incomplete rows, so its estimate was not checked."]
    return []


def what_was_used(values: str, rows: pd.DataFrame, chosen: pd.DataFrame) -> str:
    """Say at which values, and on which rows, the PyMC models were checked."""
    which = "all" if len(chosen) == len(rows) else f"{len(chosen)} spread through the"
    return (
        f"3.6 and 3.7 use the {values}, with the factors as the fit shows them. "
        f"Rows: {which} {len(rows):,}; {chosen.isna().any(axis=1).sum()} of those checked have "
        "missing cells."
    )
