"""Run a PyMC model forward, or evaluate its likelihood, without compiling it."""

import numpy as np
import pymc as pm

from loadstone.core.arrays import Array
from loadstone.models.tensors import INTERPRETED, Tensor, double_precision, interpret


def draw_forward(variables: list[Tensor], draws: int, rng: np.random.Generator) -> list[Array]:
    """Draw variables from their generative model, ignoring whatever was observed."""
    function = pm.compile([], variables, mode=INTERPRETED, random_seed=int(rng.integers(2**31)))
    return [np.stack(each) for each in zip(*(function() for _ in range(draws)), strict=True)]


def observed_log_density(model: pm.Model) -> Array:
    """Evaluate the log-density of each observed row, in a model that has no unknowns."""
    with double_precision():
        (rows,) = model.logp(model.observed_RVs, sum=False)
        return np.asarray(interpret([], rows)())
