"""What `fit` samples: the generative block, declared for the standardised table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pymc as pm
import xarray as xr

from loadstone.analytic.parameters import rescaled
from loadstone.analytic.rotation import OBLIQUE
from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.names import CHAIN, CHECKED_ROW, CHECKED_Z, DRAW, FACTOR, FEATURE
from loadstone.core.progress import Stages
from loadstone.core.settings import Settings
from loadstone.core.specification import Specification
from loadstone.core.symmetry import MATCHED, Symmetry, Turning
from loadstone.inference.alignment.orientation import orient, with_derived
from loadstone.inference.draws import flat, stack, unflat
from loadstone.inference.optima import Optima
from loadstone.inference.posterior.learned import Guide
from loadstone.inference.posterior.sampler import AlignedDraws, Sampler
from loadstone.inference.units import units_of_priors
from loadstone.judges.sources import PARAMETERS
from loadstone.models.blocks import Block, Units, find_blocks
from loadstone.models.evaluation import dims_of, draw_forward
from loadstone.models.gaussian.observation import Summarised
from loadstone.models.gaussian.stand_ins import StandIns
from loadstone.models.generative import declare
from loadstone.models.observations import observation_of
from loadstone.models.priors.families import family_of
from loadstone.models.priors.own import Priors
from loadstone.models.priors.structures import structure_of
from loadstone.models.rewriting.rewritten import LOG_PRIOR, refuse_to_predict
from loadstone.models.rewriting.symmetry import Probe, ProbedModel, known_findings
from loadstone.models.tensors import double_precision
from loadstone.tables.frames import checked_rows
from loadstone.tables.table import Table

_RECORDED_DRAWS = {DRAW: slice(-2, None)}


def standard_block(
    specification: Specification,
    features: Sequence[object],
    priors: Priors,
    data: Array | StandIns | None = None,
) -> Block:
    """Declare a block for columns of mean 0 and variance 1: of rows, their moments, or no rows."""
    p = len(features)
    observation = observation_of(specification, marginalize=data is None)
    if isinstance(data, StandIns):
        observation = Summarised(family_of(specification), data)
    rows = data if isinstance(data, np.ndarray) else np.empty((0, p))
    units = Units(np.zeros(p), np.ones(p))
    with double_precision():
        model = declare(
            specification,
            observation,
            rows,
            None,
            priors,
            features=tuple(features),
            units=units,
            apart=True,
        )
    return find_blocks(model)[0]


def standard_prior_draws(
    specification: Specification,
    columns: Sequence[object],
    priors: Priors,
    draws: int,
    rng: np.random.Generator,
) -> xr.Dataset:
    """Draw the parameters of standardised columns from their priors, as one chain."""
    block = standard_block(specification, columns, priors)
    variables = [block[name] for name in PARAMETERS if name in block.roles]
    with double_precision():
        drawn = draw_forward(variables, draws, rng)
    return xr.Dataset(
        {
            variable.name: ((CHAIN, DRAW, *dims_of(block.model, variable)), values[None])
            for variable, values in zip(variables, drawn, strict=True)
        }
    )


def symmetry_under(specification: Specification, p: int, priors: Priors) -> Symmetry:
    """Return what alignment may do to a fit. A prior may allow less than the likelihood does."""
    block = standard_block(specification, range(p), priors)
    with double_precision():
        findings = known_findings(block, ())
        findings = findings or Probe(block, ProbedModel(block.model)).find(
            block.model.initial_point(0)
        )
    return findings.symmetry


def in_data_units(draws: xr.Dataset, units: Units) -> xr.Dataset:
    """Take draws for the standardised table to the table's own units."""
    scale = xr.Variable(names.FEATURE, units.scale)
    return draws.assign(
        {
            names.LOADINGS: draws[names.LOADINGS] * scale,
            names.NOISE_VARIANCE: draws[names.NOISE_VARIANCE] * scale**2,
            names.INTERCEPT: draws[names.INTERCEPT] * scale + units.center,
        }
    )


def stand_ins_of(table: Table, units: Units | None = None) -> StandIns:
    """Return the stand-ins for a table's rows: in its own units, or else in these."""
    p = len(table.columns)
    center, scale = units or (np.zeros(p), np.ones(p))
    incomplete = np.empty((0, p))
    if table.statistics.n_incomplete:
        rows = table.rows("Sampling with missing cells").to_numpy()
        incomplete = (rows[np.isnan(rows).any(axis=1)] - center) / scale
    complete = table.statistics.complete.scaled(center, scale)
    return StandIns.of_parts(complete.count, complete.mean, complete.root, incomplete)


def as_record(variables: Mapping[str, xr.DataArray]) -> xr.Dataset:
    """Return each chain's last draws of some variables, as the group of the sampled density."""
    record = xr.Dataset(variables).isel(_RECORDED_DRAWS).transpose(CHAIN, DRAW, ...)
    # Named draw, this dimension would stop users from selecting draws of the whole tree.
    return record.drop_vars(names.FEATURE, errors="ignore").rename({DRAW: names.RECORDED_DRAW})


