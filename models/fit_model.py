"""The models that `loadstone.fit` samples: for standardised data, in the gauge's coordinates."""

from collections.abc import Sequence

import numpy as np
import pymc as pm

from loadstone.core.arrays import Array
from loadstone.core.names import FACTOR, FEATURE, INTERCEPT, LOADINGS, OBS, Z, factor_labels
from loadstone.models import fit_model_guards, kernel
from loadstone.models.compiling.density import Point
from loadstone.models.families import Family
from loadstone.models.gauge import SHIFT, TRIANGLE, Gauge
from loadstone.models.generative import generate
from loadstone.models.inputs import Rows
from loadstone.models.priors import Priors, default_priors, has_bounds, is_random
from loadstone.models.sampling import unconstrained
from loadstone.models.stand_in_rows import StandIns
from loadstone.models.tensors import Dims, Tensor, Tensors, double_precision, interpret, shared
from loadstone.models.unknowns import (
    declare,
    declare_noise,
    declare_parameters,
    with_hyperparameters,
)

_LIKELIHOOD = "marginal_likelihood"


def prior_model(family: Family, features: Sequence[object], q: int, priors: Priors) -> pm.Model:
    """Declare the parameters alone, with default priors for columns of mean 0 and variance 1."""
    with double_precision(), _new_model(features, q) as model:
        declare_parameters(family, with_defaults(priors, family, len(features), q), Dims())
    return model


def gauged_model(
    family: Family, data: StandIns | Array, features: Sequence[object], priors: Priors, gauge: Gauge
) -> pm.Model:
    """Declare the marginal model of stand-in rows, or the explicit model of rows."""
    p, q = gauge.shape
    with double_precision(), _new_model(features, q) as model:
        priors = with_hyperparameters(with_defaults(priors, family, p, q), Dims())
        loadings = _declare_loadings(priors[LOADINGS], gauge)
        intercept = _declare_intercept(priors[INTERCEPT], gauge)
        parameters = Tensors(loadings, declare_noise(family, priors, intercept, Dims()), intercept)
        if isinstance(data, StandIns):
            pm.Potential(_LIKELIHOOD, kernel.log_likelihood(parameters, data))
            fit_model_guards.in_place_of_rows()
        else:
            model.add_coord(OBS, range(len(data)))
            generate(Rows(data, data), parameters, Dims())
    return model


def with_defaults(priors: Priors, family: Family, p: int, q: int) -> dict[str, Tensor]:
    """Return the priors of standardised columns: a user's own, and else the defaults."""
    return default_priors(family, np.zeros(p), np.ones(p), q, shared) | dict(priors)


def can_be_gauged(prior: Tensor) -> bool:
    """Tell whether a parameter with this prior can be given other coordinates."""
    return is_random(prior) and not has_bounds(prior)


def log_priors(model: pm.Model, points: Sequence[Point]) -> Array:
    """Return what the parameters' priors and Jacobians add to the sampler's log-density.

    The rest of that density is the likelihood, with the prior of z if z is sampled.
    """
    variables = [*model.free_RVs, *model.potentials]
    terms = [each for each in variables if each.name not in (_LIKELIHOOD, Z)]
    with double_precision():
        function = interpret(model.value_vars, model.logp(terms))
        return np.array([function(**point) for point in unconstrained(model, points)])


def _new_model(features: Sequence[object], q: int) -> pm.Model:
    # With no parent, it stands apart from any model that the caller has open.
    return pm.Model(coords={FEATURE: features, FACTOR: factor_labels(q)}, model=None)


def _declare_loadings(prior: Tensor, gauge: Gauge) -> Tensor:
    if not can_be_gauged(prior):
        return declare(LOADINGS, prior, (FEATURE, FACTOR))
    pm.modelcontext(None).add_coord("gauge_cell", range(gauge.n_unknowns))
    loadings, jacobian = gauge.loadings(fit_model_guards.coordinates(TRIANGLE, "gauge_cell"))
    loadings = pm.Deterministic(LOADINGS, loadings, dims=(FEATURE, FACTOR))
    pm.Potential("loadings_prior", pm.logp(prior, loadings, warn_rvs=False).sum())
    pm.Potential("gauge_jacobian", jacobian)
    return loadings


def _declare_intercept(prior: Tensor, gauge: Gauge) -> Tensor:
    if not can_be_gauged(prior):
        return declare(INTERCEPT, prior, (FEATURE,))
    intercept = gauge.intercept(fit_model_guards.coordinates(SHIFT, FEATURE))
    intercept = pm.Deterministic(INTERCEPT, intercept, dims=FEATURE)
    pm.Potential("intercept_prior", pm.logp(prior, intercept, warn_rvs=False).sum())
    return intercept
