"""The tables of a factor model: its standardised loadings, and its factors' correlations."""

import numpy as np

from loadstone.core import names
from loadstone.inference.solution import Solution
from loadstone.presentation.estimates import Labels, Weight, estimates, grouped, held_at_zero
from loadstone.presentation.kinds.observations import observation_words
from loadstone.presentation.kinds.structures import Style
from loadstone.presentation.manuscript.exhibits import Cell, Exhibit, Row, cells_of, what_cells_are


def loading_exhibits(
    solution: Solution, probability: float | None, cutoff: float, labels: Labels, style: Style
) -> list[Exhibit]:
    """Return the loadings, and then Φ if the factors correlate."""
    found = [_loadings(solution, probability, cutoff, labels, style)]
    if names.FACTOR_CORRELATION in solution.draws:
        found.append(_correlations(solution, probability))
    return found


def _loadings(
    solution: Solution, probability: float | None, cutoff: float, labels: Labels, style: Style
) -> Exhibit:
    cells = _loading_cells(solution, probability, cutoff, style.small)
    communalities = cells_of(estimates(solution, names.COMMUNALITY, probability))
    explained = cells_of(estimates(solution, names.VARIANCE_EXPLAINED, probability))
    q = len(explained)

    positions = {name: i for i, name in enumerate(solution.table.columns)}
    groups: dict[str, list[Row]] = {}
    for name, factor in grouped(solution).items():
        i = positions[name]
        own = cells[i * q : (i + 1) * q]
        row = Row(str(name), [*own, communalities[i]], labels.by_name.get(name, ""))
        groups.setdefault(factor, []).append(row)
    total = Row("Variance explained", [*explained, None])
    kind = "pattern loadings" if names.FACTOR_CORRELATION in solution.draws else "loadings"
    sentences = [
        f"N = {solution.table.statistics.n_rows:,}.",
        observation_words(solution).note(),
        labels.stem and f"Each label begins “{labels.stem}”.",
        what_cells_are(solution, probability),
        style.note,
    ]
    return Exhibit(
        title=f"Standardised {kind}",
        headings=[*solution.factors, "Communality"],
        groups=[*groups.values(), [total]],
        note=" ".join(filter(None, sentences)),
        cutoff=cutoff,
        n_factors=q,
    )


def _loading_cells(
    solution: Solution, probability: float | None, cutoff: float, small: Weight
) -> list[Cell]:
    """Return the standardised loadings, each weighed against the cutoff."""

    def weighed(cell: Cell, held: bool) -> Cell:
        if held:
            return Cell(0, weight="fixed")
        # As printed, so that no 0.30 is muted beside another that stands out.
        return cell._replace(weight="strong" if round(abs(cell.value), 2) >= cutoff else small)

    cells = cells_of(estimates(solution, names.STANDARDIZED_LOADINGS, probability))
    return list(map(weighed, cells, np.ravel(held_at_zero(solution))))


def _correlations(solution: Solution, probability: float | None) -> Exhibit:
    factors = list(map(str, solution.draws.indexes[names.FACTOR]))
    cells = cells_of(estimates(solution, names.FACTOR_CORRELATION, probability))
    q = len(factors)
    pairs = zip(*np.triu_indices(q, 1), cells, strict=True)
    below = {(k, j): cell for j, k, cell in pairs} | {(j, j): Cell(1) for j in range(q)}
    rows = [Row(name, [below.get((j, k)) for k in range(q)]) for j, name in enumerate(factors)]
    note = what_cells_are(solution, probability)
    return Exhibit("Factor correlations", factors, [rows], note, n_factors=q)
