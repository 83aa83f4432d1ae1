"""The priors of Λ, Ψ and μ: their defaults, and how a user's own take their place."""

from collections.abc import Callable, Mapping

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.transforms import _default_transform
from pymc.printing import str_for_dist
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.basic import NormalRV
from pytensor.tensor.random.op import RNGConsumerOp
from scipy import special

from loadstone.checks import Array, listing
from loadstone.errors import InputError
from loadstone.models.gauge import Gauge
from loadstone.models.tensors import Tensor, Tensors
from loadstone.names import FACTOR, FEATURE, INTERCEPT, LOADINGS, NOISE_VARIANCE

type Hold = Callable[[Array, str], Tensor]
type Priors = Mapping[str, Tensor]

COMMON_NOISE_VARIANCE = "common_noise_variance"
_DEGREES_OF_FREEDOM = 4

_SHARED = {
    LOADINGS: "Matrix-t, under which each loading is Student-t with 4 df and scale 0.5",
    INTERCEPT: "Normal(0, 1)",
}
DESCRIPTIONS = {
    "fa": _SHARED | {NOISE_VARIANCE: "InverseGamma(1, 0.1)"},
    "ppca": _SHARED | {NOISE_VARIANCE: "LogNormal(−1, 2)"},
}


def default_priors(
    model: str, center: Array, scale: Array, n_factors: int, hold: Hold = pt.constant
) -> dict[str, Tensor]:
    """Return weakly informative priors for columns of the given centres and scales.

    `hold` turns each array into a variable: a constant, or a shared one for a reusable graph.
    """
    variance = hold(scale**2, "prior_variance")
    if model == "fa":
        # Its density vanishes toward zero, which keeps a Heywood case proper and samplable.
        noise = pm.InverseGamma.dist(1, 0.1 * variance)
    else:
        # Every cell informs σ², so its prior can span many orders of magnitude.
        noise = pm.LogNormal.dist(pt.log(variance[0]) - 1, 2)
    return {
        LOADINGS: _matrix_t(scale, n_factors, hold),
        NOISE_VARIANCE: noise,
        INTERCEPT: pm.Normal.dist(hold(center, "prior_center"), hold(scale, "prior_scale")),
    }


def checked_priors(priors: Priors | None, kind: str, p: int, q: int) -> dict[str, Tensor]:
    """Return a user's priors, which must be unnamed distributions that fit their parameters."""
    if unknown := [name for name in priors or {} if name not in Tensors._fields]:
        raise InputError(f"priors can replace {listing(Tensors._fields)}, not {listing(unknown)}.")
    for name, prior in (priors or {}).items():
        operation = getattr(getattr(prior, "owner", None), "op", None)
        if not isinstance(operation, RNGConsumerOp) or prior.name is not None:
            raise InputError(
                f"The prior of {name} must be an unnamed PyMC distribution, "
                "such as pm.HalfNormal.dist(1)."
            )
        shape = tuple(prior.shape.eval(mode="FAST_COMPILE").tolist())
        wanted = {LOADINGS: (p, q), INTERCEPT: (p,)}.get(name, (p,) if kind == "fa" else ())
        if len(shape) > len(wanted) or any(
            n not in (1, w) for n, w in zip(shape[::-1], wanted[::-1], strict=False)
        ):
            raise InputError(f"The prior of {name} must broadcast to {wanted}, but is {shape}.")
        if name == NOISE_VARIANCE and not _has_bounds(prior):
            raise InputError(f"The prior of {name} must allow positive values only.")
    return dict(priors or {})


def describe(prior: Tensor) -> str:
    """Write a prior as text, for the record of a fit."""
    return str(str_for_dist(prior)).split("~ ")[-1]


