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
from loadstone.inference.posterior.factors import LearnedFactors
from loadstone.inference.posterior.learned import LearnedBlock
from loadstone.inference.posterior.sampler import AlignedDraws, Sampler
from loadstone.models.evaluation import plain_labels

_OF_ANY_MODEL = Exploratory.remedies._replace(easier="firmer priors, or a non-centred form")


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
    """Sample a PyMC model, and return its draws with their factors aligned, and diagnosed.

    The factors are those of any blocks from `models`, or else whatever has the dimension "factor".
    The whole model's density is tested for symmetry. If every rotation leaves it unchanged, the
    draws are rotated. If a prior or an outcome favours an orientation, only what it leaves open is
    matched. A model without factors is only sampled and diagnosed.

    A block's chains start at the optima of its likelihood. Those of hand-written factors start
    where the best of several short chains end.

    Parameters
    ----------
    model : pymc.Model, optional
        With continuous unknowns. By default, the model that is open.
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
        The attributes of its posterior give each rotation and, as aligned_by, the variable that was
        taken for hand-written loadings. Those of its sample_stats give converged, max_r_hat,
        min_ess_bulk and the seed.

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
        if rotation and not (sampler.blocks or sampler.factors):
            raise InputError(
                'The model has nothing to rotate. Give its loadings the dimension "factor".'
            )
        orientations = {
            each.name: orientation
            for each in sampler.factors
            if (orientation := _orientation(each, rotation, normalize, target))
        }
        if rotation in OBLIQUE and orientations:
            _check_oblique(sampler)
        for each in sampler.factors:
            warn_of_unaligned(each.unaligned(orientations.get(each.name)))
        data = _data_groups(model)
        posterior = sampler.sample(orientations, asked, np.random.default_rng(seed), stages)

    failures = _failures(posterior, sampler.learned, asked.chains)
    for failure in failures:
        warnings.warn(failure, ConvergenceWarning, stacklevel=2)
    done = {}
    for each in sampler.factors:
        done[scoped(each.name, "rotation")] = _rotation(each, orientations.get(each.name))
    for each in sampler.written:
        done[scoped(each.name, "aligned_by")] = each.loadings
    stats = posterior.sample_stats.assign_attrs(
        converged=int(not failures),
        max_r_hat=posterior.convergence.r_hat,
        min_ess_bulk=posterior.convergence.ess_bulk,
        seed=str(seed),  # NetCDF cannot hold every integer.
    )
    aligned = posterior.draws.assign_attrs(done)
    return xr.DataTree.from_dict({"posterior": aligned, "sample_stats": stats, **data})


def _orientation(
    learned: LearnedFactors, rotation: str | None, normalize: bool | None, target: ArrayLike | None
) -> Orientation | None:
    """Return the factors' rotation, or None to align them only as their symmetry allows."""
    if not learned.may_rotate:
        return None
    method = "varimax" if rotation is None else rotation
    q = learned.factors.n_factors
    orientation = as_orientation(method, normalize, target, pd.Index(learned.features), q)
    return orientation if rotation or learned.findings.symmetry.is_rotation else None


def _rotation(learned: LearnedFactors, orientation: Orientation | None) -> str:
    """Name what was done to the draws."""
    symmetry = learned.findings.symmetry
    if orientation:
        return orientation.rotation
    if symmetry.rotating or symmetry.exchangeable:
        return SIGNS_AND_ORDER
    return SIGNS if symmetry.reversible else "as_sampled"


def _check_oblique(sampler: Sampler) -> None:
    """Refuse an oblique rotation that would lose a variable; and warn of what it makes untrue."""
    if sampler.written:
        loadings = sampler.written[0].loadings
        raise InputError(
            "Rotate hand-written factors obliquely afterwards, with align and "
            f'parameter_names={{"loadings": "{loadings}"}}.'
        )
    if len(sampler.learned) > 1:
        raise InputError("With several blocks, rotate each obliquely afterwards, with align.")
    block = sampler.learned[0].block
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
    remedies = structure_of(learned[0].block.specification).remedies if learned else _OF_ANY_MODEL
    failure = diagnosis.failure(posterior.convergence, n_modes, chains, surplus, remedies)
    return [failure, *posterior.wandering] if failure else posterior.wandering
