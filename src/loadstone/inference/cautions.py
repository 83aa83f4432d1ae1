"""What a table and its likelihood give cause to say, however the fit is made."""

import numpy as np

from loadstone.analytic.confirmatory import MOST_CORRELATION
from loadstone.analytic.families import Family, family_of
from loadstone.core.specification import Specification
from loadstone.core.wording import counted, listing
from loadstone.inference.optima import Optima
from loadstone.tables.screening import duplicates
from loadstone.tables.suspicions import suspicions
from loadstone.tables.table import Table


def cautions(table: Table, specification: Specification, optima: Optima) -> list[str]:
    """Return a plain sentence for each thing that needs attention.

    Doubts about the data come first, since they may be the cause of the rest.
    """
    others = (
        _heywood_cases(table, optima),
        _merged_factors(specification, optima),
        _several_modes(optima),
        _surplus_factors(optima),
        _duplicated_columns(table, family_of(specification)),
        _empty_rows(table),
    )
    return [*suspicions(table), *(sentence for sentence in others if sentence)]


def _heywood_cases(table: Table, optima: Optima) -> str | None:
    if not optima.best.at_floor:
        return None
    floored = listing(list(table.columns[list(optima.best.at_floor)]))
    return (
        f"The maximum-likelihood noise variance is at its floor for column {floored} (a "
        "Heywood case): the factors can explain such a column almost exactly. Look for "
        "near-duplicate columns, or try fewer factors."
    )


def _merged_factors(specification: Specification, optima: Optima) -> str | None:
    correlation = optima.best.parameters.factor_correlation
    if correlation is None:
        return None
    values, vectors = np.linalg.eigh(correlation)
    if values[0] > 3 * (1 - MOST_CORRELATION):
        return None
    merged = [specification.factors[j] for j in np.flatnonzero(np.abs(vectors[:, 0]) > 0.1)]
    return (
        f"At the maximum of the likelihood, factors {listing(merged)} are not distinct: their "
        "correlation matrix is all but singular. Merge them, or look for misplaced columns."
    )


def _several_modes(optima: Optima) -> str | None:
    modes = optima.comparable
    if len(modes) == 1:
        return None
    heights = ", ".join(f"{each.log_likelihood:.3f}" for each in modes[:4])
    count = "two" if len(modes) == 2 else len(modes)
    return (
        f"The likelihood has {count} modes of comparable height (log-likelihoods {heights}), "
        "so the data allow more than one set of factors. Try another number of factors."
    )


def _surplus_factors(optima: Optima) -> str | None:
    if not optima.has_surplus_factors:
        return None
    supported = counted(optima.supported_factors, "factor")
    return (
        f"BIC supports {supported}, not {optima.best.parameters.n_factors}, so the weakest may be "
        "poorly determined. Run select to compare the numbers."
    )


def _duplicated_columns(table: Table, family: Family) -> str | None:
    repeated = duplicates(table) if family.allows_duplicates else {}
    if not repeated:
        return None
    name, why = next(iter(repeated.items()))
    return (
        f"Column {listing([name])} {why}, and so counts twice "
        f"({counted(len(repeated), 'such column')} in all). Remove it, unless that is meant."
    )


def _empty_rows(table: Table) -> str | None:
    if table.frame is None or len(table.frame) == table.statistics.n_rows:
        return None
    empty = counted(len(table.frame) - table.statistics.n_rows, "row")
    return (
        f"Every cell is empty in {empty}, whose scores are therefore the prior's: mean 0 and sd 1."
    )
