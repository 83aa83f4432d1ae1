"""Whether a fit converged, and if not, what to try."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from loadstone.analytic.estimation.structures import Exploratory, Remedies
from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.wording import beside, counted
from loadstone.judges.convergence import mixing

MOST_R_HAT = 1.01
LEAST_ESS = 400

OF_A_FIT = (
    names.PARAMETERS,
    names.LOADINGS,
    names.NOISE_VARIANCE,
    names.INTERCEPT,
    names.FACTOR_CORRELATION,
    names.THRESHOLDS,
)


class Convergence(NamedTuple):
    """The worst diagnostics over all aligned parameters."""

    r_hat: float
    ess_bulk: float
    divergences: int
    n_draws: int

    @property
    def sound(self) -> bool:
        """Whether all three meet their thresholds."""
        return self.r_hat <= MOST_R_HAT and self.ess_bulk >= LEAST_ESS and self.divergences == 0

    @property
    def curable(self) -> bool:
        """Whether better steps could make it sound, as they cannot if the draws are too few."""
        return self.n_draws >= 2 * LEAST_ESS

    def __str__(self) -> str:
        return (
            f"largest R-hat {beside(self.r_hat, MOST_R_HAT, 3)}, "
            f"smallest bulk ESS {beside(self.ess_bulk, LEAST_ESS, 0)}, "
            f"{counted(self.divergences, 'divergence')}"
        )


def convergence(
    posterior: xr.Dataset, sample_stats: xr.Dataset, watched: Sequence[str] = OF_A_FIT
) -> Convergence:
    """Diagnose aligned draws."""
    parts = [mixing(_moving(posterior[name].to_numpy())) for name in watched if name in posterior]
    r_hat = np.concatenate([part.r_hat for part in parts], axis=None)
    ess = np.concatenate([part.ess_bulk for part in parts], axis=None)
    diverging = sample_stats["diverging"]
    if r_hat.size == 0:  # Nothing moved at all.
        r_hat = ess = np.full(1, np.nan)
    return Convergence(float(r_hat.max()), float(ess.min()), int(diverging.sum()), diverging.size)


def failure(
    state: Convergence,
    n_optima: int,
    chains: int,
    overfactored: bool,
    remedies: Remedies = Exploratory.remedies,
) -> str | None:
    """Say why the sampling did not converge and what to try, or None if it did."""
    # The optima that surplus factors make are shallow, and chains pass freely among them.
    too_few_chains = chains < n_optima and not overfactored
    more_chains = (
        f"{counted(chains, 'chain')} cannot start in all of {n_optima} possible modes. "
        "Use more chains."
    )
    if state.sound:
        doubt = f"The sampling cannot be said to have converged: {more_chains}"
        return doubt if too_few_chains else None
    if too_few_chains:
        advice = more_chains
    elif not state.curable:
        advice = "Take more draws."
    elif overfactored:
        advice = "Try fewer factors, or more draws."
    elif n_optima > 1 and state.r_hat > 1.05:
        advice = (
            "The chains sit in different modes, so the summaries mix different answers. "
            f"{remedies.split_chains}."
        )
    elif state.divergences:
        advice = f"Try target_accept=0.99, or {remedies.easier}."
    else:
        advice = f"Try more draws, or {remedies.easier}."
    return (
        f"The sampling did not converge: {state}, where R-hat ≤ {MOST_R_HAT}, ESS ≥ {LEAST_ESS} "
        f"and no divergences are needed. {advice}"
    )


def wandering(name: str) -> str:
    """Say that a block's draws could not be brought to one orientation, and what to try."""
    return (
        f"The draws of '{name}' still wander over rotations of the factors, so their means are "
        "shrunk toward zero, with those of whatever turns with them. Declare each such variable "
        'as one array with the dimension "factor"; or ask for a rotation by name.'
    )


def _moving(draws: Array) -> Array:
    """Leave out the entries that have no diagnosis: those that never move, or are not numbers."""
    entries = draws.reshape(*draws.shape[:2], -1).astype(float, copy=False)
    entries = entries[..., np.isfinite(entries).all(axis=(0, 1))]
    return np.asarray(entries[..., np.ptp(entries, axis=(0, 1)) != 0])
