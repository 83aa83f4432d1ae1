"""Every kind of fit, each made once, and the states in which a user can hold it."""

import tempfile
import warnings
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd

import loadstone
from tests.helpers import with_correlations

COLUMNS = ["a1", "a2", "a3", "b1", "b2", "b3", "b4"]
N_ROWS = 60
CHAINS = 2


def _rows():
    """Return two correlated factors' columns, in unequal units and with one reversed."""
    loadings = np.array([[0.9, 1, 1, 0, 0, 0.2, 0], [0, 0, 0, 1, 1.1, 0.9, 1]]).T
    covariance = loadings @ [[1, 0.3], [0.3, 1]] @ loadings.T + 0.6 * np.eye(len(COLUMNS))
    covariance[0, 3] = covariance[3, 0] = 0.4  # So that no model fits exactly.
    x = with_correlations(covariance, N_ROWS)
    x = 10 + x * [1, 2, 1.5, 1, -1, 2, 1.5]
    return pd.DataFrame(x, [f"person {i}" for i in range(N_ROWS)], COLUMNS)


def _rated(table, columns):
    counts = dict(zip(COLUMNS, [3, 4, 2, 3, 4, 2, 3], strict=True))
    ratings = {name: pd.qcut(table[name], counts[name], labels=False) for name in columns}
    return table.assign(**ratings).astype(float)


_ROWS = _rows()
_GAPS = _ROWS.mask(np.random.default_rng(1).random(_ROWS.shape) < 0.05)
_MATRIX = _ROWS.cov()
_SOME = ["a1", "a2", "b1", "b2"]

_FA = {"n_factors": 2}
_PPCA = {"n_factors": 2, "model": "ppca"}
_OBLIQUE = {"n_factors": 2, "rotation": "oblimin"}
_CFA = {"structure": {"first": COLUMNS[:3], "second": COLUMNS[3:]}}
_ML = {"method": "ml"}
_WLS = {"method": "wls"}


class Kind:
    """A call of `fit`. What the fit has is read from the call, and never from the fit."""

    def __init__(self, data, **arguments):
        self.data = data
        self.arguments = arguments
        ordinal = arguments.get("ordinal", [])
        self.ordinal = COLUMNS if ordinal is True else ordinal
        traits = {
            "rows": "n_rows" not in arguments,
            "draws": arguments.get("method", "nuts") == "nuts",
            "ordinal columns": bool(self.ordinal),
            "no ordinal columns": not self.ordinal,
            "a check of z given x": "n_rows" not in arguments and not self.ordinal,
            "a structure": "structure" in arguments,
            "a free rotation": "structure" not in arguments,
        }
        self.has = {name for name, present in traits.items() if present}


