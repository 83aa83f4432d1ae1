"""The generative models Z → X. Every block is declared here.

    z ~ N(0, I)                (3.1)  `declare_z`, in gaussian/factors.py
    x | z ~ N(μ + Λz, Ψ)       (3.2)  `Explicit.observe`, in gaussian/observation.py

`Marginal` integrates z out, and `ordinal/` shows only the interval in which x lies. A structure
that says more than which loadings are free has the block of `structural/`.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from loadstone.core.arguments import Labels
from loadstone.core.arrays import Array
from loadstone.core.categories import Ordinal
from loadstone.core.errors import InputError
from loadstone.core.names import FACTOR, FEATURE, LOADINGS, X, scoped
from loadstone.core.specification import Specification
from loadstone.core.specifying import Names, as_request
from loadstone.core.structure import Listing, as_lists
from loadstone.models.blocks import Block, Observation, Units, keep
from loadstone.models.inputs import (
    Known,
    Rows,
    add_dimension,
    enter_rows,
    enter_z_mean,
    fix_parameters,
    specified,
    with_categories,
)
from loadstone.models.observations import observation_of
from loadstone.models.priors.families import family_of
from loadstone.models.priors.own import Priors, checked_priors
from loadstone.models.priors.structures import structure_of
from loadstone.models.structural import block as paths
from loadstone.models.structural import inputs, unknowns
from loadstone.models.tensors import Dims, Tensor, Tensors, is_random, random_behind, value_of


def factor_analysis(
    x: Rows,
    n_factors: int | None = None,
    *,
    parameters: Known | None = None,
    marginalize: bool = False,
    priors: Priors | None = None,
    z_mean: Tensor | ArrayLike | None = None,
    name: str | None = None,
    structure: str | Listing | None = None,
    correlated: bool | None = None,
    ordinal: Ordinal = False,
    group: str | None = None,
    equal: Names = (),
    free: Names = (),
) -> pm.Model:
    """Declare factor analysis: z ~ N(0, I) and x | z ~ N(μ + Λz, Ψ), with Ψ diagonal.

    These are equations 3.1 and 3.2. Called inside a model, it adds its variables to that model.

    Parameters
    ----------
    x : array, DataFrame or pm.Data of shape (N, p)
        NaN marks a missing cell, which is left out of the likelihood and adds no unknown. A
        DataFrame is matched by name to the model's dimensions, and to `parameters`.
    n_factors : int, optional
        Give this to learn Λ, Ψ and μ.
    parameters : Parameters, optional
        Give this instead to fix them, which leaves only z unknown.
    marginalize : bool
        Whether to integrate z out, so that x follows equation 3.6. `z_given_x` then gives 3.7.
    priors : dict, optional
        In the units of x, under any of the keys "loadings", "noise_variance" and "intercept":
        distributions such as ``pm.HalfNormal.dist(1)``, variables of the model, or tensors made of
        either. The defaults follow each column's mean and sd.
    z_mean : tensor or array of shape (N, q) or (q,), optional
        The prior mean of z in place of zero, such as ``covariates @ effects``.
    name : str, optional
        Lets several blocks share a model and its rows. With "a", the variables are a::loadings and
        so on, and the dimensions a::feature and a::factor.
    structure, correlated, group, equal, free
        As for `fit`, in place of `n_factors`. A dict alone must list every column of x. Text, or
        groups, need a DataFrame, and use the columns that they name. Priors may then also have the
        keys "slopes", "factor_variance" and "factor_mean".
    ordinal : bool or list
        As for `fit`. The model then has thresholds (threshold). An ordinal column's noise variance
        is 1 and its intercept 0, and z cannot be integrated out.

    Returns
    -------
    pymc.Model
        With z (obs, factor), x (obs, feature), loadings (feature, factor), noise_variance
        (feature) and intercept (feature); and factor_correlation (factor_pair), if that is learned.
        A structure that says more than a dict has, beside z and x, parameters (parameter) and any
        defined (definition).
    """
    structure = structure if isinstance(structure, str | None) else as_lists(structure)
    request = as_request(structure, correlated, group, equal, free)
    if isinstance(structure, str) or group is not None:
        assert request
        x, specification, grouping = inputs.named_in(x, request, n_factors, parameters)
        if specification.paths:
            inputs.refuse(z_mean, ordinal)
            rows = inputs.as_rows_of(specification.paths, x, grouping, priors or {})
            layout = unknowns.Unknowns(rows.table, in_own_units=tuple(priors or ()))
            return declare_paths(layout, rows, priors, name, marginalize=marginalize)
    else:
        specification = specified("fa", x, n_factors, parameters, structure, correlated, name)
    x, categories = with_categories(x, ordinal, name)
    if categories and (parameters or marginalize):
        raise InputError(
            "An ordinal block learns its parameters and samples z, so it takes neither parameters "
            "nor marginalize."
        )
    specification = replace(specification, categories=categories)
    observation = observation_of(specification, marginalize)
    return declare(specification, observation, x, parameters, priors, z_mean, name)


def ppca(
    x: Rows,
    n_factors: int | None = None,
    *,
    parameters: Known | None = None,
    marginalize: bool = False,
    priors: Priors | None = None,
    z_mean: Tensor | ArrayLike | None = None,
    name: str | None = None,
    structure: Listing | None = None,
    correlated: bool | None = None,
) -> pm.Model:
    """Declare probabilistic PCA: z ~ N(0, I) and x | z ~ N(μ + Λz, σ²I).

    These are equations 3.1 and 3.2, and the arguments are those of `factor_analysis`. A learned σ²
    is the variable common_noise_variance, which noise_variance repeats for every feature.
    """
    specification = specified("ppca", x, n_factors, parameters, structure, correlated, name)
    observation = observation_of(specification, marginalize)
    return declare(specification, observation, x, parameters, priors, z_mean, name)


def declare(
    specification: Specification,
    observation: Observation,
    x: Rows,
    known: Known | None = None,
    priors: Priors | None = None,
    z_mean: Tensor | ArrayLike | None = None,
    name: str | None = None,
    *,
    features: Labels = None,
    units: Units | None = None,
    apart: bool = False,
) -> pm.Model:
    """Add a block to the model that is open, or to a new one, and return that model.

    The block learns its parameters unless they are `known`. Its default priors follow `units`, or
    else those of x. With `apart`, the model is a new one even if the caller has one open.
    """
    if known and priors:
        raise InputError("Fixed parameters have no priors. Give n_factors instead of parameters.")
    q = specification.n_factors
    with _opened(name, apart) as scope:
        dims = scope.dims
        add_dimension(dims.factor, specification.factors, q)
        observed = enter_rows(x, known, features, dims)
        p = len(value_of(observed).T)
        own = checked_priors(priors, family_of(specification), p, q)
        if known:
            family_of(specification).noise_unknown(known.noise_variance)
            parameters, root = fix_parameters(known, dims)
        else:
            units = units or observation.units(value_of(observed))
            parameters, root = _learn(specification, observation, own, units, dims)
        mean = None if z_mean is None else enter_z_mean(z_mean, len(value_of(observed)), q)
        declared_x = observation.observe(observed, parameters, root, mean, dims)

    record = partial(
        Block,
        **scope.record(own, also=Tensors._fields),
        specification=specification,
        observation=observation,
        scale=units.scale if units else np.ones(p),
        keeps_symmetry=LOADINGS not in own and z_mean is None,
    )
    keep(record, declared_x)
    return scope.model


def declare_paths(
    layout: unknowns.Unknowns,
    data: paths.Data,
    priors: Priors | None = None,
    name: str | None = None,
    *,
    known: Array | None = None,
    marginalize: bool = True,
    apart: bool = False,
) -> pm.Model:
    """Add a structural model's block, as `declare` adds a factor model's.

    It learns the table's unknowns, unless they are `known`, on the scale that the text sets.
    """
    table = layout.table
    own = unknowns.checked_priors(priors, table)
    with _opened(name, apart) as scope:
        dims = scope.dims
        features = [each for each in table.columns if each not in table.covariates]
        add_dimension(dims.factor, table.factors, len(table.factors))
        add_dimension(dims.feature, tuple(features), len(features))
        if known is None:
            parameters = paths.declare_parameters(layout, own, dims)
        else:
            parameters = paths.fix_parameters(table, known)
        declared_x = paths.observe(table, data, parameters, dims, marginalize)
    keep(partial(paths.PathBlock, **scope.record(own), layout=layout, data=data), declared_x)
    return scope.model


class _Scope(NamedTuple):
    """The place in a model where a block is being declared."""

    model: pm.Model
    prefix: str
    dims: Dims
    earlier: set[str]

    def record(self, own: Priors, also: Sequence[str] = ()) -> dict[str, Any]:
        """Return what every block records, now that its variables are declared."""
        declared = set(self.model.root.named_vars) - self.earlier
        return {
            "name": self.prefix.removesuffix("::") or None,
            "dims": self.dims,
            "roles": frozenset([*also, *(each.removeprefix(self.prefix) for each in declared)]),
            "unknowns": frozenset({each.name for each in self.model.root.free_RVs} & declared),
            "non_centred": any(random_behind([v]) for v in own.values() if not is_random(v)),
        }


@contextmanager
def _opened(name: str | None, apart: bool) -> Iterator[_Scope]:
    open_model = None if apart else pm.Model.get_context(error_if_none=False)
    model = open_model or pm.Model(model=None)
    with model, pm.Model(name) if name else model as scope:
        prefix = scope.name_for(X).removesuffix(X)
        earlier = set(model.root.named_vars)
        if prefix + X in earlier:
            raise InputError(
                f"The model already has a variable '{prefix + X}'. Give this block a name of its "
                "own, with name=."
            )
        yield _Scope(model, prefix, Dims(scoped(name, FEATURE), scoped(name, FACTOR)), earlier)


def _learn(
    specification: Specification, observation: Observation, own: Priors, units: Units, dims: Dims
) -> tuple[Tensors, Tensor | None]:
    """Declare the parameters with their priors. Return them, and chol(Φ) if Φ is not I."""
    observation.check_priors(own)
    structure = structure_of(specification)
    priors = {**own, LOADINGS: structure.loadings_prior(units.scale, own.get(LOADINGS))}
    return observation.declare_parameters(priors, units, dims), structure.declare_factors(dims)
