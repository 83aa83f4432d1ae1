"""Small structural models that use every part of the block, and a dense oracle for them."""

import numpy as np
import pandas as pd

from loadstone import models
from loadstone.core.structural.table import FIXED
from loadstone.models.blocks import every_block

N = 40
RNG = np.random.default_rng(0)
_z = RNG.standard_normal((N, 2)) @ [[1, 0.5], [0, 1]]
_x = np.repeat(_z, 3, axis=1) + 0.6 * RNG.standard_normal((N, 6))
FRAME = pd.DataFrame(_x * [1, 2, 1, 30, 1, 0.1] + np.arange(6), columns=list("abcdef"))
FRAME["age"] = 50 + _z[:, 0] + RNG.standard_normal(N)
FRAME["weak"] = RNG.standard_normal(N) + 0.05 * _z[:, 0]
FRAME["school"] = np.tile(["north", "south"], N // 2)
GAPS = FRAME.copy()
GAPS[list("abcdef")] = GAPS[list("abcdef")].mask(RNG.random((N, 6)) < 0.1)

TWO = "F =~ a + b + c; G =~ d + e + f;"
CASES = {
    "sparse covariances": (GAPS, {"structure": TWO + "a ~~ d; d ~~ b; c ~~ f"}),
    "covariate": (FRAME, {"structure": TWO + "F ~ s*age; G ~ t*F; both := s*t"}),
    "groups": (
        GAPS,
        {
            "structure": TWO + "F + G ~ age",
            "group": "school",
            "equal": ["loadings", "intercepts", "lv.covariances"],
            "free": ["b ~ 1"],
        },
    ),
    "weak first column": (FRAME, {"structure": "F =~ weak + a + b + c; d ~ F; a ~~ 0.1*d"}),
    "loop": (FRAME, {"structure": "F =~ a + b + c; F ~ d + age; d ~ F + e"}),
    "no factor": (GAPS, {"structure": "a + b + c ~ age"}),
}


def block_of(case, marginalize=True, **more):
    frame, options = CASES[case]
    return every_block(models.factor_analysis(frame, marginalize=marginalize, **options, **more))[0]


def matrices(table, unknowns, group):
    """Return m, A and S over all the variables, cell by cell."""
    at = {name: i for i, name in enumerate(table.variables)}
    m, (a, s) = np.zeros(len(at)), np.zeros((2, len(at), len(at)))
    for cell in (each for each in table.cells if each.group == group):
        value = cell.value if cell.unknown == FIXED else unknowns[cell.unknown]
        if cell.op == "=~":
            a[at[cell.rhs], at[cell.lhs]] = value
        elif cell.op == "~":
            a[at[cell.lhs], at[cell.rhs]] = value
        elif cell.op == "~~":
            s[at[cell.lhs], at[cell.rhs]] = s[at[cell.rhs], at[cell.lhs]] = value
        else:
            m[at[cell.lhs]] = value
    return m, a, s


def joint(table, unknowns, group):
    """Return the mean and covariance of all the variables, covariates included."""
    m, a, s = matrices(table, unknowns, group)
    effects = np.linalg.inv(np.eye(len(m)) - a)
    return effects @ m, effects @ s @ effects.T
