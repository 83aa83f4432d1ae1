"""Checks of the arguments that several public calls share."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from loadstone.analytic.rotation import METHODS, checked_target
from loadstone.core.arguments import check_choice
from loadstone.core.errors import InputError
from loadstone.core.names import LOADINGS
from loadstone.core.settings import Naming, Orientation
from loadstone.core.specification import Specification
from loadstone.core.symmetry import MATCHED, SIGNS, SIGNS_AND_ORDER
from loadstone.core.wording import listing
from loadstone.inference.solution import Solution

_NOT_ROTATED = (
    "A structure fixes the factors, so they cannot be rotated. To name, flip or reorder them, use "
    "relabel."
)


def as_orientation(
    rotation: str,
    normalize: bool | None,
    target: ArrayLike | None,
    columns: pd.Index,
    n_factors: int,
    choices: Collection[str] = METHODS,
) -> Orientation:
    """Check a rotation and its options, matching a labelled target to the columns by name."""
    check_choice(rotation, "rotation", choices)
    if isinstance(target, pd.DataFrame) and not isinstance(target.index, pd.RangeIndex):
        target = target.rename(index=str)
        if len(absent := columns.map(str).difference(target.index)):
            raise InputError(f"target has no row for the column {listing(list(absent))}.")
        target = target.loc[columns.map(str)]
    matrix = checked_target(rotation, target, (len(columns), n_factors))
    cells = None
    if matrix is not None:
        cells = [[None if np.isnan(cell) else cell for cell in row] for row in matrix.tolist()]
    return Orientation(str(rotation), None if normalize is None else bool(normalize), cells)


def other_orientation(
    solution: Solution, rotation: str, normalize: bool | None, target: ArrayLike | None
) -> Orientation:
    """Check the rotation to which a finished fit is to be turned."""
    if solution.settings.specification.has_structure:
        raise InputError(_NOT_ROTATED)
    columns = solution.table.columns
    return as_orientation(rotation, normalize, target, columns, len(solution.factors))


def other_naming(
    solution: Solution, names: Mapping[str, str], flip: Iterable[str], order: Iterable[str] | None
) -> Naming:
    """Check how a finished fit's factors are to be named, signed and ordered."""
    if solution.settings.specification.paths:
        raise InputError(
            "A structural model's text gives its factors their names, signs and order. Change it "
            "there: a first loading of -1, as in 'f =~ -1*x1 + x2 + x3', reverses a factor."
        )
    return solution.settings.naming.changed(names, flip, order)


def fit_orientation(
    rotation: str | None,
    normalize: bool | None,
    target: ArrayLike | None,
    columns: pd.Index,
    specification: Specification,
    priors: Mapping[str, Any],
) -> Orientation:
    """Check a fit's rotation, or choose it."""
    if specification.has_structure and rotation not in (None, SIGNS):
        raise InputError(_NOT_ROTATED)
    if rotation is None:
        rotation = _default_rotation(priors, specification, len(columns))
    elif rotation in MATCHED and _default_rotation(priors, specification, len(columns)) != rotation:
        matched = str(rotation).replace("_", " ")
        raise InputError(f"These priors leave the rotation open, so {matched} cannot align it.")
    choices = (*METHODS, *MATCHED)
    return as_orientation(rotation, normalize, target, columns, specification.n_factors, choices)


def _default_rotation(priors: Mapping[str, Any], specification: Specification, p: int) -> str:
    """Return varimax, unless a structure or the prior of the loadings has fixed the rotation."""
    if specification.has_structure:
        return SIGNS
    if LOADINGS not in priors:
        return "varimax"
    from loadstone.inference.posterior.standardized import symmetry_under  # It needs PyMC.

    return "varimax" if symmetry_under(specification, p, priors).is_rotation else SIGNS_AND_ORDER


def describe_priors(
    priors: Mapping[str, Any] | None, specification: Specification, p: int
) -> dict[str, str]:
    """Check a user's priors, and write each as text."""
    if not priors:
        return {}
    # Without priors, maximum likelihood never needs to import PyMC.
    from loadstone.models.observations import observation_of
    from loadstone.models.priors.families import family_of
    from loadstone.models.priors.own import checked_priors, describe
    from loadstone.models.structural import unknowns

    if specification.paths:
        checked = unknowns.checked_priors(priors, specification.paths)
    else:
        observation_of(specification).check_priors(priors)
        checked = checked_priors(priors, family_of(specification), p, specification.n_factors)
    return {name: describe(prior) for name, prior in checked.items()}
