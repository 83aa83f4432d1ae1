"""Judge draws of z against the moments claimed for each draw, where z given y is not Gaussian."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from loadstone.core.arrays import Array
from loadstone.judges.series import Series
from loadstone.judges.verdict import Check, above, percent


class Moments(NamedTuple):
    """What is claimed of z. Each array broadcasts over (chain, draw) and then has (row, ...)."""

    mean: Array
    center: Array
    """A point near the mean, which no error of integration has touched."""
    products: Array
    """The expectation of (z − center)(z − center)ᵀ. NaN where nothing is claimed."""


def judge_moments(
    z: Array,
    claimed: Moments,
    what: str,
    rows: Sequence[str],
    factors: Sequence[str],
    alpha: float,
) -> list[tuple[Check, str]]:
    """Test z of shape (chain, draw, row, factor). `what` names the claim: "the scores", say.

    Every statistic is linear in the claimed moments, so an unbiased error of theirs only adds to
    the noise, which batch means then measure.
    """
    n, q = z.shape[2:]
    products = np.broadcast_to(claimed.products, (*z.shape, q))
    sd = np.sqrt(np.einsum("cdnjj->nj", products) / (z.shape[0] * z.shape[1]))
    errors = (z - claimed.mean) / sd
    pull = np.broadcast_to(claimed.center, z.shape).mean(axis=(0, 1)) / sd
    slopes = np.sum(errors * pull, axis=2) / np.sum(pull**2, axis=0).clip(1e-300)
    j, k = np.nonzero(np.triu(~np.isnan(products[0, 0, 0])))
    deviations = z - claimed.center
    excess = (deviations[..., j] * deviations[..., k] - products[..., j, k]) / (sd[:, j] * sd[:, k])

    share = alpha / 5
    offset = Series.of(errors.mean(axis=2)).judge("offset", "sd", share)
    scale = Series.of(slopes).judge("scale", "relative", share)
    spread = Series.of(excess.mean(axis=2), (1 + (j == k)) / n).judge("spread", "relative", share)
    row_mean = Series.of(errors).judge("row means", "sd", share)
    row_spread = Series.of(excess, 1.0 + (j == k)).judge("row spreads", "relative", share)

    def moment(member: int) -> str:
        one, other = factors[j[member]], factors[k[member]]
        return f"variance of {one}" if one == other else f"covariance of {one} and {other}"

    row, factor = divmod(row_mean.member, q)
    wide_row, pair = divmod(row_spread.member, len(j))
    return [
        (
            offset,
            f"The sampled {factors[offset.member]} lies on average {abs(offset.error):.2g} sd "
            f"{above(offset.error)} {what}.",
        ),
        (
            scale,
            f"The sampled {factors[scale.member]} has {1 + scale.error:.3g} times the size of "
            f"{what}.",
        ),
        (
            spread,
            f"The sampled {moment(spread.member)} is {percent(spread.error)} "
            f"{above(spread.error)} that of {what}.",
        ),
        (
            row_mean,
            f"In row {rows[row]}, the sampled {factors[factor]} lies {abs(row_mean.error):.2g} sd "
            f"{above(row_mean.error)} {what}.",
        ),
        (
            row_spread,
            f"In row {rows[wide_row]}, the sampled {moment(pair)} is {percent(row_spread.error)} "
            f"{above(row_spread.error)} that of {what}.",
        ),
    ]
