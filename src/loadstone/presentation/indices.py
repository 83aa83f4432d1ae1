"""Fit indices in words, for the report and for the command's output."""

from typing import NamedTuple

import pandas as pd


class Index(NamedTuple):
    """An index as text, with how to read it."""

    name: str
    value: str
    reading: str = ""


def described(indices: pd.Series) -> list[Index]:
    """Return the indices that the table has, and say so if it lacks the usual ones."""
    found = [Index("Maximum log-likelihood", f"{indices.log_likelihood:,.3f}")]
    found.append(Index("AIC and BIC", f"{indices.aic:,.1f} and {indices.bic:,.1f}"))
    found += _against_full_covariance(indices)
    if "kmo" in indices:
        bartlett = _test(indices.bartlett_chi_square, indices.bartlett_df, indices.bartlett_p_value)
        found += [
            Index("KMO", f"{indices.kmo:.3f}", "Below 0.6, the columns share little."),
            Index("Bartlett's test", bartlett, "Of no correlation at all."),
        ]
    return found


def as_lines(indices: pd.Series) -> str:
    """Return the indices as a block of plain text."""
    found = described(indices)
    width = max(len(each.name) for each in found)
    lines = [f"  {each.name:{width}}  {each.value}" for each in found]
    return "\n".join(["Fit indices, at the maximum of the likelihood:", *lines])


def _against_full_covariance(indices: pd.Series) -> list[Index]:
    if "chi_square" not in indices:
        why = (
            "They need spare degrees of freedom, and a full covariance matrix that the table "
            "determines. It determines none if some pair of columns is never observed together, "
            "or if the rows are too few."
        )
        return [Index("Chi-square, RMSEA, TLI, CFI", "Not available", why)]
    test = _test(indices.chi_square, indices.df, indices.p_value)
    found = [Index("Chi-square", test, "With many rows, even slight misfit is significant.")]
    if indices.corrected_chi_square < 0.95 * indices.chi_square:
        corrected = _test(indices.corrected_chi_square, indices.df, indices.corrected_p_value)
        why = (
            "With so few rows for each column, chi-square runs high even for a right model, and "
            "RMSEA, TLI and CFI look worse than they are. This removes much of the excess."
        )
        found.append(Index("With Bartlett's correction", corrected, why))
    rmsea = f"{indices.rmsea:.3f}, 90% CI [{indices.rmsea_lower:.3f}, {indices.rmsea_upper:.3f}]"
    tli_and_cfi = f"{indices.tli:.3f} and {indices.cfi:.3f}"
    return [
        *found,
        Index("RMSEA", rmsea, "Below 0.06 is usually read as good."),
        Index("TLI and CFI", tli_and_cfi, "Above 0.95 is usually read as good."),
    ]


def _test(statistic: float, df: float, p: float) -> str:
    return f"{statistic:,.1f} on {df:,.0f} df, {'p < 0.001' if p < 0.001 else f'p = {p:.3f}'}"
