"""Align any sampler's draws."""

import warnings
from collections.abc import Iterable, Mapping

import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from loadstone.analytic.rotation import METHODS
from loadstone.api.arguments import as_orientation
from loadstone.core.errors import InputError
from loadstone.core.names import scoped
from loadstone.core.settings import Orientation
from loadstone.core.symmetry import MATCHED, SIGNS, SIGNS_AND_ORDER, Symmetry, Turning
from loadstone.core.wording import listing
from loadstone.inference.alignment.trees import BlockDraws
from loadstone.judges.sources import AnyDraws, groups_of

type Names = str | Iterable[str]


def align(
    idata: AnyDraws,
    rotation: str = "varimax",
    *,
    like_loadings: Names = (),
    like_z: Names = (),
    like_scales: Names = (),
    normalize: bool | None = None,
    target: ArrayLike | None = None,
    name: str | None = None,
    parameter_names: Mapping[str, str] | None = None,
) -> xr.DataTree:
    """Turn every draw to one orientation, leaving its predictions as they are.

    The loadings and z are turned, with the variables that you name. All other variables and groups
    are kept. An oblique rotation adds factor_correlation. As after `sample`, the posterior's
    attributes name the rotation.

    Parameters
    ----------
    idata : DataTree, Dataset or dict of arrays
        From any sampler, with loadings (chain, draw, feature, factor). It is not changed.
    rotation : str
        Any of `analytic.rotate`; or "signs_and_order", if a prior or an outcome favours an
        orientation, as a sparse prior does; or "signs", for a confirmatory model.
    like_loadings : names of variables
        Those that multiply z, such as an outcome's slopes.
    like_z : names of variables
        Those that add to z, such as the effects of covariates on it.
    like_scales : names of variables
        Under "signs_and_order": those that follow the order alone, such as a factor's own scale.
    normalize, target
        As for `analytic.rotate`.
    name : str, optional
        The block's name, if it was declared with one. Align each block in turn.
    parameter_names : dict, optional
        Other names for the loadings, noise_variance or z, such as ``{"loadings": "W"}``.

    Warns
    -----
    UserWarning
        If a variable with a factor dimension was not named, and so no longer matches the loadings.
    """
    tree = idata
    if not (isinstance(tree, xr.DataTree) and "posterior" in tree.children):
        tree = xr.DataTree.from_dict(groups_of(idata))
    block = BlockDraws(tree, name, parameter_names or {})
    named = turnings_of(like_loadings, like_z, like_scales)
    loadings = block.loadings
    features = loadings.indexes.get(loadings.dims[2], pd.RangeIndex(loadings.shape[2]))
    p, q = loadings.shape[2:]
    if q > p:
        raise InputError(
            f"The loadings are taken as (chain, draw, feature, factor), which gives {q} factors "
            f"for {p} features. Swap their last two axes, or name those feature and factor."
        )
    orientation = as_orientation(rotation, normalize, target, features, q, (*METHODS, *MATCHED))
    how: Orientation | Symmetry = orientation
    if rotation == SIGNS_AND_ORDER:
        how = Symmetry.signs_and_order(q)
    elif rotation == SIGNS:
        how = Symmetry.signs(block.markers)
    elif Turning.LIKE_SCALES in named.values():
        raise InputError(f'A scale cannot be rotated. With like_scales, give "{SIGNS_AND_ORDER}".')
    aligned = block.aligned(how, named)
    posterior = aligned["posterior"]
    record = scoped(name, "rotation")
    # Matching the signs or the order of rotated draws leaves them rotated.
    if rotation in METHODS or posterior.attrs.get(record) not in METHODS:
        posterior.attrs = posterior.attrs | {record: rotation}
    settled = [*block.turnings(named), *(block.entries if rotation == SIGNS else ())]
    warn_of_unaligned(block.left_behind(settled))
    return aligned


def turnings_of(like_loadings: Names, like_z: Names, like_scales: Names = ()) -> dict[str, Turning]:
    """Return how each named variable turns."""
    given = {
        Turning.LIKE_LOADINGS: like_loadings,
        Turning.LIKE_Z: like_z,
        Turning.LIKE_SCALES: like_scales,
    }
    turnings: dict[str, Turning] = {}
    for turning, names in given.items():
        for name in [names] if isinstance(names, str) else names:
            if turnings.setdefault(name, turning) != turning:
                raise InputError(f"'{name}' can turn in only one way, but is named twice.")
    return turnings


def warn_of_unaligned(variables: list[str]) -> None:
    """Warn the user's code of variables that no longer match the loadings."""
    if variables:
        warnings.warn(
            f"{listing(variables, most=20)} may depend on the factors' orientation, but was not "
            "aligned. Name each in like_loadings if it multiplies z, or in like_z if it "
            "adds to z; or compute it again from the aligned draws.",
            stacklevel=3,
        )
