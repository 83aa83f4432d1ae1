"""What a table and its likelihood give cause to say, however the fit is made."""

from loadstone.analytic import Estimate
from loadstone.analytic.estimation.families import family_of
from loadstone.analytic.estimation.structures import structure_of
from loadstone.analytic.observations import observation_of
from loadstone.core.specification import Specification
from loadstone.core.structural.syntax import LOADING, MEAN
from loadstone.core.structural.table import FIXED, ParameterTable
from loadstone.core.wording import counted, listing
from loadstone.inference.optima import Optima
from loadstone.tables.screening import duplicates
from loadstone.tables.table import Table
from loadstone.tables.warnings.scales import few_values, unchosen_categories
from loadstone.tables.warnings.suspicions import suspicions


def cautions(table: Table, specification: Specification, of_the_model: list[str]) -> list[str]:
    """Return a plain sentence for each thing that needs attention.

    Doubts about the data come first, since they may be the cause of the rest.
    """
    no_items = specification.paths.no_items if specification.paths else ()
    others = (
        _arbitrary_origin(specification.paths) if specification.paths else None,
        _duplicated_columns(table),
        _empty_rows(table),
        unchosen_categories(table) if table.scales else few_values(table, no_items),
    )
    return [*suspicions(table, no_items), *of_the_model, *filter(None, others)]


def cautions_of_optima(table: Table, specification: Specification, optima: Optima) -> list[str]:
    """Return a sentence for each way in which its optima do not bear a factor model out."""
    structure = structure_of(specification)
    sentences = (
        *structure.doubts(optima.best, table.statistics, family_of(specification)),
        _heywood_cases(table, optima, structure.remedies.heywood),
        _several_modes(observation_of(specification).maxima(optima.best), structure.remedies.modes),
        _surplus_factors(optima),
    )
    return list(filter(None, sentences))


def _heywood_cases(table: Table, optima: Optima, remedy: str) -> str | None:
    if not optima.best.at_floor:
        return None
    floored = listing(list(table.columns[list(optima.best.at_floor)]))
    return (
        f"The best-fitting noise variance is at its floor for column {floored} (a "
        "Heywood case): the factors can explain such a column almost exactly. Look for "
        f"near-duplicate columns, or {remedy}."
    )


def _several_modes(modes: list[Estimate], remedy: str) -> str | None:
    if len(modes) < 2:
        return None
    heights = ", ".join(f"{each.log_likelihood:.3f}" for each in modes[:4])
    count = "two" if len(modes) == 2 else len(modes)
    return (
        f"The likelihood has {count} modes of comparable height (log-likelihoods {heights}), "
        f"so the data allow more than one set of factors. {remedy}."
    )


def _surplus_factors(optima: Optima) -> str | None:
    if not optima.has_surplus_factors:
        return None
    supported = counted(optima.supported_factors, "factor")
    return (
        f"BIC supports {supported}, not {optima.best.parameters.n_factors}, so the weakest may be "
        "poorly determined. Run select to compare the numbers."
    )


def _arbitrary_origin(paths: ParameterTable) -> str | None:
    """Name the intercepts that are equal though their loadings differ.

    Such lines cross where the factor is zero, which is at whichever group's mean was fixed there.
    """
    cells = paths.across_groups
    differ = [key for key, each in cells.items() if len({(c.unknown, c.value) for c in each}) > 1]
    intercepts = [
        f"{column} ~ 1"
        for factor, op, column in differ
        if op == LOADING
        and (column, MEAN, "") not in differ
        and {c.unknown == FIXED for c in cells[factor, MEAN, ""]} == {True, False}
    ]
    if not intercepts:
        return None
    return (
        "A column's loading differs between the groups while its intercept is equal, so the fit "
        "and the factors' means depend on which group is the reference. Free "
        f"{listing(list(dict.fromkeys(intercepts)))} too."
    )


def _duplicated_columns(table: Table) -> str | None:
    repeated = duplicates(table)
    if not repeated:
        return None
    name, why = next(iter(repeated.items()))
    return (
        f"Column {listing([name])} {why}, and so counts twice "
        f"({counted(len(repeated), 'such column')} in all). Remove it, unless that is meant."
    )


def _empty_rows(table: Table) -> str | None:
    if table.n_empty_rows == 0:
        return None
    empty = counted(table.n_empty_rows, "row")
    return f"Every cell is empty in {empty}, whose scores are therefore the prior's."
