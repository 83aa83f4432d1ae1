import numpy as np

from loadstone.sampling.chains import Effort
from loadstone.sampling.nuts import sample


def run(model, start, draws=200, jitter=0.1, **options):
    """Return the draws of two chains, and the route that they took."""
    start = {name: np.asarray(value, float) for name, value in start.items()}
    trace = sample(
        model, [start], Effort(draws, 200, 2), np.random.default_rng(0), jitter, **options
    )
    return trace["posterior"], trace["sample_stats"].attrs["compiler"]
