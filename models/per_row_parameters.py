"""Rows that each have parameters of their own, so that one run samples z under many draws."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from loadstone.core.arrays import Array
from loadstone.core.names import FACTOR, OBS, Z
from loadstone.models.tensors import double_precision, shared

STANDARD_Z = "standard_z"


def rows_with_own_parameters(
    x: Array, loadings: Array, noise_variance: Array, intercept: Array, factor_correlation: Array
) -> pm.Model:
    """Declare equations 3.1 and 3.2, where every argument has the rows along its first axis."""
    n, _, q = loadings.shape
    seen = ~np.isnan(x)
    with (
        double_precision(),
        pm.Model(coords={OBS: range(n), FACTOR: range(q)}, model=None) as model,
    ):
        standard = pm.Normal(STANDARD_Z, 0, 1, dims=(OBS, FACTOR))
        root = shared(np.linalg.cholesky(factor_correlation), "root")
        z = pm.Deterministic(Z, pt.sum(root * standard[:, None, :], axis=2), dims=(OBS, FACTOR))
        common = pt.sum(shared(loadings.mT, "loadings") * z[:, :, None], axis=1)
        noise = shared(np.where(seen, x - intercept, 0), "deviations") - common
        pm.Potential("x", -pt.sum(noise**2 * shared(seen / noise_variance, "precision")) / 2)
    return model
