"""The checks of a fit that need rows: its PyMC models against 3.6 and 3.7, and its scores."""

import numpy as np
import pandas as pd

from loadstone.analytic import Parameters
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.checks.latent import declare_at, sample_own_z, sample_z
from loadstone.core import names
from loadstone.core.arrays import Array, spaced
from loadstone.core.progress import Stages
from loadstone.judges.conditional import validate
from loadstone.judges.marginal import validate_marginal
from loadstone.judges.scores import validate_scores
from loadstone.judges.verdict import Verdict
from loadstone.models.evaluation import draw_forward, observed_log_density
from loadstone.sampling.chains import Effort
from loadstone.tables.frames import choose_rows, coordinate

_MOST_ROWS = 200
_MOST_CELLS = 20_000
_MOST_COLUMNS = 300
_SIMULATED_ROWS = 10_000

_SCORED_SHARE = 8  # Scores are checked on one in this many of the rows,
_LEAST_SCORED = 5
_COPIES = 20  # each under this many draws of the parameters.

# z given x is Gaussian, so NUTS needs little tuning for it, and can take long steps.
_EFFORT_FOR_Z = Effort(tune=150, target_accept=0.8)
_EFFORT_FOR_SCORES = Effort(chains=2, draws=400, tune=100, target_accept=0.8)


def rows_to_check(rows: pd.DataFrame) -> pd.DataFrame:
    """Return as many of the rows as can be sampled in a moment."""
    return rows.iloc[choose_rows(rows, int(np.clip(_MOST_CELLS // rows.shape[1], 20, _MOST_ROWS)))]


def check_conditional(
    parameters: Parameters,
    rows: pd.DataFrame,
    alpha: float,
    rng: np.random.Generator,
    stages: Stages,
) -> Verdict:
    """Sample z in the explicit model, and judge it against equation 3.7."""
    x = rows.to_numpy()
    draws = sample_z(parameters, x, rng, stages.sampler("Sampling z given x"), _EFFORT_FOR_Z)
    draws["posterior"].coords[names.OBS] = coordinate(rows.index)
    return validate(draws, x, parameters, alpha=alpha)


def check_marginal(
    parameters: Parameters, x: Array, alpha: float, rng: np.random.Generator
) -> Verdict:
    """Judge the generative model's rows, and the marginal model's density, against equation 3.6."""
    kept = spaced(np.arange(parameters.n_features), _MOST_COLUMNS)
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


def check_scores(
    draws: ParameterDraws,
    rows: pd.DataFrame,
    scores: pd.DataFrame,
    alpha: float,
    rng: np.random.Generator,
    stages: Stages,
) -> Verdict:
    """Sample z for copies of some rows, each under a random draw, and judge their scores by it."""
    chosen = choose_rows(rows, max(len(rows) // _SCORED_SHARE, _LEAST_SCORED))
    x = np.tile(rows.to_numpy()[chosen], (_COPIES, 1))
    which = rng.integers(len(draws), size=len(x))
    incomplete = np.isnan(x).any(axis=1)
    which[incomplete] -= which[incomplete] % draws.stride  # Their scores use thinned draws.
    own = draws[which]
    q = own.loadings.shape[2]
    roots = np.linalg.cholesky(own.factor_correlation)
    report = stages.sampler("Sampling z for the scores")
    trace = sample_own_z(own, x, rng, report, _EFFORT_FOR_SCORES)
    z = np.matvec(roots, trace["posterior"][names.Z].to_numpy())
    mean, sd = np.hsplit(scores.to_numpy()[chosen], 2)
    return validate_scores(
        mean,
        sd,
        z.reshape(*z.shape[:2], _COPIES, len(chosen), q),
        rows=list(map(str, rows.index[chosen])),
        factors=list(scores.columns[:q]),
        divergences=int(trace["sample_stats"]["diverging"].sum()),
        alpha=alpha,
    )
