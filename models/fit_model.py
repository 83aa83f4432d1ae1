"""The models that `loadstone.fit` samples: for standardised data, in the gauge's coordinates."""

from collections.abc import Sequence

import numpy as np
import pymc as pm

from loadstone.core.arrays import Array
from loadstone.core.names import FACTOR, FEATURE, INTERCEPT, LOADINGS, OBS, Z
from loadstone.core.specification import Specification
from loadstone.models import fit_model_guards
from loadstone.models.evaluation import unconstrained
from loadstone.models.families import family_of
from loadstone.models.gauge import SHIFT, TRIANGLE, Gauge
from loadstone.models.generative import generate
from loadstone.models.inputs import Rows
from loadstone.models.kernels import gaussian as kernel
from loadstone.models.priors import Priors, has_bounds, with_defaults
from loadstone.models.probit_unknowns import declare_probit_parameters
from loadstone.models.stand_in_rows import StandIns
from loadstone.models.structures import structure_of
from loadstone.models.tensors import (
    Dims,
    Point,
    Tensor,
    Tensors,
    double_precision,
    interpret,
    is_random,
    shared,
)
from loadstone.models.thresholds import declare_thresholds
from loadstone.models.unknowns import (
    declare,
    declare_noise,
    declare_parameters,
    with_hyperparameters,
)

_LIKELIHOOD = "marginal_likelihood"


def prior_model(
    specification: Specification, features: Sequence[object], priors: Priors
) -> pm.Model:
    """Declare the parameters alone, with default priors for columns of mean 0 and variance 1."""
    with double_precision(), new_model(specification, features) as model:
        priors = standard_priors(priors, specification, len(features))
        root = structure_of(specification).declare_factors(Dims(), shared)
        if categories := specification.categories:
            units = np.zeros(len(features)), np.ones(len(features))
            loadings, *_ = declare_probit_parameters(categories, priors[LOADINGS], *units, Dims())
            declare_thresholds(loadings if root is None else loadings @ root, categories, Dims())
        else:
            declare_parameters(family_of(specification), priors, Dims())
    return model


def gauged_model(
    specification: Specification,
    data: StandIns | Array,
    features: Sequence[object],
    priors: Priors,
    gauge: Gauge,
) -> pm.Model:
    """Declare the marginal model of stand-in rows, or the explicit model of rows.

    Either is of uncorrelated factors, whose loadings are Λ·chol(Φ).
    """
    with double_precision(), new_model(specification, features) as model:
        priors = with_hyperparameters(standard_priors(priors, specification, len(features)), Dims())
        loadings = declare_loadings(priors[LOADINGS], gauge)
        root = structure_of(specification).declare_factors(Dims(), shared)
        intercept = _declare_intercept(priors[INTERCEPT], gauge)
        noise = declare_noise(family_of(specification), priors, intercept, Dims())
        parameters = Tensors(loadings if root is None else loadings @ root, noise, intercept)
        if isinstance(data, StandIns):
            pm.Potential(_LIKELIHOOD, kernel.log_likelihood(parameters, data))
            fit_model_guards.in_place_of_rows()
        else:
            model.add_coord(OBS, range(len(data)))
            generate(Rows(data, data), parameters, Dims())
    return model


def standard_priors(priors: Priors, specification: Specification, p: int) -> dict[str, Tensor]:
    """Return the priors of standardised columns: a user's own, and else the defaults."""
    return with_defaults(priors, specification, np.zeros(p), np.ones(p), shared)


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


def new_model(specification: Specification, features: Sequence[object]) -> pm.Model:
    """Return an empty model, which stands apart from any that the caller has open."""
    return pm.Model(coords={FEATURE: features, FACTOR: specification.factors}, model=None)


def declare_loadings(prior: Tensor, gauge: Gauge) -> Tensor:
    """Declare Λ, in the gauge's coordinates if its prior allows."""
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
