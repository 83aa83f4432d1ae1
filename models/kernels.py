"""What the kernels share: each is a compiled loop that stands in for a readable graph."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.gradient import disconnected_type
from pytensor.graph.basic import Apply
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import Op
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.tensor import TensorLike

from loadstone.core.errors import InputError
from loadstone.models.tensors import AnyVariable, Node, Tensor, gradients

try:  # Whatever needs PyMC comes through here, and this import makes PyTensor's cache folder.
    from pytensor.link.numba.dispatch import numba_funcify
except OSError as error:
    raise InputError(
        f"PyTensor cannot make its cache folder, {error.filename}: {error.strerror}. Set the "
        "environment variable PYTENSOR_FLAGS=base_compiledir=FOLDER to a folder that you can write."
    ) from error

type Loop = Callable[..., Any]


def compiled[F: Loop](function: F) -> F:
    """Compile a function of loops with numba, when it is first needed."""
    flags = {"reassoc", "contract", "arcp", "nsz"}  # Fast, but infinities and NaN still count.
    result: F = numba.njit(function, fastmath=flags, error_model="numpy")
    return result


class Kernel(Op):
    """An operation that is written twice: as a fast loop, and with PyTensor's own operations."""

    __props__ = ()

    @abstractmethod
    def loop(self) -> Loop:
        """Return the function that numba runs."""

    @abstractmethod
    def statement(self, *inputs: Tensor) -> list[Tensor]:
        """Return the same outputs as a readable graph."""

    def of(self, *inputs: TensorLike) -> Tensor:
        """Apply the kernel, and return its first output."""
        return pt.as_tensor(self.make_node(*map(pt.as_tensor, inputs)).outputs[0])


class LikelihoodKernel(Kernel):
    """A kernel whose outputs are a log-likelihood, and its gradients in the first three inputs."""

    n_parameters = 3

    @abstractmethod
    def total(self, *inputs: Tensor) -> Tensor:
        """Return the log-likelihood as a readable graph."""

    def statement(self, *inputs: Tensor) -> list[Tensor]:
        """Return the readable log-likelihood, and the gradients that PyTensor derives from it."""
        total = self.total(*inputs)
        return [total, *gradients(total, inputs[: self.n_parameters])]

    def make_node(self, *inputs: AnyVariable) -> Node:
        """Apply the kernel to some variables."""
        shapes = [(), *((None,) * each.type.ndim for each in inputs[: self.n_parameters])]
        return Apply(self, inputs, [pt.tensor(dtype="float64", shape=each) for each in shapes])

    def perform(self, node: Node, inputs: Sequence[np.ndarray], outputs: list[list[Any]]) -> None:
        """Run the loop from Python."""
        for storage, result in zip(outputs, self.loop()(*inputs), strict=True):
            storage[0] = result

    def connection_pattern(self, node: Node) -> list[list[bool]]:
        """Tell PyTensor that the inputs after the parameters are data."""
        return [[i < self.n_parameters] * len(node.outputs) for i in range(len(node.inputs))]

    def pullback(
        self,
        inputs: Sequence[AnyVariable],
        outputs: Sequence[AnyVariable],
        cotangents: Sequence[AnyVariable],
    ) -> list[AnyVariable]:
        """Return the gradients, which the kernel has among its outputs."""
        if any(each.type != disconnected_type for each in cotangents[1:]):
            raise NotImplementedError("The kernel has no second derivatives.")
        by_parameters = [pt.mul(cotangents[0], gradient) for gradient in outputs[1:]]
        return [*by_parameters, *(disconnected_type() for _ in inputs[self.n_parameters :])]


def without_kernels(graphs: Sequence[AnyVariable]) -> list[AnyVariable]:
    """Return a copy of some graphs, with the readable statement in place of every kernel."""
    copy = FunctionGraph(outputs=list(graphs), clone=True, copy_inputs=False)
    in2out(_as_statement).rewrite(copy)
    return copy.outputs


@node_rewriter([Kernel])  # type: ignore[untyped-decorator]
def _as_statement(_graph: FunctionGraph, node: Node) -> list[AnyVariable]:
    # Inputs of its own keep each gradient partial, though one input may depend on another.
    inputs = [each.type() for each in node.inputs]
    outputs = node.op.statement(*inputs)
    return list(graph_replace(outputs, dict(zip(inputs, node.inputs, strict=True)), strict=False))


optdb.register("loadstone_kernels_for_jax", in2out(_as_statement), "jax", position=-1)


@numba_funcify.register(Kernel)
def _for_numba(op: Kernel, **_: object) -> Loop:
    return op.loop()
