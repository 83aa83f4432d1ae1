"""Find out which changes of a set of factors leave a whole model's density as it is.

A block that is alone in its model, with the default prior of the loadings, knows the answer. In any
other model each change is made, to every unknown that has a factor axis, and the density is
evaluated again. So any prior, outcome or potential counts; but a constraint that binds at none of
the points tried would be missed.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, cycle, islice

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from loadstone.core.arrays import Array
from loadstone.core.names import X
from loadstone.core.symmetry import Groups, Symmetry, Turning, signs_of_entries
from loadstone.models.blocks import Block, every_block
from loadstone.models.evaluation import dims_of, free_behind
from loadstone.models.kernels import without_kernels
from loadstone.models.rewriting.factors import Factors, Layout, Way, followed, likeliest_first
from loadstone.models.tensors import Point, interpret

type LogDensity = Callable[[Point], float | Array]
"""A log-density, or each of its terms, at a point on the sampler's scale."""

_ANGLE = 0.7  # Any that is no multiple of a right angle.
_NEAR = (0.3, 0.1, 0.01)  # How far from the start to look for a point of positive density.
_FAR = np.geomspace(0.1, 3, 200)  # How far the points lie at which a symmetry is tried again.
_MOST_GUESSES = 64
_MOST_GUESSES_BY_ENTRY = 4
_MOST_ENTRIES = 1000
_WAYS = Turning.LIKE_LOADINGS, Turning.LIKE_SCALES


@dataclass(frozen=True)
class Findings:
    """The symmetry of a set of factors, and what it does to each of the model's variables."""

    symmetry: Symmetry
    turnings: Mapping[str, Way]
    """The variables that follow the factors along an axis."""
    entries: Mapping[str, Array]
    """Those that follow only their signs, each with the factors that its entries belong to."""
    unchanged: Collection[str]
    """Those that it leaves alone. A variable that is none of the three cannot be aligned."""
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
    factors = Factors.of_block(block)
    following = [*factors.turning, *named]
    turnings = {name: (Turning.LIKE_LOADINGS, model[name].ndim - 1) for name in following}
    unchanged = [name for name in model.named_vars if name not in turnings]
    return Findings(block.specification.symmetry, turnings, factors.entries, unchanged, following)


class ProbedModel:
    """Evaluates a model's variables, and its density, without compiling them.

    By default the density leaves out the blocks' likelihoods, which are slow to evaluate so, and
    whose symmetry is known.
    """

    def __init__(self, model: pm.Model, log_density: LogDensity | None = None) -> None:
        self.model = model
        self.variables = [*model.free_RVs, *model.deterministics]
        self._log_density = log_density or _beside_the_blocks(model)
        values = without_kernels(model.replace_rvs_by_values(self.variables))
        self._values = interpret(model.value_vars, values)

    def terms(self, point: Point) -> Array:
        """Return the terms of the log-density at a point on the sampler's scale."""
        with np.errstate(all="ignore"):
            terms = np.asarray(self._log_density(point), dtype=float)
        return np.where(np.isnan(terms), -np.inf, terms)

    def logp(self, point: Point) -> float:
        """Return their sum."""
        return float(self.terms(point).sum())

    def values(self, point: Point) -> dict[str, Array]:
        """Return every free and deterministic variable at a point on the sampler's scale."""
        with np.errstate(all="ignore"):
            values = self._values(**point)
        return {each.name: value for each, value in zip(self.variables, values, strict=True)}


def _beside_the_blocks(model: pm.Model) -> LogDensity:
    """Keep the terms apart, so that a large likelihood cannot hide a small change in a prior."""
    blocks = every_block(model)
    xs = [block[X] for block in blocks]
    others = [each for each in (*model.basic_RVs, *model.potentials) if each not in xs]
    rests = [block.likelihood().rest for block in blocks]
    terms = [*model.logp(others, sum=False), *model.replace_rvs_by_values(rests)]
    function = interpret(model.value_vars, [pt.sum(each) for each in terms])
    return lambda point: np.array(function(**point))


