"""The public PyMC models at known parameters, and their draws of z."""

import numpy as np
import pymc as pm
import xarray as xr

from loadstone import models
from loadstone.analytic import Parameters
from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.progress import Stages
from loadstone.models.tensors import double_precision
from loadstone.sampling.chains import Effort
from loadstone.sampling.nuts import sample


def declare_at(parameters: Parameters, x: Array, marginalize: bool = False) -> pm.Model:
    """Declare the model at fixed parameters, where PPCA is a case of factor analysis."""
    # With no parent, it stands apart from any model that the caller has open.
    with double_precision(), pm.Model(model=None):
        return models.factor_analysis(x, parameters=parameters, marginalize=marginalize)


def sample_z(
    parameters: Parameters, x: Array, rng: np.random.Generator, stages: Stages | None = None
) -> xr.DataTree:
    """Sample z given x by NUTS, from starts that owe nothing to equation 3.7."""
    start = {names.Z: np.zeros((len(x), parameters.n_factors))}
    report = stages.sampler("Sampling z given x") if stages else None
    return sample(declare_at(parameters, x), [start], Effort(), rng, report=report)
