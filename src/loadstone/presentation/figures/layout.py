"""Where a path diagram's variables, arrows and numbers go. All lengths are in inches.

Paths run from left to right. grandalf's Sugiyama layout finds the layers, and the order within each
that makes few paths cross.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from grandalf.graphs import Edge, Vertex, graph_core
from grandalf.layouts import SugiyamaLayout, VertexViewer
from scipy.optimize import isotonic_regression
from scipy.spatial import KDTree

from loadstone.analytic.patterns import Mask
from loadstone.core.arrays import Array
from loadstone.core.structural.syntax import COVARIANCE, LOADING, SLOPE

OPS = (LOADING, SLOPE, COVARIANCE)

_MARGIN = 0.05
_CLEARANCE = np.array([0.09, 0.09])
_PER_BEND = 0.08  # The share of a curve that must run clear of others to be worth one more bend.
_BENDS = (0, 0.12, -0.12, 0.2, -0.2, 0.3, -0.3, 0.45, -0.45, 0.6, -0.6)
_NUMBER = np.array([0.3, 0.15])  # The size of an estimate's text.
_ALONG = np.linspace(0, 1, 101)[:, None]


class Link(NamedTuple):
    """An arrow between two variables."""

    source: str
    target: str
    op: str


class Box(NamedTuple):
    """A variable's place."""

    center: Array
    size: Array
    is_last: bool

    def side(self, direction: int) -> Array:
        """Return the middle of its left side (−1) or its right side (1)."""
        return np.asarray(self.center + self.size / 2 * [direction, 0])

    def covers(self, points: Array, margin: Array | float = _MARGIN) -> Mask:
        """Mark the points that lie in it, or near."""
        return np.asarray((np.abs(points - self.center) < self.size / 2 + margin).all(axis=-1))


class Curve(NamedTuple):
    """A parabola, as matplotlib's connection style arc3 draws it."""

    start: Array
    end: Array
    bend: float

    @property
    def points(self) -> Array:
        """Evenly spaced points along it."""
        dx, dy = self.end - self.start
        aside = 2 * self.bend * _ALONG * (1 - _ALONG) * np.array([dy, -dx])
        return np.asarray(self.start + _ALONG * (self.end - self.start) + aside)


def placed(sizes: Mapping[str, Array], links: Sequence[Link]) -> dict[str, Box]:
    """Place variables of these widths and heights. Where it costs no crossing, they keep order."""
    paths = [each for each in links if each.op != COVARIANCE]
    boxes: dict[str, Box] = {}
    left = 0.0
    for layer in _layers(list(sizes), paths):
        is_last = not boxes
        width = max(sizes[name][0] for name in layer)
        heights = np.array([sizes[name][1] for name in layer])
        room = heights + [_space_around(name, paths) for name in layer]
        packed = np.cumsum(room) - room / 2
        wanted = np.array([_wanted_depth(name, paths, boxes) for name in layer])
        order = np.argsort(wanted, kind="stable")
        # The nearest places to those wanted that leave each variable its room.
        depths = packed + isotonic_regression(wanted[order] - packed).x
        left -= _space_after(layer, paths) + width
        for i, depth in zip(order, depths, strict=True):
            size = np.array([width, heights[i]])
            boxes[layer[i]] = Box(np.array([left + width / 2, -depth]), size, is_last)
    return boxes


def routed(links: Sequence[Link], boxes: Mapping[str, Box]) -> list[Curve]:
    """Return the straightest curves that keep clear of the variables, and of each other."""

    def turn(link: Link) -> tuple[int, float]:
        length = np.linalg.norm(boxes[link.source].center - boxes[link.target].center)
        return OPS.index(link.op), float(length)

    chosen: dict[Link, Curve] = {}
    taken = np.empty((0, 2))
    for link in sorted(links, key=turn):
        curves = _candidates(link, boxes)
        lines = np.array([curve.points for curve in curves])
        on_boxes = {name: box.covers(lines) for name, box in boxes.items()}
        is_shown = ~(on_boxes.pop(link.source) | on_boxes.pop(link.target))
        hidden = sum(each.any(axis=1) for each in on_boxes.values())
        alongside = (_is_near(lines, taken, _CLEARANCE) & is_shown).mean(axis=1)
        alongside *= link.op != LOADING  # A factor's loadings may fan out closely.
        best = np.argmin(10 * hidden + alongside + _PER_BEND * np.arange(len(curves)))
        chosen[link] = curves[best]
        taken = np.vstack([taken, lines[best]])
    return [chosen[link] for link in links]


