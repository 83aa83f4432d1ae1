"""The total log-likelihood with z integrated out, from the rows' moments."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pytensor.tensor as pt

from loadstone.core.arrays import Array
from loadstone.core.structural.table import ParameterTable
from loadstone.models.gaussian.stand_ins import StandIns
from loadstone.models.structural.matrices import Index, Matrices, over_observed
from loadstone.models.tensors import Tensor


class Moments(NamedTuple):
    """Each group's `StandIns`, one after another, with the covariates set apart."""

    rows: Array
    """The stand-ins for the columns that are modelled, with zeros in missing cells."""
    given: Array
    """The w of each stand-in: its weight, and then its covariates."""
    pattern: Index
    """The pattern of each stand-in, in ascending order."""
    masks: Array
    """For each pattern, one where a cell is observed and zero where it is missing."""
    counts: Array
    """The number of real rows with each pattern."""
    group: Index
    """The group of each pattern, in ascending order."""

    @classmethod
    def of(cls, table: ParameterTable, groups: Sequence[StandIns]) -> Self:
        """Join the stand-ins of all the table's columns."""
        rows, weights, _, masks, counts = map(np.concatenate, zip(*groups, strict=True))
        sizes = [len(each.counts) for each in groups]
        starts = np.cumsum(sizes) - sizes
        return cls(
            rows=rows[:, ~table.is_covariate],
            given=np.column_stack([weights, rows[:, table.is_covariate]]),
            pattern=np.concatenate([g.pattern + s for g, s in zip(groups, starts, strict=True)]),
            masks=masks[:, ~table.is_covariate],
            counts=counts,
            group=np.repeat(np.arange(len(groups)), sizes),
        )


def log_likelihood(matrices: Matrices, moments: Moments | Sequence[Tensor]) -> Tensor:
    """Return the total log-likelihood (equation 3.6). The kernel stands in for this statement."""
    rows, given, pattern, masks, counts, group = map(pt.as_tensor, moments)
    p = rows.shape[1]
    coefficients, covariances = matrices.implied()
    means = pt.sum(coefficients[:, -p:][group[pattern]] * given[:, None, :], axis=2)
    # Each pattern's deviations make one matrix, which is filled up with rows of zeros.
    slot = pt.arange(pattern.size) - pt.searchsorted(pattern, pattern)
    deviations = pt.zeros((counts.size, slot.max() + 1, p))[pattern, slot].set(rows - means)
    precisions, log_dets = over_observed(covariances[:, -p:, -p:][group], masks)
    constants = masks.sum(axis=1) * np.log(2 * np.pi) + log_dets
    return -(pt.sum(counts * constants) + pt.sum(deviations @ precisions * deviations)) / 2
