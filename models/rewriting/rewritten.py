"""A declared model, with the same posterior, in the form that samples fastest.

Each block's likelihood becomes its fast form, and some unknowns get other coordinates.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Transform
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.math import Dot

from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.names import X, Z
from loadstone.models.blocks import AnyBlock, Coordinates
from loadstone.models.evaluation import length_of, plain_labels
from loadstone.models.tensors import AnyVariable, Node, Point, Tensor, double_precision, replaced

LOG_PRIOR = "log_prior_as_sampled"
"""A deterministic: the sampler's log-density, less the terms of the blocks' x and z."""


class Rewritten:
    """A model of flat unknowns and one potential. Its deterministics are the declared variables.

    Parameters
    ----------
    declared : pymc.Model
    blocks : its blocks
    coordinates : those of all blocks
    point : values of the declared model's unknowns, which give their shapes
    recorded : the variables to keep, each with its dimensions
    """

    def __init__(
        self,
        declared: pm.Model,
        blocks: Sequence[AnyBlock],
        coordinates: Sequence[Coordinates],
        point: Point,
        recorded: Mapping[str, Sequence[str | None]],
    ) -> None:
        self._declared = declared
        self._blocks = blocks
        self._coordinates = _without_overlap(coordinates, point)
        start = self._start(point, np.random.default_rng(0))
        variables = [declared[name] for name in recorded if name != LOG_PRIOR]
        with double_precision():
            new = {value: pt.tensor(shape=array.shape) for value, array in start.items()}
            graphs = [*_log_density(declared, blocks), *declared.replace_rvs_by_values(variables)]
            of_priors, of_rows, *outputs = self._in_terms_of(new, graphs)
            graphs = [_with_vectors_first(of_priors + of_rows), of_priors, *outputs]

        with double_precision(), pm.Model(model=None) as self.model:
            for dim, labels in declared.coords.items():
                self.model.add_coord(
                    dim, labels and plain_labels(labels), length=length_of(declared, dim)
                )
            flat = {new[value]: _flat(_name(value), array.shape) for value, array in start.items()}
            logp, of_priors, *outputs = _replaced(graphs, flat)
            pm.Potential("log_density_as_sampled", logp)
            for variable, output in zip(variables, outputs, strict=True):
                pm.Deterministic(variable.name, output, dims=recorded[variable.name])
            if LOG_PRIOR in recorded:
                pm.Deterministic(LOG_PRIOR, of_priors)

    @property
    def by_row(self) -> list[str]:
        """The names of the flat unknowns behind the blocks' z."""
        values = [block.value_variable(Z) for block in self._blocks]
        return [_name(each) for each in values if each is not None]

    def start(self, point: Point, rng: np.random.Generator) -> dict[str, Array]:
        """Return the flat unknowns at a point of the declared model, or near it."""
        return {_name(value): array for value, array in self._start(point, rng).items()}

    def _start(self, point: Point, rng: np.random.Generator) -> dict[Tensor, Array]:
        start = {value: point[value.name] for value in self._declared.value_vars}
        for each in self._coordinates:
            start |= each.start(point, rng)
        return start

    def _in_terms_of(self, new: Mapping[Tensor, Tensor], graphs: list[Tensor]) -> list[Tensor]:
        """Replace every value variable in some graphs. The first gains the log-Jacobians."""
        changes = [self._change(*each.express(new)) for each in self._coordinates]
        unchanged = dict(new)
        while changes:
            # An expression brings in other value variables, so those must be replaced after it.
            change = next(a for a in changes if all(b.needs.isdisjoint(a.values) for b in changes))
            changes.remove(change)
            graphs = _replaced(graphs, change.values)
            graphs[0] += change.log_jacobian
            unchanged = {k: array for k, array in unchanged.items() if k not in change.values}
        return _replaced(graphs, unchanged)

    def _change(self, values: Mapping[Tensor, Tensor], log_jacobian: Tensor) -> "_Change":
        graphs = self._declared.replace_rvs_by_values([log_jacobian, *values.values()])
        return _Change(
            dict(zip(values, graphs[1:], strict=True)), graphs[0], set(graph_inputs(graphs))
        )


