"""The models that `loadstone.fit` samples: for standardised data, in the gauge's coordinates."""

from collections.abc import Sequence

import numpy as np
import pymc as pm

from loadstone.checks import Array
from loadstone.models import kernel, marginal
from loadstone.models.gauge import Gauge
from loadstone.models.generative import generate
from loadstone.models.priors import Priors, declare_parameters, default_priors
from loadstone.models.summary import Summary
from loadstone.models.tensors import Tensors, shared
from loadstone.names import FACTOR, FEATURE, OBS, factor_labels


def prior_model(
    kind: str, features: Sequence[object], q: int, priors: Priors, gauge: Gauge | None = None
) -> tuple[pm.Model, Tensors]:
    """Declare the parameters alone, with default priors for columns of mean 0 and variance 1."""
    defaults = default_priors(kind, np.zeros(len(features)), np.ones(len(features)), q, shared)
    with pm.Model(coords={FEATURE: features, FACTOR: factor_labels(q)}, model=None) as model:
        return model, declare_parameters(kind, {**defaults, **priors}, gauge)


def gauged_model(
    kind: str,
    data: Summary | Array,
    features: Sequence[object],
    priors: Priors,
    gauge: Gauge,
    use_kernel: bool = True,
) -> pm.Model:
    """Declare the marginal model of a summary, or the explicit model of rows."""
    model, parameters = prior_model(kind, features, gauge.shape[1], priors, gauge)
    with model:
        if isinstance(data, Summary):
            summary = Summary(*map(shared, data, Summary._fields))
            likelihood = kernel.log_likelihood if use_kernel else marginal.log_likelihood
            pm.Potential("marginal_likelihood", likelihood(parameters, summary))
        else:
            model.add_coord(OBS, range(len(data)))
            generate(data, parameters)
    return model
