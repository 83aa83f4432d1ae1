"""Where chains start when a model's priors or outcomes may favour an orientation."""

from dataclasses import replace

import numpy as np

from loadstone.analytic import Parameters, rotate
from loadstone.analytic.parameters import implied_variance
from loadstone.analytic.rotation import procrustes
from loadstone.core.arrays import Array
from loadstone.models.starts import start_at
from loadstone.models.symmetry_probe import Probe, scattered
from loadstone.models.tensors import Point


def favoured_start(probe: Probe, point: Point, mode: Parameters, n_rows: int) -> Point:
    """Move a point to an optimum of one block's likelihood, in the orientation of most density."""
    modes = [replace(mode, loadings=mode.loadings @ turn) for turn in _turns(probe, point, mode)]
    starts = [probe.uphill(start_at(probe.block, point, each, n_rows)) for each in modes]
    return max(starts, key=probe.logp)


def _turns(probe: Probe, point: Point, mode: Parameters) -> list[Array]:
    """Return the rotation to any fixed zeros; or else those to varimax and the prior's centre."""
    if probe.block.specification.structure:  # Its optima are turned already.
        return [np.eye(mode.n_factors)]
    name = probe.block.parameters.loadings.name
    sd = np.sqrt(implied_variance(mode))[:, None]
    standardized = mode.loadings / sd
    held_at_zero = probe.values(scattered(point, 0.3, np.random.default_rng(0)))[name] == 0
    if held_at_zero.any():
        return [rotate(standardized, "target", target=np.where(held_at_zero, 0, np.nan)).matrix]
    turns = [rotate(standardized).matrix]
    if (center := probe.values(point)[name]).any():
        turns.append(procrustes(standardized, center / sd))
    return turns
