"""The arguments of a block: checked, and matched by name to the model that holds it."""

import warnings
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.graph.basic import Variable

from loadstone.core.arguments import (
    Labels,
    as_count,
    as_finite,
    as_rows,
    column_labels,
    positions,
    row_labels,
    with_columns,
    with_rows,
)
from loadstone.core.arrays import Array
from loadstone.core.categories import Categories, Ordinal, as_numbers, declared_scales
from loadstone.core.errors import InputError
from loadstone.core.names import (
    FACTOR_CORRELATION,
    FEATURE,
    INTERCEPT,
    LOADINGS,
    NOISE_VARIANCE,
    OBS,
    scoped,
)
from loadstone.core.specification import Specification
from loadstone.core.structure import Listing, Structure, check_arguments
from loadstone.core.wording import listing
from loadstone.models.evaluation import length_of, plain_labels
from loadstone.models.tensors import Dims, Tensor, Tensors, random_behind, shape_of, value_of

type Rows = ArrayLike | Tensor
"""x as a user gives it: an array, a DataFrame or `pm.Data`."""


class Known(Protocol):
    """Fixed values of Λ, Ψ, μ and Φ, such as an `analytic.Parameters`."""

    @property
    def loadings(self) -> Array: ...  # noqa: D102
    @property
    def noise_variance(self) -> Array: ...  # noqa: D102
    @property
    def intercept(self) -> Array: ...  # noqa: D102
    @property
    def factor_correlation(self) -> Array | None: ...  # noqa: D102


def specified(
    family: str,
    x: Rows,
    n_factors: int | None,
    known: Known | None,
    structure: Listing | None,
    correlated: bool | None,
    name: str | None,
) -> Specification:
    """Return the model that a block's arguments describe."""
    check_arguments(structure, n_factors, correlated)
    if known is not None:
        if structure is not None:
            raise InputError("Fixed parameters need no structure. Give one or the other.")
        if n_factors not in (None, known.loadings.shape[1]):
            raise InputError(
                f"n_factors is {n_factors}, but loadings has shape {known.loadings.shape}."
            )
        return Specification(family, int(known.loadings.shape[1]))
    if structure is not None:
        listed = Structure.of(structure, _features(x, name), correlated)
        return Specification(family, len(listed.factors), structure=listed)
    if n_factors is None:
        raise InputError("Give n_factors to learn the parameters, or parameters to fix them.")
    return Specification(family, as_count(n_factors, "n_factors"))


def with_categories(x: Rows, ordinal: Ordinal, name: str | None) -> tuple[Rows, Categories | None]:
    """Return x with numbers for categories that are text, and its scales, if any is ordinal."""
    if ordinal is False:
        return x, None
    if isinstance(x, Variable):
        raise InputError(
            "Ordinal columns must come as an array or a DataFrame, and not as pm.Data."
        )
    if isinstance(ordinal, Iterator):  # It is read twice.
        ordinal = list(ordinal)
    declared = declared_scales(x, ordinal)
    x = as_numbers(x, declared)
    features = _features(x, name)
    categories = Categories.of(as_rows(with_columns(x, features)), features, ordinal, declared)
    if constant := [k for k, scale in categories.as_listing().items() if len(scale) < 2]:
        raise InputError(f"Constant columns cannot be fitted. Remove column {listing(constant)}.")
    return x, categories if categories.is_ordinal.any() else None


def _features(x: Rows, name: str | None) -> tuple[Any, ...]:
    """Return the labels that a block's features will have, in their order."""
    model = pm.Model.get_context(error_if_none=False)
    coords = model.coords if model else {}
    if isinstance(x, Variable):
        dims = model.root.named_vars_to_dims.get(x.name) if model else None
        own = (dims and coords.get(dims[-1])) or range(shape_of(x)[-1])
    else:
        own = column_labels(x) or range(as_rows(x).shape[1])
    return tuple(coords.get(scoped(name, FEATURE)) or own)


