"""Judge a fit's scores against z that was sampled under the fit's own draws of the parameters."""

from collections.abc import Sequence

import numpy as np

from loadstone.core.arrays import Array
from loadstone.core.wording import counted
from loadstone.judges.series import Series, doubts_of
from loadstone.judges.verdict import Check, Verdict, above, conclude, judge, percent

SUBJECT = "the scores and their sds, against z sampled under the fit's parameters"


def validate_scores(
    mean: Array,
    sd: Array,
    z: Array,
    rows: Sequence[str],
    factors: Sequence[str],
    divergences: int | None,
    alpha: float,
) -> Verdict:
    """Test that z, standardised by the scores, has mean 0 and variance 1.

    Parameters
    ----------
    mean, sd : arrays of shape (row, factor)
    z : array of shape (chain, draw, copy, row, factor)
        Each copy of each row was sampled under its own random draw of the parameters.
    rows, factors : sequences of str
        What to call each in a finding.
    divergences : int or None
    alpha : float
    """
    u = (z - mean) / sd
    offset = u.mean(axis=3)
    pull = mean / sd
    # The slope of u on the scores is their relative error.
    slope = np.sum(u * pull, axis=3) / np.sum(pull**2, axis=0).clip(1e-300)

    share = alpha / 4
    shifted = _judge("offset", "sd", -offset, share)
    scaled = _judge("scale", "relative", -slope, share)
    spread = _judge("variance", "relative", 1 - np.mean(u**2, axis=3), share)
    single = _judge("row means", "sd", -u, share)
    row, factor = divmod(single.member, len(factors))
    size = "large" if scaled.error > 0 else "small"
    explained = [
        (
            shifted,
            f"The scores of {factors[shifted.member]} lie on average {abs(shifted.error):.2g} sd "
            f"{above(shifted.error)} the sampled z.",
        ),
        (
            scaled,
            f"The scores of {factors[scaled.member]} are too {size}: "
            f"the sampled z has {1 - scaled.error:.3g} times their size.",
        ),
        (
            spread,
            f"About the scores of {factors[spread.member]}, the variance of the sampled z is "
            f"{percent(spread.error)} {above(-spread.error)} what their sds claim.",
        ),
        (
            single,
            f"The score of {factors[factor]} in row {rows[row]} lies {abs(single.error):.2g} sd "
            f"{above(single.error)} the sampled z.",
        ),
    ]
    note = f"{counted(len(rows), 'row')}, each sampled {z.shape[2]} times; alpha is {alpha:.2g}."
    return conclude(SUBJECT, explained, doubts_of(offset.mean(axis=2), divergences), [note])


def _judge(name: str, unit: str, errors: Array, alpha: float) -> Check:
    """Judge errors of shape (chain, draw, copy, ...), which vary by copy and along the chains."""
    by_copy = errors.mean(axis=(0, 1))
    copies = len(by_copy)
    along_chains = Series.of(errors.mean(axis=2)).standard_error
    standard_error = np.sqrt(by_copy.var(axis=0, ddof=1) / copies + along_chains**2)
    return judge(name, unit, by_copy.mean(axis=0), standard_error, copies - 1, alpha)