class Probe:
    """Tries changes of a block's factors, or of those that a dimension counts.

    `named` variables have a factor axis, of any name.
    """

    def __init__(self, of: Block | str, probed: ProbedModel, named: Collection[str] = ()) -> None:
        model = self._model = probed.model
        self.factors = Factors.along(model, of) if isinstance(of, str) else Factors.of_block(of)
        self.q = self.factors.n_factors
        self.logp = probed.logp
        self.values = probed.values
        self._terms = probed.terms
        self._variables = probed.variables
        labelled = [each for each in model.deterministics if self.factors.label(each)]
        self._likely = free_behind(model, [*labelled, *(model[name] for name in named)])
        self._unknowns = {
            str(model.rvs_to_values[each].name): each
            for each in model.free_RVs
            if each not in self.factors.held and each.name not in self.factors.entries
        }
        single = any(each.dtype == "float32" for each in model.value_vars)
        self._precision = 1e-5 if single else 1e-9

    def find(self, start: Point) -> Findings:
        """Return the largest symmetry, and how each variable follows it."""
        symmetry, layout, point = self.search(start)
        before = self.values(point)
        matrices = list(_generators(symmetry))
        afters = [self.values(layout.turned(point, matrix)) for matrix in matrices]
        turnings = {}
        entries = {}
        unchanged = []
        suspects = []
        for variable in self._variables:
            name = variable.name
            value = before[name]
            changes = [(m, after[name]) for m, after in zip(matrices, afters, strict=True)]
            axes = self.factors.axes(variable, value.shape)
            if axes and variable not in self.factors.held:
                suspects.append(name)
            if all(_same(after, value) for _, after in changes):
                unchanged.append(name)
            elif way := _way_of(value, axes, changes):
                turnings[name] = way
            elif (factors := _factors_of_entries(value, changes)) is not None:
                entries[name] = factors
        return Findings(symmetry, turnings, entries, unchanged, suspects)

    def search(self, start: Point) -> tuple[Symmetry, Layout, Point]:
        """Return the largest symmetry, how the unknowns follow it, and a point that shows that."""
        rng = np.random.default_rng(0)
        # A start is special: slopes of zero, say, look the same from every side.
        near = (scattered(start, size, rng) for size in _NEAR)
        point = next((each for each in near if np.isfinite(self.logp(each))), None)
        if point is None:
            return Symmetry(self.q), Layout(), start
        points = [point]
        for _ in range(_MOST_GUESSES):
            symmetry, layout = self._largest(points)
            trials = zip((scattered(start, sd, rng) for sd in _FAR), cycle(_generators(symmetry)))
            exception = next((far for far, m in trials if not self._is_level(far, layout, m)), None)
            if exception is None:
                return symmetry, layout, point
            points.append(exception)
        return Symmetry(self.q), Layout(), point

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

    def _largest(self, points: list[Point]) -> tuple[Symmetry, Layout]:
        """Return the largest symmetry that holds at all these points, with its layout."""
        symmetry = Symmetry(self.q)
        layout = Layout()
        for guess in self._layouts(points[0]):
            found = self._symmetry(points, guess)
            if found.extent > symmetry.extent:
                symmetry = found
                layout = guess
            if len(symmetry.reversible) == self.q:  # Only the right guess reverses every factor.
                break
        return symmetry, layout

    def _layouts(self, point: Point) -> Iterator[Layout]:
        """Yield each plausible guess at how the unknowns follow the factors, the plainest first."""
        options = self._options(point)
        guesses = list(islice(likeliest_first(options), _MOST_GUESSES))
        everything = {name: next(filter(None, ways)) for name, ways in options.items()}
        known = self.factors.entries
        for ways in (*guesses, everything):
            yield Layout(ways, known)
        for ways in guesses[:_MOST_GUESSES_BY_ENTRY]:
            if found := self._entries(point, Layout(ways, known)):
                yield Layout(ways, {**known, **found})

    def _options(self, point: Point) -> dict[str, list[Way | None]]:
        """Return the ways in which each unknown might follow the factors. None is not at all."""
        generic = {name: value + 0.3 for name, value in point.items()}
        before = self.values(generic)
        options: dict[str, list[Way | None]] = {}
        for name, variable in self._unknowns.items():
            if not (axes := self.factors.axes(variable, point[name].shape)):
                continue
            negated = self.values(generic | {name: -generic[name]})[variable.name]
            # Even if it can be negated, it may be a scale's logarithm or an autocorrelation.
            turnings = _WAYS if _same(negated, -before[variable.name]) else _WAYS[1:]
            ways = [(turning, axis) for axis in axes for turning in turnings]
            if self.factors.label(variable):
                options[name] = [*ways]
                continue
            if self.q == 1:  # To follow the order of one factor is to stay.
                ways.pop()
            if ways:
                options[name] = [*ways, None] if variable in self._likely else [None, *ways]
        return options

    def _entries(self, point: Point, layout: Layout) -> dict[str, Array]:
        """Find the unknowns without a factor axis whose entries must change sign with a factor.

        Zero has no sign. So all those unknowns are set to zero, and put back one entry at a time.
        """
        loose = [name for name in self._unknowns if name not in layout.ways]
        zero = {**point, **{name: np.zeros_like(point[name]) for name in loose}}

        def blocked(name: str, values: Array) -> NDArray[np.bool_]:
            """Tell which factors can no longer be reversed, once an unknown has these values."""
            reversals = (_reversal(self.q, j) for j in range(self.q))
            return np.array(
                [not self._is_level(zero | {name: values}, layout, m) for m in reversals]
            )

        found: dict[str, Array] = {}
        for name in (name for name in loose if point[name].size <= _MOST_ENTRIES):
            values = point[name]
            is_open = ~blocked(name, zero[name])
            if np.any(is_open & blocked(name, values)):
                singly = np.diag(values.ravel()).reshape(-1, *values.shape)
                found[name] = np.array([is_open & blocked(name, each) for each in singly], float)
        return found

    def _symmetry(self, points: list[Point], layout: Layout) -> Symmetry:
        def allows(matrix: Array) -> bool:
            level = all(self._is_level(point, layout, matrix) for point in points)
            return level and self._follows(points[0], layout.turned(points[0], matrix), matrix)

        q = self.q
        reversible = tuple(j for j in range(q) if allows(_reversal(q, j)))
        if self.factors.markers:  # A structure tells its factors apart.
            return Symmetry(q, reversible=reversible, markers=self.factors.markers)
        exchanges = [pair for pair in combinations(range(q), 2) if allows(_exchange(q, *pair))]
        rotations = [
            (j, k) for j, k in exchanges if j in reversible and allows(_rotation(q, j, k, _ANGLE))
        ]
        rotating = _groups(q, rotations)
        rotated = {j for group in rotating for j in group}
        exchangeable = _groups(q, [pair for pair in exchanges if rotated.isdisjoint(pair)])
        return Symmetry(q, rotating, exchangeable, reversible)

    def _is_level(self, point: Point, layout: Layout, matrix: Array) -> bool:
        before = self._terms(point)
        after = self._terms(layout.turned(point, matrix))
        return bool(np.allclose(after, before, rtol=self._precision, atol=1e-4))

    def _follows(self, point: Point, turned: Point, matrix: Array) -> bool:
        """Tell whether something moved: any block's Λ and z by the matrix, and no other parameter.

        The density cannot show that, if it leaves out the blocks' likelihoods.
        """
        if all(np.array_equal(turned[name], point[name]) for name in point):
            return False
        before = self.values(point)
        after = self.values(turned)
        held = [each.name for each in self.factors.held if each.name in before]
        return all(_same(after[name], before[name]) for name in held) and all(
            name in before and _same(after[name], before[name] @ matrix)
            for name in self.factors.turning
        )


def _way_of(value: Array, axes: list[int], changes: list[tuple[Array, Array]]) -> Way | None:
    """Return the way that gives a variable's values after each matrix, if one does."""
    for way in ((turning, axis) for axis in axes for turning in _WAYS):
        if all(_same(after, followed(value, way, matrix)) for matrix, after in changes):
            return way
    return None


def _factors_of_entries(value: Array, changes: list[tuple[Array, Array]]) -> Array | None:
    """Return which factors each entry changes sign with, if a variable changes in no other way."""
    factors = np.zeros((value.size, len(changes[0][0])))
    for matrix, after in changes:
        factors[:, np.diag(matrix) < 0] = np.ravel(after * value < 0)[:, None]
    signed = ((after, value.ravel() * signs_of_entries(factors, m)) for m, after in changes)
    return factors if all(_same(after.ravel(), each) for after, each in signed) else None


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


def _same(one: Array, other: Array) -> bool:
    size = np.abs(np.nan_to_num(other, posinf=0, neginf=0)).max(initial=0)
    return bool(np.allclose(one, other, rtol=0, atol=1e-6 * size, equal_nan=True))
