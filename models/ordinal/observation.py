"""The probit model: an ordinal column shows between which cuts λᵀz + N(0, 1) lies.

Such a column's noise variance is 1 and its intercept 0. Any other column is observed as a number.
"""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray

from loadstone.core.arrays import Array
from loadstone.core.categories import Categories
from loadstone.core.errors import InputError
from loadstone.core.names import (
    FACTOR_CORRELATION,
    INTERCEPT,
    LOADINGS,
    NOISE_VARIANCE,
    THRESHOLDS,
    X,
    Z,
)
from loadstone.core.wording import listing
from loadstone.models.blocks import Block, Coordinates, Likelihood, Mode, Units
from loadstone.models.gaussian.factors import Deviations, declare_z
from loadstone.models.gaussian.observation import Gaussian
from loadstone.models.ordinal import kernel, probit, thresholds
from loadstone.models.ordinal.coordinates import WorkingModel, WorkingScale
from loadstone.models.ordinal.normal_scores import NormalScores
from loadstone.models.priors.densities import log_densities
from loadstone.models.priors.families import SeparateNoise
from loadstone.models.priors.own import Priors
from loadstone.models.priors.unknowns import declare_parameter, with_hyperparameters
from loadstone.models.rewriting.gauge import GaugedLoadings
from loadstone.models.tensors import Dims, Point, Tensor, Tensors, scattered_into

_NOISE = "continuous_noise_variance"
_INTERCEPT = "continuous_intercept"
_NUMBERS = Gaussian(SeparateNoise())  # How the continuous columns are observed.


@dataclass(frozen=True, eq=False)
class ProbitObservation:
    """Some columns are ordinal. z cannot be integrated out."""

    categories: Categories

    # Most of the unknowns are nearly independent normals, whose gradients show their scales.
    adapts_by_gradients = True

    def least_depth(self, block: Block) -> int:
        return 4  # Those normals could end a trajectory before the parameters have moved far.

    def units(self, rows: Array) -> Units:
        is_ordinal = self.categories.is_ordinal
        standard = np.resize([-1, 1], (len(rows), 1))  # An ordinal response has no units.
        center, scale = _NUMBERS.units(np.where(is_ordinal, standard, rows))
        return Units(np.where(is_ordinal, 0, center), np.where(is_ordinal, 1, scale))

    def check_priors(self, own: Priors) -> None:
        if fixed := [name for name in own if name != LOADINGS]:
            raise InputError(
                f"With ordinal columns, priors can replace only 'loadings', not {listing(fixed)}."
            )

    def describe_priors(self) -> dict[str, str]:
        of_numbers = _NUMBERS.describe_priors() if self._continuous.any() else {}
        return {THRESHOLDS: thresholds.DESCRIPTION} | of_numbers

    def declare_parameters(self, priors: Priors, units: Units, dims: Dims) -> Tensors:
        prior = with_hyperparameters(priors, dims)[LOADINGS]
        loadings = declare_parameter(LOADINGS, prior, tuple(dims))
        continuous = self._continuous
        intercept = pt.zeros(len(continuous))
        noise = pt.constant(1.0 - continuous)
        if continuous.any():
            center, scale = (each[continuous] for each in units)
            intercept = scattered_into(continuous, pm.Normal(_INTERCEPT, center, scale))
            prior = _NUMBERS.family.noise_prior(scale**2)
            noise += scattered_into(continuous, pm.modelcontext(None).register_rv(prior, _NOISE))
        intercept = pm.Deterministic(INTERCEPT, intercept, dims=dims.feature)
        noise = pm.Deterministic(NOISE_VARIANCE, noise, dims=dims.feature)
        return Tensors(loadings, noise, intercept)

    def observe(
        self, x: Tensor, parameters: Tensors, root: Tensor | None, z_mean: Tensor | None, dims: Dims
    ) -> Tensor:
        loadings = parameters.uncorrelated(root).loadings
        standardized = thresholds.declare_thresholds(loadings, self.categories, dims)
        cuts = standardized * probit.response_sd(loadings)[self.categories.column_of_threshold]
        z = declare_z(root, z_mean, dims)
        return probit.observe(x, z, parameters, cuts, self.categories, dims)

    def likelihood(self, block: Block) -> Likelihood:
        z, parameters, bounds, _ = probit.arguments_of(block[X])
        total = kernel.log_likelihood(
            z.T.astype("float64"),
            parameters.in_double_precision(),
            bounds.astype("float64"),
            block.rows,
            self.categories,
        )
        return Likelihood(total, pt.zeros(()))

    def mode(self, block: Block, optimum: Mode) -> Mode:
        is_ordinal = self.categories.is_ordinal
        scores = NormalScores.of(block.rows, self.categories)
        return optimum._replace(
            loadings=optimum.loadings * scores.to_probit(optimum.uncorrelated_loadings)[:, None],
            noise_variance=np.where(is_ordinal, 1, optimum.noise_variance),
            intercept=np.where(is_ordinal, 0, optimum.intercept),
        )

    def unknowns_at(self, mode: Mode) -> dict[str, Array]:
        continuous = self._continuous
        return {_INTERCEPT: mode.intercept[continuous], _NOISE: mode.noise_variance[continuous]}

    def coordinates(self, block: Block, mode: Mode, n_pinned: int) -> list[Coordinates]:
        working = WorkingModel(NormalScores.of(block.rows, self.categories), mode, n_pinned)
        found: list[Coordinates] = []
        if (loadings := block.unbounded(LOADINGS)) is not None:
            found.append(GaugedLoadings(loadings, working.gauge))
        cuts = block.value_variable(THRESHOLDS)
        z = block.unbounded(Z)
        intercept = block.unbounded(_INTERCEPT)
        # With pm.do, a user may have fixed some of these.
        if cuts is not None and z is not None and (intercept is not None) == self._continuous.any():
            deviations = Deviations(block, z, working.filled_scores)
            found.append(WorkingScale(working, cuts, intercept, deviations))
        return found

    def log_priors(self, block: Block, draws: Point) -> dict[str, Array]:
        loadings = draws[LOADINGS] @ np.linalg.cholesky(draws[FACTOR_CORRELATION])
        found = {THRESHOLDS: thresholds.log_priors(draws[THRESHOLDS], loadings, self.categories)}
        if self._continuous.any():
            for name, role in ((NOISE_VARIANCE, _NOISE), (INTERCEPT, _INTERCEPT)):
                found[name] = log_densities(block[role], draws[name][:, self._continuous])
        return found

    @property
    def _continuous(self) -> NDArray[np.bool_]:
        return ~self.categories.is_ordinal
