"""Call a formula for z given x, and turn its answer into a whitening."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from loadstone.analytic import Parameters
from loadstone.core.arguments import as_floats
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError

type Formula = Callable[[Parameters, Array], tuple[ArrayLike, ArrayLike]]


class Claim(NamedTuple):
    """What a formula says of each row, under each of some sets of parameters.

    All but the mean have length one along the rows if the rows share a covariance.
    """

    mean: Array
    sd: Array
    correlation: Array
    whitening: Array

    def whiten(self, deviations: Array) -> Array:
        """Return C⁻¹ times each row, where CCᵀ is that row's covariance."""
        if self.whitening.shape[1] == 1:
            return deviations @ self.whitening[:, 0].mT
        return np.asarray(np.einsum("...jk,...k->...j", self.whitening, deviations, optimize=True))


def claim(
    formula: Formula,
    parameters: list[Parameters],
    x: Array,
    turns: Array | None = None,
    prior_means: Array | None = None,
) -> Claim:
    """Evaluate a formula at each set of parameters, refusing an answer that is no Gaussian.

    With `prior_means`, a mean m of z for each set, the formula gives z − m from x − Λm. With
    `turns`, an orthogonal R for each set, the claim is of zR.
    """
    tables: Iterable[Array] = [x] * len(parameters)
    if prior_means is not None:
        tables = (x - m @ each.loadings.T for m, each in zip(prior_means, parameters, strict=True))
    answers = (_call(formula, *pair) for pair in zip(parameters, tables, strict=True))
    means, covariances = zip(*answers, strict=True)
    mean = np.stack(means) if prior_means is None else np.stack(means) + prior_means
    covariance = np.stack(np.broadcast_arrays(*covariances))
    if turns is not None:
        mean = mean @ turns
        covariance = turns.mT[:, None] @ covariance @ turns[:, None]
    if not np.isfinite(mean).all() or not np.isfinite(covariance).all():
        hint = " x has missing cells: does it handle them?" if np.isnan(x).any() else ""
        raise InputError(f"The formula returned NaN or infinity.{hint}")
    variance = np.diagonal(covariance, axis1=-2, axis2=-1)
    if variance.min() <= 0:
        raise InputError(
            f"The formula returned an invalid covariance: it holds the variance {variance.min():g}."
        )
    sd = np.sqrt(variance)
    correlation = covariance / (sd[..., :, None] * sd[..., None, :])
    if np.abs(correlation - correlation.mT).max() > 1e-6:
        raise InputError("The formula returned an invalid covariance: it is not symmetric.")
    values, vectors = np.linalg.eigh(correlation)
    if values.min() <= 0:
        raise InputError("The formula returned an invalid covariance: it is not positive definite.")
    # Of all whitenings, this one keeps each component closest to its own factor.
    whitening = (vectors / np.sqrt(values)[..., None, :]) @ vectors.mT / sd[..., None, :]
    return Claim(mean, sd, correlation, whitening)


def _call(formula: Formula, parameters: Parameters, x: Array) -> tuple[Array, Array]:
    try:
        answer = formula(parameters, x.copy())
    except Exception as error:
        raise InputError(
            f"The formula raised {type(error).__name__}: {str(error).strip()}. It was given x of "
            f"shape {x.shape}, and parameters with loadings {parameters.loadings.shape}, "
            f"noise_variance {x.shape[1:]} and intercept {x.shape[1:]}."
        ) from error
    if not isinstance(answer, tuple | list) or len(answer) != 2:
        raise InputError(
            f"The formula must return (mean, covariance), but returned {type(answer).__name__}."
        )
    mean, covariance = (as_floats(each, "The formula's answer") for each in answer)
    n = len(x)
    q = parameters.n_factors
    if mean.shape != (n, q):
        raise InputError(f"The formula's mean must have shape {(n, q)}, but has {mean.shape}.")
    if covariance.shape not in ((q, q), (n, q, q)):
        raise InputError(
            f"The formula's covariance must have shape {(q, q)} or {(n, q, q)}, "
            f"but has {covariance.shape}."
        )
    covariance = covariance.reshape(-1, q, q)
    return mean, covariance[:1] if (covariance == covariance[0]).all() else covariance
