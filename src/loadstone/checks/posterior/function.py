"""Evaluate a graph at many draws, in whichever of PyTensor's own ways is quickest.

Compiling takes seconds, which is often longer than the sampling did. So the graph is interpreted:
draw by draw at first, and then for many draws at once. It is compiled only if that is still slow.
"""

import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.scalar.basic import Second
from pytensor.scalar.math import Log1mexp, Softplus
from pytensor.tensor.basic import AllocDiag
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise

from loadstone.core.arrays import Array
from loadstone.core.threads import in_turn
from loadstone.models.tensors import INTERPRETED, AnyVariable, Node, Tensor
from loadstone.sampling.density import NO_DENSITY, model_error

type _Graph = Callable[..., list[Array]]

_TRIAL_DRAWS = 16
_WORTH_COMPILING = 10.0  # seconds of interpreting
_AT_ONCE = 0.5  # Seconds of work, if done draw by draw. That also bounds the memory of a batch.


class Function:
    """A graph whose outputs lie one after another in a row. They are NaN where it is impossible.

    `calls` says at about how many draws it will be evaluated.
    """

    def __init__(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], size: int, calls: int
    ) -> None:
        self._inputs = inputs
        self._outputs = outputs
        self._size = size
        self._calls = calls
        self._one = _made(inputs, outputs, INTERPRETED)
        self._at_once = 0
        self._is_settled = False

    def __call__(self, arguments: Sequence[Array]) -> Array:
        """Return a row for each draw. Every argument has the draws along its first axis."""
        count = len(arguments[0])
        with np.errstate(all="ignore"):
            if count >= _TRIAL_DRAWS and not self._is_settled:
                self._settle([each[:_TRIAL_DRAWS] for each in arguments])
            step = self._at_once or count
            pieces = ([each[i : i + step] for each in arguments] for i in range(0, count, step))
            return np.vstack([self._rows(piece) for piece in pieces])

    def _rows(self, arguments: Sequence[Array]) -> Array:
        if self._at_once and len(arguments[0]) > 1:
            with suppress(Exception):  # One impossible draw spoils its whole batch.
                return self._together(arguments)
        return self._apart(arguments)

    def _apart(self, arguments: Sequence[Array]) -> Array:
        return np.array([self._row(each) for each in zip(*arguments, strict=True)])

    def _row(self, arguments: Sequence[Array]) -> Array:
        try:
            return np.concatenate(self._one(*arguments), axis=None, dtype=float)
        except NO_DENSITY:
            return np.full(self._size, np.nan)
        except Exception as error:
            if not isinstance(error, NotImplementedError) or self._is_settled:
                raise model_error(error) from error
        self._compile()  # The interpreter lacks some operations, such as a sum of over 32 terms.
        return self._row(arguments)

    def _together(self, arguments: Sequence[Array]) -> Array:
        count = len(arguments[0])
        rows = []
        for result, output in zip(self._batched(*arguments), self._outputs, strict=True):
            shape = result.shape[result.ndim - output.ndim :]
            rows.append(np.broadcast_to(result, (count, *shape)).reshape(count, -1))
        return np.hstack(rows, dtype=float)

    @cached_property
    def _batched(self) -> _Graph:
        batches = [pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in self._inputs]
        graph = _copied(self._outputs)
        in2out(_inlined, ignore_newtrees=False).rewrite(graph)
        rewrite_graph(graph, include=["ShapeOpt", "canonicalize"])  # Shapes become constants.
        outputs = vectorize_graph(graph.outputs, dict(zip(self._inputs, batches, strict=True)))
        return _made(batches, outputs, INTERPRETED)

    def _settle(self, arguments: Sequence[Array]) -> None:
        """Choose the quickest way, by trying some draws."""
        expected, seconds = _timed(self._apart, arguments)
        if self._is_settled:
            return
        self._is_settled = True
        at_once = int(_AT_ONCE / seconds)
        batched = self._seconds_in_batch(arguments, expected) if at_once > _TRIAL_DRAWS else np.inf
        if min(seconds, batched) * self._calls > _WORTH_COMPILING:
            self._compile()
        elif batched < seconds:
            self._at_once = at_once

    def _seconds_in_batch(self, arguments: Sequence[Array], expected: Array) -> float:
        """Time a draw in a batch, unless that gives other numbers than it gave alone."""
        with suppress(Exception):  # PyTensor cannot batch every graph.
            if np.allclose(self._together(arguments), expected, equal_nan=True):
                return _timed(self._together, arguments)[1]
        return np.inf

    def _compile(self) -> None:
        self._one = _made(self._inputs, self._outputs, "NUMBA")
        self._at_once = 0
        self._is_settled = True


def _timed(
    evaluate: Callable[[Sequence[Array]], Array], arguments: Sequence[Array]
) -> tuple[Array, float]:
    """Return some rows, and the seconds that each took."""
    started = time.thread_time()
    rows = evaluate(arguments)
    return rows, max(time.thread_time() - started, 1e-4) / len(rows)


def _copied(outputs: Sequence[AnyVariable]) -> FunctionGraph:
    return FunctionGraph(outputs=list(outputs), clone=True, copy_inputs=False)


@in_turn
def _made(inputs: Sequence[Tensor], outputs: Sequence[AnyVariable], mode: Mode | str) -> _Graph:
    graph = _copied(outputs)
    if mode is INTERPRETED:
        in2out(_in_numpy, _diagonals).rewrite(graph)
    # An inner graph would go to the C compiler whatever the mode, and take seconds there.
    with pytensor.config.change_flags(cxx=""), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
        function: _Graph = pytensor.function(
            inputs, graph.outputs, mode=mode, on_unused_input="ignore", allow_input_downcast=True
        )
    return function


@node_rewriter([Elemwise])  # type: ignore[untyped-decorator]
def _in_numpy(_graph: FunctionGraph, node: Node) -> list[Tensor] | None:
    """Rewrite some common operations that the interpreter would apply entry by entry."""
    if isinstance(node.op.scalar_op, Second):
        shaped, value = node.inputs
        return [pt.switch(pt.isnan(shaped), value, value)]
    if isinstance(node.op.scalar_op, Softplus):
        x = pt.as_tensor(node.inputs[0])
        return [pt.maximum(x, 0) + pt.log1p(pt.exp(-pt.abs(x)))]
    if isinstance(node.op.scalar_op, Log1mexp):
        x = pt.as_tensor(node.inputs[0])
        return [pt.switch(x < -1, pt.log1p(-pt.exp(x)), pt.log(-pt.expm1(x)))]
    return None


@node_rewriter([Blockwise])  # type: ignore[untyped-decorator]
def _diagonals(_graph: FunctionGraph, node: Node) -> list[Tensor] | None:
    """Make a stack of diagonal matrices at once, as the gradient of a log-determinant needs."""
    op = node.op.core_op
    if not isinstance(op, AllocDiag) or op.offset or len(node.op.inputs_sig[0]) != 1:
        return None
    x = pt.as_tensor(node.inputs[0])
    return [x[..., None] * pt.eye(x.shape[-1], dtype=x.dtype)]


@node_rewriter([OpFromGraph])  # type: ignore[untyped-decorator]
def _inlined(_graph: FunctionGraph, node: Node) -> list[AnyVariable]:
    """Open an inner graph, which would otherwise be run once for each draw of a batch."""
    # This has moved between releases. Imported here, its loss would cost only the batches.
    from pytensor.compile.rewriting import inline_ofg_node

    return list(inline_ofg_node(node))
