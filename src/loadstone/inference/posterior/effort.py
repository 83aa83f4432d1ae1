"""How hard NUTS works: at first, and again if its chains fall short."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import xarray as xr

from loadstone.core.settings import Sampling
from loadstone.inference.diagnosis import Convergence
from loadstone.sampling.chains import Effort

# The least depths of NUTS's trees: a trajectory has at least 2^depth − 1 steps.
_ANY_LENGTH = 0
_ALONG_A_FREE_ROTATION = 4
_WITH_EXPLICIT_Z = 6  # z holds the parameters back.
_LONGER = {_ANY_LENGTH: 4, _ALONG_A_FREE_ROTATION: 6, _WITH_EXPLICIT_Z: 7}

_FOR_NON_CENTRED = 0.99


class Attempt(Protocol):
    """One run of the sampler."""

    @property
    def sample_stats(self) -> xr.Dataset: ...  # noqa: D102
    @property
    def convergence(self) -> Convergence: ...  # noqa: D102


def at_most_twice[T: Attempt](run: Callable[[Effort, bool, str], T], effort: Effort) -> T:
    """Sample; and if the chains fall short, once more, with longer and finer trajectories.

    `run` takes the effort, whether a gauge may pin factors, and a label for the progress bar.
    """
    first = run(effort, True, "Sampling")
    if first.convergence.sound or not first.convergence.curable:
        return first
    may_pin = first.convergence.divergences == 0  # A free Λ has no singular points to diverge at.
    spent = {k: v for k, v in first.sample_stats.attrs.items() if k.endswith("_time")}
    del first
    second = run(_with_more_care(effort), may_pin, "Sampling again, with more care")
    for name, seconds in spent.items():
        second.sample_stats.attrs[name] += seconds
    return second


def jitter_for(n_rows: int) -> float:
    """Return a spread for the starts: on the sampler's scale, posterior sds are near 1/√N."""
    return float(min(3 / n_rows**0.5, 0.5))


def first_effort(asked: Sampling, turns_freely: bool, non_centred: bool = False) -> Effort:
    """Return how NUTS is run at first. A non-centred prior bends the posterior, and needs care."""
    depth = _ANY_LENGTH
    if not asked.marginalize:
        depth = _WITH_EXPLICIT_Z
    elif turns_freely:
        depth = _ALONG_A_FREE_ROTATION
    return Effort(
        draws=asked.draws,
        tune=asked.tune,
        chains=asked.chains,
        target_accept=max(asked.target_accept, _FOR_NON_CENTRED if non_centred else 0),
        sampler=asked.sampler,
        min_depth=depth,
        # A mass matrix from the draws alone serves a weakly determined noise variance better than
        # nutpie's default, which also weighs the gradients.
        adaptation="draw_diag",
    )


def first_ordinal_effort(asked: Sampling, non_centred: bool) -> Effort:
    """Return how NUTS is run at first on an ordinal model.

    Most of its unknowns are nearly independent normals, whose scales the gradients reveal at once.
    They could end a trajectory before the parameters have moved far.
    """
    effort = first_effort(asked, False, non_centred)
    return replace(effort, adaptation="diag", min_depth=_ALONG_A_FREE_ROTATION)


def _with_more_care(effort: Effort) -> Effort:
    """Return how NUTS is run if the first chains fell short."""
    least_acceptance = 0.95 if effort.min_depth == _ANY_LENGTH else 0.97
    if effort.target_accept >= _FOR_NON_CENTRED:
        least_acceptance = (1 + effort.target_accept) / 2
    return replace(
        effort,
        tune=2 * effort.tune,
        target_accept=max(effort.target_accept, least_acceptance),
        min_depth=_LONGER[effort.min_depth],
    )
