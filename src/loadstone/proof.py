"""Sample the PyMC models at known parameters, and have the draws judged."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from loadstone import analytic, models, names
from loadstone.analytic import Parameters
from loadstone.checks import Array, Seed, as_probability, check_choice
from loadstone.errors import InputError
from loadstone.models.sampling import Effort, draw_forward, observed_log_density, sample
from loadstone.progress import Stages, showing
from loadstone.settings import MODELS, Settings
from loadstone.table import coordinate
from loadstone.validation.conditional import validate
from loadstone.validation.formula import Formula, claim
from loadstone.validation.marginal import validate_marginal
from loadstone.validation.verdict import Verdict, combine, percent

_EFFORT = Effort()

_MOST_ROWS, _MOST_CELLS, _MOST_COLUMNS, _SIMULATED_ROWS = 200, 20_000, 300, 10_000


def check_derivation(
    formula: Formula,
    *,
    model: str | None = None,
    missing: bool = False,
    alpha: float = 0.01,
    seed: Seed = 0,
    progress: bool | None = None,
) -> Verdict:
    """Judge a formula for z given x against NUTS draws, on a spread of simulated problems.

    The problems cover both models; one factor and several; factors that are correlated given x;
    and high and low noise.

    Parameters
    ----------
    formula : callable
        ``formula(parameters, x)`` returns a mean of shape (N, q), and a covariance of shape (q, q)
        or (N, q, q). ``parameters.noise_variance`` is a vector in both models.
    model : {"ppca", "fa"}, optional
        The only model that the formula is meant for.
    missing : bool
        Whether the formula is meant for rows with missing cells too.
    alpha : float
        The most that a right formula should risk failing, over all the problems.
    seed : int, optional
    progress : bool, optional
        Whether to show a progress bar. By default, only in a terminal.

    Raises
    ------
    InputError
        If the formula raises, or returns a wrong shape or an invalid covariance.
    """
    if model is not None:
        check_choice(model, "model", MODELS)
    alpha, rng = as_probability(alpha, "alpha"), np.random.default_rng(seed)
    problems = [
        each for kind in ([model] if model else MODELS) for each in _problems(kind, missing, rng)
    ]
    for label, _, parameters, x in problems:
        try:
            claim(formula, [parameters], x)
        except InputError as error:
            raise InputError(f"On the problem '{label}': {error}") from error
    parts = {}
    with showing(progress) as stages:
        for label, kind, parameters, x in stages.track(problems, "Sampling z given x"):
            draws = sample_scores(kind, parameters, x, rng)
            parts[label] = validate(
                draws, x, parameters, formula=formula, alpha=alpha / len(problems)
            )
    seen = pd.concat([part.checks["detectable"] for part in parts.values()], axis=1).max(axis=1)
    note = (
        f"Each of the {len(parts)} problems shows its worst check; they share alpha = {alpha:g}. "
        f"All could have seen an error of {percent(seen['shrinkage'])} in the means, and of "
        f"{percent(seen['spread'])} in the variances."
    )
    return combine("the formula, against z given x sampled in PyMC", parts, [note])


def prove(
    settings: Settings,
    parameters: Parameters,
    rows: pd.DataFrame,
    joint: xr.DataTree | None,
    alpha: float,
    rng: np.random.Generator,
    stages: Stages,
) -> Verdict:
    """Check both equations at a fit's point estimate, and any draws of z that the fit holds."""
    if rows.empty:
        raise InputError("Validation needs at least one row.")
    share = as_probability(alpha, "alpha") / (2 if joint is None else 3)
    kind = "fa" if settings.standardize else settings.model
    chosen = rows.iloc[_choose_rows(rows)]
    x = chosen.to_numpy()
    draws = sample_scores(kind, parameters, x, rng, stages=stages)
    draws["posterior"].coords[names.OBS] = coordinate(chosen.index)
    stages.begin("Checking against 3.6 and 3.7")
    parts = {
        "3.6": _check_marginal(kind, parameters, x, share, rng),
        "3.7": validate(draws, x, parameters, alpha=share),
    }
    if joint is not None:
        parts["3.7, joint"] = validate(joint, alpha=share)
    values = "posterior means" if settings.method == "nuts" else "maximum-likelihood estimates"
    which = "all" if len(chosen) == len(rows) else f"{len(chosen)} spread through the"
    notes = [
        f"Parameters: the {values}, with rotation {settings.rotation}. Rows: {which} "
        f"{len(rows):,}; {np.isnan(x).any(axis=1).sum()} of those checked have missing cells. The "
        f"parts share alpha = {alpha:g}.",
        *(f"{label}: {part.notes[0]}" for label, part in parts.items()),
    ]
    return combine("the PyMC models, against equations 3.6 and 3.7", parts, notes)


