"""The overview that a fit prints as."""

from dataclasses import replace

from loadstone.core.settings import METHODS
from loadstone.core.wording import counted, listing
from loadstone.inference.solution import Solution
from loadstone.presentation.appraisal import (
    Appraisal,
    indices_as_text,
    indices_in_brief,
    kmo_sentence,
)
from loadstone.presentation.estimates import PROBABILITY
from loadstone.presentation.kinds.results import result_words
from loadstone.presentation.manuscript.as_text import as_text
from loadstone.presentation.manuscript.exhibits import Exhibit
from loadstone.presentation.manuscript.results import exhibits
from loadstone.presentation.misfit import HEADLINE, quick_evidence
from loadstone.presentation.text import paragraph
from loadstone.tables.table import Table

_PRINTED_ROWS = 200


def title(solution: Solution) -> str:
    """Name the model, the method and the size of the table."""
    specification = solution.settings.specification
    name = specification.title
    sizes = [counted(solution.table.length, "row"), counted(len(solution.table.columns), "column")]
    if specification.n_factors:
        sizes.append(counted(specification.n_factors, "factor"))
    if grouping := solution.table.grouping:
        sizes.append(counted(len(grouping.labels), "group"))
    return f"{name[0].upper()}{name[1:]} by {METHODS[solution.settings.method]}: {', '.join(sizes)}"


def overview(solution: Solution) -> str:
    """Return any clear misfit, the fit's tables, its unused columns, convergence and warnings."""
    quick = Appraisal(*quick_evidence(solution))
    tables = _tables(
        solution, PROBABILITY if result_words(solution).has_quick_intervals() else None
    )
    unused = "\n".join(map(paragraph, left_out(solution.table)))
    blocks = [_head(solution, quick), *tables, _fit(solution, quick), unused]
    return "\n\n".join(filter(None, [*blocks, _status(solution)]))


def with_appraisal(solution: Solution, probability: float, appraisal: Appraisal) -> str:
    """Return the overview for a command, which has named the unused columns before fitting."""
    blocks = [
        _head(solution, appraisal),
        *_tables(solution, probability),
        as_text(appraisal.reliability) if appraisal.reliability else None,
        None if appraisal.indices is None else indices_as_text(appraisal.indices),
        None if appraisal.kmo is None else paragraph(kmo_sentence(appraisal.kmo)),
        as_text(appraisal.modifications) if appraisal.modifications else None,
        _status(solution),
    ]
    return "\n\n".join(filter(None, blocks))


def left_out(table: Table) -> list[str]:
    """Return a sentence for each reason that kept columns out of the model."""
    groups = table.left_out_by_reason().items()
    return [f"Left out, as it {why}: {listing(group)}." for why, group in groups]


def poor_fit(appraisal: Appraisal) -> str | None:
    """Say that the model fits poorly, and why, if that is clear."""
    signs, is_clear = appraisal.misfit
    return " ".join([HEADLINE, *signs]) if is_clear else None


def _head(solution: Solution, appraisal: Appraisal) -> str:
    first = poor_fit(appraisal)
    return f"{title(solution)}\n\n{paragraph(first)}" if first else title(solution)


def _fit(solution: Solution, quick: Appraisal) -> str | None:
    """Give the test of a structure, and say if silence on misfit means nothing."""
    if quick.indices is not None and solution.settings.specification.has_structure:
        return indices_in_brief(quick.indices)
    if quick.predictive_p is None and (quick.indices is None or "srmr" not in quick.indices):
        return "Misfit was not looked for, since that takes a while here. See Fit.predictive_check."
    return None


def _tables(solution: Solution, probability: float | None) -> list[str]:
    return [as_text(_abridged(each)) for each in exhibits(solution, probability)]


def _status(solution: Solution) -> str:
    figures = result_words(solution).diagnostics()
    lines = [f"{'NOT CONVERGED' if solution.failure else 'Converged'}: {figures}."]
    lines += [paragraph(f"Warning: {each}") for each in solution.warnings]
    return "\n".join(lines)


def _abridged(exhibit: Exhibit) -> Exhibit:
    """Keep the head of each group, if the whole table would flood a terminal."""
    if len(exhibit.rows) <= _PRINTED_ROWS:
        return exhibit
    each = max(_PRINTED_ROWS // 4 // len(exhibit.groups), 1)
    groups = [rows[:each] for rows in exhibit.groups]
    hidden = len(exhibit.rows) - sum(map(len, groups))
    shown = "each part's first rows" if exhibit.subtitles else "each factor's strongest columns"
    note = (
        f"Only {shown} are shown. Fit.table and the command's files have the other {hidden:,}. "
        f"{exhibit.note}"
    )
    return replace(exhibit, groups=groups, note=note)
