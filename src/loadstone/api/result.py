"""A fitted model, and everything that can be asked of it."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from loadstone.analytic import Estimate
from loadstone.analytic.observations import PointModel
from loadstone.analytic.ordinal.draws import OrdinalDraws
from loadstone.api import manuscript
from loadstone.api.arguments import other_naming, other_orientation
from loadstone.api.validating import validate_fit
from loadstone.core import files, names
from loadstone.core.arguments import Seed, as_count, as_probability
from loadstone.core.errors import InputError
from loadstone.inference import groups, predictions, summaries
from loadstone.inference.assessment import adequacy, validity
from loadstone.inference.assessment.adequacy import PredictiveCheck
from loadstone.inference.assessment.parameters import parameter_table
from loadstone.inference.assessment.reliability import reliability
from loadstone.inference.predictions import Prediction
from loadstone.inference.solution import Solution
from loadstone.judges.verdict import Verdict
from loadstone.presentation.overview import overview
from loadstone.presentation.selection import Selection
from loadstone.storage import netcdf, tree
from loadstone.tables.frames import Data

if TYPE_CHECKING:
    import pymc as pm
    from matplotlib.figure import Figure

_FOR_LOO_PIT = {"log_likelihood", "posterior_predictive"}


class _LackingError(InputError, AttributeError):
    """A fit has no such attribute, so `hasattr` is false. The message says why."""


class Fit:
    """The result of `fit` or `load`, in the data's own units.

    Its tables hold posterior means, or estimates; `summary` adds their
    intervals. Methods that take `new` use the fitted rows by default, match a DataFrame's columns
    by name, and accept missing cells. With groups, new rows need the column that made them, and
    each table by column or by factor has the group as the first level of its index.
    """

    idata: xr.DataTree
    """The aligned draws, for ArviZ. Maximum likelihood has the group estimate, not posterior.

    These are the fit's own draws. If you drop a chain or thin them, its tables, its check and its
    saved file all follow. A change that the fit cannot follow is refused when it is next used.
    """

    def __init__(self, solution: Solution, idata: xr.DataTree | None = None) -> None:
        self.idata = xr.DataTree.from_dict(solution.groups()) if idata is None else idata
        self._table = solution.table
        self._settings = solution.settings
        self._last_solution = solution
        self._last_checksum = tree.checksum(self.idata, self._settings.method)

    def __reduce__(self) -> tuple[type["Fit"], tuple[Solution, xr.DataTree]]:
        # Other libraries copy a fit between processes. A PyMC model cannot go, and is rebuilt.
        return Fit, (self._solution, self.idata)

    def __repr__(self) -> str:
        return overview(self._solution)

    @property
    def converged(self) -> bool:
        """For NUTS, whether none diverged and all parameters have R-hat ≤ 1.01 and ESS ≥ 400."""
        return self._solution.failure is None

    @property
    def warnings(self) -> list[str]:
        """What needs attention, in plain sentences."""
        return self._solution.warnings

    @property
    def settings(self) -> dict[str, object]:
        """The arguments that the fit was made with, its seed, and the libraries' versions."""
        return self._settings.arguments()

    @property
    def left_out(self) -> dict[str, str]:
        """The columns that stayed out of the model, each with its reason."""
        return dict(self._table.left_out)

    @property
    def missing_codes(self) -> tuple[str, ...]:
        """The codes that meant missing in the table's file, if it was read from one."""
        return self._table.missing_codes

    @cached_property
    def model(self) -> "pm.Model | None":
        """The PyMC model that was sampled, of the standardised data; None if none was.

        It serves for sampling only. The `add_` methods give predictions and priors.
        """
        solution = self._solution
        try:
            return solution.result.sampled_model(solution.priors)
        except InputError as error:
            raise _LackingError(*error.args) from None

    @property
    def estimate(self) -> Estimate:
        """The maximum-likelihood solution, not rotated or relabelled, with its rival optima."""
        if not (maxima := self._solution.structure.maxima):
            raise _LackingError(
                "A structural or an ordinal fit has no maximum-likelihood solution of that form. "
                "Use parameters, or parameter_table."
            )
        return maxima[0]

    @property
    def parameters(self) -> PointModel | dict[str, PointModel]:
        """The point estimate: an `analytic.Parameters` or, if ordinal, an `analytic.Probit`.

        A structural model has an `analytic.Paths`, of the responses behind any ordinal columns;
        with groups, a dict of one for each.
        """
        return self._solution.structure.point_model(self._solution.draws)

    @property
    def thresholds(self) -> pd.DataFrame:
        """Each ordinal column's thresholds: the share of rows up to category k is N_cdf(τₖ)."""
        return summaries.thresholds(self._solution.draws, self._ordinal("Thresholds").categories)

    @property
    def loadings(self) -> pd.DataFrame:
        """Λ, in the data's units or the probit's; after an oblique rotation, the pattern matrix."""
        return summaries.point(self._solution.draws, names.LOADINGS)

    @property
    def standardized_loadings(self) -> pd.DataFrame:
        """Λ, divided by each column's sd under the model."""
        return summaries.point(self._solution.draws, names.STANDARDIZED_LOADINGS)

    @property
    def uniquenesses(self) -> pd.Series:
        """The share of each column's variance that is noise."""
        return summaries.point(self._solution.draws, names.UNIQUENESS)

    @property
    def communalities(self) -> pd.Series:
        """The share of each column's variance that the factors explain."""
        return summaries.point(self._solution.draws, names.COMMUNALITY)

    @property
    def variance_explained(self) -> pd.Series:
        """Each factor's share of the total variance, of standardised columns except in PPCA."""
        return summaries.point(self._solution.draws, names.VARIANCE_EXPLAINED)

    @property
    def factor_correlation(self) -> pd.DataFrame:
        """Φ: the identity, unless the rotation is oblique or the structure correlated."""
        return summaries.factor_correlation(self._solution.draws)

    @property
    def structure_matrix(self) -> pd.DataFrame:
        """The correlation of each column with each factor: the standardised loadings times Φ."""
        return summaries.structure_matrix(self._solution.draws, self._solution.stacked)

    def parameter_table(self, probability: float = 0.9) -> pd.DataFrame:
        """Return a row for each parameter, as lavaan's parameterEstimates does.

        lhs, op, rhs and group name it, and parameters that are held equal share a label. estimate
        is the posterior mean or the estimate, se the posterior sd or the standard error, and lower
        and upper end its interval. They are on the scale that the structure sets, by default with
        each factor's first loading at 1. standardized is for variables of unit variance, where a
        covariance becomes the correlation of two residuals (lavaan's std.all).

        A ratio whose denominator comes near zero, as a weak first loading does, has no posterior
        mean. Its estimate is then the median, and its se is NaN.

        An ordinal column's response has the variance 1, as in lavaan's delta parameterisation, and
        its thresholds are the last rows, with the op "|".
        """
        return parameter_table(self._solution, as_probability(probability, "probability"))

    def summary(
        self, var_names: str | Sequence[str] | None = None, probability: float = 0.9
    ) -> pd.DataFrame:
        """Tabulate each quantity's mean, sd, equal-tailed interval, bulk ESS and R-hat.

        Maximum likelihood has the estimate, its standard error and Wald's interval; or, where the
        information cannot be had or inverted, the estimate alone. By default all but z are listed.
        """
        return summaries.summary(self._solution.with_errors, var_names, probability)

    def rotate(
        self, rotation: str, *, normalize: bool | None = None, target: ArrayLike | None = None
    ) -> "Fit":
        """Return this fit in another rotation, with no new sampling. The arguments are `fit`'s.

        The factors are new ones, so any names from `relabel` are gone.
        """
        orientation = other_orientation(self._solution, rotation, normalize, target)
        return self._with(self._solution.rotated(orientation))

    def relabel(
        self,
        names: Mapping[str, str] | None = None,
        *,
        flip: str | Iterable[str] = (),
        order: Iterable[str] | None = None,
    ) -> "Fit":
        """Return this fit with factors renamed, reversed or reordered. All else follows them.

        Parameters
        ----------
        names : dict, optional
            New names, such as ``{"F2": "Neuroticism"}``.
        flip : str or list of str, optional
            The factors to reverse, by their old or their new names.
        order : list of str, optional
            Every factor, likewise, in the new order.
        """
        naming = other_naming(self._solution, names or {}, flip, order)
        return self._with(self._solution.relabelled(naming))

    def scores(self, new: Data | None = None) -> pd.DataFrame:
        """Return the mean and sd of z for each row: equation 3.7, averaged over the draws.

        The columns are the factors' names, and then each with _sd. Dask gives a lazy table.
        Other new rows get a warning if they hold a likely code for missing, or a value far outside
        the fitted range.
        """
        return predictions.scores_with_warnings(self._with_factors(), new)

    def log_density(self, new: Data | None = None) -> pd.Series:
        """Return the log predictive density of each row's observed cells, from equation 3.6."""
        return predictions.map_rows(predictions.log_density, self._solution, new, "The log-density")

    def score_draws(self, new: Data | None = None, *, seed: Seed = None) -> xr.DataArray:
        """Draw z from equation 3.7, once for each draw of the parameters.

        They come from the formula, so `validate` refuses them.
        """
        return predictions.score_draws(self._with_factors(), new, seed)

    def impute(self, new: Data | None = None) -> Prediction:
        """Fill each missing cell with its predictive mean and sd. Observed cells have sd 0."""
        return predictions.predict(*self._solution.for_rows(new, "Imputing"), missing_only=True)

    def category_probabilities(self, new: Data | None = None) -> pd.DataFrame:
        """Return the probability of each category, for each missing cell of an ordinal column."""
        draws = self._ordinal("Category probabilities")
        return predictions.category_probabilities(draws, self._table.rows_or_new(new, "Predicting"))

    def reconstruct(self, new: Data | None = None) -> Prediction:
        """Return the mean and sd of μ + Λz for each row: the row without its noise."""
        return predictions.predict(
            *self._solution.for_rows(new, "Reconstructing"), missing_only=False
        )

    def fit_indices(self) -> pd.Series:
        """Return log-likelihood, AIC, BIC, chi-square, RMSEA, TLI, CFI, SRMR, KMO and Bartlett's.

        They describe the maximum-likelihood solution. Those that compare with a full covariance
        matrix are left out if the table cannot determine one, as with more columns than rows.
        ``attrs["unavailable"]`` then says why.

        With ``robust=True``, the names that begin with ``scaled_`` give the test and the indices
        that hold for rows that are not Gaussian. An ordinal fit has those of weighted least
        squares, of which the scaled ones are to be reported. Under NUTS its SRMR is a posterior
        mean, with a 90% interval.
        """
        return adequacy.fit_indices(self._solution)

    def kmo(self) -> pd.Series:
        """Return each column's Kaiser-Meyer-Olkin measure of sampling adequacy."""
        return adequacy.kmo(self._solution)

    def modification_indices(self) -> pd.DataFrame:
        """Return, for each loading held at zero, about how far freeing it would lower chi-square.

        They describe the maximum-likelihood solution, and the largest is first. expected_loading is
        about the standardised value that it would take. Both are NaN if it would not be identified,
        or if its factor has vanished. All are NaN if some factors are not distinct.

        A structure in lavaan's syntax, or with groups, gets lavaan's table instead. It has a row
        for each fixed or absent loading, slope, covariance and mean that could be freed, with the
        columns lhs, op, rhs, group, modification_index, expected_change and expected_standardized.
        """
        return self._solution.modification_indices()

    def reliability(self, probability: float = 0.9) -> pd.DataFrame:
        """Return omega, alpha and the determinacy of scores for each factor, with intervals.

        A factor's scale is the sum of its `columns`, after those in `reversed`, which load
        negatively, are reversed. A structure lists the columns; in an exploratory fit each goes to
        the factor of its largest standardised loading, as `assigned_by` says.

        omega is the share of the sum's variance that is not noise. factor_share is the share that
        its own factor accounts for alone, which a bifactor model also calls omega_hierarchical. For
        ordinal columns, both are of the sum of the categories' numbers. alpha is of the table
        itself, and uses no model. ave, the average variance extracted, is the mean squared
        correlation of the factor with its scale's columns or, if ordinal, with their responses.
        """
        return reliability(self._solution, as_probability(probability, "probability"))

    def htmt(self, *, geometric: bool = False) -> pd.DataFrame:
        """Return the heterotrait-monotrait ratio of each pair of `reliability`'s scales.

        It sets the correlations between two scales' columns against those within each, and uses no
        model. Ordinal columns have polychoric ones. Above 0.85, two scales are usually read as not
        distinct. `geometric` gives HTMT2, which allows unequal loadings. It is NaN for scales that
        share a column, or have only one.
        """
        return validity.htmt(self._solution, bool(geometric))

    def information(self) -> pd.DataFrame:
        """Return each column's Fisher information about its factor, for an ordinal fit.

        The rows are the factors, each at values z from −4 to 4 sds about its mean. A column that is
        not in a factor's scale has NaN there, and the sum of a row is the scale's information. The
        other factors count as noise.
        """
        return validity.information(self._solution)

    def congruence(self, other: "Fit | pd.DataFrame") -> pd.DataFrame:
        """Return Tucker's congruence of each factor (rows) with each of another fit's (columns).

        It compares standardised loadings, over the columns that both have, and warns of any others.
        `other` may also be a table of loadings, as from a paper.
        """
        loadings = other.standardized_loadings if isinstance(other, Fit) else other
        return summaries.congruence(self.standardized_loadings, loadings)

    def residual_correlations(self) -> pd.DataFrame:
        """Return the observed correlations less the model's.

        Those of ordinal columns are polychoric, unless the table is past the limit on those.
        """
        return adequacy.residuals(self._solution)

    def residual_intervals(self, probability: float = 0.9) -> pd.DataFrame:
        """Return each pair's observed and residual correlation, with an interval; clearest first.

        The interval allows for chance in the observed correlation, if the responses are normal, and
        for the posterior's spread. It is wider than need be, since the fit has seen that pair.
        """
        probability = as_probability(probability, "probability")
        return adequacy.residual_intervals(self._solution, probability)

    def predictive_check(self, replicates: int = 400, *, seed: Seed = None) -> PredictiveCheck:
        """Compare the observed correlations with those of tables simulated from the fit.

        The distance is tr((R⁻¹E)²), for the model's correlations R and the residuals E. The
        p-value is lenient, since the fit has seen the real table and not the simulated ones, and
        more so under maximum likelihood. In a structural model the distance takes in the means and
        the variances too, and adds up over the groups.
        """
        return adequacy.predictive_check(self._solution, replicates, self._solution.rng(seed))

    def add_log_likelihood(self) -> xr.DataTree:
        """Add each row's marginal log-likelihood to `idata`, for ArviZ's loo and compare."""
        return self._add(groups.log_likelihood(self._solution))

    def add_posterior_predictive(self, draws: int = 25, *, seed: Seed = None) -> xr.DataTree:
        """Add simulated tables to `idata`, for `draws` draws of each chain, for ArviZ's plots.

        For ArviZ's loo_pit, use `for_loo_pit`.
        """
        return self._add(
            groups.posterior_predictive(self._solution, as_count(draws, "draws"), seed)
        )

    def for_loo_pit(self, draws: int = 100, *, seed: Seed = None) -> xr.DataTree:
        """Return a tree for ArviZ's loo_pit and plot_loo_pit, from `draws` draws of each chain.

        It holds the observed cells only, each predicted with its whole row left out. `idata` will
        not serve, since its log-likelihood is by row.
        """
        cells = groups.by_observed_cell(self._solution, as_count(draws, "draws"), seed)
        return xr.DataTree.from_dict(cells)

    def add_prior(self, draws: int = 1000, *, seed: Seed = None) -> xr.DataTree:
        """Add draws from the priors to `idata`, in the data's units, for plot_prior_posterior.

        They are as drawn, and not aligned, unless the fit's rotation is oblique.
        """
        return self._add(groups.prior(self._solution, as_count(draws, "draws"), seed))

    def add_prior_predictive(self, draws: int = 100, *, seed: Seed = None) -> xr.DataTree:
        """Add tables simulated from the priors to `idata`; and the prior, if it lacks that."""
        draws = as_count(draws, "draws")
        return self._add(groups.prior_predictive(self._solution, self.idata, draws, seed))

    def add_log_prior(self) -> xr.DataTree:
        """Add each draw's log prior to `idata`, for ArviZ's psense. It is of standardised data."""
        return self._add(groups.log_prior(self._solution))

    def validate(
        self,
        new: Data | None = None,
        *,
        alpha: float = 0.01,
        seed: Seed = None,
        progress: bool | None = None,
    ) -> Verdict:
        """Check this fit's computation against closed forms from independent code.

        The verdict's parts are:

        - parameters: the draws in `idata`, or the estimate, against the exact gradient;
        - density: the log-likelihood that the fit was made with, against equation 3.6;
        - scores: `scores`, against z sampled by NUTS under the fit's own draws;
        - 3.6 and 3.7: the PyMC models at the point estimate, on up to 200 rows.

        The last three use `new`, or the fitted rows; without either they are left out. A fit that
        sampled z has those draws checked too. None of this says that the model suits the data.

        A structural fit has the same parts, as far as they have a meaning for it. Its scores are
        compared exactly, with the density of the model in which z is explicit.

        An ordinal fit has the parts parameters, z given y, scores and model. They compare its own
        draws with integrals over z, and take no `new`. One by least squares has the parts
        correlations, parameters and scores, and samples nothing.
        """
        alpha = as_probability(alpha, "alpha")
        solution = self._solution
        # The check asks for scores even of a model without factors, whose table of them is empty.
        score = (
            self.scores if solution.factors else partial(predictions.scores_with_warnings, solution)
        )
        return validate_fit(solution, new, score, alpha, seed, progress)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one NetCDF file, which `load` and ArviZ open. It is written whole or not at all."""
        files.write(Path(path), netcdf.to_bytes(self._solution.to_saved(self.idata)))

    def table(
        self,
        format: str = "text",
        probability: float = 0.9,
        *,
        cutoff: float = 0.3,
        labels: bool = True,
    ) -> str:
        """Return the standardised loadings, sorted by factor, as a table for a manuscript.

        If the factors correlate, Φ follows as a matrix. A structural model gets the table of its
        parameters instead, with any groups side by side.

        Parameters
        ----------
        format : {"text", "latex", "html"}
            LaTeX needs the packages booktabs and longtable. Word opens or pastes the HTML.
        probability : float
            The level of the equal-tailed intervals.
        cutoff : float
            Loadings of this size and more stand out, and the others are muted.
        labels : bool
            Whether to show what the table's file says of each column, such as its question.
        """
        return manuscript.table(self._solution, format, probability, cutoff, labels)

    def diagram(self) -> "Figure":
        """Draw the model as a path diagram, with a panel for each group.

        Factors are ellipses, columns are boxes, and covariances are arcs. The numbers are
        standardised estimates. Variances and means are not drawn. An exploratory fit shows the
        loadings of 0.3 and more in size, and the largest of each column and of each factor.
        """
        from loadstone.presentation.figures.diagram import diagram  # It needs matplotlib.

        return diagram(self._solution)

    def methods(self, probability: float = 0.9) -> str:
        """Return a paragraph that states the data, model, priors, rotation, sampler and versions.

        `probability` is the level of the intervals that the manuscript gives.
        """
        return manuscript.methods(self._solution, probability)

    def report(
        self,
        path: str | PathLike[str],
        *,
        verdict: Verdict | None = None,
        selection: Selection | None = None,
        command: str | None = None,
        probability: float = 0.9,
        show_rows: bool = False,
        progress: bool | None = None,
    ) -> None:
        """Write a self-contained HTML report.

        Parameters
        ----------
        path : str or path
        verdict : Verdict, optional
            What `validate` returned for this fit. By default it is run now; for maximum
            likelihood, without the parts that sample.
        selection : Selection, optional
            What `select` returned, if the number of factors came from it.
        command : str, optional
            What the report gives as the way to repeat the fit. By default, a call of `fit`.
        probability : float
            The level of the equal-tailed intervals.
        show_rows : bool
            Whether to show rows' labels and single rows' scores. By default the report has neither.
        progress : bool, optional
            Whether to show progress bars. By default, only in a terminal.
        """
        from loadstone.api.reporting import report_page  # Only this needs matplotlib.

        files.check_writable(Path(path))
        page = report_page(
            self._solution, verdict, selection, command, probability, show_rows, progress
        )
        files.write(Path(path), page.encode())

    def _with(self, solution: Solution) -> "Fit":
        return Fit(solution, groups.turned(self.idata, self._solution, solution))

    @property
    def _solution(self) -> Solution:
        """The values behind the fit, made again if `idata` has changed."""
        checksum = tree.checksum(self.idata, self._settings.method)
        if checksum != self._last_checksum:
            self._last_solution = self._last_solution.following(self.idata)
            self._last_checksum = checksum
        return self._last_solution

    def _with_factors(self) -> Solution:
        if not self._solution.factors:
            raise InputError("This model has no factor, and so no scores.")
        return self._solution

    def _ordinal(self, what: str) -> OrdinalDraws:
        if not isinstance(draws := self._solution.stacked, OrdinalDraws):
            raise _LackingError(f"{what} belong to ordinal columns, so fit with ordinal=True.")
        return draws

    def _add(self, added: groups.Groups) -> xr.DataTree:
        for name, group in added.items():
            self.idata[name] = xr.DataTree(group)
        # These groups invite LOO-PIT, but ArviZ cannot pair densities by row with values by cell.
        if _FOR_LOO_PIT & set(added) and set(self.idata.children) >= _FOR_LOO_PIT:
            message = (
                "For az.loo_pit and az.plot_loo_pit, use fit.for_loo_pit() in place of this tree."
            )
            warnings.warn(message, stacklevel=3)
        return self.idata


def as_fit(fit: object) -> Fit:
    """Refuse anything but a Fit."""
    if not isinstance(fit, Fit):
        raise InputError(
            f"This needs a Fit, from loadstone.fit or loadstone.load, not {type(fit).__name__}. "
            "For the draws from loadstone.sample, use ArviZ."
        )
    return fit


def solution_of(fit: Fit) -> Solution:
    """Return the values behind a fit, for the package's own plots and commands."""
    return as_fit(fit)._solution


def load(path: str | PathLike[str]) -> Fit:
    """Open a fit that `Fit.save` wrote, in this or any earlier release."""
    with netcdf.reading(Path(path)):
        saved = netcdf.from_file(Path(path))
        return Fit(Solution.from_saved(saved), saved.idata)
