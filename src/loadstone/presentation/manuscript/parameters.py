"""The table of a structural model's parameters, with its groups side by side."""

from collections.abc import Hashable, Sequence
from itertools import batched
from typing import Any

import numpy as np

from loadstone.core.structural.syntax import COVARIANCE, LOADING, MEAN, SLOPE
from loadstone.core.structural.table import FIXED, ParameterTable
from loadstone.core.structural.table import Cell as Parameter
from loadstone.inference.assessment.parameters import DEFINES, parameter_table
from loadstone.inference.solution import Solution
from loadstone.presentation.estimates import Labels, group_sizes
from loadstone.presentation.kinds.observations import observation_words
from loadstone.presentation.manuscript.exhibits import Cell, Exhibit, Row, what_cells_are

_GROUPS_ACROSS = 3
_HEADINGS = ["Estimate", "Standardised"]
_DEFINED = "Defined parameters"
_PARTS = (
    *("Loadings", "Regressions", "Covariances", "Residual covariances"),
    *("Variances", "Residual variances", "Means", "Intercepts", _DEFINED),
)

type _Key = tuple[str, str, str]
type _Record = dict[Hashable, Any]


def parameter_exhibits(
    solution: Solution, paths: ParameterTable, probability: float, labels: Labels
) -> list[Exhibit]:
    """Return a table for every few groups. What := defines belongs to no one group of several."""
    records = parameter_table(solution, probability).to_dict("records")
    found = {(each["lhs"], each["op"], each["rhs"], each["group"]): each for each in records}
    listed = _listed(paths)
    defined = [
        Row(f"{each['lhs']} = {each['rhs']}", _cells(each, is_fixed=False))
        for each in records
        if each["op"] == DEFINES
    ]
    has_medians = solution.convergence and any(np.isnan(each["se"]) for each in records)
    medians = " A ratio with no stable mean has its median." if has_medians else ""
    note = _note(solution, paths, probability, labels) + medians
    exhibits: list[Exhibit] = []
    for groups in batched(range(len(paths.groups)), _GROUPS_ACROSS):
        parts: dict[str, list[Row]] = {name: [] for name in _PARTS}
        for key, in_groups in listed.items():
            cells = [
                cell
                for g in groups
                for cell in _cells(found[*key, paths.groups[g]], in_groups[g].unknown == FIXED)
            ]
            label = labels.by_name.get(key[2], "") if key[1] == LOADING else ""
            parts[_part(in_groups[0], paths)].append(Row(_name(in_groups), cells, label))
        title = "Parameter estimates, continued" if exhibits else "Parameter estimates"
        if len(paths.groups) == 1:
            return [_exhibit(title, _HEADINGS, parts | {_DEFINED: defined}, note)]
        headings = [each for g in groups for each in (paths.groups[g], "Std. est.")]
        exhibits.append(_exhibit(title, headings, parts, note))
    if defined:
        note = what_cells_are(solution, probability) + medians
        exhibits.append(Exhibit(_DEFINED, _HEADINGS, [defined], note))
    return exhibits


def in_words(lhs: str, op: str, rhs: str) -> str:
    """Name a parameter. A variable loads or is regressed "on" another, and covaries "with" it."""
    if op == LOADING:
        return f"{rhs} on {lhs}"
    if op == SLOPE:
        return f"{lhs} on {rhs}"
    return lhs if op == MEAN or lhs == rhs else f"{lhs} with {rhs}"


def _listed(paths: ParameterTable) -> dict[_Key, list[Parameter]]:
    """Return each parameter that a reader needs, with its cell in each group."""
    by_key = paths.across_groups

    def is_needed(lhs: str, op: str, rhs: str) -> bool:
        if lhs in paths.covariates or (op == MEAN and not paths.has_mean_structure):
            return False
        is_zero = all(c.unknown == FIXED and not c.value for c in by_key[lhs, op, rhs])
        is_usually_zero = lhs in paths.factors if op == MEAN else op == COVARIANCE and lhs != rhs
        return not (is_zero and is_usually_zero)

    return {key: cells for key, cells in by_key.items() if is_needed(*key)}


def _part(cell: Parameter, paths: ParameterTable) -> str:
    if cell.op in (LOADING, SLOPE):
        return "Loadings" if cell.op == LOADING else "Regressions"
    is_residual = not paths.predicted.isdisjoint((cell.lhs, cell.rhs))
    if cell.op == MEAN:
        return "Intercepts" if is_residual else "Means"
    if cell.is_variance:
        return "Residual variances" if is_residual else "Variances"
    return "Residual covariances" if is_residual else "Covariances"


def _name(in_groups: Sequence[Parameter]) -> str:
    """Name a parameter, with the text's labels, or else with a word if the groups share it."""
    first, *others = in_groups
    name = in_words(first.lhs, first.op, first.rhs)
    marks = list(dict.fromkeys(each.label for each in in_groups if each.label))
    if others and first.unknown != FIXED and all(c.unknown == first.unknown for c in others):
        marks.append("equal")
    return f"{name} ({', '.join(marks)})" if marks else name


def _cells(record: _Record, is_fixed: bool) -> list[Cell | None]:
    value, lower, upper = record["estimate"], record["lower"], record["upper"]
    standardized = Cell(record["standardized"]) if np.isfinite(record["standardized"]) else None
    if is_fixed:
        return [Cell(value, weight="fixed"), standardized]
    ends = None if np.isnan(lower) else (lower, upper)
    return [Cell(value, ends, decimals=_decimals(upper - lower if ends else value)), standardized]


def _decimals(width: float) -> int:
    """Return two, or as many as an interval of this width needs, whatever the data's units."""
    if not 0 < abs(width) < np.inf:
        return 2
    return 0 if abs(width) >= 100 else max(2, int(np.ceil(-np.log10(abs(width) / 3))))


def _exhibit(title: str, headings: list[str], parts: dict[str, list[Row]], note: str) -> Exhibit:
    filled = {name: rows for name, rows in parts.items() if rows}
    return Exhibit(title, headings, list(filled.values()), note, subtitles=list(filled))


def _note(solution: Solution, paths: ParameterTable, probability: float, labels: Labels) -> str:
    has_groups = len(paths.groups) > 1
    sentences = [
        f"N = {group_sizes(solution.table)}.",
        observation_words(solution).note(),
        labels.stem and f"Each label begins “{labels.stem}”.",
        what_cells_are(solution, probability),
        "An estimate with no interval was fixed." if not solution.result.why_no_intervals else "",
        "Std. est. is the estimate, standardised within the group. What is marked equal is one "
        "parameter for all groups." * has_groups,
        paths.covariates and f"The model is conditional on {', '.join(paths.covariates)}.",
    ]
    return " ".join(each for each in sentences if each)
