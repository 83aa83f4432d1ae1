"""Coordinates in which a structural model's posterior is near a standard normal."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import graph_inputs
from scipy import optimize

from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.names import PARAMETERS
from loadstone.core.structural.syntax import COVARIANCE, MEAN
from loadstone.core.structural.table import FIXED
from loadstone.models.evaluation import constrained, free_behind, unconstrained
from loadstone.models.structural import moments
from loadstone.models.structural.block import PathBlock
from loadstone.models.structural.correlations import OF_TIES
from loadstone.models.structural.matrices import Matrices, cells_at
from loadstone.models.structural.rows import Rows
from loadstone.models.structural.unknowns import MEANS, VARIANCES, raw
from loadstone.models.tensors import Point, Tensor, gradients, interpret, replaced

type Descent = Callable[[Array], tuple[float, Array]]
"""The negative log-posterior, and its gradient."""

_SHRINKAGES = (0, 0.05, 0.3, 1)
_MOST_ROUNDS = 8
_MOST_STEPS = 100
_STEP = 1e-5
_MOST_WIDENING = 8  # In one round, since a curvature near zero may be wrong.
_SOFTNESS = 1.5  # In sds. A sharper edge makes divergences, and a softer one mixes slowly.


@dataclass(frozen=True, eq=False)
class Whitened:
    """A block's unknowns as mode + root × new, where root × rootᵀ is the inverse Hessian.

    An intercept is first replaced by its variable's mean. That is a shear, whose Jacobian is 1.
    And the logarithms of the variances are straightened.
    """

    block: PathBlock
    values: Sequence[Tensor]
    """The value variables behind the block's parameters."""
    shapes: Sequence[tuple[int, ...]]
    shifts: Mapping[Tensor, Tensor]
    """What the shear adds to some of them, in terms of the others."""
    mode: Array
    root: Array

    @classmethod
    def near(cls, block: PathBlock, point: Point, estimate: Array) -> tuple[Self, Point]:
        """Climb from an estimate of the anchored unknowns. Return also the point at the mode."""
        model = block.model
        variables = free_behind(model, block.parameters)
        values = [model.rvs_to_values[each] for each in variables]
        shapes = [point[each.name].shape for each in values]
        size = sum(point[each.name].size for each in values)
        plain = cls(block, values, shapes, _shifts(block), np.zeros(size), np.eye(size))

        position = pt.tensor(shape=(size,))
        parts = plain._at(position)
        matrices = Matrices.of(block.table, block[PARAMETERS])
        ties = [block[OF_TIES]] if OF_TIES in block.roles else []
        (of_x,) = model.replace_rvs_by_values([moments.log_likelihood(matrices, block.moments)])
        (loss,) = replaced([-of_x - model.logp(variables + ties)], parts)
        function = interpret([position], [loss, *gradients(loss, [position])])

        def descent(at: Array) -> tuple[float, Array]:
            with np.errstate(all="ignore"):
                value, gradient = function(at)
            is_possible = np.isfinite(value) and np.isfinite(gradient).all()
            return (float(value), gradient) if is_possible else (np.inf, np.zeros(size))

        starts = (plain._position(each) for each in _proper(block, point, estimate))
        start = next((each for each in starts if descent(each)[0] < np.inf), None)
        if start is None:
            raise InputError(
                "The chains cannot start: no covariance matrix near the estimate has the "
                "variances and covariances that the structure fixes, or the priors allow."
            )
        mode, root = _climbed(descent, start)
        at_mode = interpret([position], list(parts.values()))(mode)
        moved = {str(each.name): value for each, value in zip(parts, at_mode, strict=True)}
        return replace(plain, mode=mode, root=root), {**point, **moved}

    def start(self, point: Point, rng: np.random.Generator) -> dict[Tensor, Array]:
        """Return the coordinates of a random point near the mode."""
        pairs = zip(self.values, self.shapes, strict=True)
        return {value: rng.uniform(-1, 1, shape) for value, shape in pairs}

    def express(self, new: Mapping[Tensor, Tensor]) -> tuple[dict[Tensor, Tensor], Tensor]:
        """Return the value variables, and the log-Jacobian but for a constant."""
        joined = pt.concatenate([new[each].ravel() for each in self.values])
        position, log_jacobian = self._straightened(self.mode + self.root @ joined)
        return self._at(position), log_jacobian

    def _straightened(self, position: Tensor) -> tuple[Tensor, Tensor]:
        """Make each variance linear in its coordinate, until it comes near zero.

        Variances trade off along straight lines, which their logarithms would bend. So a variance
        is softplus(t) times about its sd. At the mode, the position and its slope stay as they are.
        """
        own = [self.block.value_variable(raw(kind)) for kind in VARIANCES]
        sizes = [int(np.prod(shape)) for shape in self.shapes]
        at = np.flatnonzero(np.repeat([each in own for each in self.values], sizes))
        if not len(at):
            return position, pt.zeros(())
        height = 1 / (_SOFTNESS * np.linalg.norm(self.root[at], axis=1))  # softplus(t) at the mode
        slope = -np.expm1(-height)
        t = height + np.log(slope) + (position[at] - self.mode[at]) * (height / slope)
        log_heights = pt.log(pt.softplus(t))
        logs = self.mode[at] - np.log(height) + log_heights
        return position[at].set(logs), -pt.sum(pt.softplus(-t) + log_heights)

    def _at(self, position: Tensor) -> dict[Tensor, Tensor]:
        sizes = [int(np.prod(shape)) for shape in self.shapes]
        parts = pt.split(position, sizes, n_splits=len(sizes)) if len(sizes) > 1 else [position]
        triples = zip(self.values, parts, self.shapes, strict=True)
        found = {v: part.reshape(shape).astype(v.dtype) for v, part, shape in triples}
        for value, shift in self.shifts.items():
            found[value] += replaced([shift], found)[0].astype(value.dtype)
        return found

    def _position(self, point: Point) -> Array:
        """Undo the shear."""
        parts = {each: point[str(each.name)] for each in self.values}
        if self.shifts:
            shifts = interpret(self.values, list(self.shifts.values()))(*parts.values())
            parts |= {k: parts[k] - shift for k, shift in zip(self.shifts, shifts, strict=True)}
        return np.concatenate(list(parts.values()), axis=None, dtype=float)


