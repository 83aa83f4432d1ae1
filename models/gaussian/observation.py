"""x | z ~ N(μ + Λz, Ψ), with z explicit or integrated out."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.names import HAS_Z_MEAN, INTERCEPT, LOADINGS, NOISE_VARIANCE, OBS, X, Z
from loadstone.core.wording import listing
from loadstone.models.blocks import Block, Coordinates, Likelihood, Mode, Units
from loadstone.models.gaussian import complete, few_gaps, kernel, marginal
from loadstone.models.gaussian.conditional import gain_from_mean
from loadstone.models.gaussian.factors import Deviations, declare_z, uncorrelated_mean
from loadstone.models.gaussian.stand_ins import StandIns
from loadstone.models.priors.densities import log_densities
from loadstone.models.priors.families import Family
from loadstone.models.priors.own import Priors
from loadstone.models.priors.unknowns import declare_parameter, with_hyperparameters
from loadstone.models.rewriting.gauge import Gauge, GaugedIntercept, GaugedLoadings
from loadstone.models.tensors import Dims, Point, Tensor, Tensors, value_of

_WITH_PLAIN_Z = 6  # Short trajectories would suit z, and hold the other unknowns back.


@dataclass(frozen=True, eq=False)
class Gaussian:
    """What the Gaussian ways of observing x share: their parameters."""

    family: Family
    adapts_by_gradients = False  # The draws alone serve a weakly determined noise variance better.

    def least_depth(self, block: Block) -> int:
        return 0

    def units(self, rows: Array) -> Units:
        if empty := np.flatnonzero(np.isnan(rows).all(axis=0)).tolist():
            raise InputError(f"Empty columns cannot be fitted. Remove column {listing(empty)}.")
        scale = self.family.scale(np.nanvar(rows - np.nanmin(rows, axis=0), axis=0))
        if constant := np.flatnonzero(scale == 0).tolist():
            raise InputError(
                f"Constant columns cannot be fitted. Remove column {listing(constant)}."
            )
        return Units(np.nanmean(rows, axis=0), scale)

    def check_priors(self, own: Priors) -> None:
        """Accept any, since no parameter is fixed."""

    def describe_priors(self) -> dict[str, str]:
        return {INTERCEPT: "Normal(0, 1)", NOISE_VARIANCE: self.family.noise_prior_description}

    def declare_parameters(self, priors: Priors, units: Units, dims: Dims) -> Tensors:
        priors = {
            LOADINGS: priors[LOADINGS],
            NOISE_VARIANCE: priors.get(NOISE_VARIANCE, self.family.noise_prior(units.scale**2)),
            INTERCEPT: priors.get(INTERCEPT, pm.Normal.dist(units.center, units.scale)),
        }
        priors = with_hyperparameters(priors, dims)
        loadings = declare_parameter(LOADINGS, priors[LOADINGS], tuple(dims))
        intercept = declare_parameter(INTERCEPT, priors[INTERCEPT], (dims.feature,))
        noise_dims = (dims.feature,) * len(self.family.noise_dims)
        noise = declare_parameter(self.family.noise_name, priors[NOISE_VARIANCE], noise_dims)
        noise_variance = self.family.noise_variance(noise, intercept, dims.feature)
        return Tensors(loadings, noise_variance, intercept)

    def mode(self, block: Block, optimum: Mode) -> Mode:
        return optimum

    def unknowns_at(self, mode: Mode) -> dict[str, Array]:
        noise = self.family.noise_unknown(mode.noise_variance)
        return {INTERCEPT: mode.intercept, self.family.noise_name: noise}

    def coordinates(self, block: Block, mode: Mode, n_pinned: int) -> list[Coordinates]:
        gauge = Gauge(mode.uncorrelated_loadings, mode.noise_variance, mode.intercept, n_pinned)
        found: list[Coordinates] = []
        if (loadings := block.unbounded(LOADINGS)) is not None:
            found.append(GaugedLoadings(loadings, gauge))
        if (intercept := block.unbounded(INTERCEPT)) is not None:
            found.append(GaugedIntercept(intercept, gauge))
        if (z := block.unbounded(Z)) is not None:
            found.append(Deviations(block, z, block.rows))
        return found

    def log_priors(self, block: Block, draws: Point) -> dict[str, Array]:
        noise = self.family.noise_unknown(draws[NOISE_VARIANCE])
        return {
            NOISE_VARIANCE: log_densities(block[self.family.noise_name], noise),
            INTERCEPT: log_densities(block[INTERCEPT], draws[INTERCEPT]),
        }


class Explicit(Gaussian):
    """z is a variable of the model (equations 3.1 and 3.2)."""

    def least_depth(self, block: Block) -> int:
        return 0 if block.is_learned else _WITH_PLAIN_Z

    def observe(
        self, x: Tensor, parameters: Tensors, root: Tensor | None, z_mean: Tensor | None, dims: Dims
    ) -> Tensor:
        loadings, noise_variance, intercept = parameters
        z = declare_z(root, z_mean, dims)
        normal = _normal_with_gaps if np.isnan(value_of(x)).any() else pm.Normal
        mean = intercept + z @ loadings.T
        return normal(X, mean, pt.sqrt(noise_variance), observed=x, dims=(OBS, dims.feature))

    def likelihood(self, block: Block) -> Likelihood:
        return Likelihood(pm.logp(block[X], block.observed, warn_rvs=False).sum(), pt.zeros(()))


class Marginal(Gaussian):
    """z is integrated out (equation 3.6)."""

    def observe(
        self, x: Tensor, parameters: Tensors, root: Tensor | None, z_mean: Tensor | None, dims: Dims
    ) -> Tensor:
        if z_mean is not None:
            pm.Data(HAS_Z_MEAN, 1)
        mean = uncorrelated_mean(z_mean, root)
        return marginal.observe(x, parameters.uncorrelated(root), mean, dims)

    def likelihood(self, block: Block) -> Likelihood:
        parameters, z_mean = marginal.arguments_of(block[X])
        total = _quickest(block, parameters, StandIns.of(block.rows))
        if z_mean is None:
            return Likelihood(total, pt.zeros(()))
        return Likelihood(total, gain_from_mean(block.observed, parameters, z_mean))


@dataclass(frozen=True, eq=False)
class Summarised(Gaussian):
    """z is integrated out, and the block holds the rows' moments in place of the rows."""

    stand_ins: StandIns

    def observe(
        self, x: Tensor, parameters: Tensors, root: Tensor | None, z_mean: Tensor | None, dims: Dims
    ) -> Tensor:
        total = marginal.log_likelihood(parameters.uncorrelated(root), self.stand_ins)
        return pm.Potential(X, total)

    def likelihood(self, block: Block) -> Likelihood:
        parameters = block.parameters.uncorrelated(block.root)
        return Likelihood(_quickest(block, parameters, self.stand_ins), pt.zeros(()))


def _quickest(block: Block, parameters: Tensors, stand_ins: StandIns) -> Tensor:
    """Return the marginal log-likelihood, in the form that is quickest for these rows."""
    parameters = parameters.in_double_precision()
    if complete.suits(stand_ins):
        return complete.log_likelihood(parameters, stand_ins)
    if few_gaps.suits(stand_ins, block.specification.n_factors):
        return few_gaps.log_likelihood(parameters, stand_ins)
    return kernel.log_likelihood(parameters, stand_ins)


def _normal_with_gaps(name: str, mean: Tensor, sd: Tensor, **options: object) -> Tensor:
    """Declare a normal variable whose missing cells add nothing to the log-density."""

    def logp(x: Tensor, mean: Tensor, sd: Tensor) -> Tensor:
        filled = pt.where(pt.isnan(x), 0, x)
        return pt.where(pt.isnan(x), 0, pm.logp(pm.Normal.dist(mean, sd), filled))

    def dist(mean: Tensor, sd: Tensor, size: Tensor) -> Tensor:
        return pm.Normal.dist(mean, sd, size=size)

    return pm.CustomDist(name, mean, sd, dist=dist, logp=logp, **options)
