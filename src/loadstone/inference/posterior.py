"""From the likelihood's optima to aligned draws of the parameters."""

from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from loadstone.core.progress import Stages
from loadstone.core.settings import Sampling
from loadstone.inference.diagnosis import Convergence, convergence
from loadstone.inference.orientation import orient
from loadstone.inference.standardized import StandardizedModel
from loadstone.models.chains import Effort
from loadstone.models.sampling import sample

# The least depths of NUTS's trees: a trajectory has at least 2^depth − 1 steps.
_ANY_LENGTH = 0
_ALONG_A_FREE_ROTATION = 4
_WITH_EXPLICIT_Z = 6  # z holds the parameters back.
_LONGER = {_ANY_LENGTH: 4, _ALONG_A_FREE_ROTATION: 6, _WITH_EXPLICIT_Z: 7}


class Posterior(NamedTuple):
    """Aligned draws in the data's units, and how well they mixed."""

    draws: xr.Dataset
    sample_stats: xr.Dataset
    convergence: Convergence
    sampled_density: xr.Dataset


def sample_posterior(model: StandardizedModel, stages: Stages) -> Posterior:
    """Sample; and if the chains fall short, once more, with longer and finer trajectories."""
    rng = np.random.default_rng(model.settings.seed)
    effort = first_effort(model.settings.sampling, model.turns_freely)
    first = _attempt(model, effort, rng, stages, "Sampling")
    if first.convergence.sound or not first.convergence.curable:
        return first
    if first.convergence.divergences:  # A free Λ has no singular points to diverge at.
        model = replace(model, n_pinned=0)
    spent = {k: v for k, v in first.sample_stats.attrs.items() if k.endswith("_time")}
    del first
    second = _attempt(model, with_more_care(effort), rng, stages, "Sampling again, with more care")
    for name, seconds in spent.items():
        second.sample_stats.attrs[name] += seconds
    return second


def first_effort(asked: Sampling, turns_freely: bool) -> Effort:
    """Return how NUTS is run at first."""
    depth = _ANY_LENGTH
    if not asked.marginalize:
        depth = _WITH_EXPLICIT_Z
    elif turns_freely:
        depth = _ALONG_A_FREE_ROTATION
    return Effort(
        draws=asked.draws,
        tune=asked.tune,
        chains=asked.chains,
        target_accept=asked.target_accept,
        sampler=asked.sampler,
        min_depth=depth,
        # A mass matrix from the draws alone serves a weakly determined noise variance better than
        # nutpie's default, which also weighs the gradients.
        adaptation="draw_diag",
    )


def with_more_care(effort: Effort) -> Effort:
    """Return how NUTS is run if the first chains fell short."""
    least_acceptance = 0.95 if effort.min_depth == _ANY_LENGTH else 0.97
    return replace(
        effort,
        tune=2 * effort.tune,
        target_accept=max(effort.target_accept, least_acceptance),
        min_depth=_LONGER[effort.min_depth],
    )


def _attempt(
    model: StandardizedModel, effort: Effort, rng: np.random.Generator, stages: Stages, label: str
) -> Posterior:
    starts = [model.start(chain, rng) for chain in range(effort.chains)]
    # On the sampler's scale, posterior sds are near 1/√N; the starts are more spread than that.
    jitter = min(3 / np.sqrt(model.table.statistics.n_rows), 0.5)
    trace = sample(model.declared, starts, effort, rng, jitter, stages.sampler(label))
    draws = model.in_data_units(trace["posterior"].to_dataset())
    draws = orient(draws, model.table, model.settings, model.optima.best)
    stats = trace["sample_stats"].to_dataset().assign_attrs(asdict(effort), n_pinned=model.n_pinned)
    return Posterior(draws, stats, convergence(draws, stats), model.sampled_density(trace))
