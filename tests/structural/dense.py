"""Random structural models, and an oracle that only runs their equations, variable by variable."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies
from scipy import stats

from loadstone.core.specifying import as_request, columns_named
from loadstone.core.structural import defaults, scaling
from loadstone.core.structural.table import FIXED, ParameterTable

_TWO = "F =~ a + b + c; G =~ d + e + f;"
TEXTS = (
    _TWO + "a ~~ d; d ~~ b; F ~ age + height; G ~ F + age; e ~ height",
    _TWO + "H =~ F + G + g; G ~ age; b ~~ c",
    "F =~ a + same*b + same*c; F ~ d + age; d ~ F + e; a ~~ r*b; c ~~ r*d",
    "F =~ a + b + c; G =~ d; G ~ F + age",
    "I =~ 1*a + 1*b + 1*c; S =~ 0*a + 1*b + 2*c; I + S ~ 1; a + b + c ~ 0*1; a ~~ v*a; b ~~ v*b",
    "b ~ a + age; c ~ a + b",
)
GROUPS = ("north", "south", "west")


def table_of(text, n_groups, rng):
    """Return a table whose columns come in a random order, each with its own centre and unit."""
    options = {"group": "school", "equal": ["loadings", "intercepts"]} if n_groups > 1 else {}
    request = as_request(text, **options)
    columns = rng.permutation(columns_named(request)).tolist()
    table = defaults.completed(request, columns, GROUPS[:n_groups] if options else ("",))
    p = len(columns)
    unit = 10 ** rng.uniform(-0.3, 0.3, p)
    groups = [(rng.standard_normal((20, p)) + 3) * unit for _ in range(n_groups)]
    means = [each.mean(axis=0) for each in groups]
    return scaling.for_data(table, means, [np.cov(each.T) for each in groups], may_anchor=False)


def unknowns_of(table, count, rng):
    """Return values for which S is a covariance matrix and every loop of paths dies down."""
    cells = [table.cells[i] for i in table.firsts]
    ranges = {"=~": (0.5, 1.2), "~": (-0.5, 0.5), "~~": (-0.15, 0.15)}
    ends = [(0.5, 1.5) if cell.is_variance else ranges.get(cell.op, (-3, 3)) for cell in cells]
    return rng.uniform(*np.transpose(ends), (count, len(cells)))


@dataclass
class Dense:
    """One group's model, at one value of the unknowns."""

    table: ParameterTable
    unknowns: np.ndarray
    group: int = 0

    def __post_init__(self):
        self.names = list(self.table.variables)
        self.q = len(self.table.factors)
        size = len(self.names)
        self.residuals = np.zeros((size, size))
        for cell, value in self._cells("~~"):
            i, j = self.names.index(cell.lhs), self.names.index(cell.rhs)
            self.residuals[i, j] = self.residuals[j, i] = value
        (self.mean,) = self.solved(np.zeros((1, size)))
        effects = self.solved(np.eye(size)) - self.mean
        self.covariance = effects.T @ self.residuals @ effects

    def predicted(self, v):
        """Return the right side of each equation, without its residual."""
        result = np.zeros_like(v)
        at = self.names.index
        for cell, value in self._cells("=~"):
            result[:, at(cell.rhs)] += value * v[:, at(cell.lhs)]
        for cell, value in self._cells("~"):
            result[:, at(cell.lhs)] += value * v[:, at(cell.rhs)]
        for cell, value in self._cells("~1"):
            result[:, at(cell.lhs)] += value
        return result

    def solved(self, u):
        """Run the equations until they settle."""
        v = np.zeros_like(u)
        while np.abs((following := self.predicted(v) + u) - v).max() > 1e-14 * np.abs(v).max():
            v = following
        return following

    def simulated(self, n, rng):
        return self.solved(rng.multivariate_normal(np.zeros(len(self.names)), self.residuals, n))

    def given(self, row):
        """Return the mean and covariance of v, given a row's cells one after another."""
        mean, covariance = self.mean, self.covariance
        for i in self.q + np.flatnonzero(~np.isnan(row)):
            slopes = covariance[i] / covariance[i, i]
            mean = mean + slopes * (row[i - self.q] - mean[i])
            covariance = covariance - np.outer(slopes, covariance[i])
        return mean, covariance

    def log_density(self, row):
        """Return the log-density of a row's cells, less that of its covariates."""
        seen = ~np.isnan(row)
        return self._of_cells(row, seen) - self._of_cells(row, seen & self.table.is_covariate)

    def _of_cells(self, row, cells):
        at = self.q + np.flatnonzero(cells)
        if not len(at):
            return 0.0
        covariance = self.covariance[np.ix_(at, at)]
        return stats.multivariate_normal.logpdf(row[cells], self.mean[at], covariance)

    def _cells(self, op):
        for cell in self.table.cells:
            if cell.group == self.group and cell.op == op:
                yield cell, cell.value if cell.unknown == FIXED else self.unknowns[cell.unknown]


@dataclass
class Problem:
    """A table with some draws of its unknowns, and rows of every group with cells missing."""

    text: str
    n_groups: int
    seed: int
    n_draws: int = 3
    n_rows: int = 9

    def __post_init__(self):
        self.rng = rng = np.random.default_rng(self.seed)
        self.table = table = table_of(self.text, self.n_groups, rng)
        self.q = len(table.factors)
        self.unknowns = unknowns_of(table, self.n_draws, rng)
        self.models = [
            [Dense(table, each, g) for g in range(self.n_groups)] for each in self.unknowns
        ]
        self.groups = rng.permutation(np.arange(self.n_rows) % self.n_groups)
        rows = np.array([each.simulated(self.n_rows, rng) for each in self.models[0]])
        self.x = rows[self.groups, np.arange(self.n_rows), self.q :]
        self.x[(rng.random(self.x.shape) < 0.2) & ~table.is_covariate] = np.nan

    def by_draw_and_row(self, function):
        """Return a function of a model and a row, as (draw, row, ...)."""
        rows = list(zip(self.groups, self.x, strict=True))
        return np.array([[function(models[g], row) for g, row in rows] for models in self.models])


PROBLEMS = strategies.builds(
    Problem,
    strategies.sampled_from(TEXTS),
    strategies.integers(1, 3),
    strategies.integers(0, 2**32),
)
