"""What is known before any sampling: the table, the settings and the likelihood's optima."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from loadstone import limits, names
from loadstone.alignment import align
from loadstone.analytic import Estimate
from loadstone.analytic.estimation import comparable_optima, estimate, supported_factors
from loadstone.analytic.parameters import rescaled
from loadstone.analytic.sample import Sample
from loadstone.checks import Array
from loadstone.diagnosis import Convergence, failure
from loadstone.errors import InputError
from loadstone.names import FACTOR, FEATURE, OBS
from loadstone.settings import Settings
from loadstone.table import Table, coordinate
from loadstone.threads import single_threaded


@dataclass(frozen=True, eq=False)
class Problem:
    """A table, the settings to fit it with, and the optima of its likelihood."""

    table: Table
    settings: Settings
    estimate: Estimate
    supported: int
    """How many of the factors BIC supports."""

    @classmethod
    def solve(cls, table: Table, settings: Settings, search: bool = True) -> "Problem":
        """Check the size of the work, and find the optima."""
        q, model = settings.n_factors, settings.model
        limits.check_factors(q)
        if settings.method == "nuts":
            if table.sample.total and table.frame is None:
                raise InputError('A Dask collection with missing cells needs method="ml".')
            n_explicit = 0 if settings.marginalize else len(table.rows("Sampling z"))
            limits.check_sampling(len(table.columns), q, table.sample.n_incomplete, n_explicit)
        sample = table.sample
        unit: Array = np.ones(len(table.columns))
        if settings.standardize and model == "ppca":
            unit = settings.scaling(table)[1]
            sample = sample.scaled(unit)
        with single_threaded():
            best = estimate(sample, q, model, search=search)
            supported = supported_factors(sample, q, model)
        return cls(table, settings, _in_units(best, sample, unit), supported)

    def orient(self, draws: xr.Dataset) -> xr.Dataset:
        """Align draws, or a point estimate, in the chosen rotation."""
        settings = self.settings
        if not self.table.has_means:
            draws = draws.drop_vars(names.INTERCEPT, errors="ignore")
        scale = settings.scaling(self.table)[1] if settings.model == "ppca" else None
        guide, target = self.estimate.parameters.loadings, settings.target_matrix
        return align(draws, guide, scale, settings.rotation, settings.normalize, target)

    def point(self) -> xr.Dataset:
        """Return the maximum-likelihood estimate in the chosen rotation."""
        best = self.estimate.parameters
        variables = {
            names.LOADINGS: ((FEATURE, FACTOR), best.loadings),
            names.NOISE_VARIANCE: (FEATURE, best.noise_variance),
            names.INTERCEPT: (FEATURE, best.intercept),
        }
        return self.orient(xr.Dataset(variables, {FEATURE: coordinate(self.table.columns)}))

    def tree(self, groups: Mapping[str, xr.Dataset]) -> xr.DataTree:
        """Join groups of results with the observed data, under the table's own labels."""
        groups, labels = dict(groups), {FEATURE: coordinate(self.table.columns)}
        if (frame := self.table.frame) is not None:
            labels[OBS] = coordinate(frame.index)
            groups["observed_data"] = xr.Dataset({names.X: ((OBS, FEATURE), frame.to_numpy())})
        return xr.DataTree.from_dict(
            {
                name: group.assign_coords({k: v for k, v in labels.items() if k in group.dims})
                for name, group in groups.items()
            }
        )

    def failure(self, state: Convergence | None) -> str | None:
        """Say why the fit did not converge, or None if it did."""
        if state is None:
            return (
                None
                if self.estimate.converged
                else ("The search for the maximum likelihood did not converge. Try fewer factors.")
            )
        n_optima = len(comparable_optima(self.estimate))
        overfactored = self.supported < self.settings.n_factors
        return failure(state, n_optima, self.settings.chains, overfactored)


def _in_units(found: Estimate, sample: Sample, unit: Array) -> Estimate:
    """Turn an estimate for x / unit into one for x."""
    return replace(
        found,
        parameters=rescaled(found.parameters, 0 * unit, unit),
        log_likelihood=found.log_likelihood - float(sample.counts @ np.log(unit)),
        rivals=tuple(_in_units(rival, sample, unit) for rival in found.rivals),
    )
