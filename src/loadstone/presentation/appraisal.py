"""How well a model suits its table and measures its factors, as tables and sentences."""

from dataclasses import dataclass
from itertools import combinations
from textwrap import fill, indent
from typing import NamedTuple

import numpy as np
import pandas as pd

from loadstone.core.wording import listing
from loadstone.presentation.estimates import Estimates, by_group, level
from loadstone.presentation.manuscript.exhibits import Cell, Exhibit, Row, cells_of
from loadstone.presentation.misfit import Misfit, misfit
from loadstone.presentation.text import one_line

_COEFFICIENTS = {
    "omega": "Omega",
    "omega_hierarchical": "Hierarchical omega",
    "factor_share": "Factor's share",
    "alpha": "Alpha",
    "determinacy": "Determinacy",
    "ave": "AVE",
}
_MOST_MODIFICATIONS = 5
_MOST_PAIRS = 10
_MOST_KMO = 30
_MOST_NAMED = 40
_ABSENT = "Not available"
_USUAL = {
    "chi_square": "Chi-square, RMSEA, TLI, CFI",
    "srmr": "SRMR",
    "kmo": "KMO, Bartlett's test",
}


@dataclass(frozen=True, eq=False)
class Appraisal:
    """What the report and the command say beside the estimates. What is None is not shown."""

    indices: pd.Series | None = None
    predictive_p: float | None = None
    kmo: pd.Series | None = None
    reliability: Exhibit | None = None
    modifications: Exhibit | None = None
    htmt: Exhibit | None = None
    residuals: Exhibit | None = None

    @property
    def misfit(self) -> Misfit:
        """The evidence against the model."""
        return misfit(self.indices, self.predictive_p)


def kmo_sentence(kmo: pd.Series) -> str:
    """List the columns' sampling adequacy, from the lowest."""
    lowest = kmo.sort_values(kind="stable")[:_MOST_KMO]
    listed = ", ".join(f"{one_line(name)} {value:.2f}" for name, value in lowest.items())
    hidden = len(kmo) - len(lowest)
    rest = f"; the report has the other {hidden:,}" if hidden else ""
    return f"KMO by column, from the lowest: {listed}{rest}."


def reliability_exhibit(table: pd.DataFrame, probability: float) -> Exhibit:
    """Tabulate what `Fit.reliability` returns. The note says what each factor's scale is."""
    shown = [name for name in _COEFFICIENTS if name in table]
    if "omega_hierarchical" in shown:  # It is a bifactor model's name for the factor's share.
        shown.remove("factor_share")
    parts = by_group(table)
    groups = [
        [_reliability_row(*each, shown) for each in part.iterrows()] for part in parts.values()
    ]
    turned = [
        f"{listing(columns, _MOST_NAMED)} in {factor}{f' ({group})' if group else ''}"
        for group, part in parts.items()
        for factor, columns in part["reversed"].items()
        if columns
    ]
    sentences = [
        "A factor's scale is the sum of its columns, whose number is in parentheses. They were "
        f"assigned by {table['assigned_by'].iloc[0]}.",
        f"Reversed before summing: {'; '.join(turned) or 'none'}.",
        "Omega is the share of the sum's variance that is not noise, and the next column the share "
        "that the factor accounts for alone.",
        "Determinacy is the correlation of a factor with its scores.",
        "AVE is the mean of its squared correlations with its columns.",
    ]
    if any(cell and cell.ends for rows in groups for row in rows for cell in row.cells):
        sentences.append(f"The intervals are {level(probability)}.")
    headings = [_COEFFICIENTS[name] for name in shown]
    title = "Reliability of each factor's scale"
    subtitles = list(filter(None, parts))
    return Exhibit(title, headings, groups, " ".join(sentences), subtitles=subtitles)


def _reliability_row(factor: object, found: pd.Series, shown: list[str]) -> Row:
    ends = (np.array([found[name + end] for name in shown]) for end in ("", "_lower", "_upper"))
    cells = [None if pd.isna(cell.value) else cell for cell in cells_of(Estimates(*ends))]
    return Row(f"{factor} ({len(found['columns'])})", cells)


def modifications_exhibit(table: pd.DataFrame) -> Exhibit | None:
    """Tabulate the head of what `Fit.modification_indices` returns, if anything can be freed."""
    head = table.dropna(subset="modification_index")[:_MOST_MODIFICATIONS]
    if "op" in head:
        what, expected = "parameter", "change"
        # As the syntax writes it, to be added to the text.
        named = head["lhs"] + " " + head["op"].replace("~1", "~ 1") + " " + head["rhs"]
        where = head["group"].map(lambda group: f" in {group}" if group else "")
        stubs = list(map(str.__add__, named.str.strip(), where))
    else:
        what = expected = "loading"
        stubs = [f"{column} on {factor}" for column, factor in head.index]
    rows = [
        Row(stub, [Cell(index), None if np.isnan(value) else Cell(value)])
        for stub, index, value in zip(
            stubs, head["modification_index"], head.iloc[:, -1], strict=True
        )
    ]
    note = (
        f"An index is about how far chi-square would fall if that {what} alone were freed, and the "
        f"expected {expected} is standardised. A model that is changed by these needs new data to "
        "confirm it."
    )
    headings = ["Index", f"Expected {expected}"]
    return Exhibit("Largest modification indices", headings, [rows], note) if rows else None


