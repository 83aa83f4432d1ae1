"""A fitted model, and everything that can be asked of it."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from loadstone import files, names, predictions, storage, summaries
from loadstone.alignment import as_mixture
from loadstone.analytic import Estimate, Parameters
from loadstone.analytic.mixture import Mixture
from loadstone.assessment import Assessment, PredictiveCheck
from loadstone.checks import Seed
from loadstone.diagnosis import Convergence, convergence
from loadstone.errors import InputError
from loadstone.predictions import Prediction
from loadstone.problem import Problem
from loadstone.progress import Stages, showing
from loadstone.settings import as_target
from loadstone.table import is_dask
from loadstone.validation.verdict import Verdict

if TYPE_CHECKING:
    import pymc as pm


class Fit:
    """The result of `fit` or `load`, in the data's own units.

    Its tables hold posterior means, or maximum-likelihood estimates; `summary` adds their
    intervals. Methods that take `new` use the fitted rows by default, match a DataFrame's columns
    by name, and accept missing cells.
    """

    idata: xr.DataTree
    """The aligned draws, for ArviZ. Maximum likelihood has the group estimate, not posterior."""
    converged: bool
    """For NUTS, whether none diverged and every parameter has R-hat ≤ 1.01 and bulk ESS ≥ 400."""
    warnings: list[str]
    """What needs attention, in plain sentences."""

    def __init__(
        self,
        problem: Problem,
        idata: xr.DataTree,
        cautions: Sequence[str],
        state: Convergence | None = None,
        model: "pm.Model | None" = None,
    ) -> None:
        self._problem, self._cautions, self._model, self.idata = problem, cautions, model, idata
        self._sampled = problem.settings.method == "nuts"
        self._draws = idata["posterior" if self._sampled else "estimate"].to_dataset()
        if self._sampled and state is None:
            state = convergence(self._draws, idata["sample_stats"].to_dataset())
        self._convergence, failure = state, problem.failure(state)
        self.converged = failure is None
        self.warnings = [*([failure] if failure else []), *cautions]

    def __repr__(self) -> str:
        return summaries.overview(self._problem, self._draws, self._convergence, self.warnings)

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that the fit was made with, its seed, and the libraries' versions."""
        return asdict(self._problem.settings)

    @property
    def left_out(self) -> dict[str, str]:
        """The columns that stayed out of the model, each with its reason."""
        return dict(self._problem.table.left_out)

    @property
    def model(self) -> "pm.Model | None":
        """The PyMC model that was sampled, of the standardised data; None if none was."""
        if self._sampled and self._model is None:
            if self._problem.settings.priors:
                raise InputError("A file holds no replaced priors, so the model cannot be rebuilt.")
            from loadstone.route import Route

            route = Route(self._problem, {})
            route.pin(int(self.idata["sample_stats"].attrs["n_pinned"]))
            self._model = route.model
        return self._model

    @property
    def estimate(self) -> Estimate:
        """The unrotated maximum-likelihood solution, with its floors and rival optima."""
        return self._problem.estimate

    @property
    def parameters(self) -> Parameters:
        """The point estimate, for the functions of `analytic` and `models`."""
        *values, correlation = (each.mean(axis=0) for each in vars(self._mixture).values())
        oblique = names.FACTOR_CORRELATION in self._draws
        return Parameters(*values, factor_correlation=correlation if oblique else None)

    @property
    def loadings(self) -> pd.DataFrame:
        """Λ, in the data's units; after an oblique rotation, the pattern matrix."""
        return summaries.point(self._draws, names.LOADINGS)

    @property
    def standardized_loadings(self) -> pd.DataFrame:
        """Λ, divided by each column's sd under the model."""
        return summaries.point(self._draws, names.STANDARDIZED_LOADINGS)

    @property
    def uniquenesses(self) -> pd.Series:
        """The share of each column's variance that is noise."""
        return summaries.point(self._draws, names.UNIQUENESS)

    @property
    def communalities(self) -> pd.Series:
        """The share of each column's variance that the factors explain."""
        return summaries.point(self._draws, names.COMMUNALITY)

    @property
    def variance_explained(self) -> pd.Series:
        """Each factor's share of the total variance, of standardised columns except in PPCA."""
        return summaries.point(self._draws, names.VARIANCE_EXPLAINED)

    @property
    def factor_correlation(self) -> pd.DataFrame:
        """Φ, which is the identity unless the rotation is oblique."""
        labels = self._draws.indexes[names.FACTOR]
        return pd.DataFrame(self._mixture.factor_correlation.mean(axis=0), labels, labels)

    def summary(
        self, var_names: str | Sequence[str] | None = None, probability: float = 0.9
    ) -> pd.DataFrame:
        """Tabulate each quantity's mean, sd, equal-tailed interval, bulk ESS and R-hat.

        Maximum likelihood has only the column estimate. By default all but z are listed.
        """
        return summaries.summary(self._draws, var_names, probability)

    def rotate(
        self, rotation: str, *, normalize: bool | None = None, target: ArrayLike | None = None
    ) -> "Fit":
        """Return this fit in another rotation, with no new sampling. The arguments are `fit`'s."""
        problem = self._problem
        matrix = as_target(rotation, target, problem.table.columns, problem.settings.n_factors)
        settings = replace(problem.settings, rotation=rotation, normalize=normalize, target=matrix)
        problem, idata = replace(problem, settings=settings), self.idata.copy()
        if self._sampled:
            idata["posterior"] = xr.DataTree(problem.orient(self._draws))
        else:
            idata["estimate"] = xr.DataTree(problem.point())
        return Fit(problem, idata, self._cautions, model=self._model)

    def scores(self, new: Any = None) -> pd.DataFrame:
        """Return the mean and sd of z for each row: equation 3.7, averaged over the draws.

        The columns are F1, F2, … and F1_sd, F2_sd, …. A Dask collection gives a lazy one.
        """
        return self._map(partial(predictions.scores, self._mixture), new, "Scoring")

    def log_density(self, new: Any = None) -> pd.Series:
        """Return the log predictive density of each row's observed cells, from equation 3.6."""
        return self._map(partial(predictions.log_density, self._mixture), new, "The log-density")

    def score_draws(self, new: Any = None, *, seed: Seed = None) -> xr.DataArray:
        """Draw z from equation 3.7, once for each draw of the parameters.

        They come from the formula, so `validate` refuses them.
        """
        rows = self._rows(new, "Drawing scores")
        return predictions.score_draws(self._mixture, self._shape, rows, self._rng(seed))

    def impute(self, new: Any = None) -> Prediction:
        """Fill each missing cell with its predictive mean and sd. Observed cells have sd 0."""
        return predictions.predict(self._mixture, self._rows(new, "Imputing"), missing_only=True)

    def reconstruct(self, new: Any = None) -> Prediction:
        """Return the mean and sd of μ + Λz for each row: the row without its noise."""
        rows = self._rows(new, "Reconstructing")
        return predictions.predict(self._mixture, rows, missing_only=False)

    def fit_indices(self) -> pd.Series:
        """Return log-likelihood, AIC, BIC, chi-square, RMSEA, TLI, CFI, KMO and Bartlett's test.

        They describe the maximum-likelihood solution. Those that compare with a full covariance
        matrix are left out if the table cannot determine one, as with more columns than rows.
        """
        return self._assessment.indices()

    def residual_correlations(self) -> pd.DataFrame:
        """Return the observed correlations less the model's."""
        return self._assessment.residuals()

    def predictive_check(self, replicates: int = 400, *, seed: Seed = None) -> PredictiveCheck:
        """Compare the observed correlations with those of tables simulated from the fit.

        The distance is tr((R⁻¹E)²), for the model's correlations R and the residuals E. The
        p-value is lenient, since the fit has seen the real table and not the simulated ones, and
        more so under maximum likelihood.
        """
        return self._assessment.predictive_check(replicates, self._rng(seed))

    def add_log_likelihood(self) -> xr.DataTree:
        """Add each row's marginal log-likelihood to `idata`, for ArviZ's loo and compare."""
        rows = self._fitted_rows_of_draws("The log-likelihood of each row")
        group = predictions.log_likelihood(self._mixture, self._shape, rows)
        self.idata["log_likelihood"] = xr.DataTree(group)
        return self.idata

    def add_posterior_predictive(self, draws: int = 25, *, seed: Seed = None) -> xr.DataTree:
        """Add simulated tables to `idata`, for `draws` draws of each chain, for ArviZ's plots."""
        rows = self._fitted_rows_of_draws("The posterior predictive")
        group = predictions.replicates(self._mixture, self._shape, rows, draws, self._rng(seed))
        self.idata["posterior_predictive"] = xr.DataTree(group)
        return self.idata

    def validate(
        self,
        new: Any = None,
        *,
        alpha: float = 0.01,
        seed: Seed = None,
        progress: bool | None = None,
    ) -> Verdict:
        """Check the PyMC models against equations 3.6 and 3.7, at the point estimate.

        NUTS samples z for up to 200 of the rows. A fit that sampled z itself has those draws
        checked too.
        """
        with showing(progress) as stages:
            return self._validate(self._rows(new, "Validation"), stages, alpha, seed)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one NetCDF file, which `load` and ArviZ open. It is written whole or not at all."""
        files.write({Path(path): self._to_bytes()})

    def report(self, path: str | PathLike[str], *, progress: bool | None = None) -> None:
        """Validate the fit, and write a self-contained HTML report."""
        from loadstone.report import render

        files.check_writable(Path(path))
        rows = self._problem.table.frame
        with showing(progress) as stages:
            page = render(self, None if rows is None else self._validate(rows, stages), stages)
        files.write({Path(path): page.encode()})

    def _validate(
        self, rows: pd.DataFrame, stages: Stages, alpha: float = 0.01, seed: Seed = None
    ) -> Verdict:
        from loadstone.proof import prove

        joint, settings = self.idata if names.Z in self._draws else None, self._problem.settings
        return prove(settings, self.parameters, rows, joint, alpha, self._rng(seed), stages)

    def _to_bytes(self) -> memoryview:
        return storage.to_bytes(self._problem, self.idata, self._cautions)

    @cached_property
    def _mixture(self) -> Mixture:
        return as_mixture(self._draws)

    @cached_property
    def _assessment(self) -> Assessment:
        return Assessment(self._problem, self._mixture)

    @property
    def _shape(self) -> tuple[int, int]:
        """The numbers of chains and draws; a point estimate stands for a thousand equal draws."""
        return self._draws.sizes.get(names.CHAIN, 1), self._draws.sizes.get(names.DRAW, 1000)

    def _rng(self, seed: Seed) -> np.random.Generator:
        return np.random.default_rng([self._problem.settings.seed, 1] if seed is None else seed)

    def _rows(self, new: Any, purpose: str) -> pd.DataFrame:
        table = self._problem.table
        return table.rows(purpose) if new is None or not table.has_means else table.matching(new)

    def _fitted_rows_of_draws(self, purpose: str) -> pd.DataFrame:
        if not self._sampled:
            raise InputError(f'{purpose} needs draws, so fit with method="nuts".')
        return self._rows(None, purpose)

    def _map(self, function: Callable[[pd.DataFrame], Any], new: Any, purpose: str) -> Any:
        table = self._problem.table
        new = table.blocks if new is None else new
        if is_dask(new) and table.has_means:
            from loadstone import blocks

            return blocks.map_rows(function, new, table.columns)
        return function(self._rows(new, purpose))


def load(path: str | PathLike[str]) -> Fit:
    """Open a fit that `Fit.save` wrote, in this or any earlier release."""
    with storage.reading(Path(path)):
        return Fit(*storage.from_file(Path(path)))
