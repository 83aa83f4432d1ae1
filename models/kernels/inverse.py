"""The inverse of small positive definite matrices, as a loop and as a node of a graph."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.graph.basic import Apply
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.link.numba.dispatch import numba_funcify

from loadstone.core.arrays import Array
from loadstone.models.tensors import Tensor


def compiled[F: Callable[..., Any]](function: F) -> F:
    """Compile a function of loops with numba, when it is first needed."""
    flags = {"reassoc", "contract", "arcp", "nsz"}  # Fast, but infinities and NaN still count.
    result: F = numba.njit(function, fastmath=flags, error_model="numpy")
    return result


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
    return _Inverse()(matrices)


class _Inverse(Op):  # type: ignore[misc]
    __props__ = ()

    def make_node(self, matrices: Tensor) -> Apply:
        return Apply(self, [matrices], [matrices.type()])

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list[Any]]) -> None:
        outputs[0][0] = np.linalg.inv(inputs[0])

    def infer_shape(self, *arguments: Any) -> Any:
        return arguments[-1]

    def pullback(
        self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]
    ) -> list[Tensor]:
        return [-outputs[0] @ cotangents[0] @ outputs[0]]


@numba_funcify.register(_Inverse)  # type: ignore[untyped-decorator]
def _for_numba(op: _Inverse, **_: Any) -> Any:
    return _invert_each


@compiled
def _invert_each(matrices: Array) -> Array:
    result = matrices.T.copy()  # The transpose of an inverse is the inverse of the transpose.
    invert_in_place(result.reshape((len(result), len(result), -1)))
    return result.T


@node_rewriter([_Inverse])  # type: ignore[untyped-decorator]
def _for_jax(_graph: FunctionGraph, node: Apply) -> list[Tensor]:
    return [pt.linalg.inv(node.inputs[0])]


optdb.register("loadstone_inverse_for_jax", in2out(_for_jax), "jax", position=-1)
