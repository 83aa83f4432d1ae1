"""Find out which changes of a block's factors leave a whole model's density as it is.

Nothing is inferred from the graph. Each change is made, to every unknown that has a factor axis,
and the density is evaluated again. So it works for any prior, outcome or potential.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import connected_components

from loadstone.core.arrays import Array
from loadstone.core.symmetry import Groups, Symmetry, Turning
from loadstone.models.blocks import Block, free_behind
from loadstone.models.density import Point
from loadstone.models.tensors import Tensor, interpret

_ANGLE = 0.7  # Any that is no multiple of a right angle.


@dataclass(frozen=True)
class Layout:
    """Which unknowns change with the factors."""

    axes: Mapping[str, int]
    """The factor axis of each."""
    signed: Collection[str]
    """Those that follow signs and rotations. The others follow only the order."""

    def turned(self, point: Point, matrix: Array) -> dict[str, Array]:
        """Return the point at which the loadings are ΛM, for an orthogonal M."""
        result = dict(point)
        for name, axis in self.axes.items():
            if name in self.signed:
                result[name] = _along(point[name], axis, matrix)
            elif _is_signed_permutation(matrix):
                result[name] = _along(point[name], axis, np.abs(matrix))
        return result


@dataclass(frozen=True)
class Findings:
    """A block's symmetry, and what it does to each of the model's variables."""

    symmetry: Symmetry
    layout: Layout
    turnings: Mapping[str, tuple[Turning, int]]
    """For each variable that follows the factors: how, and along which axis."""
    unchanged: Collection[str]
    """The variables that it leaves alone. Any in neither collection cannot be aligned."""


class Probe:
    """Evaluates a model's density and variables, without compiling it."""

    def __init__(self, block: Block, logp: Tensor) -> None:
        self.block = block
        self.q = block.specification.n_factors
        model = block.model
        self._variables = [*model.free_RVs, *model.deterministics]
        self._logp = interpret(model.value_vars, logp)
        self._values = interpret(model.value_vars, model.replace_rvs_by_values(self._variables))

    def logp(self, point: Point) -> float:
        """Return the log-density at an unconstrained point."""
        with np.errstate(all="ignore"):
            return float(np.nan_to_num(self._logp(**point), nan=-np.inf, neginf=-np.inf))

    def find(self, start: Point, named: Collection[str]) -> Findings:
        """Return the largest symmetry. `named` variables have a factor axis, with a name or not."""
        rng = np.random.default_rng(0)
        layouts = list(self._layouts(start, named))
        # A start is special: slopes of zero, say, look the same from every side.
        points = (
            {k: v + rng.normal(0, size, v.shape) for k, v in start.items()}
            for size in (0.3, 0.1, 0.01)
        )
        point = next((each for each in points if np.isfinite(self.logp(each))), None)
        if point is None:
            return Findings(
                Symmetry(self.q), layouts[0], {}, [each.name for each in self._variables]
            )
        found = []
        for layout in layouts:
            found.append((self._symmetry(point, layout), layout))
            if len(found[-1][0].reversible) == self.q:  # This guess is right.
                break
        symmetry, layout = max(found, key=lambda pair: pair[0].extent)
        return Findings(symmetry, layout, *self._turnings(point, layout, symmetry))

    def uphill(self, point: Point, named: Collection[str]) -> Point:
        """Reverse and exchange factors for as long as that raises the density."""
        layout = next(self._layouts(point, named))
        moves = [_reversal(self.q, j) for j in range(self.q)]
        for pair in combinations(range(self.q), 2):
            moves += [_exchange(self.q, *pair), _rotation(self.q, *pair, np.pi / 2).round()]
        for _ in range(4 * self.q):
            best = max((layout.turned(point, move) for move in moves), key=self.logp)
            if not self.logp(best) > self.logp(point) + 1:
                break
            point = best
        return point

    def _layouts(self, point: Point, named: Collection[str]) -> Iterator[Layout]:
        """Yield each plausible guess at which unknowns follow the factors, the plainest first."""
        model = self.block.model
        declared = {}
        guessed = {}
        roots = [self.block.parameters.loadings, *(model[name] for name in named)]
        surely = free_behind(model, roots)
        for variable in model.free_RVs:
            name = model.rvs_to_values[variable].name
            axis = self._axis(variable, point[name].shape)
            if axis is not None:
                guessed[name] = axis
                if variable in surely or self._has_factor_dim(variable):
                    declared[name] = axis
        seen = []
        for axes in (declared, guessed):
            for signed in self._signed(point, axes):
                if (layout := Layout(axes, signed)) not in seen:
                    seen.append(layout)
                    yield layout

    def _signed(self, point: Point, axes: Mapping[str, int]) -> Iterator[set[str]]:
        """Yield the unknowns that can be negated; then without those that may be log-scales."""
        model = self.block.model
        generic = {name: value + 0.3 for name, value in point.items()}
        before = self._evaluate(generic)
        loadings = self.block.parameters.loadings.name
        negatable = set()
        harmless = set()
        for variable in model.free_RVs:
            if (name := model.rvs_to_values[variable].name) in axes:
                after = self._evaluate(generic | {name: -generic[name]})
                if _same(after[variable.name], -before[variable.name]):
                    negatable.add(name)
                if _same(np.abs(after[loadings]), np.abs(before[loadings])):
                    harmless.add(name)
        yield negatable
        yield negatable & harmless
        yield from (negatable - {name} for name in sorted(negatable))

    def _symmetry(self, point: Point, layout: Layout) -> Symmetry:
        height = self.logp(point)
        name = self.block.parameters.loadings.name
        loadings = self._evaluate(point)[name]

        def allows(matrix: Array) -> bool:
            turned = layout.turned(point, matrix)
            level = np.isclose(self.logp(turned), height, rtol=1e-9, atol=1e-4)
            return bool(level) and _same(self._evaluate(turned)[name], loadings @ matrix)

        q = self.q
        reversible = tuple(j for j in range(q) if allows(_reversal(q, j)))
        exchanges = [pair for pair in combinations(range(q), 2) if allows(_exchange(q, *pair))]
        rotations = [
            (j, k) for j, k in exchanges if j in reversible and allows(_rotation(q, j, k, _ANGLE))
        ]
        rotating = _groups(q, rotations)
        rotated = {j for group in rotating for j in group}
        exchangeable = _groups(q, [pair for pair in exchanges if rotated.isdisjoint(pair)])
        return Symmetry(q, rotating, exchangeable, reversible)

    def _turnings(
        self, point: Point, layout: Layout, symmetry: Symmetry
    ) -> tuple[dict[str, tuple[Turning, int]], list[str]]:
        before = self._evaluate(point)
        changes = [(m, self._evaluate(layout.turned(point, m))) for m in _generators(symmetry)]
        turnings = {}
        unchanged = []
        for variable in self._variables:
            name = variable.name
            value = before[name]
            axis = self._axis(variable, value.shape)
            if all(_same(after[name], value) for _, after in changes):
                unchanged.append(name)
            elif axis is None:
                continue
            elif all(_same(after[name], _along(value, axis, m)) for m, after in changes):
                turnings[name] = Turning.LIKE_LOADINGS, axis
            elif all(_same(after[name], _along(value, axis, np.abs(m))) for m, after in changes):
                turnings[name] = Turning.LIKE_SCALES, axis
        return turnings, unchanged

    def _evaluate(self, point: Point) -> dict[str, Array]:
        with np.errstate(all="ignore"):
            values = self._values(**point)
        return {each.name: value for each, value in zip(self._variables, values, strict=True)}

    def _has_factor_dim(self, variable: Tensor) -> bool:
        return self.block.dims.factor in self._dims(variable)

    def _dims(self, variable: Tensor) -> list[str | None]:
        return list(
            self.block.model.named_vars_to_dims.get(variable.name) or [None] * variable.ndim
        )

    def _axis(self, variable: Tensor, shape: tuple[int, ...]) -> int | None:
        """Return the factor dimension's axis or, without one, the last unnamed axis as long."""
        dims = self._dims(variable)
        wanted = self.block.dims.factor if self._has_factor_dim(variable) else None
        pairs = enumerate(zip(dims, shape, strict=False))
        axes = [axis for axis, (dim, length) in pairs if dim == wanted and length == self.q]
        return axes[-1] if axes else None