@dataclass(frozen=True, eq=False)
class StandardizedModel:
    """The model of (x − center) / scale, with the optima that guide its chains."""

    table: Table
    settings: Settings
    optima: Optima
    priors: Priors
    standardize: bool = True
    """Calibration does not standardise, since its priors must not depend on the data."""

    def sample(self, stages: Stages) -> tuple[AlignedDraws, xr.Dataset | None]:
        """Return the posterior in the data's units, and the density that some draws were given."""
        settings = self.settings
        is_matched = settings.orientation.rotation in MATCHED
        orientations = {} if is_matched else {self.block.name: settings.orientation}
        rng = np.random.default_rng(settings.seed)
        posterior = self.sampler.sample(
            orientations, settings.sampling, rng, stages, self._reported
        )
        draws = in_data_units(posterior.as_sampled, self.units)
        density = self._sampled_density(draws, posterior.sample_stats)
        return posterior, density

    def _reported(self, draws: xr.Dataset) -> xr.Dataset:
        draws = in_data_units(draws, self.units).drop_vars(LOG_PRIOR, errors="ignore")
        return with_derived(draws, self.table, self.settings.specification)

    def as_sampled(self, sample_stats: xr.Dataset) -> pm.Model:
        """Return the model in the coordinates in which a run sampled it."""
        model = self.sampler.rewritten(may_pin=sample_stats.attrs["n_pinned"] > 0).model
        refuse_to_predict(model)
        return model

    def prior_draws(self, draws: int, rng: np.random.Generator) -> xr.Dataset:
        """Draw the parameters from their priors, as one chain, and in the data's units."""
        columns = list(self.table.columns)
        drawn = standard_prior_draws(self.settings.specification, columns, self.priors, draws, rng)
        return in_data_units(drawn, self.units)

    def with_derived(self, prior: xr.Dataset) -> xr.Dataset:
        """Add the derived variables. Only an oblique rotation is applied, as only it makes a Φ."""
        specification = self.settings.specification
        orientation = self.settings.orientation
        as_drawn = Symmetry(specification.n_factors)
        how = orientation if orientation.rotation in OBLIQUE else as_drawn
        if how == as_drawn and specification.structure is None:
            uncorrelated = unflat(prior, stack(prior).uncorrelated_loadings, FEATURE, FACTOR)
            prior = prior.assign({names.LOADINGS: uncorrelated})
            prior = prior.drop_dims(names.FACTOR_PAIR, errors="ignore")
        return orient(prior, self.table, specification, how, self.optima.best)

    def log_priors(self, draws: xr.Dataset) -> dict[str, Array]:
        """Return each draw's log-density under each prior, on the standardised scale."""
        specification = self.settings.specification
        center, scale = self.units
        stacked = stack(draws)
        values = {
            names.LOADINGS: stacked.loadings / scale[:, None],
            names.NOISE_VARIANCE: stacked.noise_variance / scale**2,
            names.INTERCEPT: (stacked.intercept - center) / scale,
            names.FACTOR_CORRELATION: stacked.factor_correlation,
        }
        if names.THRESHOLDS in draws:
            values[names.THRESHOLDS] = flat(draws, names.THRESHOLDS, names.THRESHOLD)

        block = standard_block(specification, list(self.table.columns), self.priors)
        densities = structure_of(specification).log_priors(
            values[names.LOADINGS], stacked.factor_correlation, self.priors.get(names.LOADINGS)
        )
        densities |= block.observation.log_priors(block, values)
        return {name: density for name, density in densities.items() if name in draws}

    @cached_property
    def units(self) -> Units:
        """Each column's centre and scale."""
        if self.standardize:
            return Units(*units_of_priors(self.table, self.settings.specification))
        return Units(np.zeros(len(self.table.columns)), np.ones(len(self.table.columns)))

    @cached_property
    def block(self) -> Block:
        """The block. Where z can be integrated out, it holds the rows' moments alone."""
        specification = self.settings.specification
        is_marginal = self.settings.sampling.marginalize and not specification.categories
        data = stand_ins_of(self.table, self.units) if is_marginal else self._rows()
        return standard_block(specification, list(self.table.columns), self.priors, data)

    @cached_property
    def sampler(self) -> Sampler:
        """The block's sampler. If z is sampled but not asked for, it keeps that of a few rows."""
        block = self.block
        recorded = [name for name in PARAMETERS if name in block.roles]
        named = {}
        if names.Z in block.roles and self.settings.sampling.marginalize:
            kept = checked_rows(self.table.rows("Sampling z"))
            block.model.add_coord(CHECKED_ROW, kept)
            pm.Deterministic(CHECKED_Z, block[names.Z][kept], block.model, (CHECKED_ROW, FACTOR))
            named[CHECKED_Z] = Turning.LIKE_Z
            recorded.append(CHECKED_Z)
        else:  # Without every row's z, nobody could compare the density that was sampled.
            recorded += [LOG_PRIOR, *({names.Z} & block.roles)]
        center, scale = self.units
        optima = [
            rescaled(each.parameters, -center / scale, 1 / scale) for each in self.optima.comparable
        ]
        guide = Guide(optima, self.optima.supported_factors, self.table.statistics.n_rows)
        return Sampler(block.model, named, guide, recorded)

    def _sampled_density(self, draws: xr.Dataset, stats: xr.Dataset) -> xr.Dataset | None:
        """Return the log-density of x, with any z, that NUTS used at each chain's last draws.

        It is what remains of the sampler's own record, less the priors. It is in the data's units,
        and for uncorrelated z. A fit of a matrix reports no intercept, so that is kept with it.
        """
        if LOG_PRIOR not in draws:
            return None
        draws = draws.isel(_RECORDED_DRAWS)
        density = stats["lp"].isel(_RECORDED_DRAWS) - draws[LOG_PRIOR]
        density -= self.table.statistics.counts @ np.log(self.units.scale)
        if names.Z in draws and names.CORRELATION_COORDINATES in self.block.roles:
            _, log_det = np.linalg.slogdet(stack(draws).factor_correlation)
            density += unflat(draws, self.table.length * log_det / 2)
        record = {names.LOG_LIKELIHOOD: density}
        if not self.table.has_means:
            record[names.INTERCEPT] = draws[names.INTERCEPT]
        return as_record(record)

    def _rows(self) -> Array:
        center, scale = self.units
        return np.asarray((self.table.rows("Sampling z").to_numpy() - center) / scale)