class _Change(NamedTuple):
    """A change of coordinates, in terms of value variables."""

    values: dict[Tensor, Tensor]
    log_jacobian: Tensor
    needs: set[AnyVariable]


def _log_density(model: pm.Model, blocks: Sequence[AnyBlock]) -> tuple[Tensor, Tensor]:
    """Return the model's log-density in two parts. The second has the blocks' x and z."""
    xs = [block[X] for block in blocks]
    zs = [z for block in blocks if (z := block.get(Z)) in model.basic_RVs]
    others = [each for each in (*model.basic_RVs, *model.potentials) if each not in (*xs, *zs)]
    of_x = [term for block in blocks for term in block.likelihood()]
    return model.logp(others), model.logp(zs) + sum(model.replace_rvs_by_values(of_x))


def _without_overlap(coordinates: Sequence[Coordinates], point: Point) -> list[Coordinates]:
    """Give each unknown other coordinates once at most, since blocks may share a parameter."""
    kept = []
    taken: set[Tensor] = set()
    for each in coordinates:
        values = each.start(point, np.random.default_rng(0))
        if taken.isdisjoint(values):
            kept.append(each)
            taken.update(values)
    return kept


def _replaced(graphs: list[Tensor], values: Mapping[Tensor, Tensor]) -> list[Tensor]:
    return replaced(graphs, {old: new.astype(old.dtype) for old, new in values.items()})


def _name(value: Tensor) -> str:
    return f"{value.name}_as_sampled"


def _with_vectors_first(graph: Tensor) -> Tensor:
    copy = FunctionGraph(outputs=[graph], clone=True, copy_inputs=False)
    in2out(_vector_first).rewrite(copy)
    return pt.as_tensor(copy.outputs[0])


@node_rewriter([Dot, Blockwise])  # type: ignore[untyped-decorator]
def _vector_first(_graph: FunctionGraph, node: Node) -> list[Tensor] | None:
    """Take (AB)v as A(Bv): a regression on z then costs one pass over the rows, and not q."""
    if not (_is_product(node) and _is_product(node.inputs[0].owner)):
        return None
    left, vector = node.inputs
    first, second = left.owner.inputs
    return [first @ (second @ vector)] if vector.type.broadcastable[1] else None


def _is_product(node: Node | None) -> bool:
    if node is None or not isinstance(getattr(node.op, "core_op", node.op), Dot):
        return False
    return all(each.type.ndim == 2 for each in node.inputs)


# Users meet this model as `fit.model`. PyMC's predictive sampling and its log prior would give
# nonsense for flat unknowns, so those refuse, and name the calls that serve instead.


def _flat(name: str, shape: tuple[int, ...]) -> Tensor:
    return pm.CustomDist(
        name,
        logp=_flat_when_sampled,
        random=_refuse_to_draw,
        support_point=lambda variable, size: pt.zeros(size),
        default_transform=_AsSampled(),
        shape=shape,
    )


def refuse_to_predict(model: pm.Model) -> None:
    """Add an x without rows, so that PyMC's predictive sampling has something to refuse."""
    with model:
        pm.CustomDist(X, logp=pt.zeros_like, random=_refuse_to_draw, observed=np.zeros(0))


class _AsSampled(Transform):  # type: ignore[misc]
    """Changes nothing. PyMC removes every transform to compute a log prior, which we can see."""

    name = "sampled"

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return value

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return value.copy()

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.zeros_like(value)


def _flat_when_sampled(value: Tensor) -> Tensor:
    if value.owner is None:
        raise InputError("fit.model is in the sampler's coordinates. Use fit.add_log_prior().")
    return pt.zeros_like(value)


def _refuse_to_draw(rng: object = None, size: object = None) -> NoReturn:
    raise InputError(
        "fit.model is in the sampler's coordinates, and cannot simulate. Use fit.add_prior(), "
        "fit.add_prior_predictive() or fit.add_posterior_predictive()."
    )