def htmt_exhibit(table: pd.DataFrame) -> Exhibit | None:
    """Tabulate the largest of the ratios that `Fit.htmt` returns, if any two scales have one."""
    ratios = {
        f"{one} with {other}{f' ({group})' if group else ''}": part.loc[one, other]
        for group, part in by_group(table).items()
        for one, other in combinations(part.columns, 2)
    }
    largest = pd.Series(ratios).dropna().nlargest(_MOST_PAIRS)
    rows = [Row(str(pair), [Cell(ratio)]) for pair, ratio in largest.items()]
    note = "Above 0.85, two scales are usually read as not distinct."
    return Exhibit("Largest heterotrait-monotrait ratios", ["HTMT"], [rows], note) if rows else None


def residuals_exhibit(table: pd.DataFrame, probability: float) -> Exhibit:
    """Tabulate the head of what `Fit.residual_intervals` returns, for ordinal columns."""
    rows = [
        Row(f"{one} and {other}", [Cell(observed), Cell(residual, (lower, upper))])
        for (one, other), observed, residual, lower, upper, _ in table[:_MOST_PAIRS].itertuples()
    ]
    note = (
        "An ordinal column's correlations are those of its latent response (polychoric). A "
        f"residual is the observed one less the model's. The intervals are {level(probability)}."
    )
    return Exhibit("Clearest residual correlations", ["Observed", "Residual"], [rows], note)


class Index(NamedTuple):
    """An index as text, with how to read it."""

    name: str
    value: str
    reading: str = ""


def index_rows(indices: pd.Series) -> list[Index]:
    """Return the indices that the table has, and say why it lacks any of the usual ones."""
    found = []
    usual = dict(_USUAL)
    if "log_likelihood" in indices:
        found.append(Index("Maximum log-likelihood", f"{indices.log_likelihood:,.3f}"))
        found.append(Index("AIC and BIC", f"{indices.aic:,.1f} and {indices.bic:,.1f}"))
    else:
        del usual["kmo"]
    if "chi_square" in indices:
        found += _test_of_the_model(indices)
    if "srmr" in indices:
        srmr = f"{indices.srmr:.3f}"
        if "srmr_lower" in indices:
            srmr += f", 90% posterior interval [{indices.srmr_lower:.3f}, {indices.srmr_upper:.3f}]"
        found.append(Index("SRMR", srmr, "Below 0.08 is usually read as good."))
    if "kmo" in indices:
        bartlett = _test(indices.bartlett_chi_square, indices.bartlett_df, indices.bartlett_p_value)
        found += [
            Index("KMO", f"{indices.kmo:.3f}", "Below 0.6, the columns share little."),
            Index("Bartlett's test", bartlett, "Of no correlation at all."),
        ]
    if absent := [name for key, name in usual.items() if key not in indices]:
        found.append(Index(", ".join(absent), _ABSENT, indices.attrs["unavailable"]))
    return found


def indices_in_brief(indices: pd.Series) -> str | None:
    """Return the test of the model and its main indices as one sentence, if it can be tested."""
    scaled = "scaled_" * ("scaled_chi_square" in indices)
    if f"{scaled}p_value" not in indices:
        return None
    test = _test(indices[f"{scaled}chi_square"], indices["df"], indices[f"{scaled}p_value"])
    rmsea, cfi = indices[f"{scaled}rmsea"], indices[f"{scaled}cfi"]
    name = "Scaled chi-square" if scaled else "Chi-square"
    return f"{name} {test}. RMSEA {rmsea:.3f}, CFI {cfi:.3f}, SRMR {indices['srmr']:.3f}."


def indices_as_text(indices: pd.Series) -> str:
    """Return the indices as a block of plain text."""
    found = index_rows(indices)
    present = [each for each in found if each.value != _ABSENT]
    width = max(len(each.name) for each in present)
    lines = [f"  {each.name:{width}}  {each.value}" for each in present]
    lines += [
        indent(fill(f"{_ABSENT}: {each.name}. {each.reading}", 94), "  ")
        for each in found
        if each.value == _ABSENT
    ]
    how = "at the maximum of the likelihood" if "aic" in indices else "from polychoric correlations"
    return "\n".join([f"Fit indices, {how}:", *lines])


def _test_of_the_model(indices: pd.Series) -> list[Index]:
    name, why = "Chi-square", "With many rows, even slight misfit is significant."
    if "scaled_chi_square" in indices:
        how = "robust maximum likelihood (MLR)" if "aic" in indices else "least squares (WLSMV)"
        name, why = "Scaled chi-square", f"By {how}, as are RMSEA, TLI and CFI. {why}"
        indices = pd.Series({str(key).removeprefix("scaled_"): v for key, v in indices.items()})
    found = [Index(name, _test(indices.chi_square, indices.df, indices.p_value), why)]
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