def sample_scores(
    kind: str,
    parameters: Parameters,
    x: Array,
    rng: np.random.Generator,
    effort: Effort = _EFFORT,
    stages: Stages | None = None,
) -> xr.DataTree:
    """Sample z given x by NUTS, from starts that owe nothing to equation 3.7."""
    start = {names.Z: np.zeros((len(x), parameters.n_factors))}
    report = stages.sampler("Sampling z given x") if stages else None
    return sample(_declare(kind, x, parameters), [start], effort, rng, report=report)


def _declare(kind: str, x: Array, parameters: Parameters, marginalize: bool = False) -> pm.Model:
    declare = models.factor_analysis if kind == "fa" else models.ppca
    with pm.Model(model=None):  # Stand apart from any model that the caller has open.
        return declare(x, parameters=parameters, marginalize=marginalize)


def _choose_rows(rows: pd.DataFrame) -> np.ndarray:
    """Space rows evenly, giving up to a quarter of the places to incomplete ones."""
    most = int(np.clip(_MOST_CELLS // rows.shape[1], 20, _MOST_ROWS))
    incomplete = rows.isna().any(axis=1).to_numpy()
    gaps = _spaced(np.flatnonzero(incomplete), max(most // 4, most - int(np.sum(~incomplete))))
    return np.sort(np.append(gaps, _spaced(np.flatnonzero(~incomplete), most - len(gaps))))


def _spaced(items: np.ndarray, most: int) -> np.ndarray:
    return items if len(items) <= most else items[np.arange(most) * len(items) // max(most, 1)]


def _check_marginal(
    kind: str, parameters: Parameters, x: Array, alpha: float, rng: np.random.Generator
) -> Verdict:
    kept = _spaced(np.arange(parameters.n_features), _MOST_COLUMNS)
    parameters = Parameters(
        parameters.loadings[kept],
        parameters.noise_variance[kept],
        parameters.intercept[kept],
        factor_correlation=parameters.factor_correlation,
    )
    generative = _declare(kind, np.zeros((_SIMULATED_ROWS, len(kept))), parameters)
    (simulated,) = draw_forward([generative[names.X]], 1, rng)
    marginal = _declare(kind, x[:, kept], parameters, marginalize=True)
    return validate_marginal(
        parameters, simulated[0], x[:, kept], observed_log_density(marginal), alpha
    )


def _problems(
    kind: str, missing: bool, rng: np.random.Generator
) -> Iterator[tuple[str, str, Parameters, Array]]:
    # Label, factors, typical noise variance, and how much the columns of Λ have in common.
    spread = [
        ("1 factor", 1, 1.0, 0.0),
        ("3 factors, high noise", 3, 5.0, 0.0),
        ("3 factors, low noise", 3, 0.02, 0.0),
        ("2 correlated factors", 2, 0.5, 1.5),
        *([("missing cells", 2, 0.5, 0.5)] if missing else []),
    ]
    for label, q, noise, overlap in spread:
        p = 7
        loadings = rng.standard_normal((p, q)) + overlap * rng.standard_normal((p, 1))
        variances = noise * (np.geomspace(0.3, 3, p) if kind == "fa" else 0.8)
        parameters = Parameters(loadings, variances, rng.normal(0, 2, p))
        x = analytic.simulate(parameters, 100, seed=rng).x
        if label == "missing cells":
            x[rng.random(x.shape) < 0.25] = np.nan
        yield f"{kind}, {label}", kind, parameters, x
