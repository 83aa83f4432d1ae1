"""z given x (equation 3.7), for the rest of a user's model to build on."""

import pymc as pm

from loadstone.core import names
from loadstone.core.errors import InputError
from loadstone.core.wording import listing
from loadstone.models.blocks import find_blocks
from loadstone.models.gaussian import marginal
from loadstone.models.gaussian.conditional import conditional
from loadstone.models.tensors import Tensor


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
    if names.Z in block.roles:
        raise InputError('This block samples z itself. Use model["z"], or give marginalize=True.')
    mean, covariance = conditional(block.observed, *marginal.arguments_of(block[names.X]))
    if (root := block.root) is None:
        return mean, covariance
    return mean @ root.T, root @ covariance @ root.T
