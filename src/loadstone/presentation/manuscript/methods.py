"""The methods paragraph of a manuscript: what was fitted to what, and how."""

from collections.abc import Mapping

from loadstone.core.settings import Settings
from loadstone.core.wording import counted
from loadstone.inference.solution import Solution
from loadstone.presentation.estimates import group_sizes
from loadstone.presentation.kinds.results import program, result_words
from loadstone.presentation.kinds.structures import structure_words
from loadstone.presentation.repeating import relabelling


def methods(solution: Solution, probability: float) -> str:
    """Return the paragraph."""
    settings = solution.settings
    structure = structure_words(solution)
    result = result_words(solution)
    sentences = [
        structure.model(_data(solution)),
        solution.table.ungrouped,
        structure.factors(),
        _missing_cells(solution),
        structure.scaling(),
        *result.estimation(probability),
        "The fit did not converge." if solution.failure else None,
        structure.orientation(result.alignment),
        _relabelling(settings),
        _software(settings.versions, result.libraries()),
    ]
    return " ".join(filter(None, sentences))


def _data(solution: Solution) -> str:
    table = solution.table
    data = (
        f"{counted(len(table.columns), 'variable')} in {counted(table.statistics.n_rows, 'case')}"
    )
    if table.grouping:
        return f"{data}, in groups by {table.grouping.name}: {group_sizes(table)}"
    return data if table.has_means else f"the covariance or correlation matrix of {data}"


def _missing_cells(solution: Solution) -> str | None:
    statistics = solution.table.statistics
    cells = statistics.n_rows * len(statistics.counts)
    missing = cells - int(statistics.counts.sum())
    if not missing:
        return None
    return (
        f"Of {cells:,} values, {missing:,} ({100 * missing / cells:.2g}%) "
        f"{'was' if missing == 1 else 'were'} missing. "
        f"We used {result_words(solution).missing_cells}."
    )


def _relabelling(settings: Settings) -> str | None:
    changes = relabelling(settings)
    clauses = [f"reversed the sign of {', '.join(changes.flip)}"] if changes.flip else []
    if changes.order:
        clauses.append(f"put the factors in the order {', '.join(changes.order)}")
    if changes.names:
        clauses.append("named " + ", ".join(f"{a} “{b}”" for a, b in changes.names.items()))
    return f"After fitting, we {'; '.join(clauses)}." if clauses else None


def _software(versions: Mapping[str, str], libraries: list[str]) -> str:
    used = ["python", "numpy", "scipy", *libraries]
    others = ", ".join(f"{program(name)} {versions[name]}" for name in used if name in versions)
    return f"The software was loadstone {versions['loadstone']}, with {others}."
