"""The few PyTensor notions that every model file uses."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike, NDArray
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RNGConsumerOp
from pytensor.tensor.variable import TensorVariable

from loadstone.core.arrays import Array
from loadstone.core.names import FACTOR, FACTOR_PAIR, FEATURE, THRESHOLD

type Tensor = TensorVariable[Any, Any]
type AnyVariable = Variable[Any, Any]  # It may also be a random generator, say.
type Node = Apply[Any]
type Point = Mapping[str, Array]  # A value for each of some variables, by name.

# For graphs that are evaluated a few times, where compiling would take longer than running.
# An inner graph that is not inlined would go to the C compiler whatever the mode.
INTERPRETED = Mode(linker="py", optimizer="minimum_compile").including("inline_ofg_expansion")


class Tensors(NamedTuple):
    """Λ, the diagonal of Ψ, and μ, as variables of a model."""

    loadings: Tensor
    noise_variance: Tensor
    intercept: Tensor

    def uncorrelated(self, root: Tensor | None) -> "Tensors":
        """Return the parameters for the uncorrelated w in z = Cw, given C = chol(Φ) or None."""
        return self if root is None else self._replace(loadings=self.loadings @ root)

    def in_double_precision(self) -> "Tensors":
        """Return the parameters as float64, which a user's own may not be."""
        return Tensors(*(each.astype("float64") for each in self))


class Dims(NamedTuple):
    """The names of a block's own dimensions. Its rows' dimension is shared with other blocks."""

    feature: str = FEATURE
    factor: str = FACTOR

    @property
    def factor_pair(self) -> str:
        """The dimension of the factors' correlations."""
        return self.factor.removesuffix(FACTOR) + FACTOR_PAIR

    @property
    def threshold(self) -> str:
        """The dimension of ordinal columns' thresholds."""
        return self.factor.removesuffix(FACTOR) + THRESHOLD


def shared(value: ArrayLike, name: str) -> Tensor:
    """Hold data outside the graph, so that one compiled graph serves tables of every shape."""
    return pytensor.shared(np.array(value, order="C"), name=name, borrow=True)


def scattered_into(mask: NDArray[np.bool_], values: Tensor) -> Tensor:
    """Return an array that holds the values, in order, where a mask is true; and else zeros."""
    index = pt.constant(np.where(mask, np.cumsum(mask).reshape(mask.shape) - 1, -1))
    return pt.where(index < 0, 0, values[index])


def replaced(graphs: Sequence[Tensor], replacements: Mapping[Tensor, Tensor]) -> list[Tensor]:
    """Return graphs in which some variables, wherever they occur, have given way to others."""
    return list(map(pt.as_tensor, graph_replace(graphs, replacements.items(), strict=False)))


def gradients(total: Tensor, variables: Sequence[Tensor]) -> list[Tensor]:
    """Return the gradient of a number in each of some variables."""
    found = pt.grad(total, list(variables))
    assert isinstance(found, list)
    return list(map(pt.as_tensor, found))


def interpret(
    inputs: Sequence[Tensor], outputs: AnyVariable | Sequence[AnyVariable]
) -> Callable[..., Any]:
    """Return a graph as a Python function, without compiling it."""
    with without_c():
        function: Callable[..., Any] = pytensor.function(
            inputs, outputs, mode=INTERPRETED, on_unused_input="ignore", allow_input_downcast=True
        )
    return function


def without_c() -> AbstractContextManager[object]:
    """Keep a loop's inner graph from the C compiler, where it would go whatever the mode."""
    context: AbstractContextManager[object] = pytensor.config.change_flags(cxx="")
    return context


def value_of(tensor: Tensor) -> Array:
    """Return the present value of a tensor that depends on no unknown."""
    if isinstance(tensor, pt.TensorConstant):
        return np.asarray(tensor.data)
    return np.asarray(interpret([], tensor)())


def double_precision() -> AbstractContextManager[object]:
    """Build and compile graphs in float64, whatever PyTensor's floatX is for other code."""
    context: AbstractContextManager[object] = pytensor.config.change_flags(floatX="float64")
    return context


def random_behind(tensors: Sequence[Tensor], known: Sequence[Tensor] = ()) -> list[Tensor]:
    """Return the draws from distributions that some tensors are or depend on, up to the known."""
    return [pt.as_tensor(each) for each in ancestors(tensors, blockers=known) if is_random(each)]


def shape_of(variable: Tensor) -> tuple[int, ...]:
    """Return a variable's present shape."""
    if None not in variable.type.shape:
        return tuple(variable.type.shape)
    return tuple(variable.shape.eval(mode="FAST_COMPILE").tolist())


def is_random(variable: AnyVariable) -> bool:
    """Tell whether a variable is a draw from a distribution."""
    from_distribution = variable.owner and isinstance(variable.owner.op, RNGConsumerOp)
    return bool(from_distribution) and isinstance(variable, pt.TensorVariable)
