"""Gather what a fit's report shows."""

from contextlib import suppress
from functools import partial

from loadstone.api.validating import validate_fit
from loadstone.checks.examination import Examination
from loadstone.checks.fits import check_fit
from loadstone.core.arguments import as_probability
from loadstone.core.errors import InputError
from loadstone.core.progress import Stages, showing
from loadstone.inference import predictions
from loadstone.inference.assessment import adequacy, validity
from loadstone.inference.assessment.reliability import reliability
from loadstone.inference.selection.weighing import weigh_around
from loadstone.inference.solution import Solution
from loadstone.judges.verdict import Verdict
from loadstone.presentation.appraisal import (
    Appraisal,
    htmt_exhibit,
    modifications_exhibit,
    reliability_exhibit,
    residuals_exhibit,
)
from loadstone.presentation.misfit import predictive_p
from loadstone.presentation.report import Contents, render
from loadstone.presentation.selection import Selection, recommend

_ALPHA = 0.01


def report_page(
    solution: Solution,
    verdict: Verdict | None,
    selection: Selection | None,
    command: str | None,
    probability: float,
    show_rows: bool,
    progress: bool | None,
    appraisal: Appraisal | None = None,
) -> str:
    """Return the report, with a `verdict` and an `appraisal` made now unless they are given.

    `selection` is given if it chose the number of factors.
    """
    probability = as_probability(probability, "probability")
    score = partial(predictions.scores_with_warnings, solution)
    if verdict is None and solution.settings.method != "ml":
        verdict = validate_fit(solution, None, score, _ALPHA, None, progress)
    elif verdict is None and solution.table.has_likelihood:
        verdict = check_without_sampling(solution)
    with showing(progress) as stages:
        evidence = selection or _other_numbers_of_factors(solution, stages)
        stages.begin("Writing the report")
        contents = Contents(
            solution=solution,
            verdict=verdict,
            selection=evidence,
            chosen=selection is not None,
            appraisal=appraisal or appraise(solution, probability),
            residuals=adequacy.residuals(solution),
            scores=score(None) if solution.has_scores else None,
            command=command,
            probability=probability,
            show_rows=show_rows,
        )
        return render(contents)


def appraise(solution: Solution, probability: float) -> Appraisal:
    """Gather the indices, the reliabilities and whatever else this model and this table have."""
    indices = kmo = scales = modifications = ratios = residuals = None
    with suppress(InputError):  # Its ordinal columns are past a limit.
        indices = adequacy.fit_indices(solution)
        if solution.table.categories:
            residuals = residuals_exhibit(
                adequacy.residual_intervals(solution, probability), probability
            )
    if len(solution.factors) > 1:
        with suppress(InputError):  # Likewise.
            ratios = htmt_exhibit(validity.htmt(solution, geometric=False))
    if not solution.settings.specification.paths:  # It is for choosing the items of a scale.
        with suppress(InputError):  # The indices say why.
            kmo = adequacy.kmo(solution)
    if solution.factors:
        scales = reliability_exhibit(reliability(solution, probability), probability)
    with suppress(InputError):  # There is no structure, or it is past the limit.
        modifications = modifications_exhibit(solution.modification_indices())
    return Appraisal(
        indices=indices,
        predictive_p=predictive_p(solution),
        kmo=kmo,
        reliability=scales,
        modifications=modifications,
        htmt=ratios,
        residuals=residuals,
    )


def check_without_sampling(solution: Solution) -> Verdict:
    """Check the estimate and its likelihood, and leave out the parts that compile and sample."""
    score = partial(predictions.scores, solution.stacked, factors=solution.factors)
    return check_fit(Examination(solution, None, score, _ALPHA, solution.rng(), Stages()))


def _other_numbers_of_factors(solution: Solution, stages: Stages) -> Selection | None:
    """Weigh them, unless a structure fixes the number, or there is no likelihood to compare."""
    if solution.settings.specification.has_structure or not solution.structure.maxima:
        return None
    return recommend(weigh_around(solution, stages))
