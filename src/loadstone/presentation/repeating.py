"""The Python that repeats a fit."""

from dataclasses import asdict
from typing import NamedTuple

from loadstone.core.settings import Orientation, Settings
from loadstone.core.symmetry import MATCHED
from loadstone.inference.solution import Solution
from loadstone.presentation.kinds.observations import observation_words
from loadstone.presentation.kinds.structures import structure_words
from loadstone.tables.intake import NOT_LISTED


class Relabelling(NamedTuple):
    """What `Fit.relabel` changed, by the factors' names as fitted. Each is empty if it did not."""

    flip: list[str]
    order: list[str]
    names: dict[str, str]


def relabelling(settings: Settings) -> Relabelling:
    """Return the changes that lead from the fitted factors to the shown ones."""
    fitted = list(settings.specification.factors)
    naming = settings.naming
    order = [fitted[j] for j in naming.order]
    return Relabelling(
        flip=[name for name, sign in zip(order, naming.signs, strict=True) if sign < 0],
        order=[] if order == fitted else order,
        names={old: new for old, new in zip(order, naming.names, strict=True) if old != new},
    )


def python_call(solution: Solution) -> str:
    """Spell out the call of `fit`, and any of `relabel`."""
    settings = solution.settings
    words = ["data", *structure_words(solution).arguments()]
    words += [f"{name}={value!r}" for name, value in _keywords(solution).items()]
    if settings.priors:
        words.append("priors=priors")
    call = f"loadstone.fit({', '.join(words)})"

    # In two calls, since one factor's new name may be another's old one.
    flip, order, names = relabelling(settings)
    if moves := [f"{key}={value!r}" for key, value in (("flip", flip), ("order", order)) if value]:
        call += f".relabel({', '.join(moves)})"
    return f"{call}.relabel({names!r})" if names else call


def _keywords(solution: Solution) -> dict[str, object]:
    settings = solution.settings
    specification = settings.specification
    keywords = observation_words(solution).keywords()
    keywords |= {"model": specification.family, "method": settings.method, "seed": settings.seed}
    for name, value in asdict(settings.orientation).items():
        if value not in (getattr(Orientation, name), *MATCHED):
            keywords[name] = value
    if settings.priors and settings.orientation.rotation == Orientation.rotation:
        keywords["rotation"] = Orientation.rotation
    if specification.standardize:
        keywords["standardize"] = True
    if settings.robust:
        keywords["robust"] = True
    keywords |= settings.sampling.changed()
    if not solution.table.has_means:
        keywords["n_rows"] = solution.table.statistics.n_rows
    if any(why != NOT_LISTED for why in solution.table.left_out.values()):
        keywords["drop_unusable"] = True
    return keywords
