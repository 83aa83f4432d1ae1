"""The inverse of small positive definite matrices, as a loop and as a node of a graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply

from loadstone.core.arrays import Array
from loadstone.models.kernels import Kernel, Loop, compiled
from loadstone.models.tensors import AnyVariable, Node, Tensor


@compiled
def sweep(m: Array, n: int) -> float:
    """Invert the first n rows and columns of a matrix in place.

    Return their log-determinant if they are positive definite, or NaN.
    """
    log_det = 0.0
    for k in range(n):
        log_det += np.log(m[k, k])
        reciprocal = 1 / m[k, k]
        m[k, k] = 1.0
        for j in range(n):
            m[k, j] *= reciprocal
        for i in range(n):
            multiple = m[i, k]
            if i != k and multiple != 0:
                m[i, k] = 0.0
                for j in range(n):
                    m[i, j] -= multiple * m[k, j]
    return log_det


@compiled
def invert_in_place(m: Array) -> Array:
    """Sweep each (M, C) into (M⁻¹, M⁻¹C), where M is positive definite, and return log det M.

    The matrices lie along the last axis, so that vector instructions take several at once.
    """
    n_rows, n_columns, n = m.shape
    log_det = np.zeros(n)
    multiple = np.empty(n)
    for k in range(n_rows):
        for g in range(n):
            log_det[g] += np.log(m[k, k, g])
            multiple[g] = 1 / m[k, k, g]
            m[k, k, g] = 1.0
        for j in range(n_columns):
            for g in range(n):
                m[k, j, g] *= multiple[g]
        for i in range(n_rows):
            if i != k:
                for g in range(n):
                    multiple[g] = m[i, k, g]
                    m[i, k, g] = 0.0
                for j in range(n_columns):
                    for g in range(n):
                        m[i, j, g] -= multiple[g] * m[k, j, g]
    return log_det


def inverse(matrices: Tensor) -> Tensor:
    """Invert a positive definite matrix, or a stack of them.

    PyTensor would turn a product with its own inverse into triangular solves for every row of
    the table, which take far longer to compile and to run.
    """
    return _Inverse().of(matrices)


class _Inverse(Kernel):
    def loop(self) -> Loop:
        return _invert_each

    def statement(self, *inputs: Tensor) -> list[Tensor]:
        return [pt.as_tensor(pt.linalg.inv(*inputs))]

    def make_node(self, *inputs: AnyVariable) -> Node:
        return Apply(self, inputs, [inputs[0].type()])

    def perform(self, node: Node, inputs: Sequence[Array], outputs: list[list[Any]]) -> None:
        outputs[0][0] = np.linalg.inv(inputs[0])

    def infer_shape(self, *arguments: object) -> object:
        return arguments[-1]

    def pullback(
        self,
        inputs: Sequence[AnyVariable],
        outputs: Sequence[AnyVariable],
        cotangents: Sequence[AnyVariable],
    ) -> list[AnyVariable]:
        inverted = pt.as_tensor(outputs[0])
        return [-inverted @ cotangents[0] @ inverted]


@compiled
def _invert_each(matrices: Array) -> Array:
    result = matrices.T.copy()  # The transpose of an inverse is the inverse of the transpose.
    invert_in_place(result.reshape((len(result), len(result), -1)))
    return result.T
