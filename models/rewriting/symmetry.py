"""Find out which changes of a block's factors leave a whole model's density as it is.

A block that is alone in its model, with the default prior of the loadings, knows the answer. In any
other model each change is made, to every unknown that has a factor axis, and the density is
evaluated again. So any prior, outcome or potential counts; but a constraint that binds at none of
the points tried would be missed.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations, cycle, islice

import numpy as np
import pymc as pm
from scipy.sparse.csgraph import connected_components

from loadstone.core.arrays import Array
from loadstone.core.names import FACTOR_CORRELATION, LOADINGS, THRESHOLDS, X, Z
from loadstone.core.symmetry import Groups, Symmetry, Turning, signs_of_entries
from loadstone.models.blocks import Block, find_blocks
from loadstone.models.evaluation import dims_of, free_behind
from loadstone.models.priors.structures import structure_of
from loadstone.models.tensors import Point, Tensor, Tensors, interpret

_ANGLE = 0.7  # Any that is no multiple of a right angle.
_NEAR = (0.3, 0.1, 0.01)  # How far from the start to look for a point of positive density.
_FAR = np.geomspace(0.1, 3, 200)  # How far the points lie at which a symmetry is tried again.
_MOST_GUESSES = 32


@dataclass(frozen=True)
class _Layout:
    """Which unknowns change with the factors."""

    axes: Mapping[str, int]
    """The factor axis of each."""
    signed: Collection[str]
    """Those that follow signs and rotations. The others follow only the order."""
    by_entry: Mapping[str, Array] = field(default_factory=dict)
    """Vectors that follow only signs, each with the factors that its entries belong to."""

    def turned(self, point: Point, matrix: Array) -> dict[str, Array]:
        """Return the point at which the loadings are ΛM, for an orthogonal M."""
        result = dict(point)
        for name, axis in self.axes.items():
            if name in self.signed:
                result[name] = _along(point[name], axis, matrix)
            elif _is_signed_permutation(matrix):
                result[name] = _along(point[name], axis, np.abs(matrix))
        for name, factors in self.by_entry.items():
            result[name] = point[name] * signs_of_entries(factors, matrix)
        return result


@dataclass(frozen=True)
class Findings:
    """A block's symmetry, and what it does to each of the model's variables."""

    symmetry: Symmetry
    turnings: Mapping[str, tuple[Turning, int]]
    """For each variable that follows the factors: how, and along which axis."""
    unchanged: Collection[str]
    """The variables that it leaves alone. Any in neither collection cannot be aligned."""
    suspects: Collection[str]
    """The variables that have an axis which could be the factors'."""


def known_findings(block: Block, named: Collection[str]) -> Findings | None:
    """Return the block's own symmetry, if the model holds nothing that could lessen it.

    The model may have further deterministics, if they are `named` as following the factors.
    """
    model = block.model
    has_no_others = set(model.named_vars) <= {*block.variables, *named}
    has_its_unknowns = {each.name for each in model.free_RVs} == block.unknowns
    follow = all(dims_of(model, model[name])[-1:] == [block.dims.factor] for name in named)
    if not (block.keeps_symmetry and has_no_others and has_its_unknowns and follow):
        return None
    following = [*_turning(block), *named]
    turnings = {name: (Turning.LIKE_LOADINGS, model[name].ndim - 1) for name in following}
    unchanged = [name for name in model.named_vars if name not in turnings]
    return Findings(block.specification.symmetry, turnings, unchanged, list(turnings))


class ProbedModel:
    """Evaluates a model's variables, and the part of its density that a rotation could change.

    That part leaves out the blocks' likelihoods, which are slow without compiling.
    """

    def __init__(self, model: pm.Model) -> None:
        blocks = find_blocks(model)
        xs = [block[X] for block in blocks]
        others = [each for each in (*model.basic_RVs, *model.potentials) if each not in xs]
        rests = [block.observation.likelihood(block).rest for block in blocks]
        logp = model.logp(others) + sum(model.replace_rvs_by_values(rests))
        self.variables = [*model.free_RVs, *model.deterministics]
        self._logp = interpret(model.value_vars, logp)
        self._values = interpret(model.value_vars, model.replace_rvs_by_values(self.variables))

    def logp(self, point: Point) -> float:
        """Return the log-density at a point on the sampler's scale."""
        with np.errstate(all="ignore"):
            return float(np.nan_to_num(self._logp(**point), nan=-np.inf, neginf=-np.inf))

    def values(self, point: Point) -> dict[str, Array]:
        """Return every free and deterministic variable at a point on the sampler's scale."""
        with np.errstate(all="ignore"):
            values = self._values(**point)
        return {each.name: value for each, value in zip(self.variables, values, strict=True)}


