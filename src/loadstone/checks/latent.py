"""The generative block at known parameters, and its draws of z."""

import numpy as np
import pymc as pm
import xarray as xr

from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.specification import Specification
from loadstone.models.generative import declare
from loadstone.models.inputs import Known
from loadstone.models.observations import observation_of
from loadstone.models.tensors import double_precision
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
