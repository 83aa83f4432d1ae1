"""Judge the ranks from simulation-based calibration."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from scipy import special

from loadstone.core.arrays import Array
from loadstone.judges.verdict import Verdict, above, conclude, judge, judge_variances

LEAST_RUNS = 20


def validate_ranks(
    ranks: Array, quantities: Sequence[str], alpha: float, doubts: list[str], notes: list[str]
) -> Verdict:
    """Test that ranks of shape (run, quantity), scaled to lie between 0 and 1, are uniform.

    Their normal scores have mean 0 and variance 1 if each true value is like any other draw from
    its posterior. Two cosine waves catch the other ways in which they could stray.
    """
    runs = len(ranks)
    scores = special.ndtri(ranks)
    bias = judge("bias", "sd", -scores.mean(axis=0), np.sqrt(1 / runs), np.inf, alpha / 3)
    width = judge_variances("width", np.mean(scores**2, axis=0), runs, alpha / 3)
    waves = np.cos(np.pi * np.multiply.outer([3, 4], ranks)).mean(axis=1)
    shape = judge("shape", "", waves, np.sqrt(0.5 / runs), np.inf, alpha / 3)
    explained = [
        (
            bias,
            f"The posterior of {quantities[bias.member]} lies on average {abs(bias.error):.2g} sd "
            f"{above(bias.error)} the true value.",
        ),
        (
            width,
            f"The posterior of {quantities[width.member]} is too "
            f"{'narrow' if width.error > 0 else 'wide'} for its errors.",
        ),
        (shape, f"The ranks of {quantities[shape.member % len(quantities)]} are not uniform."),
    ]
    if runs < LEAST_RUNS:
        doubts = [*doubts, f"{runs} runs are too few. Make at least {LEAST_RUNS}."]
    evidence = xr.Dataset({"rank": (("run", "quantity"), ranks)}, {"quantity": list(quantities)})
    subject = "posteriors of the parameters, against the values that generated the data"
    return conclude(subject, explained, doubts, notes, evidence)
