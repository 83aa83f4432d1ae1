"""Check a structural fit's own draws of z, each against equation 3.7 at its own parameters."""

import numpy as np

from loadstone.checks.structural.subject import Subject
from loadstone.core import names
from loadstone.core.names import CHAIN, DRAW, FACTOR, OBS
from loadstone.core.wording import counted
from loadstone.judges.moments import Moments, judge_moments
from loadstone.judges.series import doubts_of
from loadstone.judges.verdict import Verdict, conclude
from loadstone.tables.frames import choose_rows

_MOST_ROWS = 200
_MOST_NUMBERS = 5_000_000


def check_joint(subject: Subject, alpha: float) -> Verdict:
    """Judge the first two moments of z, in some of the rows."""
    solution = subject.solution
    assert solution.convergence is not None
    stacked = subject.stacked
    frame = solution.table.rows("Checking z")
    affordable = _MOST_NUMBERS // (len(stacked) * len(solution.factors) ** 2)
    chosen = choose_rows(frame, int(np.clip(affordable, 1, _MOST_ROWS)))
    z = solution.draws[names.Z].transpose(CHAIN, DRAW, OBS, FACTOR).to_numpy()[:, :, chosen]
    groups = solution.table.groups_of(None)
    of_chosen = stacked.for_rows(None if groups is None else groups[chosen])
    means, covariances = of_chosen.posteriors(frame.to_numpy()[chosen])
    mean = means.reshape(z.shape)
    claimed = Moments(mean, mean, covariances.reshape(*z.shape, -1))
    labels = [f"{i + 1} (counting from 1)" for i in chosen]  # A report may not show their names.
    explained = judge_moments(
        z, claimed, "the exact z given x (3.7)", labels, solution.factors, alpha
    )
    doubts = doubts_of(np.mean(z - mean, axis=2), solution.convergence.divergences)
    note = f"{counted(len(chosen), 'row')}, each draw at its own parameters; alpha is {alpha:.2g}."
    return conclude(
        "the fit's own draws of z, against the exact z given x (3.7)", explained, doubts, [note]
    )