class Deviations(NamedTuple):
    """z, as its distance in sds from its mean given x (equation 3.7).

    This only changes coordinates: were the formula wrong, NUTS's draws would still be right.
    """

    value: Tensor
    rows: Rows
    parameters: Tensor

    def start(self, point: Point, rng: np.random.Generator) -> dict[Tensor, Array]:
        """Return deviations that are typical of the posterior."""
        return {self.value: rng.standard_normal(point[str(self.value.name)].shape)}

    def express(self, new: Mapping[Tensor, Tensor]) -> tuple[dict[Tensor, Tensor], Tensor]:
        """Return z, and the log-Jacobian."""
        z, log_jacobian = self.rows.z_at(self.parameters, new[self.value])
        return {self.value: z}, log_jacobian


def _proper(block: PathBlock, point: Point, estimate: Array) -> list[dict[str, Array]]:
    """Return points at an estimate, or as near as the priors allow, with ever less correlation."""
    layout = block.layout
    estimate = layout.with_positive_variances(estimate)
    values = constrained(block.model, point)
    found = []
    for shrinkage in _SHRINKAGES:
        try:
            goals = layout.at(estimate, shrinkage)
        except np.linalg.LinAlgError:
            continue
        own = {block.name_of(role): value for role, value in goals.items()}
        found.append(values | {name: value for name, value in own.items() if name in values})
    return unconstrained(block.model, found)


def _climbed(descent: Descent, start: Array) -> tuple[Array, Array]:
    """Return the mode, and a root of the inverse Hessian there. Each helps to find the other."""
    position = start
    root = _whitening(descent, position, np.eye(len(start)))
    for _ in range(_MOST_ROUNDS):
        position = _descended(descent, position, root)
        change = _whitening(descent, position, root)
        root = root @ change
        is_level = np.abs(root.T @ descent(position)[1]).max() < 0.1
        if is_level and np.linalg.eigvalsh(change).max() < _MOST_WIDENING / 2:
            break
    return position, root


def _descended(descent: Descent, start: Array, steps: Array) -> Array:
    """Return the lowest point that a search along some steps finds."""

    def along(move: Array) -> tuple[float, Array]:
        value, gradient = descent(start + steps @ move)
        return min(value, 1e100), steps.T @ gradient

    found = optimize.minimize(
        along,
        np.zeros(len(start)),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": _MOST_STEPS, "gtol": 0.02, "ftol": 0},
    )
    return start + steps @ found.x


def _whitening(descent: Descent, position: Array, steps: Array) -> Array:
    """Return a root of the inverse Hessian along some steps, from differences of the gradient."""
    _, gradient = descent(position)
    changes = [descent(position + _STEP * step)[1] - gradient for step in steps.T]
    hessian = np.array(changes) @ steps / _STEP
    curvatures, directions = np.linalg.eigh((hessian + hessian.T) / 2)
    sds = np.maximum(np.abs(curvatures), _MOST_WIDENING**-2) ** -0.5
    return directions * sds @ directions.T


def _shifts(block: PathBlock) -> dict[Tensor, Tensor]:
    """Return what to add to the intercepts, so that changing a path leaves the means alone.

    A covariate's mean, times a slope, times a loading, would else bend the posterior into a ridge.
    """
    layout = block.layout
    table = layout.anchored
    size = len(table.variables)
    places = table.places
    places = places._replace(
        row=places.group * size + places.row, column=places.group * size + places.column
    )
    paths = places.at((places.op != MEAN) & (places.op != COVARIANCE))
    means = places.at(places.op == MEAN)
    # A variable with a free intercept stays at its centre. Any other moves with its predictors.
    base = np.tile(table.centers, len(table.groups))
    moves = np.isin(np.arange(len(base)), means.row[means.unknown == FIXED])
    base[means.row[means.unknown == FIXED]] = means.value[means.unknown == FIXED]
    # But a factor's free mean stays beside the first group's, whose intercepts it may share.
    positions = np.arange(len(base))
    follows = ~moves & (positions % size < len(table.factors))
    source = np.where(follows, positions % size, positions)
    base = base[source]
    shifted = {kind: block.unbounded(raw(kind)) for kind in MEANS}
    if not base[paths.column].any():
        return {}

    kinds = layout.by_kind
    parts = [pt.zeros(len(kinds[k])) if k in MEANS else block[raw(k)] for k in kinds]
    slopes = cells_at(paths, layout.joined(parts))

    def inflow(levels: Tensor) -> Tensor:
        return pt.zeros(len(base))[paths.row].inc(slopes * levels[paths.column])

    levels = pt.as_tensor(base)
    reached = base != 0
    for _ in table.factors:
        reached = (moves & np.isin(positions, paths.row[reached[paths.column]]))[source]
        if reached.any():
            levels = (base + moves * inflow(levels))[source]
    (by_unknown,) = block.model.replace_rvs_by_values(
        [(levels - base - inflow(levels))[places.row[table.firsts]] / layout.scales[1]]
    )
    # It is a shear only if the shifts do not depend on what they shift.
    barred = set(graph_inputs([by_unknown]))
    return {
        v: by_unknown[kinds[kind]]
        for kind, v in shifted.items()
        if v is not None and v not in barred
    }
