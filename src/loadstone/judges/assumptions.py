"""A judge that is given no model must assume one. Say which, and notice draws of another."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.names import DRAW
from loadstone.core.wording import listing
from loadstone.judges.sources import ELSEWHERE, PARAMETERS
from loadstone.judges.verdict import Verdict

# Our own variables end or begin with these, as common_noise_variance and loadings_free do.
_OWN = (
    *PARAMETERS,
    names.Z_MEAN,
    names.CHECKED_Z,
    names.UNIQUENESS,
    names.COMMUNALITY,
    names.VARIANCE_EXPLAINED,
)
_DRAWS_TO_RANK = 50
_LEAST_ROWS = 10  # Fewer whole numbers may well be an example worked by hand.


def signs_of_another_model(
    groups: Mapping[str, xr.Dataset], known: Collection[str], numbers: Array, noise_variance: Array
) -> list[str]:
    """Return a sentence for each sign that some draws are not of a plain factor model.

    `known` names further variables that the judge has used. `numbers` are the columns of x that
    it takes for Gaussian, and `noise_variance` is theirs.
    """
    signs = []
    observed = list(map(str, groups.get("observed_data", ())))
    if len(observed) > 1:
        outcomes = [name for name in observed if name != names.X]
        signs.append(f"The model also observes {listing(outcomes)}.")
    if others := _other_unknowns(groups["posterior"], known):
        signs.append(f"The draws also hold {listing(others)}.")
    is_table = numbers.size and len(numbers) >= _LEAST_ROWS
    if is_table and np.all(noise_variance == 1) and not np.nansum(numbers % 1):
        signs.append("x holds whole numbers and its noise variance is 1, as in a probit model.")
    return signs


def assuming(verdict: Verdict, model: str, signs: Sequence[str]) -> Verdict:
    """Name the model that a failure assumes. With signs of another, it is only inconclusive."""
    assumption = f"This check assumes that {model}. {ELSEWHERE}"
    if verdict.status != "fail":
        notes = [*signs, assumption] if signs else []
        return replace(verdict, notes=(*verdict.notes, *notes))
    if not signs:
        return replace(verdict, findings=(*verdict.findings, assumption))
    doubt = " ".join([*signs, "So the draws may be right for another model.", assumption])
    return replace(verdict, status="inconclusive", findings=(doubt, *verdict.findings))


def _other_unknowns(posterior: xr.Dataset, known: Collection[str]) -> list[str]:
    """Name what was sampled beside our variables. An sd or a precision only restates a variance."""
    held = {str(k): v for k, v in posterior.items() if DRAW in v.dims and v.size}
    own = [k for k in held if k in (names.Z, *known) or k.startswith(_OWN) or k.endswith(_OWN)]
    if len(own) == len(held):
        return []
    orders = {name: _order(variable) for name, variable in held.items()}
    restated = [order for name in own for order in (orders[name], orders[name][::-1])]
    return [name for name in held if orders[name] not in restated]


def _order(variable: xr.DataArray) -> list[int]:
    """Return how the first entry ranks its distinct draws, which no monotone change alters."""
    first = variable.isel({dim: 0 for dim in variable.dims if dim != DRAW})[:_DRAWS_TO_RANK]
    order: list[int] = np.unique(first, return_index=True)[1].tolist()
    return order
