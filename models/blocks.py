"""Find the factor models inside a user's model, by the names of their variables."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph.traversal import ancestors
from pytensor.scalar.basic import Identity

from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.specification import FAMILIES, Specification
from loadstone.core.wording import listing
from loadstone.models import marginal
from loadstone.models.conditional import conditional
from loadstone.models.families import family_of
from loadstone.models.tensors import Dims, Tensor, Tensors, shape_of


@dataclass(frozen=True, eq=False)
class Block:
    """One factor model, as a view of the model that holds it."""

    model: pm.Model
    name: str | None = None

    def get(self, name: str) -> Tensor | None:
        """Return one of the block's variables, if it has it."""
        return self.model.named_vars.get(names.scoped(self.name, name))

    @property
    def parameters(self) -> Tensors:
        """Λ, Ψ and μ."""
        return Tensors(*map(self.get, Tensors._fields))

    @property
    def dims(self) -> Dims:
        """The block's own dimensions."""
        x = names.scoped(self.name, names.X)
        _, feature = self.model.named_vars_to_dims.get(x, (names.OBS, names.FEATURE))
        return Dims(feature, feature.removesuffix(names.FEATURE) + names.FACTOR)

    @property
    def specification(self) -> Specification:
        """The model. A family is known by the name of the unknown behind its noise."""
        q = shape_of(self.parameters.loadings)[1]
        candidates = [Specification(family, q) for family in FAMILIES]
        return [each for each in candidates if self.get(family_of(each).noise_name) is not None][-1]

    @property
    def observed(self) -> Tensor:
        """The rows, as the likelihood sees them."""
        return self.model.rvs_to_values[self.get(names.X)]

    @property
    def rows(self) -> Array:
        """The rows' present values."""
        return np.asarray(self.observed.eval(mode="FAST_COMPILE"), dtype=float)

    @property
    def is_marginal(self) -> bool:
        """Whether z is integrated out."""
        return self.get(names.Z) is None

    @property
    def is_learned(self) -> bool:
        """Whether the loadings are unknown."""
        return bool(free_behind(self.model, [self.parameters.loadings]))


def find_blocks(model: pm.Model) -> list[Block]:
    """Return each block that `factor_analysis` or `ppca` declared in a model."""
    blocks = []
    for variable in model.observed_RVs:
        prefix, _, name = variable.name.rpartition("::")
        block = Block(model, prefix or None)
        dims = model.named_vars_to_dims.get(variable.name) or [""]
        complete = all(each is not None for each in block.parameters)
        if name == names.X and complete and str(dims[-1]).endswith(names.FEATURE):
            blocks.append(block)
    return blocks


def z_given_x(name: str | None = None, *, model: pm.Model | None = None) -> tuple[Tensor, Tensor]:
    """Return the mean and covariance of z given x (equation 3.7), as tensors.

    With them a Gaussian outcome keeps z integrated out: if y = bᵀz + noise of variance σ², then
    y given x has mean bᵀ·mean and variance σ² + bᵀ·covariance·b.

    Parameters
    ----------
    name : str, optional
        The name of a block that was declared with ``marginalize=True``, if it has one.
    model : pymc.Model, optional
        By default, the one that is open.

    Returns
    -------
    mean : tensor of shape (N, q)
    covariance : tensor of shape (N, q, q)
        If no cell is missing, all rows share it, and its first axis has length one.
    """
    model = pm.modelcontext(model)
    wanted = model.name_for(names.scoped(name, names.X)).rpartition("::")[0] or None
    blocks = {block.name: block for block in find_blocks(model.root)}
    if wanted not in blocks:
        others = f" Give one of the names {listing(list(blocks))}." if blocks else ""
        raise InputError(f"The model holds no such block of factor_analysis or ppca.{others}")
    block = blocks[wanted]
    if not block.is_marginal:
        raise InputError('This block samples z itself. Use model["z"], or give marginalize=True.')
    mean, covariance = conditional(block.observed, *marginal.arguments_of(block.get(names.X)))
    if (correlation := block.get(names.FACTOR_CORRELATION)) is None:
        return mean, covariance
    root = pt.linalg.cholesky(correlation)
    return mean @ root.T, root @ covariance @ root.T


def free_behind(model: pm.Model, tensors: list[Tensor]) -> list[Tensor]:
    """Return the model's free variables that some tensors are, or depend on."""
    found = set(ancestors(tensors))
    return [variable for variable in model.free_RVs if variable in found]


def as_free(model: pm.Model, tensor: Tensor) -> Tensor | None:
    """Return the free variable that a tensor is, under this or another name."""
    while tensor.owner and (
        isinstance(tensor.owner.op, ViewOp)
        or isinstance(getattr(tensor.owner.op, "scalar_op", None), Identity)
    ):
        tensor = tensor.owner.inputs[0]
    return tensor if tensor in model.free_RVs else None
