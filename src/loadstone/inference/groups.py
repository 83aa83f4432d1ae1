"""The groups that a fit adds to its ArviZ tree on request. All need draws from the posterior."""

import numpy as np
import pandas as pd
import xarray as xr

from loadstone.analytic.draws import ModelDraws
from loadstone.core import limits
from loadstone.core.arguments import Seed
from loadstone.core.names import CHAIN, DRAW, FACTOR, FEATURE, OBS, X
from loadstone.inference.alignment.orientation import renamed
from loadstone.inference.draws import by_chain
from loadstone.inference.results.kinds import check_has_draws
from loadstone.inference.solution import Solution
from loadstone.tables.frames import coordinate

type Groups = dict[str, xr.Dataset]

_CELL = "cell"
_LEAST_PRIOR_DRAWS = 1000


def log_likelihood(solution: Solution) -> Groups:
    """Return the log-likelihood of each row. An empty row is no observation, and has none."""
    rows = _fitted_rows(solution, "The log-likelihood of each row")
    stacked = solution.stacked
    limits.check_stored(len(stacked) * len(rows), "Use `select`, whose LOO works in chunks.")
    observed = rows.notna().any(axis=1).to_numpy()
    coords = solution.result.draw_labels | {OBS: coordinate(rows.index)[observed]}
    values = stacked.log_likelihoods(rows.to_numpy()[observed])
    return {"log_likelihood": by_chain(values, coords).to_dataset(name=X)}


def posterior_predictive(solution: Solution, draws: int, seed: Seed) -> Groups:
    """Return new tables, each with new z, for so many draws of each chain."""
    rows = _fitted_rows(solution, "The posterior predictive")
    _, _, tables = _replicates(solution, rows, draws, seed)
    return {"posterior_predictive": tables.to_dataset(name=X)}


def by_observed_cell(solution: Solution, draws: int, seed: Seed) -> Groups:
    """Return what LOO-PIT needs: each observed cell, with its replicates and its row's density."""
    rows = _fitted_rows(solution, "LOO-PIT")
    kept, chosen, tables = _replicates(solution, rows, draws, seed)
    x = rows.to_numpy()
    row, column = np.nonzero(~np.isnan(x))
    densities = chosen.log_likelihoods(x).reshape(*tables.shape[:2], -1)
    cells = {
        OBS: (_CELL, coordinate(rows.index)[row]),
        FEATURE: (_CELL, coordinate(rows.columns)[column]),
    }
    labels = {dim: tables[dim].to_numpy() for dim in (CHAIN, DRAW)} | cells
    dims = CHAIN, DRAW, _CELL
    return {
        "posterior": solution.draws.isel({DRAW: kept}),
        "observed_data": xr.Dataset({X: (_CELL, x[row, column])}, cells),
        "posterior_predictive": xr.Dataset({X: (dims, tables.data[:, :, row, column])}, labels),
        "log_likelihood": xr.Dataset({X: (dims, densities[:, :, row])}, labels),
    }


def prior(solution: Solution, draws: int, seed: Seed) -> Groups:
    """Return draws from the priors."""
    from loadstone.inference import prior_groups  # It needs PyMC.

    check_has_draws(solution.result, "The prior")
    return {"prior": prior_groups.prior_draws(solution, draws, solution.rng(seed))}


def prior_predictive(solution: Solution, idata: xr.DataTree, draws: int, seed: Seed) -> Groups:
    """Return tables simulated from the tree's prior; or from a new one, if it has too few draws."""
    from loadstone.inference import prior_groups

    _fitted_rows(solution, "The prior predictive")
    rng = solution.rng(seed)
    has_enough = "prior" in idata and idata["prior"].sizes[DRAW] >= draws
    new = {} if has_enough else prior(solution, max(draws, _LEAST_PRIOR_DRAWS), rng)
    drawn = idata.children["prior"].to_dataset() if has_enough else new["prior"]
    return new | {"prior_predictive": prior_groups.prior_predictive(drawn, solution, draws, rng)}


def log_prior(solution: Solution) -> Groups:
    """Return each draw's log-density under each prior."""
    from loadstone.inference import prior_groups

    check_has_draws(solution.result, "The log prior")
    return {"log_prior": prior_groups.log_prior(solution)}


def turned(idata: xr.DataTree, old: Solution, new: Solution) -> xr.DataTree:
    """Return the tree of a rotated or relabelled solution, with the groups added to the old one."""
    idata = idata.copy()
    for name, group in new.groups().items():
        if FACTOR in group.dims:
            idata[name] = xr.DataTree(group)
    if "prior" in idata:
        from loadstone.inference import prior_groups

        drawn = idata.children["prior"].to_dataset()
        drawn = renamed(drawn, old.settings.naming, new.settings.naming)
        if new.settings.orientation != old.settings.orientation:
            drawn = prior_groups.prior_like_posterior(drawn, new)
        idata["prior"] = xr.DataTree(drawn)
    return idata


def _fitted_rows(solution: Solution, purpose: str) -> pd.DataFrame:
    check_has_draws(solution.result, purpose)
    return solution.table.rows(purpose)


def _replicates(
    solution: Solution, rows: pd.DataFrame, draws: int, seed: Seed
) -> tuple[np.ndarray, ModelDraws, xr.DataArray]:
    """Return evenly spaced positions in a chain, the draws there, and a new table from each."""
    chains, length = solution.draws.sizes[CHAIN], solution.draws.sizes[DRAW]
    kept = np.unique(np.linspace(0, length - 1, min(draws, length)).astype(int))
    limits.check_stored(chains * len(kept) * rows.size, "Ask for fewer draws.")
    chosen = solution.stacked[np.add.outer(np.arange(chains) * length, kept).ravel()]
    x = np.empty((len(chosen), *rows.shape))
    for table, simulated in zip(x, chosen.simulations(len(rows), solution.rng(seed)), strict=True):
        table[:] = simulated
    coords = solution.result.draw_labels
    coords[DRAW] = coords[DRAW][kept]
    coords |= {OBS: coordinate(rows.index), FEATURE: coordinate(rows.columns)}
    return kept, chosen, by_chain(x, coords)
