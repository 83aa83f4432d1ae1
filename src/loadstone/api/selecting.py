"""How many factors, and which model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from loadstone.analytic.estimation.families import family_of
from loadstone.api.arguments import describe_priors
from loadstone.core import limits
from loadstone.core.arguments import Seed, as_count, check_choice
from loadstone.core.categories import Ordinal
from loadstone.core.errors import InputError
from loadstone.core.progress import showing
from loadstone.core.settings import Sampling, Settings, as_seed
from loadstone.core.specification import Specification
from loadstone.core.threads import in_turn
from loadstone.inference.selection.ordinal import weigh_ordinal
from loadstone.inference.selection.weighing import weigh
from loadstone.presentation.selection import Selection, recommend
from loadstone.tables.frames import Data
from loadstone.tables.intake import OrdinalColumns, as_table
from loadstone.tables.screening import usable
from loadstone.tables.table import Table

_DRAWS = 500
_METHODS = ("nuts", "ml", "wls")


@in_turn
def select(
    data: Data | Table,
    max_factors: int | None = None,
    model: str | Sequence[str] = "fa",
    method: str = "nuts",
    seed: Seed = None,
    *,
    ordinal: Ordinal = False,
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
    method : {"nuts", "ml", "wls"}
        Whether to predict by PSIS-LOO on NUTS draws or, much faster, by cross-validating maximum
        likelihood. Either chooses the fewest factors within two standard errors of the best.
        "wls" is for ordinal columns: it counts on their weighted polychoric correlations, and
        weighs no prediction.
    ordinal : bool or list
        As for `fit`. It needs method="wls".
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
    check_choice(method, "method", _METHODS)
    for name, is_given in {"draws": draws is not None, "priors": bool(priors)}.items():
        if is_given and method != "nuts":
            raise InputError(f"'{name}' can be given only to method=\"nuts\".")
    seed = as_seed(seed)
    scales = OrdinalColumns.of(data, ordinal, n_rows, None)
    table = as_table(scales.as_numbers(data), n_rows)
    for specification in specifications:
        table = usable(table, family_of(specification), drop_unusable, scales.names)
    table = scales.recorded_in(table)
    specifications = [replace(each, categories=table.categories) for each in specifications]
    if (method == "wls") != bool(table.categories):
        raise InputError(
            'Ordinal columns are counted by method="wls", and only they are. Give both ordinal= '
            "and that method, or neither."
        )
    if table.categories:
        with showing(progress) as stages:
            return recommend(weigh_ordinal(table, table.categories, stages, max_factors))

    sampling = (
        Sampling() if method == "ml" else Sampling.checked(draws=_DRAWS if draws is None else draws)
    )
    described = {}
    for specification in specifications:
        for q in (1, 2):  # A prior whose shape suits both of these suits every number.
            described = describe_priors(
                priors, replace(specification, n_factors=q), len(table.columns)
            )
    settings = Settings(specifications[0], method, seed, sampling=sampling, priors=described)
    with showing(progress) as stages:
        return recommend(weigh(table, families, settings, priors or {}, stages, max_factors))
