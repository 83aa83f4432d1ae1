"""The models that `loadstone.fit` samples: for standardised data, in the gauge's coordinates."""

from collections.abc import Sequence

import numpy as np
import pymc as pm

from loadstone.core.arrays import Array
from loadstone.core.names import FACTOR, FEATURE, OBS, Z, factor_labels
from loadstone.models import kernel, marginal
from loadstone.models.density import Point
from loadstone.models.families import Family
from loadstone.models.gauge import Gauge
from loadstone.models.generative import generate
from loadstone.models.priors import Priors, declare_parameters, default_priors
from loadstone.models.sampling import unconstrained
from loadstone.models.standins import StandIns
from loadstone.models.tensors import Tensors, double_precision, interpret, shared

_LIKELIHOOD = "marginal_likelihood"


def prior_model(
    family: Family, features: Sequence[object], q: int, priors: Priors, gauge: Gauge | None = None
) -> tuple[pm.Model, Tensors]:
    """Declare the parameters alone, with default priors for columns of mean 0 and variance 1."""
    coords = {FEATURE: features, FACTOR: factor_labels(q)}
    p = len(features)
    with double_precision(), pm.Model(coords=coords, model=None) as model:
        defaults = default_priors(family, np.zeros(p), np.ones(p), q, shared)
        return model, declare_parameters(family, {**defaults, **priors}, gauge)


def gauged_model(
    family: Family,
    data: StandIns | Array,
    features: Sequence[object],
    priors: Priors,
    gauge: Gauge,
    use_kernel: bool = True,
) -> pm.Model:
    """Declare the marginal model of stand-in rows, or the explicit model of rows."""
    model, parameters = prior_model(family, features, gauge.shape[1], priors, gauge)
    with double_precision(), model:
        if isinstance(data, StandIns):
            stand_ins = StandIns(*map(shared, data, StandIns._fields))
            likelihood = kernel.log_likelihood if use_kernel else marginal.log_likelihood
            pm.Potential(_LIKELIHOOD, likelihood(parameters, stand_ins))
        else:
            model.add_coord(OBS, range(len(data)))
            generate(data, parameters)
    return model


def log_priors(model: pm.Model, points: Sequence[Point]) -> Array:
    """Return what the parameters' priors and Jacobians add to the sampler's log-density.

    The rest of that density is the likelihood, with the prior of z if z is sampled.
    """
    variables = [*model.free_RVs, *model.potentials]
    terms = [each for each in variables if each.name not in (_LIKELIHOOD, Z)]
    with double_precision():
        function = interpret(model.value_vars, model.logp(terms))
        return np.array([function(**point) for point in unconstrained(model, points)])
