"""The inverses of many small positive definite matrices."""

import numpy as np

from loadstone.core.arrays import Array

_LARGEST_SWEPT = 12


def inverses(matrices: Array) -> tuple[Array, Array]:
    """Return the inverses and log-determinants of matrices that are stacked along the last axis.

    LAPACK spends longer on a call than on a small matrix, so those are eliminated all at once.
    """
    size, _, count = matrices.shape
    if size > min(_LARGEST_SWEPT, count):
        stack = np.moveaxis(matrices, -1, 0)
        return np.moveaxis(np.linalg.inv(stack), 0, -1), np.linalg.slogdet(stack)[1]
    swept = matrices.copy()
    log_det = np.zeros(count)
    for k in range(size):
        column = swept[:, k].copy()
        log_det += np.log(column[k])
        swept[:, k] = 0
        swept[k, k] = 1
        row = swept[k] / column[k]
        for i in range(size):
            swept[i] -= column[i] * row
        swept[k] = row
    return swept, log_det
