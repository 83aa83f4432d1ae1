"""A user's model, with the same posterior, in the form that samples fastest.

Each marginal or ordinal block gets its kernel, and each block's parameters the gauge's coordinates.
An explicit z is sampled as its deviation from equation 3.7. As it is, z would narrow to a funnel
wherever a noise variance is small.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace

from loadstone.core.arrays import Array
from loadstone.core.names import X, Z
from loadstone.models import marginal, probit
from loadstone.models.blocks import Block, as_free
from loadstone.models.conditional import from_deviations, gain_from_mean
from loadstone.models.gauge import Gauge
from loadstone.models.kernels import gaussian as kernel
from loadstone.models.kernels import probit as probit_kernel
from loadstone.models.stand_in_rows import StandIns
from loadstone.models.streamline import streamlined
from loadstone.models.tensors import Point, Tensor, Tensors, double_precision, shape_of


def log_density(model: pm.Model, blocks: Sequence[Block], with_kernel: bool) -> Tensor:
    """Return the model's log-density. No rotation changes what is left out without the kernel."""
    marginal_blocks = {block.get(X): block for block in blocks if block.is_marginal}
    ordinal_blocks = {
        block.get(X): block for block in blocks if with_kernel and probit.is_probit(block.get(X))
    }
    replaced = marginal_blocks | ordinal_blocks
    others = [each for each in (*model.basic_RVs, *model.potentials) if each not in replaced]
    terms = [pt.zeros(()), *map(_ordinal_kernel, ordinal_blocks.values())]
    for x, block in marginal_blocks.items():
        parameters, z_mean = marginal.arguments_of(x)
        if with_kernel:
            wide = Tensors(*(each.astype("float64") for each in parameters))
            terms.append(kernel.log_likelihood(wide, StandIns.of(block.rows)))
        if z_mean is not None:
            terms.append(gain_from_mean(block.observed, parameters, z_mean))
    return model.logp(others) + sum(model.replace_rvs_by_values(terms))


def _ordinal_kernel(block: Block) -> Tensor:
    z, parameters, bounds, _ = probit.arguments_of(block.get(X))
    categories = block.specification.categories
    assert categories
    wide = Tensors(*(each.astype("float64") for each in parameters))
    factors = z.T.astype("float64")
    return probit_kernel.log_likelihood(
        factors, wide, bounds.astype("float64"), block.rows, categories
    )


def plain_unknown(block: Block, parameter: Tensor) -> Tensor | None:
    """Return the value variable that is this parameter itself, with no transform, if one is."""
    variable = as_free(block.model, parameter)
    if variable is None or block.model.rvs_to_transforms[variable] is not None:
        return None
    return (
        block.model.rvs_to_values[variable] if shape_of(variable) == shape_of(parameter) else None
    )


class _Gauged(NamedTuple):
    """A block's gauge, and the value variables that it can replace."""

    gauge: Gauge
    loadings: Tensor | None
    intercept: Tensor | None


class Rewired:
    """A model of flat unknowns and one potential, whose deterministics are the user's variables."""

    def __init__(
        self, model: pm.Model, blocks: Sequence[Block], gauges: Mapping[Block, Gauge], point: Point
    ) -> None:
        self._values = model.value_vars
        self._gauged = list(_gauged(gauges))
        self._explicit = {
            model.rvs_to_values[block.get(Z)]: block for block in blocks if block.has_deviations
        }
        variables = [*model.free_RVs, *model.deterministics]
        with double_precision(), pm.Model(model=None) as self.model:
            replacements = self._declare_gauges()
            for value in model.value_vars:
                if value not in replacements:
                    replacements[value] = pm.Flat(_unknown(value), shape=point[value.name].shape)
            replacements = {old: new.astype(old.dtype) for old, new in replacements.items()}
            graphs = [
                log_density(model, blocks, with_kernel=True),
                *model.replace_rvs_by_values(variables),
            ]
            for value, block in self._explicit.items():
                deviations = pt.tensor(shape=point[value.name].shape, dtype=value.dtype)
                replacements[deviations] = replacements.pop(value)
                graphs = _in_deviations(graphs, block, deviations)
            graphs = streamlined(graphs, [*model.data_vars, *model.dim_lengths.values()])
            logp, *outputs = graph_replace(graphs, replacements, strict=False)
            pm.Potential("rewired_log_density", logp)
            for variable, output in zip(variables, outputs, strict=True):
                pm.Deterministic(variable.name, output)

    def start(self, point: Point) -> dict[str, Array]:
        """Return the flat unknowns at a point of the user's model, whose Λ is in its gauge.

        An explicit z starts at its mean given x instead.
        """
        start = {_unknown(value): point[value.name] for value in self._values}
        start |= {_unknown(value): np.zeros_like(point[value.name]) for value in self._explicit}
        for gauge, loadings, intercept in self._gauged:
            if loadings is not None:
                start[_unknown(loadings)] = gauge.of_loadings(point[loadings.name])
            if intercept is not None:
                start[_unknown(intercept)] = gauge.of_intercept(point[intercept.name])
        return start

    def _declare_gauges(self) -> dict[Tensor, Tensor]:
        replacements = {}
        for gauge, loadings, intercept in self._gauged:
            if loadings is not None:
                unknowns = pm.Flat(_unknown(loadings), shape=gauge.n_unknowns)
                replacements[loadings], jacobian = gauge.loadings(unknowns)
                pm.Potential(f"{_unknown(loadings)}_jacobian", jacobian)
            if intercept is not None:
                shift = pm.Flat(_unknown(intercept), shape=len(gauge.center))
                replacements[intercept] = gauge.intercept(shift)
        return replacements


def _in_deviations(graphs: list[Tensor], block: Block, deviations: Tensor) -> list[Tensor]:
    """Write a block's z in terms of its deviations. The first graph is the log-density."""
    value = block.model.rvs_to_values[block.get(Z)]
    parameters = Tensors(*block.model.replace_rvs_by_values(list(block.parameters)))
    z, log_jacobian = from_deviations(pt.constant(block.rows), parameters, deviations)
    logp, *others = graph_replace(graphs, {value: z.astype(value.dtype)}, strict=False)
    return [logp + log_jacobian, *others]


def _gauged(gauges: Mapping[Block, Gauge]) -> Iterator[_Gauged]:
    """Give each value variable to one gauge at most, since blocks may share a parameter."""
    taken: list[Tensor] = []
    for block, gauge in gauges.items():
        values = [
            plain_unknown(block, each)
            for each in (block.parameters.loadings, block.parameters.intercept)
        ]
        yield _Gauged(gauge, *(None if value in taken else value for value in values))
        taken += values


def _unknown(value: Tensor) -> str:
    return f"{value.name}_as_sampled"
