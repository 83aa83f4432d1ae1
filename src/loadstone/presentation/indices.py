"""Fit indices in words, for the report and for the command's output."""

from textwrap import fill, indent
from typing import NamedTuple

import pandas as pd

_ABSENT = "Not available"
_USUAL = {
    "chi_square": "Chi-square, RMSEA, TLI, CFI",
    "srmr": "SRMR",
    "kmo": "KMO, Bartlett's test",
}


class Index(NamedTuple):
    """An index as text, with how to read it."""

    name: str
    value: str
    reading: str = ""


def described(indices: pd.Series) -> list[Index]:
    """Return the indices that the table has, and say why it lacks any of the usual ones."""
    found = [Index("Maximum log-likelihood", f"{indices.log_likelihood:,.3f}")]
    found.append(Index("AIC and BIC", f"{indices.aic:,.1f} and {indices.bic:,.1f}"))
    if "chi_square" in indices:
        found += _test_of_the_model(indices)
    if "srmr" in indices:
        found.append(Index("SRMR", f"{indices.srmr:.3f}", "Below 0.08 is usually read as good."))
    if "kmo" in indices:
        bartlett = _test(indices.bartlett_chi_square, indices.bartlett_df, indices.bartlett_p_value)
        found += [
            Index("KMO", f"{indices.kmo:.3f}", "Below 0.6, the columns share little."),
            Index("Bartlett's test", bartlett, "Of no correlation at all."),
        ]
    if absent := [name for key, name in _USUAL.items() if key not in indices]:
        found.append(Index(", ".join(absent), _ABSENT, indices.attrs["unavailable"]))
    return found


def poor_fit(indices: pd.Series) -> list[str]:
    """Return a sentence for each index that is past its usual limit."""
    sentences = []
    if indices.get("rmsea", 0) > 0.08:
        sentences.append(f"RMSEA is {indices.rmsea:.3f}. Above 0.08 is usually read as a poor fit.")
    if indices.get("cfi", 1) < 0.9:
        sentences.append(f"CFI is {indices.cfi:.3f}. Below 0.9 is usually read as a poor fit.")
    return sentences


def as_lines(indices: pd.Series) -> str:
    """Return the indices as a block of plain text."""
    found = described(indices)
    present = [each for each in found if each.value != _ABSENT]
    width = max(len(each.name) for each in present)
    lines = [f"  {each.name:{width}}  {each.value}" for each in present]
    lines += [
        indent(fill(f"{_ABSENT}: {each.name}. {each.reading}", 94), "  ")
        for each in found
        if each.value == _ABSENT
    ]
    return "\n".join(["Fit indices, at the maximum of the likelihood:", *lines])


def _test_of_the_model(indices: pd.Series) -> list[Index]:
    test = _test(indices.chi_square, indices.df, indices.p_value)
    found = [Index("Chi-square", test, "With many rows, even slight misfit is significant.")]
    if indices.get("corrected_chi_square", indices.chi_square) < 0.95 * indices.chi_square:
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
