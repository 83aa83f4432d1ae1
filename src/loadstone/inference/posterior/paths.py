"""What `fit` samples for a table of parameters: its block, declared in the data's own units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pymc as pm
import xarray as xr

from loadstone.analytic.structural.cells import cells_at, converted, matrices_at
from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.names import CHAIN, DRAW, FACTOR, OBS, PARAMETER, PARAMETERS, Z
from loadstone.core.progress import Stages
from loadstone.core.settings import Settings
from loadstone.core.structural import scaling
from loadstone.core.structural.syntax import MEAN
from loadstone.core.structural.table import ParameterTable
from loadstone.inference.draws import flat, unflat
from loadstone.inference.path_draws import with_reported
from loadstone.inference.posterior.sampler import AlignedDraws, Sampler
from loadstone.inference.posterior.standardized import as_record, stand_ins_of
from loadstone.models.blocks import every_block
from loadstone.models.generative import declare_paths
from loadstone.models.priors.own import Priors
from loadstone.models.rewriting.rewritten import LOG_PRIOR, refuse_to_predict
from loadstone.models.structural.block import Data, PathBlock
from loadstone.models.structural.moments import Moments
from loadstone.models.structural.rows import Rows
from loadstone.models.structural.unknowns import Unknowns
from loadstone.models.tensors import double_precision
from loadstone.tables.table import Table


@dataclass(frozen=True, eq=False)
class PathModel:
    """A structural model of a table, with the estimate that guides its chains."""

    table: Table
    settings: Settings
    paths: ParameterTable
    estimate: Array
    """The optimum of the anchored table's likelihood."""
    priors: Priors

    def sample(self, stages: Stages) -> tuple[AlignedDraws, xr.Dataset | None]:
        """Return the posterior as a fit reports it, and the density that some draws were given."""
        rng = np.random.default_rng(self.settings.seed)
        posterior = self.sampler.sample({}, self.settings.sampling, rng, stages, self._reported)
        draws = posterior.as_sampled
        density = posterior.sample_stats["lp"] - draws[LOG_PRIOR]
        if Z in draws:
            units = self._units_of_z(flat(draws, PARAMETERS, PARAMETER))[:, self._codes]
            posterior.draws[Z] = unflat(draws, flat(draws, Z, OBS, FACTOR) / units, OBS, FACTOR)
            density += unflat(draws, np.log(np.abs(units)).sum(axis=(1, 2)))
        return posterior, as_record({names.LOG_LIKELIHOOD: density})

    def as_sampled(self, sample_stats: xr.Dataset) -> pm.Model:
        """Return the model in the coordinates in which a run sampled it."""
        model = self.sampler.rewritten(may_pin=False).model
        refuse_to_predict(model)
        return model

    def prior_draws(self, draws: int, rng: np.random.Generator) -> xr.Dataset:
        """Draw the unknowns from their priors, as one chain."""
        with double_precision():
            drawn = self.block.prior_draws(draws, rng)
        return xr.Dataset({PARAMETERS: ((CHAIN, DRAW, PARAMETER), drawn[None])})

    def with_derived(self, draws: xr.Dataset) -> xr.Dataset:
        """Add the variables that follow from the unknowns."""
        return with_reported(draws, self.table, self.paths)

    def log_priors(self, draws: xr.Dataset) -> dict[str, Array]:
        """Return the log-density of each draw's raw unknowns, kind by kind."""
        anchored = self._anchored(flat(draws, PARAMETERS, PARAMETER))
        with double_precision():
            return self._layout.log_priors(anchored, self.priors)

    @cached_property
    def block(self) -> PathBlock:
        """The block. Where z is integrated out, it holds the rows' moments alone."""
        marginalize = self.settings.sampling.marginalize
        data: Data
        if marginalize:
            data = Moments.of(self.paths, list(map(stand_ins_of, self.table.by_group)))
        else:
            data = Rows(self.paths, self.table.rows("Sampling z").to_numpy(), self._codes)
        with double_precision():
            model = declare_paths(
                self._layout, data, self.priors, marginalize=marginalize, apart=True
            )
        (block,) = every_block(model)
        assert isinstance(block, PathBlock)
        return block

    @cached_property
    def sampler(self) -> Sampler:
        """The block's sampler."""
        recorded = [PARAMETERS, LOG_PRIOR, *({Z} & self.block.roles)]
        return Sampler(self.block.model, {}, recorded=recorded, estimate=self.estimate)

    @cached_property
    def _layout(self) -> Unknowns:
        return Unknowns(self.paths)

    @property
    def _codes(self) -> np.ndarray:
        grouping = self.table.grouping
        return grouping.codes if grouping else np.zeros(self.table.length, dtype=np.intp)

    def _reported(self, draws: xr.Dataset) -> xr.Dataset:
        written = flat(draws, PARAMETERS, PARAMETER)
        signed = written * self._reversals(written)[:, self.paths.firsts]
        draws = draws.assign({PARAMETERS: unflat(draws, signed, PARAMETER)})
        return self.with_derived(draws.drop_vars(LOG_PRIOR))

    def _anchored(self, written: Array) -> Array:
        return converted(written, self.paths, self._layout.anchored)

    def _reversals(self, written: Array) -> Array:
        """Return the sign by which to multiply each cell of each draw.

        Where neither a fixed cell nor a prior gives factors their sign, they get the estimate's.
        """
        table = self._layout.anchored
        cells = cells_at(table, self._anchored(written))
        signs = np.ones_like(cells)
        (best,) = cells_at(table, self.estimate[None])
        units = np.array(table.units)[table.places.row]
        for scale in scaling.scales(table) if scaling.allows_anchors(self.priors) else ():
            if scale.is_reversible:
                agreement = cells[:, scale.loadings] @ (best / units**2)[scale.loadings]
                signs[agreement < 0] *= (-1.0) ** scale.powers
        return signs

    def _units_of_z(self, written: Array) -> Array:
        """Return, as (draw, group, factor), what takes z from the text's scale to a fit's."""
        table = self._layout.anchored
        q = len(table.factors)
        anchored = self._anchored(written)
        units = self._reversals(written)
        for marker in scaling.markers(self.paths):
            ratio = cells_at(table, anchored)[:, [marker.cell]] / marker.value
            units = units * ratio**marker.powers
        # A factor is rescaled just as its mean is.
        op, group, row, _, _, _ = table.places
        means = np.flatnonzero((op == MEAN) & (row < q))
        units = units[:, means[np.lexsort((row[means], group[means]))]]
        sd = np.sqrt(matrices_at(table, anchored).variances[:, :1, :q])
        return np.asarray(units.reshape(len(written), -1, q) * sd)