class Probe:
    """Tries changes of one block's factors. `named` variables have a factor axis, of any name."""

    def __init__(self, block: Block, probed: ProbedModel, named: Collection[str] = ()) -> None:
        model = block.model
        self.block = block
        self.q = block.specification.n_factors
        self.logp = probed.logp
        self.values = probed.values
        self._variables = probed.variables
        self._named = named
        entries = structure_of(block.specification).factors_of_entries()
        self._by_entry = {
            str(value.name): factors
            for role, factors in entries.items()
            if (value := block.unbounded(role)) is not None
        }
        single = any(each.dtype == "float32" for each in model.value_vars)
        self._precision = 1e-5 if single else 1e-9
        self._markers = block.specification.symmetry.markers
        # The density cannot see a change in what the likelihoods depend on, so we watch for one.
        self._turning = _turning(block)
        roles = *Tensors._fields, THRESHOLDS, Z
        arguments = [each.get(role) for each in find_blocks(model) for role in roles]
        own = [block.get(LOADINGS), block.get(Z)]
        self._held = [each for each in arguments if each is not None and each not in own]

    def find(self, start: Point) -> Findings:
        """Return the largest symmetry, and how each variable follows it."""
        rng = np.random.default_rng(0)
        # A start is special: slopes of zero, say, look the same from every side.
        near = (scattered(start, size, rng) for size in _NEAR)
        point = next((each for each in near if np.isfinite(self.logp(each))), None)
        if point is None:
            return self._findings(start, _Layout({}, ()), Symmetry(self.q))
        points = [point]
        for _ in range(_MOST_GUESSES):
            symmetry, layout = self._largest(points)
            trials = zip((scattered(start, sd, rng) for sd in _FAR), cycle(_generators(symmetry)))
            exception = next((far for far, m in trials if not self._is_level(far, layout, m)), None)
            if exception is None:
                return self._findings(point, layout, symmetry)
            points.append(exception)
        return self._findings(point, _Layout({}, ()), Symmetry(self.q))

    def uphill(self, point: Point) -> Point:
        """Reverse and exchange factors for as long as that raises the density."""
        layout = next(self._layouts(point))
        moves = [_reversal(self.q, j) for j in range(self.q)]
        for pair in combinations(range(self.q), 2):
            moves += [_exchange(self.q, *pair), _rotation(self.q, *pair, np.pi / 2).round()]
        for _ in range(4 * self.q):
            best = max(moves, key=lambda move: self.logp(layout.turned(point, move)))
            turned = layout.turned(point, best)
            if not (
                self.logp(turned) > self.logp(point) + 1 and self._follows(point, turned, best)
            ):
                break
            point = turned
        return point

    def _largest(self, points: list[Point]) -> tuple[Symmetry, _Layout]:
        """Return the largest symmetry that holds at all these points, with its layout."""
        symmetry = Symmetry(self.q)
        layout = _Layout({}, ())
        for guess in self._layouts(points[0]):
            found = self._symmetry(points, guess)
            if found.extent > symmetry.extent:
                symmetry = found
                layout = guess
            if len(symmetry.reversible) == self.q:  # Only the right guess reverses every factor.
                break
        return symmetry, layout

    def _is_level(self, point: Point, layout: _Layout, matrix: Array) -> bool:
        heights = self.logp(layout.turned(point, matrix)), self.logp(point)
        return bool(np.isclose(*heights, rtol=self._precision, atol=1e-4))

    def _layouts(self, point: Point) -> Iterator[_Layout]:
        """Yield each plausible guess at which unknowns follow the factors, the plainest first."""
        model = self.block.model
        roots = [self.block.parameters.loadings, *(model[name] for name in self._named)]
        behind_roots = free_behind(model, roots)
        certain = {}
        possible = {}
        for variable in model.free_RVs:
            name = model.rvs_to_values[variable].name
            axis = self._axis(variable, point[name].shape)
            if axis is None or variable in self._held or name in self._by_entry:
                continue
            if variable in behind_roots or self.block.dims.factor in self._dims(variable):
                certain[name] = axis
            else:
                possible[name] = axis
        subsets = (some for n in range(len(possible)) for some in combinations(possible, n))
        for some in (*islice(subsets, _MOST_GUESSES), possible):
            axes = certain | {name: possible[name] for name in some}
            negatable = self._negatable(point, axes)
            yield _Layout(axes, negatable, self._by_entry)
            # The logarithm of a scale can be negated too, but does not follow a factor's sign.
            yield from (
                _Layout(axes, negatable - {name}, self._by_entry)
                for name in sorted(negatable & set(certain))
            )

    def _negatable(self, point: Point, names: Collection[str]) -> set[str]:
        """Return those unknowns whose variable changes sign when they do."""
        model = self.block.model
        generic = {name: value + 0.3 for name, value in point.items()}
        before = self.values(generic)
        after = self.values(generic | {name: -generic[name] for name in names})
        negated = [each for each in model.free_RVs if _same(after[each.name], -before[each.name])]
        return {model.rvs_to_values[each].name for each in negated} & set(names)

    def _symmetry(self, points: list[Point], layout: _Layout) -> Symmetry:
        def allows(matrix: Array) -> bool:
            level = all(self._is_level(point, layout, matrix) for point in points)
            return level and self._follows(points[0], layout.turned(points[0], matrix), matrix)

        q = self.q
        reversible = tuple(j for j in range(q) if allows(_reversal(q, j)))
        if self._markers:  # A structure tells its factors apart.
            return Symmetry(q, reversible=reversible, markers=self._markers)
        exchanges = [pair for pair in combinations(range(q), 2) if allows(_exchange(q, *pair))]
        rotations = [
            (j, k) for j, k in exchanges if j in reversible and allows(_rotation(q, j, k, _ANGLE))
        ]
        rotating = _groups(q, rotations)
        rotated = {j for group in rotating for j in group}
        exchangeable = _groups(q, [pair for pair in exchanges if rotated.isdisjoint(pair)])
        return Symmetry(q, rotating, exchangeable, reversible)

    def _follows(self, point: Point, turned: Point, matrix: Array) -> bool:
        """Tell whether Λ and any z turned by the matrix, while all other parameters stayed."""
        before = self.values(point)
        after = self.values(turned)
        held = [each.name for each in self._held if each.name in before]
        return all(_same(after[name], before[name]) for name in held) and all(
            name in before and _same(after[name], before[name] @ matrix) for name in self._turning
        )

    def _findings(self, point: Point, layout: _Layout, symmetry: Symmetry) -> Findings:
        before = self.values(point)
        changes = [(m, self.values(layout.turned(point, m))) for m in _generators(symmetry)]
        turnings = {}
        unchanged = []
        suspects = []
        for variable in self._variables:
            name = variable.name
            if name in self._by_entry or variable is self.block.get(FACTOR_CORRELATION):
                unchanged.append(name)  # Alignment has its own rules for these.
                continue
            value = before[name]
            axis = self._axis(variable, value.shape)
            if axis is not None and variable not in self._held:
                suspects.append(name)
            if all(_same(after[name], value) for _, after in changes):
                unchanged.append(name)
            elif axis is None:
                continue
            elif all(_same(after[name], _along(value, axis, m)) for m, after in changes):
                turnings[name] = Turning.LIKE_LOADINGS, axis
            elif all(_same(after[name], _along(value, axis, np.abs(m))) for m, after in changes):
                turnings[name] = Turning.LIKE_SCALES, axis
        return Findings(symmetry, turnings, unchanged, suspects)

    def _dims(self, variable: Tensor) -> list[str]:
        return dims_of(self.block.model, variable)

    def _axis(self, variable: Tensor, shape: tuple[int, ...]) -> int | None:
        """Return the factor dimension's axis or, without one, the last axis that is as long.

        One factor needs no axis, since it can only change sign.
        """
        if self.q == 1:
            return -1
        dims = self._dims(variable)
        axes = [axis for axis, length in enumerate(shape) if length == self.q]
        if self.block.dims.factor in dims:
            axes = [axis for axis in axes if dims[axis] == self.block.dims.factor]
        return axes[-1] if axes else None


def _turning(block: Block) -> list[str]:
    return [block.name_of(role) for role in (LOADINGS, Z) if role in block.roles]


def scattered(point: Point, sd: float, rng: np.random.Generator) -> Point:
    """Return a point with normal noise added to every unknown."""
    return {name: value + rng.normal(0, sd, value.shape) for name, value in point.items()}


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
    if len(matrix) == 1:
        return np.asarray(values * matrix.item())
    return np.moveaxis(np.moveaxis(values, axis, -1) @ matrix, -1, axis)


def _same(one: Array, other: Array) -> bool:
    size = np.abs(np.nan_to_num(other, posinf=0, neginf=0)).max(initial=0)
    return bool(np.allclose(one, other, rtol=0, atol=1e-6 * size, equal_nan=True))
