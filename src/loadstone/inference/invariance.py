"""The steps of measurement invariance, and the constraints that hurt most at each."""

from collections.abc import Sequence
from typing import NamedTuple

from scipy import special

from loadstone.analytic.structural.modifications import ScoreTests
from loadstone.core.structural import defaults
from loadstone.core.structural.syntax import COVARIANCE, LOADING, MEAN, Term
from loadstone.core.structural.table import FIXED, Cell, ParameterTable
from loadstone.core.threads import single_threaded
from loadstone.inference.solution import Solution
from loadstone.inference.structures.likelihood import LikelihoodPaths

_MOST_NAMED = 3
_ALPHA = 0.05


class Step(NamedTuple):
    """What a step holds equal. Its last kind of parameter is the one that it adds."""

    equal: tuple[str, ...]
    ops: tuple[str, ...]

    def exceptions(self, free: Sequence[str]) -> list[str]:
        """Return those of the parameters named in `free` that this step would hold equal."""
        terms = [term for each in free for term in defaults.terms_freed(each)]
        return [
            f"`{lhs}` ~ 1" if op == MEAN else f"`{lhs}` {op} `{rhs}`"
            for lhs, op, rhs, *_ in terms
            if op in self.ops
        ]


STEPS = {
    "configural": Step((), ()),
    "metric": Step(("loadings",), (LOADING,)),
    "scalar": Step(("loadings", "intercepts"), (LOADING, MEAN)),
    "strict": Step(("loadings", "intercepts", "residuals"), (LOADING, MEAN, COVARIANCE)),
}


def worst_constraints(solution: Solution, step: Step) -> dict[str, float]:
    """Name the step's new constraints whose release would help most, each with its chi-square.

    Each is a score test, and is named only if it is significant after Bonferroni's correction.
    """
    structure = solution.structure
    assert isinstance(structure, LikelihoodPaths)
    if not step.ops or not structure.converged:
        return {}
    tests = ScoreTests(*structure.as_written())
    constraints = _held_equal(structure.paths, step.ops[-1])
    with single_threaded():
        found = {cells[0].name: tests.together(cells[1:]) for cells in constraints}
    clear = {
        name: statistic
        for name, (statistic, df) in found.items()
        if df and special.chdtrc(df, statistic) < _ALPHA / len(found)
    }
    return dict(sorted(clear.items(), key=lambda item: -item[1])[:_MOST_NAMED])


def _held_equal(table: ParameterTable, op: str) -> list[Sequence[Cell]]:
    """Return the cells, one for each group, of each parameter that `free` could release."""
    said = {
        term.key for term in defaults.written_in(table.request.structure).terms if term.modifiers
    }
    size = len(table.cells) // len(table.groups)
    parameters = [table.cells[i::size] for i in range(size)]
    return [
        cells
        for cells in parameters
        if (first := cells[0]).op == op
        and len({cell.unknown for cell in cells}) == 1
        and (first.unknown != FIXED or op == LOADING)  # A first loading is equal too.
        and Term(*first[:3]).key not in said
    ]
