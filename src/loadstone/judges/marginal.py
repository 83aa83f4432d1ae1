"""Judge a model's rows and log-density against equation 3.6."""

import numpy as np
from scipy import special

from loadstone import analytic
from loadstone.core.arrays import Array
from loadstone.core.wording import counted
from loadstone.judges.verdict import (
    ROUNDING,
    Verdict,
    above,
    conclude,
    judge,
    judge_exactly,
    judge_variances,
    percent,
)


def validate_marginal(
    parameters: analytic.Parameters, simulated: Array, x: Array, log_density: Array, alpha: float
) -> Verdict:
    """Test independent rows from a generative model, and a model's log-density of the rows x.

    The rows are whitened along the principal axes of 3.6's correlation matrix. That gathers the
    effect of the factors in the first few components, where an error in it is easiest to see.
    """
    n, p = simulated.shape
    gaussian = analytic.marginal(parameters)
    sd = np.sqrt(np.diag(gaussian.covariance))
    values, vectors = np.linalg.eigh(gaussian.covariance / np.outer(sd, sd))
    u = (simulated - gaussian.mean) / sd @ (vectors / np.sqrt(values))[:, ::-1]
    products = u.T @ u / n
    share = alpha / 4

    mean = judge("mean", "sd", u.mean(axis=0), np.sqrt(1 / n), np.inf, share)
    variance = judge_variances("variance", np.diag(products), n, share)
    explained = [
        (mean, f"Along principal axis {mean.member + 1}, the mean is off by {mean.error:.2g} sd."),
        (
            variance,
            f"Along principal axis {variance.member + 1}, the simulated variance is "
            f"{percent(products[variance.member, variance.member] - 1)} {above(variance.error)} "
            "the formula's.",
        ),
    ]
    if p > 1:
        j, k = np.triu_indices(p, 1)
        r = products[j, k] / np.sqrt(products[j, j] * products[k, k])
        pairs = judge("correlation", "", r / np.sqrt(1 - r**2), (n - 1) ** -0.5, n - 1, share)
        axes = f"{j[pairs.member] + 1} and {k[pairs.member] + 1}"
        explained.append((pairs, f"Principal axes {axes} correlate, by {r[pairs.member]:.2g}."))
    # The squared lengths are chi-square, so these are uniform, and each cosine has variance ½.
    uniform = special.chdtr(p, np.sum(u**2, axis=1))
    waves = np.cos(np.pi * np.outer(np.arange(1, 5), uniform)).mean(axis=1)
    shape = judge("shape", "", waves, np.sqrt(0.5 / n), np.inf, share)
    explained.append((shape, "The rows' distances from the mean are not those of this Gaussian."))

    exact = analytic.log_density(parameters, x)
    density = judge_exactly("log-density", (log_density - exact) / np.abs(exact).clip(1), ROUNDING)
    row = density.member
    explained.append(
        (
            density,
            f"The model's log-density of row {row} is {log_density[row]:.10g}, but the formula's "
            f"is {exact[row]:.10g}.",
        )
    )
    note = f"{counted(n, 'row')} of {p} columns were simulated, and "
    note += f"{len(x):,} real rows' log-densities compared."
    return conclude(
        "simulated x and its log-density, against their exact distribution (3.6)",
        explained,
        (),
        [note],
    )
