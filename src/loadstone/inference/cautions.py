"""What a table and its likelihood give cause to say, however the fit is made."""

from loadstone.analytic.families import Family
from loadstone.core.wording import counted, listing
from loadstone.inference.optima import Optima
from loadstone.tables.screening import duplicates
from loadstone.tables.table import Table


def cautions(table: Table, family: Family, optima: Optima) -> list[str]:
    """Return a plain sentence for each thing that needs attention."""
    sentences = []
    estimate = optima.best
    if estimate.at_floor:
        floored = listing(list(table.columns[list(estimate.at_floor)]))
        sentences.append(
            f"The maximum-likelihood noise variance is at its floor for column {floored} (a "
            "Heywood case): the factors can explain such a column almost exactly. Look for "
            "near-duplicate columns, or try fewer factors."
        )
    if len(modes := optima.comparable) > 1:
        heights = ", ".join(f"{each.log_likelihood:.3f}" for each in modes[:4])
        count = "two" if len(modes) == 2 else len(modes)
        sentences.append(
            f"The likelihood has {count} modes of comparable height (log-likelihoods {heights}), "
            "so the data allow more than one set of factors. Try another number of factors."
        )
    if optima.has_surplus_factors:
        supported = optima.supported_factors
        q = estimate.parameters.n_factors
        sentences.append(
            f"BIC supports {counted(supported, 'factor')}, not {q}, so the weakest may be poorly "
            "determined. Run select to compare the numbers."
        )
    if family.allows_duplicates and (repeated := duplicates(table)):
        name, why = next(iter(repeated.items()))
        sentences.append(
            f"Column {listing([name])} {why}, and so counts twice "
            f"({counted(len(repeated), 'such column')} in all). Remove it, unless that is meant."
        )
    if table.frame is not None and (empty := len(table.frame) - table.statistics.n_rows):
        sentences.append(
            f"Every cell is empty in {counted(empty, 'row')}, whose scores are therefore the "
            "prior's: mean 0 and sd 1."
        )
    return sentences
