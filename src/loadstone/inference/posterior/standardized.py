"""The PyMC model that a fit samples: of the standardised table, in a gauge around its optimum."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pymc as pm
import xarray as xr

from loadstone.analytic import Parameters
from loadstone.analytic.parameters import factor_root, rescaled
from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.names import DRAW
from loadstone.core.settings import Settings
from loadstone.core.symmetry import Turning
from loadstone.inference.draws import stack, turned
from loadstone.inference.estimates.optima import Optima
from loadstone.inference.posterior.effort import first_effort
from loadstone.inference.posterior.user_priors import UserPriors
from loadstone.inference.units import units_of_priors
from loadstone.models import families
from loadstone.models.fit_model import gauged_model, log_priors
from loadstone.models.gauge import Gauge
from loadstone.models.priors import Priors
from loadstone.models.stand_in_rows import StandIns
from loadstone.models.structures import structure_of
from loadstone.models.tensors import Point
from loadstone.sampling.chains import Effort
from loadstone.tables.table import Table

_RECORDED_DRAWS = 2


@dataclass(frozen=True, eq=False)
class StandardizedModel:
    """The model of (x − center) / scale, with the optima that guide its chains."""

    table: Table
    settings: Settings
    optima: Optima
    user: UserPriors
    center: Array
    scale: Array
    n_pinned: int
    """How many factors the gauge pins."""

    @classmethod
    def of(
        cls,
        table: Table,
        settings: Settings,
        optima: Optima,
        priors: Priors,
        standardize: bool = True,
    ) -> Self:
        """Choose the gauge. Calibration does not standardise: its priors may not see the data."""
        center: Array = np.zeros(len(table.columns))
        scale: Array = np.ones(len(table.columns))
        if standardize:
            center, scale = units_of_priors(table, settings.specification)
        user = UserPriors(settings.specification, len(table.columns), priors)
        unpinned = cls(table, settings, optima, user, center, scale, n_pinned=0)
        if not user.symmetry.is_rotation:
            return unpinned
        return replace(unpinned, n_pinned=pinnable(unpinned.modes, optima.supported_factors))

    @property
    def turns_freely(self) -> bool:
        """Whether the gauge leaves some factors free to rotate."""
        specification = self.settings.specification
        return specification.structure is None and self.n_pinned < specification.n_factors

    @property
    def effort(self) -> Effort:
        """How NUTS is run at first."""
        return first_effort(self.settings.sampling, self.turns_freely, self.user.non_centred)

    @property
    def unrecorded(self) -> tuple[str, ...]:
        """The unknowns whose draws are not kept."""
        return ()

    @cached_property
    def modes(self) -> list[Parameters]:
        """The comparable optima, on the standardised scale."""
        shift = -self.center / self.scale
        return [rescaled(each.parameters, shift, 1 / self.scale) for each in self.optima.comparable]

    @cached_property
    def gauge(self) -> Gauge:
        """The coordinates around the best optimum."""
        return gauge_around(self.modes[0], self.n_pinned)

    @cached_property
    def declared(self) -> pm.Model:
        """The model itself."""
        sampling = self.settings.sampling
        data = self._stand_ins() if sampling.marginalize else self._rows()
        features = list(self.table.columns)
        return gauged_model(
            self.settings.specification, data, features, self.user.priors, self.gauge
        )

    def start(self, chain: int, rng: np.random.Generator) -> Point:
        """Return where a chain starts. The chains take turns among the modes."""
        mode = self.modes[chain % len(self.modes)]
        q = mode.n_factors
        if self.user.is_plain:
            structure = structure_of(self.settings.specification)
            start = structure.start(mode.loadings, mode.factor_correlation, rng) | {
                names.INTERCEPT: mode.intercept,
                self._family.noise_name: self._family.noise_unknown(mode.noise_variance),
            }
        else:
            start = dict(self.user.start_near(mode, self.table.statistics.n_rows))
        start |= self.gauge.coordinates(start[names.LOADINGS], start[names.INTERCEPT])
        if not self.settings.sampling.marginalize:
            start[names.Z] = np.zeros((self.table.length, q))
        return start

    def in_data_units(self, draws: xr.Dataset) -> xr.Dataset:
        """Return the draws of Λ, Ψ and μ, and any of Φ and z, for x itself."""
        scale = xr.Variable(names.FEATURE, self.scale)
        variables = {
            names.LOADINGS: draws[names.LOADINGS] * scale,
            names.NOISE_VARIANCE: draws[names.NOISE_VARIANCE] * scale**2,
            names.INTERCEPT: draws[names.INTERCEPT] * scale + self.center,
        }
        return xr.Dataset(variables | of_the_factors(draws))

    def sampled_density(self, trace: xr.DataTree) -> xr.Dataset | None:
        """Return the log-likelihood that NUTS used at each chain's last draws, in the data's units.

        It is what remains of the sampler's own record of the density, less the priors. A fit of a
        matrix reports no intercept, so the intercept of these draws is kept with it.
        """
        last = {DRAW: slice(-_RECORDED_DRAWS, None)}
        draws = trace["posterior"].to_dataset().isel(last)
        density = trace["sample_stats"]["lp"].isel(last)
        unknowns = {variable.name: draws[variable.name].data for variable in self.declared.free_RVs}
        points = [
            {name: values[place] for name, values in unknowns.items()}
            for place in np.ndindex(density.shape)
        ]
        priors = log_priors(self.declared, points).reshape(density.shape)
        change_of_units = self.table.statistics.counts @ np.log(self.scale)
        record = xr.Dataset({names.LOG_LIKELIHOOD: density - priors - change_of_units})
        if not self.table.has_means:
            record[names.INTERCEPT] = self.in_data_units(draws)[names.INTERCEPT]
        # Named draw, this dimension would stop users from selecting draws of the whole tree.
        return record.drop_vars(names.FEATURE, errors="ignore").rename({DRAW: names.RECORDED_DRAW})

    @property
    def _family(self) -> families.Family:
        return families.family_of(self.settings.specification)

    def _rows(self) -> Array:
        return np.asarray((self.table.rows("Sampling z").to_numpy() - self.center) / self.scale)

    def _stand_ins(self) -> StandIns:
        statistics = self.table.statistics
        incomplete = np.empty((0, len(self.scale)))
        if statistics.n_incomplete:
            rows = self.table.rows("Sampling with missing cells").to_numpy()
            incomplete = (rows[np.isnan(rows).any(axis=1)] - self.center) / self.scale
        complete = statistics.complete.scaled(self.center, self.scale)
        return StandIns.of_parts(complete.count, complete.mean, complete.root, incomplete)


def gauge_around(optimum: Parameters, n_pinned: int) -> Gauge:
    """Return the coordinates around an optimum."""
    loadings = optimum.loadings @ factor_root(optimum)
    return Gauge(loadings, optimum.noise_variance, optimum.intercept, n_pinned)


def of_the_factors(draws: xr.Dataset) -> dict[str, xr.DataArray]:
    """Return any draws of Φ and of z. The sampler's z is uncorrelated, and here gets its Φ."""
    if names.Z in draws and names.FACTOR_CORRELATION in draws:
        inverse_roots = np.linalg.inv(np.linalg.cholesky(stack(draws).factor_correlation))
        draws = turned(draws, inverse_roots, {names.Z: (Turning.LIKE_Z, names.FACTOR)})
    return {name: draws[name] for name in (names.FACTOR_CORRELATION, names.Z) if name in draws}


def pinnable(modes: list[Parameters], supported: int) -> int:
    """Count the factors that the data support and that every mode shares.

    The gauge's coordinates are singular where a pinned Tⱼⱼ is zero. A weak factor comes near that,
    and so does a rival mode that lacks the factor.
    """
    best = modes[0]
    gauge = Gauge(best.loadings, best.noise_variance, best.intercept, supported)
    diagonals = np.array([np.diag(gauge.triangle(each.loadings))[:supported] for each in modes])
    return int(np.cumprod((diagonals > diagonals[0] / 4).all(axis=0)).sum())