def _generators(symmetry: Symmetry) -> Iterator[Array]:
    q = symmetry.n_factors
    for j in symmetry.reversible:
        yield _reversal(q, j)
    for first, *others in symmetry.exchangeable:
        yield from (_exchange(q, first, k) for k in others)
    for first, *others in symmetry.rotating:
        yield from (_rotation(q, first, k, _ANGLE) for k in others)


def _groups(q: int, pairs: list[tuple[int, int]]) -> Groups:
    """Return the sets of two or more factors that the pairs connect."""
    linked = np.zeros((q, q))
    for pair in pairs:
        linked[pair] = 1
    count, labels = connected_components(linked, directed=False)
    groups = [tuple(np.flatnonzero(labels == label).tolist()) for label in range(count)]
    return tuple(group for group in groups if len(group) > 1)


def _reversal(q: int, j: int) -> Array:
    return np.diag(np.where(np.arange(q) == j, -1.0, 1.0))


def _exchange(q: int, j: int, k: int) -> Array:
    return np.abs(_rotation(q, j, k, np.pi / 2).round())


def _rotation(q: int, j: int, k: int, angle: float) -> Array:
    matrix = np.eye(q)
    matrix[j, j] = matrix[k, k] = np.cos(angle)
    matrix[j, k] = -np.sin(angle)
    matrix[k, j] = np.sin(angle)
    return matrix


def _is_signed_permutation(matrix: Array) -> bool:
    return bool(np.count_nonzero(matrix) == len(matrix))


def _along(values: Array, axis: int, matrix: Array) -> Array:
    return np.moveaxis(np.moveaxis(values, axis, -1) @ matrix, -1, axis)


def _same(one: Array, other: Array) -> bool:
    size = np.abs(np.nan_to_num(other, posinf=0, neginf=0)).max(initial=0)
    return bool(np.allclose(one, other, rtol=0, atol=1e-6 * size, equal_nan=True))
