"""From the likelihood's optima to aligned draws of the parameters."""

from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from loadstone.core.progress import Stages
from loadstone.core.symmetry import MATCHED
from loadstone.inference.alignment.orientation import orient
from loadstone.inference.diagnosis import Convergence, convergence
from loadstone.inference.posterior.effort import at_most_twice, jitter_for
from loadstone.inference.posterior.standardized import StandardizedModel
from loadstone.sampling.chains import Effort
from loadstone.sampling.nuts import sample


class Posterior(NamedTuple):
    """Aligned draws in the data's units, and how well they mixed."""

    draws: xr.Dataset
    sample_stats: xr.Dataset
    convergence: Convergence
    sampled_density: xr.Dataset | None


def sample_posterior(model: StandardizedModel, stages: Stages) -> Posterior:
    """Sample a fit's model, and align and diagnose the draws."""
    rng = np.random.default_rng(model.settings.seed)

    def run(effort: Effort, may_pin: bool, label: str) -> Posterior:
        return _attempt(
            model if may_pin else replace(model, n_pinned=0), effort, rng, stages, label
        )

    return at_most_twice(run, model.effort)


def _attempt(
    model: StandardizedModel, effort: Effort, rng: np.random.Generator, stages: Stages, label: str
) -> Posterior:
    starts = [model.start(chain, rng) for chain in range(effort.chains)]
    jitter = jitter_for(model.table.statistics.n_rows)
    report = stages.sampler(label)
    trace = sample(model.declared, starts, effort, rng, jitter, report, model.unrecorded)
    settings = model.settings
    matched = settings.orientation.rotation in MATCHED
    how = model.user.symmetry if matched else settings.orientation
    draws = model.in_data_units(trace["posterior"].to_dataset())
    draws = orient(draws, model.table, settings.specification, how, model.optima.best)
    stats = trace["sample_stats"].to_dataset().assign_attrs(asdict(effort), n_pinned=model.n_pinned)
    return Posterior(draws, stats, convergence(draws, stats), model.sampled_density(trace))
