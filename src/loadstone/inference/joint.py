"""Sample a user's own model that holds factor blocks: starts, gauge, alignment and diagnosis."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple, cast

import numpy as np
import pymc as pm
import xarray as xr

from loadstone.analytic import Parameters
from loadstone.analytic.estimation import most_factors
from loadstone.analytic.families import family_of
from loadstone.analytic.rotation import OBLIQUE
from loadstone.core import names
from loadstone.core.errors import InputError
from loadstone.core.progress import Stages
from loadstone.core.settings import Orientation, Sampling
from loadstone.core.symmetry import SIGNS_AND_ORDER, Symmetry, Turning
from loadstone.core.wording import listing
from loadstone.inference import diagnosis
from loadstone.inference.effort import at_most_twice, first_effort, jitter_for
from loadstone.inference.optima import find_optima
from loadstone.inference.prior_shape import favoured_start
from loadstone.inference.standardized import pinnable
from loadstone.inference.trees import OWN_TURNINGS, BlockDraws
from loadstone.models.blocks import Block, as_free, find_blocks, free_behind
from loadstone.models.chains import Effort
from loadstone.models.density import Point
from loadstone.models.gauge import Gauge
from loadstone.models.probe import Findings, Probe
from loadstone.models.rewired import Rewired, log_density, plain_unknown
from loadstone.models.sampling import data_groups, dims_of, sample
from loadstone.models.tensors import double_precision
from loadstone.tables.intake import as_table


class JointPosterior(NamedTuple):
    """Aligned draws of a whole model."""

    tree: xr.DataTree
    convergence: diagnosis.Convergence

    @property
    def sample_stats(self) -> xr.Dataset:
        """The sampler's statistics, whose attributes are the tree's own."""
        return cast(xr.Dataset, self.tree["sample_stats"])


@dataclass(frozen=True, eq=False)
class LearnedBlock:
    """A block whose loadings are unknown, with what is known of it before sampling."""

    block: Block
    probe: Probe
    modes: list[Parameters]
    supported_factors: int
    findings: Findings

    def gauge(self, may_pin: bool) -> Gauge:
        """Return its coordinates, which pin factors only if the whole model allows any rotation."""
        plain = plain_unknown(self.block, self.block.parameters.loadings) is not None
        n_pinned = 0
        if may_pin and plain and self.findings.symmetry.is_rotation:
            n_pinned = pinnable(self.modes, self.supported_factors)
        best = self.modes[0]
        return Gauge(best.loadings, best.noise_variance, best.intercept, n_pinned)


class JointModel:
    """A user's model, examined."""

    def __init__(self, model: pm.Model, named: Mapping[str, Turning]) -> None:
        self.model = model
        self.named = named
        self.blocks = find_blocks(model)
        _check(model, self.blocks, named)
        self.n_rows = min(len(block.rows) for block in self.blocks)
        with double_precision():
            logp = log_density(model, self.blocks, with_kernel=False)
            self.point: Point = model.initial_point(0)
            self.learned = []
            for block in (each for each in self.blocks if each.is_learned):
                probe = Probe(block, logp)
                modes, supported = _modes(block)
                self.point = favoured_start(probe, self.point, modes[0], self.n_rows, named)
                findings = probe.find(self.point, named)
                self.learned.append(LearnedBlock(block, probe, modes, supported, findings))
        if self.learned and not np.isfinite(self.learned[0].probe.logp(self.point)):
            raise InputError(
                "The model's density is zero at its start. Give its variables initval."
            )

    def sample(
        self,
        orientations: Mapping[Block, Orientation | None],
        asked: Sampling,
        rng: np.random.Generator,
        stages: Stages,
    ) -> JointPosterior:
        """Sample, and align each block: to its orientation, or else as its symmetry allows."""

        def run(effort: Effort, may_pin: bool, label: str) -> JointPosterior:
            gauges = {each.block: each.gauge(may_pin) for each in self.learned}
            rewired = Rewired(self.model, self.blocks, gauges, self.point)
            starts = [rewired.start(self._start(c, gauges, rng)) for c in range(effort.chains)]
            report = stages.sampler(label)
            jitter = jitter_for(self.n_rows)
            trace = sample(rewired.model, starts, effort, rng, jitter, report, keep_free=False)
            tree = self._labelled(trace)
            tree["sample_stats"].attrs |= asdict(effort)
            for each in self.learned:
                tree = self._aligned(tree, each, orientations[each.block])
                tree["sample_stats"].attrs[names.scoped(each.block.name, "n_pinned")] = gauges[
                    each.block
                ].n_pinned
            posterior = tree["posterior"].to_dataset()
            watched = self._watched(posterior, orientations)
            return JointPosterior(
                tree, diagnosis.convergence(posterior, tree["sample_stats"].to_dataset(), watched)
            )

        explicit = not all(block.is_marginal for block in self.blocks)
        turns_freely = any(each.gauge(True).n_pinned < each.probe.q for each in self.learned)
        non_centred = any(
            as_free(self.model, each.block.parameters.loadings) is None for each in self.learned
        )
        return at_most_twice(
            run, first_effort(replace(asked, marginalize=not explicit), turns_freely, non_centred)
        )

    def turnings(
        self, learned: LearnedBlock, orientation: Orientation | None
    ) -> dict[str, Turning]:
        """Return how each variable will be turned with a block."""
        found = {name: turning for name, (turning, _) in learned.findings.turnings.items()}
        if orientation is None:
            return found
        block = learned.block
        own = {names.scoped(block.name, role): turning for role, turning in OWN_TURNINGS.items()}
        own = {name: turning for name, turning in own.items() if name in self.model}
        named = {
            name: turning for name, turning in self.named.items() if self._follows(learned, name)
        }
        # Under an oblique rotation it matters which way a variable turns, and only the user knows.
        knows_all = learned.findings.symmetry.is_rotation and orientation.rotation not in OBLIQUE
        return (found if knows_all else {}) | own | named

    def unaligned(self, learned: LearnedBlock, orientation: Orientation | None) -> list[str]:
        """Name the variables that change with a block's factors, but will not be turned."""
        turnings = self.turnings(learned, orientation)
        variables = [each.name for each in (*self.model.free_RVs, *self.model.deterministics)]
        changing = [name for name in variables if name not in learned.findings.unchanged]
        if orientation is not None:
            changing += [name for name in variables if self._has_factor_dim(learned, name)]
        return [name for name in dict.fromkeys(changing) if name not in turnings]

    def _follows(self, learned: LearnedBlock, name: str) -> bool:
        alone = len(self.learned) == 1
        return alone or name in learned.findings.turnings or self._has_factor_dim(learned, name)

    def _has_factor_dim(self, learned: LearnedBlock, name: str) -> bool:
        return learned.block.dims.factor in dims_of(self.model, self.model[name])

    def _start(self, chain: int, gauges: Mapping[Block, Gauge], rng: np.random.Generator) -> Point:
        """Put each block at one of its modes, and spread the other unknowns as PyMC would."""
        point = self.point
        for each in self.learned:
            if mode := chain % len(each.modes):
                with double_precision():
                    point = favoured_start(
                        each.probe, point, each.modes[mode], self.n_rows, self.named
                    )
        ours = free_behind(self.model, [v for block in self.blocks for v in block.parameters])
        others = [self.model.rvs_to_values[v].name for v in self.model.free_RVs if v not in ours]
        spread = {**point, **{k: point[k] + rng.uniform(-1, 1, point[k].shape) for k in others}}
        if all(np.isfinite(each.probe.logp(spread)) for each in self.learned):
            point = spread
        for each in self.learned:
            gauge = gauges[each.block]
            loadings = plain_unknown(each.block, each.block.parameters.loadings)
            if gauge.n_pinned and loadings is not None:
                point = each.findings.layout.turned(point, gauge.turn_into(point[loadings.name]))
        return point

    def _labelled(self, trace: xr.DataTree) -> xr.DataTree:
        """Give the draws the user's dimensions, and add the model's data."""
        variables = {}
        for variable in (*self.model.free_RVs, *self.model.deterministics):
            dims = dims_of(self.model, variable)
            for each in self.learned:
                if variable.name in each.findings.turnings:
                    dims[each.findings.turnings[variable.name][1]] = each.block.dims.factor
            values = trace["posterior"][variable.name].data
            variables[variable.name] = (names.CHAIN, names.DRAW, *dims), values
        posterior = xr.Dataset(variables, trace["sample_stats"].coords)
        labels = {
            k: list(v)
            for k, v in self.model.coords.items()
            if v is not None and k in posterior.dims
        }
        groups = {
            "posterior": posterior.assign_coords(labels),
            "sample_stats": trace["sample_stats"].to_dataset(),
        }
        return xr.DataTree.from_dict(groups | data_groups(self.model))

    def _aligned(
        self, tree: xr.DataTree, learned: LearnedBlock, orientation: Orientation | None
    ) -> xr.DataTree:
        how: Orientation | Symmetry = orientation or learned.findings.symmetry
        tree = BlockDraws(tree, learned.block.name).aligned(
            how, self.turnings(learned, orientation)
        )
        rotation = orientation.rotation if orientation else SIGNS_AND_ORDER
        tree["posterior"].attrs[names.scoped(learned.block.name, "rotation")] = rotation
        return tree

    def _watched(
        self, posterior: xr.Dataset, orientations: Mapping[Block, Orientation | None]
    ) -> list[str]:
        """Return the aligned variables that are not by row; or, if there are none, all."""
        unaligned = {
            name for each in self.learned for name in self.unaligned(each, orientations[each.block])
        }
        aligned = [str(name) for name in posterior if name not in unaligned]
        return [name for name in aligned if names.OBS not in posterior[name].dims] or aligned


