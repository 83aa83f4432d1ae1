"""Sample a user's own model."""

import warnings

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from loadstone.analytic.estimation.structures import Exploratory, structure_of
from loadstone.analytic.rotation import OBLIQUE
from loadstone.api.aligning import Names, turnings_of, warn_of_unaligned
from loadstone.api.arguments import as_orientation
from loadstone.core.arguments import Seed
from loadstone.core.errors import ConvergenceWarning, InputError
from loadstone.core.names import FACTOR_CORRELATION, THRESHOLDS, Z, scoped
from loadstone.core.progress import showing
from loadstone.core.settings import Orientation, Sampling, as_seed
from loadstone.core.symmetry import SIGNS, SIGNS_AND_ORDER
from loadstone.inference import diagnosis
from loadstone.inference.posterior.learned import LearnedBlock
from loadstone.inference.posterior.sampler import AlignedDraws, Sampler
from loadstone.models.evaluation import plain_labels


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
        if there were divergences. Also if the draws could not be brought to one orientation.
    """
    if not isinstance(model, pm.Model | None):
        raise InputError(
            f"model must be a PyMC model, not {type(model).__name__}. For a table, use fit."
        )
    asked = Sampling.checked(draws=draws, tune=tune, chains=chains, target_accept=target_accept)
    seed = as_seed(seed)
    model = pm.modelcontext(model).root
    with showing(progress) as stages:
        stages.begin("Examining the model")
        sampler = Sampler(model, turnings_of(like_loadings, like_z))
        orientations = {
            each.block.name: orientation
            for each in sampler.learned
            if (orientation := _orientation(each, rotation, normalize, target))
        }
        if rotation in OBLIQUE and orientations:
            _check_oblique(sampler.learned)
        for each in sampler.learned:
            warn_of_unaligned(each.unaligned(orientations.get(each.block.name)))
        data = _data_groups(model)
        posterior = sampler.sample(orientations, asked, np.random.default_rng(seed), stages)

    failures = _failures(posterior, sampler.learned, asked.chains)
    for failure in failures:
        warnings.warn(failure, ConvergenceWarning, stacklevel=2)
    rotations = {
        scoped(each.block.name, "rotation"): _rotation(each, orientations.get(each.block.name))
        for each in sampler.learned
    }
    stats = posterior.sample_stats.assign_attrs(
        converged=int(not failures),
        max_r_hat=posterior.convergence.r_hat,
        min_ess_bulk=posterior.convergence.ess_bulk,
        seed=str(seed),  # NetCDF cannot hold every integer.
    )
    aligned = posterior.draws.assign_attrs(rotations)
    return xr.DataTree.from_dict({"posterior": aligned, "sample_stats": stats, **data})


def _orientation(
    learned: LearnedBlock, rotation: str | None, normalize: bool | None, target: ArrayLike | None
) -> Orientation | None:
    """Return a block's rotation, or None to align it only as its symmetry allows."""
    block = learned.block
    if not block.specification.symmetry.is_rotation:
        return None
    features = pd.Index(block.model.coords[block.dims.feature] or range(len(block.scale)))
    method = "varimax" if rotation is None else rotation
    orientation = as_orientation(method, normalize, target, features, block.specification.n_factors)
    return orientation if rotation or learned.findings.symmetry.is_rotation else None


def _rotation(learned: LearnedBlock, orientation: Orientation | None) -> str:
    """Name what was done to a block's draws."""
    if orientation:
        return orientation.rotation
    return SIGNS if learned.block.specification.symmetry.markers else SIGNS_AND_ORDER


def _check_oblique(learned: list[LearnedBlock]) -> None:
    """Refuse an oblique rotation that would lose a variable; and warn of what it makes untrue."""
    if len(learned) > 1:
        raise InputError("With several blocks, rotate each obliquely afterwards, with align.")
    block = learned[0].block
    if (name := scoped(block.name, FACTOR_CORRELATION)) in block.model:
        raise InputError(f"An oblique rotation adds '{name}'. Give your variable another name.")
    if Z not in block.roles or THRESHOLDS in block.roles:
        warnings.warn(
            "The model has no factor_correlation, so PyMC's predictions and log-likelihood would "
            "be wrong for obliquely rotated draws. Compute those from draws in an orthogonal "
            "rotation, and then rotate with align.",
            stacklevel=3,
        )


def _data_groups(model: pm.Model) -> dict[str, xr.Dataset]:
    """Return a model's observed_data and constant_data, as PyMC's own sampling would."""
    coords = {dim: plain_labels(labels) for dim, labels in model.coords.items() if labels}
    tree = pm.to_inference_data(trace=None, prior={}, model=model, coords=coords)
    groups = "observed_data", "constant_data"
    return {name: tree[name].to_dataset() for name in groups if name in tree}


def _failures(posterior: AlignedDraws, learned: list[LearnedBlock], chains: int) -> list[str]:
    n_modes = max((len(each.modes) for each in learned), default=1)
    surplus = any(
        each.guide.supported_factors < each.block.specification.n_factors for each in learned
    )
    structure = structure_of(learned[0].block.specification) if learned else Exploratory
    failure = diagnosis.failure(posterior.convergence, n_modes, chains, surplus, structure.remedies)
    return [failure, *posterior.wandering] if failure else posterior.wandering
