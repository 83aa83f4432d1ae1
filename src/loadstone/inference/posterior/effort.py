"""How hard NUTS works: at first, and again if its chains fall short."""

from collections.abc import Sequence
from dataclasses import replace

from loadstone.core.settings import Sampling
from loadstone.models.blocks import AnyBlock
from loadstone.sampling.chains import Effort

# A least depth d of NUTS's trees gives a trajectory at least 2^d − 1 steps.
_ALONG_A_FREE_ROTATION = 4
_DEEPER = {0: 4, 4: 6}
_DEEPEST = 7
_SCOUTS_A_CHAIN = 4
_FOR_NON_CENTRED = 0.99  # Such a prior bends the posterior, and needs small steps.


def jitter_for(n_rows: int) -> float:
    """Return a spread for the starts: on the sampler's scale, posterior sds are near 1/√N."""
    return float(min(3 / n_rows**0.5, 0.5))


def first_effort(
    asked: Sampling, blocks: Sequence[AnyBlock], turns_freely: bool, has_unknown_modes: bool = False
) -> Effort:
    """Return how NUTS is run at first."""
    depths = [block.least_depth for block in blocks]
    non_centred = any(block.non_centred for block in blocks)
    by_gradients = all(block.adapts_by_gradients for block in blocks)
    return Effort(
        draws=asked.draws,
        tune=asked.tune,
        chains=asked.chains,
        target_accept=max(asked.target_accept, _FOR_NON_CENTRED if non_centred else 0),
        sampler=asked.sampler,
        min_depth=max([*depths, _ALONG_A_FREE_ROTATION if turns_freely else 0]),
        adaptation="diag" if by_gradients else "draw_diag",
        scouts=_SCOUTS_A_CHAIN * asked.chains if has_unknown_modes else 0,
    )


def with_more_care(effort: Effort) -> Effort:
    """Return how NUTS is run if the first chains fell short."""
    least_acceptance = 0.97 if effort.min_depth else 0.95
    if effort.target_accept >= _FOR_NON_CENTRED:
        least_acceptance = (1 + effort.target_accept) / 2
    return replace(
        effort,
        tune=2 * effort.tune,
        target_accept=max(effort.target_accept, least_acceptance),
        min_depth=_DEEPER.get(effort.min_depth, _DEEPEST),
    )
