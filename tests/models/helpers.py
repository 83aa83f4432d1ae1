import pytensor

from loadstone.models.families import SeparateNoise
from loadstone.models.fit_model import gauged_model
from loadstone.models.gauge import Gauge
from loadstone.models.sampling import unconstrained
from loadstone.models.stand_in_rows import StandIns
from loadstone.models.tensors import INTERPRETED
from tests.helpers import parameters


def in_gauge(theta, x, n_pinned, priors=None):
    """Return the gauged model, and the point in it that stands for theta."""
    near = parameters(9, *theta.loadings.shape)
    gauge = Gauge(
        theta.loadings + 0.2 * near.loadings, near.noise_variance, near.intercept, n_pinned
    )
    model = gauged_model(SeparateNoise(), StandIns.of(x), range(x.shape[1]), priors or {}, gauge)
    values = gauge.coordinates(theta.loadings, theta.intercept)
    return model, unconstrained(model, [values | {"noise_variance": theta.noise_variance}])[0]


def interpret(model, graphs):
    return pytensor.function(model.value_vars, graphs, mode=INTERPRETED, on_unused_input="ignore")
