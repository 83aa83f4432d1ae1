"""A prior for loadings of which most are near zero."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from loadstone.core.arguments import as_count, as_finite
from loadstone.core.errors import InputError
from loadstone.models.tensors import Tensor

_DEGREES_OF_FREEDOM = 3


def horseshoe(
    n_features: int, n_factors: int, *, scale: ArrayLike = 1, global_scale: float = 0.1
) -> Tensor:
    """Return a non-centred regularised horseshoe, as a prior for the loadings.

    Each loading is scale · u · τs / √(1 + τ²s²), where u is standard normal, its own s is
    half-t(3), and the shared τ is half-normal. Small loadings shrink toward zero, and large ones
    have a nearly standard normal prior. It leaves only the factors' signs and order open.

    Parameters
    ----------
    n_features, n_factors : int
    scale : float or array of shape (n_features,)
        The sd of each column. Leave it at 1 for standardised columns, and so for `fit`.
    global_scale : float
        The scale of τ: about the size of a standardised loading that you would call negligible.
    """
    shape = as_count(n_features, "n_features"), as_count(n_factors, "n_factors")
    scale = as_finite(scale, "scale")
    if scale.shape not in ((), shape[:1]) or scale.min() <= 0 or not global_scale > 0:
        raise InputError(f"The scales must be positive: one number, or {shape[0]} for scale.")
    standard = pm.Normal.dist(0, 1, shape=shape)
    local = pm.HalfStudentT.dist(_DEGREES_OF_FREEDOM, 1, shape=shape)
    shared = pm.HalfNormal.dist(global_scale)
    standard.name = "standard"
    local.name = "local_scale"
    shared.name = "global_scale"
    loadings = np.reshape(scale, (-1, 1)) * standard / pt.sqrt(1 + (shared * local) ** -2)
    loadings.name = f"Regularised horseshoe, with global scale {global_scale:g}"
    return loadings
