"""Find a start for each chain: near a chosen point, or where the best of some short chains end."""

import numpy as np
import pymc as pm

from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.models.kernels import without_kernels
from loadstone.models.tensors import Point, interpret
from loadstone.sampling.chains import Chains, Effort
from loadstone.sampling.density import NO_DENSITY, Density
from loadstone.sampling.reference import Reference

_NARROWER = 0.5 ** np.arange(20)
_WIDER = np.linspace(0.1, 2, 80)


def choose_starts(
    model: pm.Model,
    density: Density,
    reference: Reference,
    centers: list[Point],
    jitter: float,
    rng: np.random.Generator,
) -> list[Array]:
    """Return a position within `jitter` of each center; or else nearer, or else further away."""

    def near(center: Point) -> Array:
        for width in [*(jitter * _NARROWER), *_WIDER]:
            position = density.position(center) + rng.uniform(-width, width, density.size)
            if _is_finite(reference, position) or _is_finite(reference.rewritten, position):
                return position
        raise _refusal(model, center)

    return [near(center) for center in centers]


def scouting(effort: Effort) -> Effort:
    """Return how the scouts are run: just far enough to settle in a mode.

    An optimiser would not serve, since the joint density of z and the loadings often has no peak.
    """
    return Effort(draws=20, tune=80, chains=effort.scouts, target_accept=0.8, max_depth=6)


def best_scouts(scouts: Chains, count: int) -> list[int]:
    """Return a scout for each chain to follow: the highest, and any that come near its density.

    So rival modes of about one height each get a chain, and R-hat shows them.
    """
    lp = scouts.statistics["lp"]
    heights = lp.mean(axis=1)
    margin = 2 * np.median(lp.std(axis=1))
    near = [k for k in np.argsort(-heights).tolist() if heights[k] >= heights.max() - margin]
    return [near[chain % len(near)] for chain in range(count)]


def _refusal(model: pm.Model, center: Point) -> InputError:
    """Return the error for a model that has no start, naming the terms that are at fault."""
    variables = [*model.basic_RVs, *model.potentials]
    faults = []
    for variable, term in zip(variables, model.logp(variables, sum=False), strict=True):
        try:
            with np.errstate(all="ignore"):
                (value,) = interpret(model.value_vars, without_kernels([term.sum()]))(**center)
        except NO_DENSITY as error:
            faults.append(f"'{variable.name}' raises \"{str(error).partition('\n')[0]}\"")
        else:
            faults += [] if np.isfinite(value) else [f"'{variable.name}' is {value}"]
    return InputError(
        f"The chains cannot start: the log-density or its gradient is not finite at any of "
        f"{len(_NARROWER) + len(_WIDER)} points around the initial values. At those values, "
        f"{', '.join(faults) or 'the gradient is not finite'}. Give the variables an initval at "
        "which the model is possible, or state a constraint by a bounded prior."
    )


def _is_finite(reference: Reference, position: Array) -> bool:
    return bool(np.isfinite(reference.log_density(position)[0]))
