"""The generative block at known parameters, and its draws of z."""

from collections.abc import Callable

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.specification import Specification
from loadstone.models.generative import declare
from loadstone.models.inputs import Known
from loadstone.models.observations import observation_of
from loadstone.models.tensors import Tensor, double_precision, shared
from loadstone.sampling.chains import Effort, Report
from loadstone.sampling.nuts import sample

_USUAL_EFFORT = Effort()


def declare_at(parameters: Known, x: Array, marginalize: bool = False) -> pm.Model:
    """Declare the model at fixed parameters, where PPCA is a case of factor analysis."""
    specification = Specification("fa", parameters.loadings.shape[-1])
    observation = observation_of(specification, marginalize)
    with double_precision():
        return declare(specification, observation, x, parameters, apart=True)


def sample_z(
    parameters: Known,
    x: Array,
    rng: np.random.Generator,
    report: Report | None = None,
    effort: Effort = _USUAL_EFFORT,
) -> xr.DataTree:
    """Sample z given x by NUTS, as it is declared and from starts that owe nothing to 3.7."""
    start = {names.Z: np.zeros((len(x), parameters.loadings.shape[-1]))}
    return sample(declare_at(parameters, x), [start], effort, rng, report=report)


def sample_own_z(
    draws: ParameterDraws, x: Array, rng: np.random.Generator, report: Report | None, effort: Effort
) -> xr.DataTree:
    """Sample the uncorrelated factors of each row by NUTS, under that row's own parameters.

    The density is that of 3.1 and 3.2, in sds of the noise. It leaves out each cell's constant,
    whose logarithm would take most of the time. A missing cell has no weight.
    """
    is_seen = ~np.isnan(x)
    weights = is_seen / np.sqrt(draws.noise_variance)
    deviations = np.where(is_seen, x - draws.intercept, 0) * weights
    loadings = draws.uncorrelated_loadings.mT * weights[:, None]

    def log_density(z: Tensor) -> Tensor:
        noise = shared(deviations, "x") - pt.sum(shared(loadings, "loadings") * z[..., None], 1)
        return pt.as_tensor(-(pt.sum(z**2) + pt.sum(noise**2)) / 2)

    return sample_density(log_density, np.zeros(loadings.shape[:2]), effort, rng, report)


def sample_density(
    log_density: Callable[[Tensor], Tensor],
    start: Array,
    effort: Effort,
    rng: np.random.Generator,
    report: Report | None,
) -> xr.DataTree:
    """Sample z by NUTS, given its whole log-density."""
    coords = {names.OBS: range(len(start)), names.FACTOR: range(start.shape[1])}
    with double_precision(), pm.Model(coords=coords, model=None) as model:
        pm.Potential(names.X, log_density(pm.Flat(names.Z, dims=list(coords))))
    return sample(model, [{names.Z: start}], effort, rng, report=report)
