"""Compare fits of one table, and test measurement invariance."""

import warnings
from collections.abc import Mapping
from typing import Any

import pandas as pd

from loadstone.api.fitting import fit
from loadstone.api.result import Fit, solution_of
from loadstone.core.errors import ConvergenceWarning, InputError
from loadstone.core.specifying import Names, as_request
from loadstone.core.structure import Listing
from loadstone.core.wording import listing
from loadstone.inference.comparison import compared
from loadstone.inference.invariance import STEPS, worst_constraints
from loadstone.tables.frames import Data
from loadstone.tables.table import Table

_HIGHER_ORDER = " If a factor is measured only by factors, fix its mean, as in 'g ~ 0*1'."


def compare(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Compare fits of the same rows and columns, made by the same method.

    Parameters
    ----------
    fits : dict
        Each fit under a name, as in ``{"free": one, "equal": other}``.

    Returns
    -------
    DataFrame
        A row for each fit. Bayesian fits get ArviZ's comparison by leave-one-out prediction, the
        best first. Others get their information criteria and fit indices, the largest model first.
        Each is then tested by likelihood ratio against the next larger model in which it is nested,
        whose name is in the column against. A model that is nested in no other gets no test.
        Robust fits get the scaled indices and Satorra and Bentler's (2001) scaled difference, and
        fits by least squares get Satorra's (2000) scaled and shifted one.
    """
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise InputError('Give two fits or more in a dict, as in {"free": one, "equal": other}.')
    if others := [name for name, each in fits.items() if not isinstance(each, Fit)]:
        raise InputError(f"compare takes results of fit, but {listing(others)} is none.")
    if len(set(map(str, fits))) < len(fits):
        raise InputError(f"The fits' names must differ as text, but are {listing(list(fits))}.")
    table = compared({str(name): solution_of(each) for name, each in fits.items()})
    if failed := [name for name, each in fits.items() if not each.converged]:
        message = f"The fit {listing(failed)} did not converge, so the comparison may mislead."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return table


def invariance(
    data: Data | Table,
    structure: str | Listing,
    group: str,
    *,
    free: Names = (),
    method: str = "ml",
    **options: Any,
) -> pd.DataFrame:
    """Test whether the columns measure the same factors in the same way in every group.

    Four models are fitted. The configural one holds nothing equal. The metric one holds the
    loadings equal. The scalar one adds the intercepts, and the strict one the residual variances.

    Parameters
    ----------
    data, structure, group
        As for `fit`.
    free : str or list of str
        Parameters that no step holds equal, such as ``"x3 ~ 1"``, for partial invariance.
    method : {"ml", "nuts"}
    **options
        Any other arguments of `fit`.

    Returns
    -------
    DataFrame
        What `compare` returns, with a row for each step. cfi_diff and rmsea_diff are the changes
        from the step before. The column worst names up to three of the step's new constraints that
        hurt most, in the form that `free` takes. worst_chi_square is about how far releasing each
        alone would lower chi-square. Only those are named that are significant at 0.05 after
        Bonferroni's correction.

    Warns
    -----
    UserWarning
        With each thing that needs attention in any of the fits.
    """
    if "equal" in options:
        raise InputError(
            "invariance chooses equal at each step. To choose it, use fit and compare."
        )
    if structure is None or group is None:
        raise InputError("invariance needs a structure, and the column that makes the groups.")
    request = as_request(structure, None, group, STEPS["strict"].equal, free)
    assert request
    fits: dict[str, Fit] = {}
    for name, step in STEPS.items():
        freed = request.free if name == "strict" else step.exceptions(request.free)
        try:
            fits[name] = fit(
                data,
                structure=request.structure,
                group=group,
                equal=step.equal,
                free=freed,
                method=method,
                **options,
            )
        except InputError as error:
            if not fits:
                raise
            hint = _HIGHER_ORDER if "not identified" in str(error) else ""
            raise InputError(f"At the {name} step: {error}{hint}") from None
    solutions = {name: solution_of(each) for name, each in fits.items()}
    for sentence in dict.fromkeys(s for each in solutions.values() for s in each.cautions):
        steps = [name for name, each in solutions.items() if sentence in each.cautions]
        warnings.warn(f"{', '.join(steps).capitalize()}: {sentence}", stacklevel=2)
    table = compared(solutions).loc[list(STEPS)].rename_axis("step")
    for index in table.filter(regex="(cfi|rmsea)$"):
        table[f"{str(index).removeprefix('scaled_')}_diff"] = table[index].diff()
    worst = [worst_constraints(solutions[name], step) for name, step in STEPS.items()]
    table["worst"] = pd.Series([list(each) for each in worst], table.index)
    table["worst_chi_square"] = pd.Series(
        [[round(v, 1) for v in w.values()] for w in worst], table.index
    )
    return table
