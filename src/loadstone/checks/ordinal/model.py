"""The generative PyMC model of ordinal columns at known parameters, against the formulas."""

import numpy as np
import pymc as pm
from scipy import special, stats

from loadstone.analytic.ordinal.draws import OrdinalDraws
from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.specification import Specification
from loadstone.judges.verdict import ROUNDING, Check, judge, judge_exactly
from loadstone.models.evaluation import draw_forward
from loadstone.models.generative import declare
from loadstone.models.observations import observation_of
from loadstone.models.tensors import double_precision, interpret

_SIMULATED_CELLS = 200_000
_LEAST_SIMULATED_ROWS = 1000


def check_model(
    specification: Specification,
    draw: OrdinalDraws,
    x: Array,
    z: Array,
    alpha: float,
    rng: np.random.Generator,
) -> list[tuple[Check, str]]:
    """Judge its density of some rows with their z, and the categories of rows that it simulates."""
    model = _declared(specification, draw, x)
    with double_precision():
        terms = interpret(model.value_vars, model.logp(sum=False))(z)
    claimed = np.hstack([each.reshape(len(x), -1) for each in terms]).sum(axis=1)
    root = np.linalg.cholesky(draw.factor_correlation[0])
    uncorrelated = np.linalg.solve(root, z.T).T[None, :, None]
    exact = draw.integrand(x).at(uncorrelated)[0].ravel() - np.log(np.diag(root)).sum()
    density = judge_exactly("density", (claimed - exact) / np.abs(exact).clip(1), ROUNDING)
    sentence = (
        f"The PyMC model gives a row and its z the log-density {claimed[density.member]:.10g}, "
        f"where the formula gives {exact[density.member]:.10g}."
    )
    return [(density, sentence), _judge_shares(specification, draw, alpha, rng)]


def _judge_shares(
    specification: Specification, draw: OrdinalDraws, alpha: float, rng: np.random.Generator
) -> tuple[Check, str]:
    """Compare the share of simulated cells below each threshold with the formula's."""
    categories = draw.categories
    p = len(categories.columns)
    n = max(_SIMULATED_CELLS // p, _LEAST_SIMULATED_ROWS)
    model = _declared(specification, draw, np.full((n, p), np.nan))
    (simulated,) = draw_forward([model[names.X]], 1, rng)
    column, rank = np.nonzero(categories.has_threshold)
    below = np.sum(categories.codes(simulated[0])[:, column] <= rank, axis=0)
    shares = draw.shares_below()[0]
    # A count's rank among binomial ones, with ties broken at random, is exactly uniform.
    counts = stats.binom(n, shares)
    ranks = counts.cdf(below - 1) + rng.random(len(below)) * counts.pmf(below)
    se = np.sqrt(shares * (1 - shares) / n)
    check = judge("shares", "", se * special.ndtri(ranks.clip(1e-15, 1 - 1e-15)), se, np.inf, alpha)
    return check, (
        f"The PyMC model puts {below[check.member] / n:.1%} of its simulated cells below threshold "
        f"'{categories.threshold_labels[check.member]}', and not {shares[check.member]:.1%}."
    )


def _declared(specification: Specification, draw: OrdinalDraws, x: Array) -> pm.Model:
    """Declare the generative block at one draw of its parameters."""
    (known,) = draw
    with double_precision():
        model = declare(specification, observation_of(specification), x, known, apart=True)
        return pm.do(model, {names.THRESHOLDS: draw.thresholds[0]})
