"""How precisely ordinal items measure a factor at each of its values."""

import numpy as np

from loadstone.analytic.ordinal.draws import OrdinalDraws
from loadstone.core.arrays import Array


def item_information(draws: OrdinalDraws, factor: int, z: Array) -> Array:
    """Return each column's Fisher information about a factor at z, as (draw, point, column).

    It is the expected square of the slope in z of an answer's log-probability. The other factors
    count as noise. A continuous column's information is the same everywhere.
    """
    alone = draws.with_one_factor(factor)
    slopes = alone.slopes[:, None, :, 0]
    shifts = slopes * z[:, None]
    revealed = np.ones_like(shifts)
    for j in np.flatnonzero(draws.categories.is_ordinal):
        cuts = alone.cuts[:, j, draws.categories.has_threshold[j]]
        edges = np.pad(cuts, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        bounds = edges[:, None] - shifts[:, :, j, None]
        lower, upper = bounds[..., :-1], bounds[..., 1:]
        with np.errstate(invalid="ignore"):  # A category of no width gives NaN, and adds nothing.
            log_probability = draws.link.log_probability(lower, upper)
            at_lower, at_upper = draws.link.edges(lower, upper, log_probability)
            terms = np.exp(log_probability) * (at_lower - at_upper) ** 2
        revealed[:, :, j] = np.nansum(terms, axis=2)
    return np.asarray(slopes**2 * revealed)