def numbered(curves: Sequence[Curve], links: Sequence[Link], boxes: Mapping[str, Box]) -> Array:
    """Return a point on each curve for its estimate, where that hides least."""
    lines = np.array([curve.points for curve in curves])
    chosen: dict[int, Array] = {}
    # A short line has few places to choose from, and so goes first.
    for i in np.argsort([np.linalg.norm(each.end - each.start) for each in curves], kind="stable"):
        line, link = lines[i], links[i]
        on_box = np.any([box.covers(line, _NUMBER * 0.8) for box in boxes.values()], axis=0)
        on_number = _is_near(line, np.reshape(list(chosen.values()), (-1, 2)), _NUMBER)
        others = np.delete(lines, i, axis=0).reshape(-1, 2)
        # A number that is merely near another line could still be taken for that line's.
        by_line = sum(_is_near(line, others, _NUMBER * share) for share in (0.5, 0.8, 1.1))
        from_best = np.abs(_ALONG[:, 0] - _best_place(line, link, boxes[link.target]))
        cost = 100 * on_box + 20 * on_number + 0.17 * by_line + from_best
        chosen[i] = line[cost.argmin()]
    return np.array([chosen[i] for i in range(len(links))])


def _best_place(line: Array, link: Link, target: Box) -> float:
    """Return how far along a line its number belongs. Loadings' stand in a column, near the end."""
    if link.op != LOADING or not target.is_last:
        return 0.5
    return float(np.clip(1 - 0.45 / abs(line[-1, 0] - line[0, 0]), 0.5, 1))


def _is_near(points: Array, others: Array, reach: Array) -> Mask:
    """Mark the points that have any of the others within so much, across and down."""
    distances, _ = KDTree(others / reach).query(points / reach, p=np.inf, distance_upper_bound=1)
    return np.asarray(distances < 1)


def _candidates(link: Link, boxes: Mapping[str, Box]) -> list[Curve]:
    """Return the curves that a link may take, from the best."""
    source, target = boxes[link.source], boxes[link.target]
    start, end = source.center, target.center
    if link.op == LOADING and target.is_last:
        return [Curve(start, target.side(-1), bend) for bend in _BENDS]
    if link.op != COVARIANCE:
        return [Curve(start, end, bend) for bend in _BENDS]
    # An arc bulges away from the paths: to the right of the last layer, and to the left of others.
    outward = 1 if source.is_last or target.is_last else -1
    if source.is_last and target.is_last:
        start, end = source.side(1), target.side(1)
    least = np.copysign(0.3 + 0.3 / np.linalg.norm(end - start), outward * (end - start)[1])
    return [Curve(start, end, least * times) for times in (1, 1.35, 1.7, 2.1, 2.5, -1, -1.5, -2)]


def _space_around(name: str, paths: Sequence[Link]) -> float:
    """Return the space between a variable and its neighbours. A plain indicator needs little."""
    own = [each for each in paths if name in each[:2]]
    is_indicator = all(each.op == LOADING and each.target == name for each in own)
    return min(0.12 * max(len(own), 1), 0.4) if is_indicator else 0.65


def _space_after(layer: Sequence[str], paths: Sequence[Link]) -> float:
    """Return the space for a layer's paths, which need more if they cross."""
    targets = [each.target for each in paths if each.source in layer]
    return min(1.05 + 0.3 * (len(targets) - len(set(targets))), 2.4)


def _wanted_depth(name: str, paths: Sequence[Link], boxes: Mapping[str, Box]) -> float:
    """Centre a factor on its indicators, and any other variable on those that it predicts."""
    leaving = [each for each in paths if each.source == name and each.target in boxes]
    loadings = [each for each in leaving if each.op == LOADING]
    depths = [-boxes[each.target].center[1] for each in loadings or leaving]
    if not depths:
        return 0
    # A mediator steps aside, so that the direct path can run straight.
    causes = {each.source for each in paths if each.target == name}
    effects = {each.target for each in leaving}
    mediates = any(each.source in causes and each.target in effects for each in paths)
    return float(np.mean(depths)) - (0.8 if mediates and not loadings else 0)


def _layers(variables: Sequence[str], paths: Sequence[Link]) -> list[list[str]]:
    """Return the layers, from the last. Seen from there, every indicator is on the first step."""
    root = Vertex()
    vertices = {name: Vertex(name) for name in variables}
    for vertex in (root, *vertices.values()):
        vertex.view = VertexViewer()
    # The root reaches every variable, also those of a feedback loop, and joins separate parts.
    reached = {name: _reached(name, paths) for name in variables}
    ends = [name for name in variables if all(name in reached[each] for each in reached[name])]
    edges = [Edge(root, vertices[name]) for name in ends]
    edges += [Edge(vertices[each.target], vertices[each.source]) for each in paths]
    layout = SugiyamaLayout(graph_core([root, *vertices.values()], edges))
    layout.init_all(roots=[root])
    layout.draw(3)
    layers = [[v.data for v in layer if isinstance(v, Vertex)] for layer in layout.layers[1:]]
    return list(filter(None, layers))


def _reached(name: str, paths: Sequence[Link]) -> set[str]:
    found = [name]
    for each in found:
        found += {link.target for link in paths if link.source == each} - set(found)
    return set(found)
