"""Check a table's unknowns: draws by Stein's identity, and an estimate by its neighbours."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from loadstone.analytic.patterns import Indices
from loadstone.analytic.structural.likelihood import Likelihood
from loadstone.analytic.structural.priors import DefaultPriors
from loadstone.checks.parameters import notes_on_priors
from loadstone.checks.structural.subject import Subject
from loadstone.core.arrays import Array, row_blocks
from loadstone.core.names import CHAIN, DRAW
from loadstone.core.structural import scaling
from loadstone.core.structural.table import ParameterTable
from loadstone.core.symmetry import Symmetry
from loadstone.judges.folding import Fold
from loadstone.judges.posterior import Points, Variable, judge_posterior
from loadstone.judges.stein import SUBJECT, impossible
from loadstone.judges.verdict import Verdict, conclude, flattened, judge_exactly

# In standard errors. The search counts as converged within half of the tolerance.
_STEP = 1e-3
_STATIONARY = 2e-3
_ROUNDING = 1e-12  # Of the log-likelihood.


def check_stationary(subject: Subject) -> Verdict:
    """Check that the likelihood is level at an estimate.

    The search followed the gradient, so this takes differences of the likelihood itself.
    """
    likelihood = subject.likelihood
    (point,) = subject.stacked.unknowns
    _, unit = scaling.units_of_unknowns(subject.fitted)
    errors = (np.diag(likelihood.as_if_complete.information(point)) + unit**-2) ** -0.5
    moves = _STEP * np.diag(errors)
    heights, _ = likelihood.heights_and_slopes(point + np.vstack([moves, -moves]))
    ahead, behind = np.split(heights, 2)
    tolerance = _STATIONARY + np.sqrt(_ROUNDING * np.abs(heights).max(initial=0))
    explained = []
    if len(point):
        check = judge_exactly("slope", (ahead - behind) / (2 * _STEP), tolerance)
        sentence = (
            f"The likelihood still rises along '{subject.fitted.unknown_names[check.member]}', "
            f"which lies {abs(check.error):.2g} standard errors too "
            f"{'low' if check.error > 0 else 'high'}, given the others."
        )
        explained.append((check._replace(unit="se"), sentence))
    notes = ["A level likelihood shows a local optimum only.", *_on_anchors(subject)]
    return conclude("the estimate, against the slope of the exact likelihood", explained, (), notes)


def check_draws(subject: Subject, alpha: float) -> Verdict:
    """Judge the location, spread, skew and dependence of each unknown, given the others."""
    solution = subject.solution
    assert solution.convergence is not None
    unknowns = subject.stacked.unknowns
    own = {kind: solution.priors.get(kind) for kind in solution.settings.priors}
    posterior = _Posterior(subject.likelihood, DefaultPriors(subject.fitted), own)
    found = posterior.by_kind(unknowns)
    judged = {kind: points for kind, points in found.items() if points is not None}
    notes = [*notes_on_priors(found, own), *_on_anchors(subject)]
    unchecked = tuple(kind for kind in found if kind not in judged)
    if not judged:
        doubts = ["No parameter has a known gradient."]
        return replace(conclude(SUBJECT, [], doubts, notes), unchecked=unchecked)
    for kind, points in judged.items():
        if not np.isfinite(points).all():
            return impossible(kind)

    shape = solution.draws.sizes[CHAIN], solution.draws.sizes[DRAW]
    by_chain = np.concatenate([*judged.values()], axis=2).reshape(2, *shape, -1)
    places = {kind: posterior.defaults.kinds[kind] for kind in judged}
    labels = np.array([f"'{name}'" for name in subject.fitted.unknown_names], dtype=object)
    order = np.concatenate([*places.values()])
    verdict = judge_posterior(
        lambda chain, draws: Points(*by_chain[:, chain, draws]),
        shape,
        [Variable(kind, len(at), labels[at].__getitem__) for kind, at in places.items()],
        _folds(subject.fitted, order) if scaling.allows_anchors(own) else [],
        solution.convergence.divergences,
        alpha,
    )
    notes = [*verdict.notes, *notes]
    return replace(flattened(verdict), subject=SUBJECT, notes=tuple(notes), unchecked=unchecked)


@dataclass(frozen=True)
class _Posterior:
    """The gradient of the log-posterior, in coordinates that have no bounds."""

    likelihood: Likelihood
    defaults: DefaultPriors
    own: Mapping[str, Any]
    """The priors that were replaced: each a PyMC distribution, or None if it is unknown."""

    def by_kind(self, unknowns: Array) -> dict[str, tuple[Array, Array] | None]:
        """Return the draws of each kind with their gradient; or None if that is unknown."""
        table = self.likelihood.table
        raw, gradient = np.empty((2, *unknowns.shape))
        for some in row_blocks(len(unknowns), len(table.groups) * len(table.variables) ** 2):
            _, slopes = self.likelihood.heights_and_slopes(unknowns[some])
            raw[some], gradient[some] = self.defaults.raw(unknowns[some], slopes)
        kinds = self.defaults.kinds.items()
        return {kind: self._with_prior(kind, raw[:, at], gradient[:, at]) for kind, at in kinds}

    def _with_prior(self, kind: str, raw: Array, gradient: Array) -> tuple[Array, Array] | None:
        if kind not in self.own:
            return self.defaults.unbounded(kind, raw, gradient)
        if self.own[kind] is None:
            return None
        # The default priors need no PyMC.
        from loadstone.models.priors.densities import add_prior_gradient
        from loadstone.models.priors.own import depended_on

        if kind in depended_on(self.own):
            return None
        return add_prior_gradient(self.own[kind], raw, gradient)


def _folds(table: ParameterTable, order: Indices) -> list[Fold]:
    """Return the unknowns that change sign with each factor whose sign the fit had to choose."""
    no_rows = np.empty((0, 1), dtype=np.intp)
    folds = []
    for scale in scaling.scales(table):
        entries = np.flatnonzero(scale.powers[table.firsts[order]] % 2)
        if scale.is_reversible and len(entries):
            symmetry = Symmetry(1, reversible=(0,))
            folds.append(Fold(symmetry, no_rows, no_rows, entries, np.ones((len(entries), 1))))
    return folds


def _on_anchors(subject: Subject) -> list[str]:
    anchors = dict.fromkeys(subject.written.cells[cell].name for cell, _ in subject.written.anchors)
    return [
        f"The parameters were judged as they were fitted, with '{name}' fixed." for name in anchors
    ]
