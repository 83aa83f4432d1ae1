"""Every check of a structural fit, joined in one verdict."""

from loadstone.analytic.structural.priors import DefaultPriors
from loadstone.checks.examination import Examination
from loadstone.checks.gaussian.fit import joined, what_is_missing
from loadstone.checks.structural.density import check_density
from loadstone.checks.structural.joint import check_joint
from loadstone.checks.structural.parameters import check_draws, check_stationary
from loadstone.checks.structural.subject import Subject
from loadstone.core import names
from loadstone.core.threads import single_threaded
from loadstone.judges.stein import impossible
from loadstone.judges.verdict import Verdict

_TESTS_OF_ROWS = 2  # 3.6 and 3.7. The scores are compared exactly.


def check_fit(asked: Examination) -> Verdict:
    """Check the fit's own numbers and, given rows with their groups, its scores and PyMC models."""
    solution, rows, score, alpha, rng, stages = asked
    notes = what_is_missing(solution, rows)
    subject = Subject(solution)
    stacked = subject.stacked
    is_sampled = solution.settings.sampled
    if is_sampled and not DefaultPriors(stacked.table).allows(stacked.unknowns):
        return joined({"parameters": impossible(names.PARAMETERS)}, alpha, [])
    has_z = names.Z in solution.draws
    share = alpha / max(is_sampled + has_z + (0 if rows is None else _TESTS_OF_ROWS), 1)

    parts = {}
    stages.begin("Checking the parameters")
    with single_threaded():
        if solution.table.has_likelihood:
            parts["parameters"] = (
                check_draws(subject, share) if is_sampled else check_stationary(subject)
            )
            parts["density"] = check_density(subject)
        if has_z:
            parts["3.7, joint"] = check_joint(subject, share)
    if rows is not None:
        # Only these need PyMC.
        from loadstone.checks.structural.rows import check_rows

        of_rows, more_notes = check_rows(subject, rows, score, share, rng, stages)
        parts |= of_rows
        notes += more_notes
    return joined(parts, alpha, notes)
