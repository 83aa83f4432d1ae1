"""The marginal log-likelihood and its gradient in one compiled pass.

It stands in for `marginal.log_likelihood`, being faster to compile and to run.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.compile import optdb
from pytensor.gradient import disconnected_type
from pytensor.graph.basic import Apply
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import Op
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.link.numba.dispatch import numba_funcify

from loadstone.core.arrays import Array
from loadstone.models import marginal
from loadstone.models.inverse import compiled, invert_in_place
from loadstone.models.stand_in_rows import StandIns
from loadstone.models.tensors import Tensor, Tensors, shared


def log_likelihood(parameters: Tensors, stand_ins: StandIns) -> Tensor:
    """Return the total log-likelihood, as a node that knows its own gradient."""
    if isinstance(stand_ins.rows, np.ndarray):
        stand_ins = StandIns(*map(shared, stand_ins, StandIns._fields))
    return _Kernel()(*parameters, *stand_ins)[0]


class _Kernel(Op):  # type: ignore[misc]
    __props__ = ()

    def make_node(self, *inputs: Tensor) -> Apply:
        outputs = [pt.dscalar(), pt.dmatrix(), pt.dvector(), pt.dvector()]
        return Apply(self, [pt.as_tensor(each) for each in inputs], outputs)

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        for storage, result in zip(outputs, _value_and_gradient(*inputs), strict=True):
            storage[0] = result

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[i < len(Tensors._fields)] * len(node.outputs) for i in range(len(node.inputs))]

    def pullback(
        self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]
    ) -> list[Tensor]:
        if any(each.type != disconnected_type for each in cotangents[1:]):
            raise NotImplementedError("The kernel has no second derivatives.")
        gradients = [cotangents[0] * gradient for gradient in outputs[1:]]
        return gradients + [disconnected_type() for _ in StandIns._fields]


@node_rewriter([_Kernel])  # type: ignore[untyped-decorator]
def _for_jax(_graph: FunctionGraph, node: Apply) -> list[Tensor]:
    """Put the readable statement back, since JAX cannot run the kernel."""
    inputs = [each.type() for each in node.inputs]
    total = marginal.log_likelihood(Tensors(*inputs[:3]), StandIns(*inputs[3:]))
    outputs = [total, *pt.grad(total, inputs[:3])]
    return list(graph_replace(outputs, dict(zip(inputs, node.inputs, strict=True))))


optdb.register("loadstone_kernel_for_jax", in2out(_for_jax), "jax", position=-1)


@numba_funcify.register(_Kernel)  # type: ignore[untyped-decorator]
def _for_numba(op: _Kernel, **_: Any) -> Any:
    return _value_and_gradient


@compiled
def _value_and_gradient(
    loadings: Array,
    noise: Array,
    intercept: Array,
    rows: Array,
    weights: Array,
    pattern: NDArray[np.intp],
    masks: Array,
    counts: Array,
) -> tuple[Array, Array, Array, Array]:
    """Return the log-likelihood, and its gradients in Λ, Ψ and μ.

    With Σ = ΛΛᵀ + Ψ and a = Σ⁻¹d for each row's deviation d, the gradients are the sums over rows
    of aaᵀΛ − Σ⁻¹Λ, of (a² − diag Σ⁻¹)/2, and of a. Every inner loop runs along the features, which
    lets the compiler use vector instructions.
    """
    p, q = loadings.shape
    by_columns = np.zeros((q, p))
    by_noise = np.zeros(p)
    by_intercept = np.zeros(p)
    cells = np.zeros(p)  # How many of each feature are observed.
    columns = np.empty((q, p))  # Λᵀ
    precision = np.empty(p)  # Ψ⁻¹, with zeros in the pattern's missing cells
    scaled = np.empty((q, p))  # ΛᵀΨ⁻¹
    m = np.empty((q, q))  # M = I + ΛᵀΨ⁻¹Λ, and then its inverse
    a = np.empty(p)  # d, and then Σ⁻¹d
    b = np.empty(q)  # ΛᵀΨ⁻¹d
    mean = np.empty(q)  # M⁻¹b
    for j in range(q):
        for i in range(p):
            columns[j, i] = loadings[i, j]

    deviance = 0.0
    row = 0
    for group in range(len(counts)):
        n = counts[group]
        for i in range(p):
            precision[i] = masks[group, i] / noise[i]
            cells[i] += n * masks[group, i]
            by_noise[i] -= n * precision[i] / 2
        for j in range(q):
            for i in range(p):
                scaled[j, i] = columns[j, i] * precision[i]
            for k in range(j + 1):
                total = 1.0 if j == k else 0.0
                for i in range(p):
                    total += scaled[j, i] * columns[k, i]
                m[j, k] = m[k, j] = total
        deviance += n * invert_in_place(m)

        for j in range(q):  # Σ⁻¹Λ = Ψ⁻¹ΛM⁻¹
            for k in range(q):
                entry = n * m[j, k]
                for i in range(p):
                    by_columns[j, i] -= entry * scaled[k, i]
                    by_noise[i] += entry * scaled[k, i] * scaled[j, i] / 2

        while row < len(pattern) and pattern[row] == group:
            weight = weights[row]
            for i in range(p):
                a[i] = rows[row, i] - weight * intercept[i]
            for j in range(q):
                total = 0.0
                for i in range(p):
                    total += scaled[j, i] * a[i]
                b[j] = total
            for j in range(q):  # aᵀΛ = M⁻¹b
                total = 0.0
                for k in range(q):
                    total += m[j, k] * b[k]
                mean[j] = total
                deviance += total**2
                for i in range(p):
                    a[i] -= total * columns[j, i]
            for i in range(p):
                deviance += a[i] ** 2 * precision[i]
                a[i] *= precision[i]
                by_noise[i] += a[i] ** 2 / 2
                by_intercept[i] += weight * a[i]
            for j in range(q):
                entry = mean[j]
                for i in range(p):
                    by_columns[j, i] += entry * a[i]
            row += 1

    for i in range(p):
        deviance += cells[i] * np.log(2 * np.pi * noise[i])
    return np.array(-deviance / 2), by_columns.T, by_noise, by_intercept
