"""A maximum of the likelihood, and its rivals."""

from dataclasses import dataclass, replace

import numpy as np

from loadstone.analytic.parameters import Parameters
from loadstone.core.arguments import Labels
from loadstone.core.arrays import Array


@dataclass(frozen=True, eq=False)
class Estimate:
    """A maximum of the likelihood."""

    parameters: Parameters
    """Unrotated, so that ΛᵀΨ⁻¹Λ is diagonal, with factors sorted by size and of positive sums.
    Under a structure, its factors in its order, each with its first listed column positive."""
    log_likelihood: float
    """The total over rows, of the observed cells, in the data's units."""
    converged: bool
    """Whether the search ended at a stationary point."""
    at_floor: tuple[int, ...] = ()
    """The columns whose noise variance is at its floor (Heywood cases)."""
    rivals: tuple["Estimate", ...] = ()
    """The other local optima that the search met, best first."""
    history: tuple[float, ...] = ()
    """The log-likelihood after each step of plain EM, if that was the algorithm."""


def comparable_optima(best: Estimate) -> list[Estimate]:
    """Return the best optimum, and the rivals with at least a thousandth of its likelihood."""
    least = best.log_likelihood - np.log(1000)
    return [best, *(rival for rival in best.rivals if rival.log_likelihood > least)]


def columns_at_floor(parameters: Parameters, floors: Array) -> tuple[int, ...]:
    """Return the positions of the columns whose noise variance is as small as is allowed."""
    return tuple(np.flatnonzero(parameters.noise_variance <= floors * 1.001).tolist())


def labelled(estimate: Estimate, features: Labels) -> Estimate:
    """Return an estimate whose parameters, and whose rivals', know the columns' names."""
    return replace(
        estimate,
        parameters=replace(estimate.parameters, features=features),
        rivals=tuple(labelled(rival, features) for rival in estimate.rivals),
    )
