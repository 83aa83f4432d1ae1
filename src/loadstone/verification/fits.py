"""The checks of a fit."""

import numpy as np
import pandas as pd
import xarray as xr

from loadstone.analytic import Parameters
from loadstone.core import names
from loadstone.core.arguments import as_probability
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.progress import Stages
from loadstone.inference.solution import Solution
from loadstone.models.sampling import draw_forward, observed_log_density
from loadstone.tables.frames import coordinate
from loadstone.validation.conditional import validate
from loadstone.validation.marginal import validate_marginal
from loadstone.validation.verdict import Verdict, combine
from loadstone.verification.latent import declare_at, sample_z

_MOST_ROWS = 200
_MOST_CELLS = 20_000
_MOST_COLUMNS = 300
_SIMULATED_ROWS = 10_000


def verify(
    solution: Solution,
    rows: pd.DataFrame,
    alpha: float,
    rng: np.random.Generator,
    stages: Stages,
) -> Verdict:
    """Check both equations at a fit's point estimate, and any draws of z that the fit holds."""
    settings = solution.settings
    parameters = solution.parameters
    joint = xr.DataTree.from_dict(solution.groups()) if names.Z in solution.draws else None
    if rows.empty:
        raise InputError("Validation needs at least one row.")
    share = as_probability(alpha, "alpha") / (2 if joint is None else 3)
    chosen = rows.iloc[_choose_rows(rows)]
    x = chosen.to_numpy()
    draws = sample_z(parameters, x, rng, stages=stages)
    draws["posterior"].coords[names.OBS] = coordinate(chosen.index)
    stages.begin("Checking against 3.6 and 3.7")
    parts = {
        "3.6": _check_marginal(parameters, x, share, rng),
        "3.7": validate(draws, x, parameters, alpha=share),
    }
    if joint is not None:
        parts["3.7, joint"] = validate(joint, alpha=share)
    values = "posterior means" if settings.method == "nuts" else "maximum-likelihood estimates"
    which = "all" if len(chosen) == len(rows) else f"{len(chosen)} spread through the"
    notes = [
        f"Parameters: the {values}, with rotation {settings.orientation.rotation}. Rows: {which} "
        f"{len(rows):,}; {np.isnan(x).any(axis=1).sum()} of those checked have missing cells. The "
        f"parts share alpha = {alpha:g}.",
        *(f"{label}: {part.notes[0]}" for label, part in parts.items()),
    ]
    return combine("the PyMC models, against equations 3.6 and 3.7", parts, notes)


def _choose_rows(rows: pd.DataFrame) -> np.ndarray:
    """Space rows evenly, giving up to a quarter of the places to incomplete ones."""
    most = int(np.clip(_MOST_CELLS // rows.shape[1], 20, _MOST_ROWS))
    incomplete = rows.isna().any(axis=1).to_numpy()
    gaps = _spaced(np.flatnonzero(incomplete), max(most // 4, most - int(np.sum(~incomplete))))
    return np.sort(np.append(gaps, _spaced(np.flatnonzero(~incomplete), most - len(gaps))))


def _spaced(items: np.ndarray, most: int) -> np.ndarray:
    return items if len(items) <= most else items[np.arange(most) * len(items) // max(most, 1)]


def _check_marginal(
    parameters: Parameters, x: Array, alpha: float, rng: np.random.Generator
) -> Verdict:
    kept = _spaced(np.arange(parameters.n_features), _MOST_COLUMNS)
    parameters = Parameters(
        parameters.loadings[kept],
        parameters.noise_variance[kept],
        parameters.intercept[kept],
        factor_correlation=parameters.factor_correlation,
    )
    generative = declare_at(parameters, np.zeros((_SIMULATED_ROWS, len(kept))))
    (simulated,) = draw_forward([generative[names.X]], 1, rng)
    marginal = declare_at(parameters, x[:, kept], marginalize=True)
    return validate_marginal(
        parameters, simulated[0], x[:, kept], observed_log_density(marginal), alpha
    )
