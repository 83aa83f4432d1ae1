"""The few PyTensor notions that every model file uses."""

from typing import Any, NamedTuple

import numpy as np
import pytensor
from numpy.typing import ArrayLike

type Tensor = Any  # PyTensor's variables carry no types that a checker could use.


class Tensors(NamedTuple):
    """Λ, the diagonal of Ψ, and μ, as variables of a model."""

    loadings: Tensor
    noise_variance: Tensor
    intercept: Tensor


def shared(value: ArrayLike, name: str) -> Tensor:
    """Hold data outside the graph, so that one compiled graph serves tables of every shape."""
    return pytensor.shared(np.array(value, order="C"), name=name, borrow=True)