def _modes(block: Block) -> tuple[list[Parameters], int]:
    """Return the optima of a block's own likelihood, and how many factors BIC supports."""
    table = as_table(block.rows)
    specification = block.specification
    q = specification.n_factors
    # Priors and outcomes can identify more factors than the rows alone. Those start small.
    usable = min(q, most_factors(table.statistics, family_of(specification)))
    optima = find_optima(table, replace(specification, n_factors=usable))
    modes = []
    for mode in (each.parameters for each in optima.comparable):
        sd = np.sqrt(mode.noise_variance)[:, None]
        small = 0.1 * sd * np.random.default_rng(0).standard_normal((len(sd), q - usable))
        modes.append(replace(mode, loadings=np.hstack([mode.loadings, small])))
    return modes, optima.supported_factors


def _check(model: pm.Model, blocks: list[Block], named: Mapping[str, Turning]) -> None:
    if not blocks:
        raise InputError("The model holds no block from models.factor_analysis or models.ppca.")
    if not model.free_RVs:
        raise InputError("The model has no unknowns to sample.")
    if discrete := [each.name for each in model.discrete_value_vars]:
        raise InputError(
            f"NUTS cannot sample the discrete {listing(discrete)}. Use pm.sample, and then align."
        )
    variables = [each.name for each in (*model.free_RVs, *model.deterministics)]
    if absent := [name for name in named if name not in variables]:
        raise InputError(f"The model has no variable {listing(absent)}, only {listing(variables)}.")
