"""What the checks of a fit are given, whatever its model."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from loadstone.core.progress import Stages
from loadstone.inference.solution import Solution


class Examination(NamedTuple):
    """A fit to check, and what to check it with."""

    solution: Solution
    rows: pd.DataFrame | None
    """Those on which to check the scores and the PyMC models. Without any, nothing is sampled."""
    score: Callable[[pd.DataFrame], pd.DataFrame]
    """The function that gives the fit's scores."""
    alpha: float
    rng: np.random.Generator
    stages: Stages
