"""The simulated tables of a structural model's calibration, and what is ranked in each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from loadstone.analytic.patterns import Indices
from loadstone.analytic.structural.draws import Rows, StructuralDraws
from loadstone.analytic.structural.identification import check_identified
from loadstone.analytic.structural.priors import DefaultPriors
from loadstone.core.arguments import as_finite
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.grouping import Grouping
from loadstone.core.names import PARAMETERS
from loadstone.core.progress import Stages
from loadstone.core.settings import Settings
from loadstone.core.structural import scaling
from loadstone.core.structural.table import ParameterTable
from loadstone.inference.posterior.paths import PathModel
from loadstone.inference.structures.likelihood import LikelihoodPaths
from loadstone.judges.sources import AnyDraws, groups_of
from loadstone.models.priors.own import Priors
from loadstone.tables.intake import as_table
from loadstone.tables.table import Table


@dataclass(frozen=True, eq=False)
class PathTrials:
    """Tables of one model, whose priors owe nothing to them: each centre is 0 and each unit 1."""

    settings: Settings
    priors: Priors
    paths: ParameterTable
    n_rows: int
    """In each group."""
    sampler: Callable[[pd.DataFrame, int], AnyDraws] | None

    @classmethod
    def of(
        cls,
        settings: Settings,
        priors: Priors,
        n_rows: int,
        sampler: Callable[[pd.DataFrame, int], AnyDraws] | None,
    ) -> Self:
        """Give the settings' table of parameters the units of standardised columns."""
        paths = settings.specification.paths
        assert paths
        if n_rows <= len(paths.covariates):
            raise InputError(
                f"n_rows must exceed the number of covariates, {len(paths.covariates)}."
            )
        p, n_groups = len(paths.columns), len(paths.groups)
        paths = scaling.for_data(paths, [np.zeros(p)] * n_groups, [np.eye(p)] * n_groups, False)
        check_identified(paths)
        specification = replace(settings.specification, paths=paths)
        return cls(replace(settings, specification=specification), priors, paths, n_rows, sampler)

    def truths(self, runs: int, rng: np.random.Generator) -> StructuralDraws:
        """Draw the unknowns from their priors."""
        any_rows = rng.standard_normal((len(self._codes), len(self.paths.columns)))
        model = PathModel(
            self._table(any_rows), self.settings, self.paths, np.empty(0), self.priors
        )
        return self.stack({"posterior": model.prior_draws(runs, rng)})

    def sample(self, x: Array, seed: int) -> dict[str, xr.Dataset]:
        """Return ArviZ's groups for one table."""
        table = self._table(x)
        if self.sampler:
            frame = table.rows_in_memory.copy()
            if table.grouping:
                frame[table.grouping.name] = np.array(self.paths.groups)[self._codes]
            return groups_of(self.sampler(frame, seed))
        structure = LikelihoodPaths.searched(table, self.settings.specification)
        model = structure.posterior_model(replace(self.settings, seed=seed), self.priors)
        posterior, _ = model.sample(Stages())
        return {"posterior": posterior.draws, "sample_stats": posterior.sample_stats}

    def stack(self, groups: Mapping[str, xr.Dataset]) -> StructuralDraws:
        """Return a sampler's draws, as a model of the simulated rows."""
        draws = groups["posterior"]
        wanted = len(self.paths.firsts)
        if PARAMETERS not in draws or draws[PARAMETERS].shape[2:] != (wanted,):
            raise InputError(f"The draws need '{PARAMETERS}', of shape (chain, draw, {wanted}).")
        unknowns = as_finite(draws[PARAMETERS], PARAMETERS).reshape(-1, wanted)
        return StructuralDraws(unknowns, self.paths, Rows(self._codes, self._covariates))

    def quantities(self, draws: StructuralDraws, x: Array) -> dict[str, Array]:
        """Return the log-likelihood, and the first and the last unknown of each kind."""
        paths = self.paths
        has_no_sign = np.zeros(len(paths.firsts), dtype=bool)
        for scale in scaling.scales(paths):
            has_no_sign |= scale.is_reversible & (scale.powers[paths.firsts] % 2 == 1)
        found = {"the log-likelihood": draws.log_likelihoods(x).sum(axis=1)}
        for i in np.unique([each[[0, -1]] for each in DefaultPriors(paths).kinds.values()]):
            name = f"'{paths.unknown_names[i]}'"
            if has_no_sign[i]:
                found[f"the size of {name}"] = np.abs(draws.unknowns[:, i])
            else:
                found[name] = draws.unknowns[:, i]
        return found

    @cached_property
    def _codes(self) -> Indices:
        return np.repeat(np.arange(len(self.paths.groups)), self.n_rows)

    @cached_property
    def _covariates(self) -> Array:
        """The same in every table and group: uncorrelated, with mean 0 and variance 1 exactly."""
        normals = np.random.default_rng(0).standard_normal(
            (self.n_rows, len(self.paths.covariates))
        )
        orthonormal = np.linalg.qr(np.insert(normals, 0, 1, axis=1)).Q[:, 1:]
        return np.tile(orthonormal * np.sqrt(self.n_rows), (len(self.paths.groups), 1))

    def _table(self, x: Array) -> Table:
        name = self.paths.request.group
        grouping = None if name is None else Grouping(name, self.paths.groups, self._codes)
        return replace(as_table(pd.DataFrame(x, columns=self.paths.columns)), grouping=grouping)
