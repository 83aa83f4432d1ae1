"""Every check of a Gaussian fit, joined in one verdict."""

from collections.abc import Mapping, Sequence

import pandas as pd
import xarray as xr

from loadstone.checks.examination import Examination
from loadstone.checks.gaussian.results import result_checks
from loadstone.core import names
from loadstone.core.errors import InputError
from loadstone.inference.draws import stack
from loadstone.inference.solution import Solution
from loadstone.judges.conditional import validate
from loadstone.judges.verdict import Verdict, combine, notes_of

SUBJECT = "this fit's computation, against closed forms from independent code"

_NEED_ROWS = ("scores", "3.6", "3.7")
_ORDER = ("parameters", "density", *_NEED_ROWS, "3.7, joint")

_NO_ROWS = "The fit has no rows in memory, so its scores and z were not checked."
_NOT_SAMPLED = "Nothing was sampled, so the scores and the PyMC models were not checked."
_NO_LIKELIHOOD = "The saved fit lacks its incomplete rows, so its estimate was not checked."


def check_fit(asked: Examination) -> Verdict:
    """Check the fit's own numbers and, given rows, its scores and its PyMC models."""
    solution, rows, score, alpha, rng, stages = asked
    notes = what_is_missing(solution, rows)
    result = result_checks(solution)
    joint = names.Z in solution.draws
    n_tests = result.n_tests + joint + (0 if rows is None else len(_NEED_ROWS))
    share = alpha / max(n_tests, 1)

    parts = {}
    stages.begin("Checking the parameters")
    if solution.table.has_likelihood:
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
    table = solution.table
    if rows is None:
        if not table.has_likelihood:
            raise InputError("The saved fit lacks its incomplete rows. Give some rows to validate.")
        return [_NO_ROWS if table.frame is None else _NOT_SAMPLED]
    if rows.empty:
        raise InputError("Validation needs at least one row.")
    return [] if table.has_likelihood else [_NO_LIKELIHOOD]


def what_was_used(values: str, rows: pd.DataFrame, chosen: pd.DataFrame) -> str:
    """Say at which values, and on which rows, the PyMC models were checked."""
    which = "all" if len(chosen) == len(rows) else f"{len(chosen)} spread through the"
    return (
        f"The distribution of x (3.6) and z given x (3.7) were checked at the {values}, with the "
        "factors as the fit shows them. "
        f"Rows: {which} {len(rows):,}; {chosen.isna().any(axis=1).sum()} of those checked have "
        "missing cells."
    )