# In CI, these get the costly operations too.
MAIN_KINDS = {
    "FA, missing cells, NUTS": Kind(_GAPS, **_OBLIQUE),
    "FA, matrix, ML": Kind(_MATRIX, n_rows=N_ROWS, **_FA, **_ML),
    "PPCA, rows, ML": Kind(_ROWS, **_PPCA, **_ML),
    "confirmatory, missing cells, ML": Kind(_GAPS, **_CFA, **_ML, correlated=False),
    "confirmatory, matrix, NUTS": Kind(_MATRIX, n_rows=N_ROWS, **_CFA),
    "ordinal, rows": Kind(_rated(_ROWS, COLUMNS), **_FA, ordinal=True),
    "mixed, confirmatory, rows": Kind(_rated(_ROWS, _SOME), **_CFA, ordinal=_SOME),
    "mixed, missing cells, WLS": Kind(_rated(_GAPS, _SOME), **_OBLIQUE, ordinal=_SOME, **_WLS),
}
KINDS = MAIN_KINDS | {
    "FA, rows, NUTS": Kind(_ROWS, **_FA),
    "FA, rows, ML": Kind(_ROWS, **_OBLIQUE, **_ML),
    "FA, missing cells, ML": Kind(_GAPS, **_FA, **_ML),
    "FA, matrix, NUTS": Kind(_MATRIX, n_rows=N_ROWS, **_OBLIQUE),
    "PPCA, rows, NUTS": Kind(_ROWS, **_PPCA, standardize=True),
    "PPCA, missing cells, NUTS": Kind(_GAPS, **_PPCA),
    "PPCA, missing cells, ML": Kind(_GAPS, **_PPCA, **_ML, standardize=True),
    "PPCA, matrix, NUTS": Kind(_MATRIX, n_rows=N_ROWS, **_PPCA),
    "PPCA, matrix, ML": Kind(_MATRIX, n_rows=N_ROWS, **_PPCA, **_ML, rotation="promax"),
    "confirmatory, rows, NUTS": Kind(_ROWS, **_CFA, correlated=False),
    "confirmatory, rows, ML": Kind(_ROWS, **_CFA, **_ML),
    "confirmatory, missing cells, NUTS": Kind(_GAPS, **_CFA),
    "confirmatory, matrix, ML": Kind(_MATRIX, n_rows=N_ROWS, **_CFA, **_ML),
    "ordinal, confirmatory, missing cells": Kind(_rated(_GAPS, COLUMNS), **_CFA, ordinal=True),
    "mixed, missing cells": Kind(_rated(_GAPS, _SOME), **_OBLIQUE, ordinal=_SOME),
    "ordinal, confirmatory, WLS": Kind(_rated(_ROWS, COLUMNS), **_CFA, ordinal=True, **_WLS),
    "PPCA, missing cells, robust": Kind(_GAPS, **_PPCA, **_ML, robust=True),
    "explicit z": Kind(_GAPS, **_OBLIQUE, marginalize=False),
    "one factor": Kind(_ROWS, n_factors=1),
}


@dataclass(frozen=True)
class Case:
    """A fit of some kind, with the way back from its factors to those that were fitted."""

    kind: Kind
    draws: int
    fit: loadstone.Fit
    turn: pd.DataFrame
    """The signed permutation whose rows are the factors as shown, and columns as fitted."""

    @property
    def factors(self):
        return list(self.turn.index)

    @property
    def data(self):
        return self.kind.data

    @cached_property
    def verdict(self):
        return self.fit.validate(alpha=1e-4)  # Many fits are judged, and they share the risk.

    def signed(self, table):
        """Return a table with a column for each factor, as it was before any relabelling."""
        assert list(table.columns) == self.factors
        return table @ self.turn

    def unsigned(self, table):
        """Return likewise a table whose values keep their sign when a factor is reversed."""
        assert list(table.columns) == self.factors
        return table.set_axis(self.turn.abs().idxmax(axis=1), axis=1)[self.turn.columns]


@cache
def fresh(name, draws):
    kind = KINDS[name]
    effort = (
        {"chains": CHAINS, "draws": draws, "tune": max(draws, 60)} if "draws" in kind.has else {}
    )
    with warnings.catch_warnings(action="ignore", category=loadstone.ConvergenceWarning):
        fit = loadstone.fit(kind.data, seed=1, **kind.arguments, **effort)
    listed = kind.arguments.get("structure")
    factors = list(listed or [f"F{j + 1}" for j in range(kind.arguments["n_factors"])])
    return Case(kind, draws, fit, pd.DataFrame(np.eye(len(factors)), factors, factors))


@cache
def relabelled(name, draws):
    """Return the fit with its factors renamed, in reverse order, and the first one flipped."""
    case = fresh(name, draws)
    names = {factor: f"{factor} renamed" for factor in case.factors}
    fit = case.fit.relabel(names, flip=case.factors[0], order=case.factors[::-1])
    turn = case.turn.rename(index=names)
    turn.iloc[0] *= -1
    return Case(case.kind, draws, fit, turn[::-1])


@cache
def loaded(name, draws):
    """Return the relabelled fit, saved and opened again."""
    case = relabelled(name, draws)
    return Case(case.kind, draws, round_trip(case.fit), case.turn)


def round_trip(fit):
    with tempfile.TemporaryDirectory() as folder:
        fit.save(Path(folder) / "fit.nc")
        return loadstone.load(Path(folder) / "fit.nc")
