"""The PyMC model that a fit of ordinal columns samples."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pymc as pm
import xarray as xr

from loadstone.analytic import Parameters
from loadstone.analytic.parameters import factor_root
from loadstone.core import names
from loadstone.core.categories import Categories
from loadstone.core.specification import Specification
from loadstone.inference.posterior.effort import first_ordinal_effort
from loadstone.inference.posterior.standardized import StandardizedModel
from loadstone.models.gauge import Gauge
from loadstone.models.normal_scores import NormalScores
from loadstone.models.probit_fit_model import KEPT_ROW, WHITE_Z, Coordinates, probit_model
from loadstone.models.tensors import Point
from loadstone.sampling.chains import Effort
from loadstone.tables.spacing import checked_rows


@dataclass(frozen=True, eq=False)
class OrdinalModel(StandardizedModel):
    """The probit model, with continuous columns standardised. Its optima are of normal scores."""

    @property
    def effort(self) -> Effort:
        """How NUTS is run at first."""
        return first_ordinal_effort(self.settings.sampling, self.user.non_centred)

    @property
    def unrecorded(self) -> tuple[str, ...]:
        """The unknowns whose draws are not kept: there are some for every row."""
        return (WHITE_Z,)

    @cached_property
    def modes(self) -> list[Parameters]:
        """The comparable optima, with ordinal columns on the probit scale."""
        return [on_probit_scale(mode, self._scores) for mode in super().modes]

    @property
    def gauge(self) -> Gauge:
        """The coordinates of the loadings."""
        return self._coordinates.gauge

    @cached_property
    def declared(self) -> pm.Model:
        """The model itself."""
        kept = np.arange(self.table.length)
        if self.settings.sampling.marginalize:
            kept = checked_rows(self.table.rows("An ordinal model"))
        specification = self.settings.specification
        return probit_model(specification, self._rows(), self.user.priors, self._coordinates, kept)

    def start(self, chain: int, rng: np.random.Generator) -> Point:
        """Return where a chain starts. The chains take turns among the modes."""
        start = super().start(chain, rng)
        mode = self.modes[chain % len(self.modes)]
        return {**start, **self._coordinates.start(mode.noise_variance, rng)}

    def in_data_units(self, draws: xr.Dataset) -> xr.Dataset:
        """Return the draws of the parameters for x itself, and any of z."""
        result = super().in_data_units(draws).assign({names.THRESHOLDS: draws[names.THRESHOLDS]})
        if names.Z not in result:
            return result
        if self.settings.sampling.marginalize:
            return result.rename({names.Z: names.CHECKED_Z, KEPT_ROW: names.CHECKED_ROW})
        return result.rename({KEPT_ROW: names.OBS})

    def sampled_density(self, trace: xr.DataTree) -> None:
        """Return nothing: the sampler's density depends on every row's z, which is not kept."""

    @property
    def _categories(self) -> Categories:
        assert self.settings.specification.categories
        return self.settings.specification.categories

    @cached_property
    def _scores(self) -> NormalScores:
        return NormalScores.of(self._rows(), self._categories)

    @cached_property
    def _coordinates(self) -> Coordinates:
        best = self.modes[0]
        loadings = best.loadings @ factor_root(best)
        return Coordinates(
            self._scores, loadings, best.noise_variance, best.intercept, self.n_pinned
        )


def on_probit_scale(mode: Parameters, scores: NormalScores) -> Parameters:
    """Return about the probit model's parameters, given an optimum for the normal scores."""
    is_ordinal = scores.categories.is_ordinal
    return replace(
        mode,
        loadings=mode.loadings * scores.to_probit(mode.loadings @ factor_root(mode))[:, None],
        noise_variance=np.where(is_ordinal, 1, mode.noise_variance),
        intercept=np.where(is_ordinal, 0, mode.intercept),
    )


def model_class(specification: Specification) -> type[StandardizedModel]:
    """Return the kind of model that a fit samples."""
    return OrdinalModel if specification.categories else StandardizedModel