def is_rotation_invariant(priors: Priors) -> bool:
    """Tell whether a user's priors surely give Λ and ΛR one density, as the gauge requires."""
    if LOADINGS not in priors:
        return True
    node = priors[LOADINGS].owner
    if not isinstance(node.op, NormalRV):
        return False
    parameters = node.op.dist_params(node)
    if any(v.owner and isinstance(v.owner.op, RNGConsumerOp) for v in ancestors(parameters)):
        return False
    mean, sd = (np.atleast_1d(each.eval(mode="FAST_COMPILE")) for each in parameters)
    return bool(np.all(mean == 0) and np.all(sd == sd[..., :1]))


def declare_parameters(model: str, priors: Priors, gauge: Gauge | None = None) -> Tensors:
    """Add Λ, Ψ and μ to the current model as unknowns, in the gauge's coordinates if given."""
    if gauge and not _has_bounds(priors[LOADINGS]):
        loadings = gauge.declare_loadings(priors[LOADINGS])
    else:
        loadings = _register(LOADINGS, priors[LOADINGS], (FEATURE, FACTOR))
    if gauge and not _has_bounds(priors[INTERCEPT]):
        intercept = gauge.declare_intercept(priors[INTERCEPT])
    else:
        intercept = _register(INTERCEPT, priors[INTERCEPT], (FEATURE,))
    if model == "fa":
        noise = _register(NOISE_VARIANCE, priors[NOISE_VARIANCE], (FEATURE,))
    else:
        common = _register(COMMON_NOISE_VARIANCE, priors[NOISE_VARIANCE], ())
        noise = pm.Deterministic(NOISE_VARIANCE, pt.full_like(intercept, common), dims=FEATURE)
    return Tensors(loadings, noise, intercept)


def _has_bounds(prior: Tensor) -> bool:
    return _default_transform(prior.owner.op, prior) is not None


def _register(name: str, prior: Tensor, dims: tuple[str, ...]) -> Tensor:
    model = pm.modelcontext(None)
    lengths = [model.dim_lengths[dim] for dim in dims]
    variable = change_dist_size(prior, lengths[: len(dims) - prior.owner.op.ndim_supp])
    return model.register_rv(variable, name, dims=dims)


def _matrix_t(scale: Array, q: int, hold: Hold) -> Tensor:
    """Return the prior of Λ, whose density is proportional to det(I + ΛᵀΛ)^(−(p + q + 3)/2).

    The rows are normal with one unknown q × q covariance, which has an inverse-Wishart prior and
    is integrated out. Each loading is Student-t with 4 degrees of freedom and scale ½. A normal
    prior of fixed scale would, with more columns than rows, set the size of the factors itself.
    """
    p, nu = len(scale), q + _DEGREES_OF_FREEDOM - 1
    halves = (nu - np.arange(q)) / 2
    constant = np.sum(special.gammaln(halves + p / 2) - special.gammaln(halves))
    constant -= q * (p * np.log(np.pi) / 2 + np.log(scale).sum())
    return pm.CustomDist.dist(
        hold(np.repeat(scale[:, None], q, axis=1), "prior_loading_scale"),
        hold(constant, "prior_constant"),
        dist=_draw_matrix_t,
        logp=_matrix_t_logp,
        support_point=lambda variable, size, scale, constant: pt.zeros_like(variable),
        signature="(p,q),()->(p,q)",
        class_name="MatrixT",
    )


def _draw_matrix_t(scale: Tensor, _constant: Tensor, _size: Tensor) -> Tensor:
    q = scale.shape[1]
    normals = pm.Normal.dist(shape=(q + _DEGREES_OF_FREEDOM - 1, q))
    root = pt.linalg.cholesky(normals.T @ normals)
    return scale * (pm.Normal.dist(shape=scale.shape) @ pt.linalg.inv(root))


def _matrix_t_logp(value: Tensor, scale: Tensor, constant: Tensor) -> Tensor:
    unit, (p, q) = value / scale, scale.shape
    log_det = pt.log(pt.linalg.det(pt.eye(q) + unit.T @ unit))
    return constant - (p + q + _DEGREES_OF_FREEDOM - 1) / 2 * log_det
