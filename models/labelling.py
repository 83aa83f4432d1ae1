"""What a PyMC model says of its draws: their dimensions, and the data beside them."""

import pymc as pm
import xarray as xr

from loadstone.models.tensors import Tensor


def dims_of(model: pm.Model, variable: Tensor) -> list[str]:
    """Return the names of a variable's dimensions, making up those it lacks as ArviZ does."""
    named = model.named_vars_to_dims.get(variable.name) or [None] * variable.ndim
    return [dim or f"{variable.name}_dim_{axis}" for axis, dim in enumerate(named)]


def data_groups(model: pm.Model) -> dict[str, xr.Dataset]:
    """Return a model's observed_data and constant_data, as PyMC's own sampling would."""
    tree = pm.to_inference_data(trace=None, prior={}, model=model)
    return {
        name: tree[name].to_dataset() for name in ("observed_data", "constant_data") if name in tree
    }
