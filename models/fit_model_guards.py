"""Variables of `fit.model` that serve the sampler alone, and say so to any other use.

That model is of standardised columns, in the gauge's coordinates, and holds no rows. PyMC's
predictive sampling and its log prior would fail on it obscurely, or give nothing.
"""

from typing import Any, NoReturn

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Transform

from loadstone.core.errors import InputError
from loadstone.core.names import X
from loadstone.models.tensors import Tensor


def coordinates(name: str, dims: str | tuple[str, ...]) -> Tensor:
    """Declare flat unknowns, whose prior a potential gives."""
    return pm.CustomDist(
        name,
        logp=_flat_when_sampled,
        random=_refuse_to_draw,
        support_point=lambda variable, size: pt.zeros(size),
        default_transform=_AsSampled(),
        dims=dims,
    )


def in_place_of_rows() -> None:
    """Declare an x without rows, so that predictive sampling has something to refuse."""
    pm.CustomDist(X, logp=pt.zeros_like, random=_refuse_to_draw, observed=np.zeros(0))


class _AsSampled(Transform):  # type: ignore[misc]
    """Changes nothing. PyMC removes every transform to compute a log prior, which we can see."""

    name = "sampled"

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return value

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return value.copy()

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.zeros_like(value)


def _flat_when_sampled(value: Tensor) -> Tensor:
    if value.owner is None:
        raise InputError("fit.model is in the sampler's coordinates. Use fit.add_log_prior().")
    return pt.zeros_like(value)


def _refuse_to_draw(rng: Any = None, size: Any = None) -> NoReturn:
    raise InputError(
        "fit.model is in the sampler's coordinates, and cannot simulate. Use fit.add_prior(), "
        "fit.add_prior_predictive() or fit.add_posterior_predictive()."
    )
