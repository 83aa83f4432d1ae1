"""How many factors, and which model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from loadstone.analytic.estimation.families import family_of
from loadstone.api.arguments import describe_priors
from loadstone.core import limits
from loadstone.core.arguments import Seed, as_count
from loadstone.core.errors import InputError
from loadstone.core.progress import showing
from loadstone.core.settings import Sampling, Settings, as_seed
from loadstone.core.specification import Specification
from loadstone.core.threads import in_turn
from loadstone.inference.selection.weighing import weigh
from loadstone.presentation.selection import Selection, recommend
from loadstone.tables.frames import Data
from loadstone.tables.intake import as_table
from loadstone.tables.screening import usable
from loadstone.tables.table import Table

_DRAWS = 500


@in_turn
def select(
    data: Data | Table,
    max_factors: int | None = None,
    model: str | Sequence[str] = "fa",
    method: str = "nuts",
    seed: Seed = None,
    *,
    n_rows: int | None = None,
    drop_unusable: bool = False,
    standardize: bool = False,
    priors: Mapping[str, Any] | None = None,
    draws: int | None = None,
    progress: bool | None = None,
) -> Selection:
    """Set parallel analysis, BIC and predictive accuracy side by side, from 0 factors up.

    It recommends the number of major factors; see `Selection.n_factors`.

    Parameters
    ----------
    data : array, DataFrame or Dask collection of shape (N, p)
    max_factors : int, optional
        By default 8, or two more than parallel analysis finds, as far as the table allows;
        and more, for as long as all that were tried are recommended.
    model : {"fa", "ppca"}, or both in a list
    method : {"nuts", "ml"}
        Whether to predict by PSIS-LOO on NUTS draws or, much faster, by cross-validating maximum
        likelihood. Either chooses the fewest factors within two standard errors of the best.
    priors : dict, optional
        As for `fit`, under NUTS. They must suit every number of factors.
    draws : int, optional
        In each of 4 chains, under NUTS. By default 500.
    seed, n_rows, drop_unusable, standardize, progress
        As for `fit`.
    """
    families = [model] if isinstance(model, str) else list(dict.fromkeys(model))
    specifications = [Specification(name, 0, bool(standardize)) for name in families or [""]]
    if max_factors is not None:
        limits.check_factors(as_count(max_factors, "max_factors"))
    if draws is not None and method == "ml":
        raise InputError("'draws' can be given only to method=\"nuts\".")
    sampling = (
        Sampling() if method == "ml" else Sampling.checked(draws=_DRAWS if draws is None else draws)
    )
    table = as_table(data, n_rows)
    described = {}
    for specification in specifications:
        table = usable(table, family_of(specification), drop_unusable)
        for q in (1, 2):  # A prior whose shape suits both of these suits every number.
            described = describe_priors(
                priors, replace(specification, n_factors=q), len(table.columns)
            )
    settings = Settings(
        specifications[0], method, as_seed(seed), sampling=sampling, priors=described
    )
    with showing(progress) as stages:
        return recommend(weigh(table, families, settings, priors or {}, stages, max_factors))
