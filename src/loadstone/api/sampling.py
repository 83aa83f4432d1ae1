"""Sample a user's own model."""

import warnings

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from loadstone.analytic.rotation import OBLIQUE
from loadstone.api.aligning import Names, turnings_of, warn_of_unaligned
from loadstone.api.arguments import as_orientation
from loadstone.core.arguments import Seed
from loadstone.core.errors import ConvergenceWarning, InputError
from loadstone.core.progress import showing
from loadstone.core.settings import Orientation, Sampling, as_seed
from loadstone.inference import diagnosis
from loadstone.inference.posterior.learned_block import LearnedBlock
from loadstone.inference.posterior.user_model import JointModel


def sample(
    model: pm.Model | None = None,
    *,
    like_loadings: Names = (),
    like_z: Names = (),
    rotation: str | None = None,
    normalize: bool | None = None,
    target: ArrayLike | None = None,
    draws: int = Sampling.draws,
    tune: int = 500,
    chains: int = Sampling.chains,
    target_accept: float = Sampling.target_accept,
    seed: Seed = None,
    progress: bool | None = None,
) -> xr.DataTree:
    """Sample a PyMC model that holds factor blocks, and return its draws aligned and diagnosed.

    The chains start at the optima of each block's likelihood. The whole model's density is then
    tested for symmetry. If every rotation leaves it unchanged, the gauge removes the rotation. If
    a prior or an outcome favours an orientation, only what it leaves open is matched.

    Parameters
    ----------
    model : pymc.Model, optional
        With one or more blocks from `models`. By default, the model that is open.
    like_loadings, like_z : names of variables
        As for `align`. An oblique rotation needs them; otherwise they are found if left out.
    rotation : str, optional
        Any of `analytic.rotate`. By default varimax where the model allows it, and else signs and
        order. A confirmatory block is never rotated: only its signs are matched.
    normalize, target, draws, tune, chains, target_accept, seed, progress
        As for `fit`.

    Returns
    -------
    xarray.DataTree
        The attributes of its posterior give each block's rotation. Those of its sample_stats give
        converged, max_r_hat, min_ess_bulk and the seed.

    Warns
    -----
    ConvergenceWarning
        If some aligned variable that is not by row has R-hat above 1.01 or bulk ESS below 400, or
        if there were divergences.
    """
    if not isinstance(model, pm.Model | None):
        raise InputError(
            f"model must be a PyMC model, not {type(model).__name__}. For a table, use fit."
        )
    asked = Sampling.checked(draws=draws, tune=tune, chains=chains, target_accept=target_accept)
    seed = as_seed(seed)
    with showing(progress) as stages:
        stages.begin("Examining the model")
        joint = JointModel(pm.modelcontext(model).root, turnings_of(like_loadings, like_z))
        orientations = {
            each.block: _orientation(each, rotation, normalize, target) for each in joint.learned
        }
        if rotation in OBLIQUE and len(joint.learned) > 1:
            raise InputError("With several blocks, rotate each obliquely afterwards, with align.")
        for each in joint.learned:
            warn_of_unaligned(each.unaligned(orientations[each.block]))
        tree, convergence = joint.sample(orientations, asked, np.random.default_rng(seed), stages)

    n_modes = max((len(each.modes) for each in joint.learned), default=1)
    surplus = any(each.supported_factors < each.probe.q for each in joint.learned)
    failure = diagnosis.failure(convergence, n_modes, asked.chains, surplus)
    tree["sample_stats"].attrs |= {
        "converged": int(failure is None),
        "max_r_hat": convergence.r_hat,
        "min_ess_bulk": convergence.ess_bulk,
        "seed": str(seed),  # NetCDF cannot hold every integer.
    }
    if failure:
        warnings.warn(failure, ConvergenceWarning, stacklevel=2)
    return tree


def _orientation(
    learned: LearnedBlock, rotation: str | None, normalize: bool | None, target: ArrayLike | None
) -> Orientation | None:
    """Return a block's rotation, or None to align it only as its symmetry allows."""
    block = learned.block
    if block.specification.structure:
        return None
    features = pd.Index(block.model.coords[block.dims.feature] or range(block.rows.shape[1]))
    method = "varimax" if rotation is None else rotation
    orientation = as_orientation(method, normalize, target, features, learned.probe.q)
    return orientation if rotation or learned.findings.symmetry.is_rotation else None