def enter_rows(x: Rows, known: Known | None, features: Labels, dims: Dims) -> Tensor:
    """Add the dimensions of rows and features, and return x in the order of the model's."""
    model = pm.modelcontext(None)
    features = getattr(known, "features", features)
    n_features = known.noise_variance.shape[-1] if known else None
    if isinstance(x, Variable):
        return _enter_tensor(x, n_features, dims)
    x = with_columns(x, features)
    if np.ndim(x) == 2:
        _check_length(dims.feature, np.shape(x)[1])  # Matching by name must drop none in silence.
        x = in_row_order(x, "The rows")
    x = with_columns(x, model.coords.get(dims.feature))
    values = as_rows(x, n_features)
    add_dimension(OBS, row_labels(x) if np.ndim(x) == 2 else None, len(values))
    add_dimension(dims.feature, column_labels(x) or features, values.shape[1])
    return pt.constant(values)  # In a tensor, PyMC does not impute NaN.


def add_dimension(name: str, labels: Labels, length: int) -> None:
    """Add a dimension to the current model, or check that the one it has is as long."""
    model = pm.modelcontext(None)
    if name not in model.coords:
        model.add_coord(name, plain_labels(labels or range(length)))
    _check_length(name, length)


def enter_z_mean(z_mean: Tensor | ArrayLike, n: int, q: int) -> Tensor:
    """Return the prior mean of z as a tensor of shape (N, q)."""
    if not isinstance(z_mean, Variable):
        if np.ndim(z_mean) == 2 or (q == 1 and np.shape(z_mean) == (n,)):
            z_mean = in_row_order(z_mean, "The rows of z_mean")
        z_mean = pt.as_tensor(np.array(as_finite(z_mean, "z_mean")))
    shape = shape_of(z_mean)
    if q == 1 and shape == (n,):
        return z_mean[:, None]
    if shape not in ((), (q,), (1, q), (n, q)):
        raise InputError(f"z_mean must have shape {(n, q)} or {(q,)}, but has shape {shape}.")
    return z_mean if shape == (n, q) else pt.broadcast_to(z_mean, (n, q))


def fix_parameters(known: Known, dims: Dims) -> tuple[Tensors, Tensor | None]:
    """Add known parameters to the current model as data. Return them, and any chol(Φ)."""
    features = pm.modelcontext(None).coords[dims.feature]
    order = positions(
        getattr(known, "features", None), features, "The parameters' features"
    ) or slice(None)
    parameters = Tensors(
        pm.Data(LOADINGS, np.array(known.loadings[order]), dims=tuple(dims)),
        pm.Data(NOISE_VARIANCE, np.array(known.noise_variance[order]), dims=dims.feature),
        pm.Data(INTERCEPT, np.array(known.intercept[order]), dims=dims.feature),
    )
    if known.factor_correlation is None:
        return parameters, None
    correlation = pm.Data(FACTOR_CORRELATION, np.array(known.factor_correlation))
    return parameters, pt.linalg.cholesky(correlation)


def in_row_order(table: Any, what: str) -> Any:
    """Match rows to the model's by name. A dimension that merely counts gives them no names."""
    model = pm.Model.get_context(error_if_none=False)
    if model is None:
        return table
    labels = model.coords.get(OBS)
    if labels is None or labels != tuple(range(len(labels))):
        _check_length(OBS, len(table))
        return with_rows(table, labels, what)
    given = row_labels(table)
    if given and given != labels and set(given) == set(labels):
        warnings.warn(
            f"{what} are taken by position, since the model's dimension '{OBS}' only counts from "
            "0, but their index has those numbers in another order. Sort or reset the index.",
            stacklevel=5,
        )
    return table


def _enter_tensor(x: Tensor, n_features: int | None, dims: Dims) -> Tensor:
    if random_behind([x]):
        raise InputError("x is observed, so it must be an array, a DataFrame or pm.Data.")
    model = pm.modelcontext(None)
    values = as_rows(value_of(x), n_features)
    own_dims = model.root.named_vars_to_dims.get(x.name) or (None, None)
    for name, own, length in zip((OBS, dims.feature), own_dims, values.shape, strict=True):
        labels = model.coords.get(own)
        if positions(labels, model.coords.get(name), f"The labels of '{own}' and '{name}'"):
            raise InputError(f"x has the labels of '{name}' in another order. Give it that order.")
        add_dimension(name, labels, length)
    return x


def _check_length(name: str, length: int) -> None:
    model = pm.modelcontext(None)
    if name in model.coords and (existing := length_of(model, name)) != length:
        raise InputError(f"The model's dimension '{name}' has length {existing}, not {length}.")
