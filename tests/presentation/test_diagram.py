from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.patches import Ellipse, FancyArrowPatch, Rectangle

import loadstone
from loadstone.presentation.figures.layout import Link, numbered, placed, routed
from tests.helpers import parameters, rows
from tests.structural.cases import estimated


def arrows_in(axis):
    """Read a panel as a reader would: each arrow's two ends, its heads, and the number on it."""
    shapes = [each for each in axis.patches if isinstance(each, Ellipse | Rectangle)]
    texts = [each for each in axis.texts if each.get_text()]
    numbers = [each for each in texts if each.get_bbox_patch()]

    def name(shape):
        box = shape.get_window_extent()
        (inside,) = (t for t in texts if box.contains(*axis.transData.transform(t.get_position())))
        return inside.get_text()

    names = {shape: name(shape) for shape in shapes}
    arrows = [each for each in axis.patches if isinstance(each, FancyArrowPatch)]
    found = {}
    for arrow, number in zip(arrows, numbers, strict=True):
        ends = names[arrow.patchA], names[arrow.patchB]
        key = frozenset(ends) if arrow.get_arrowstyle().arrow == "<|-|>" else ends
        found[key] = float(number.get_text().replace("−", "-"))
        curve, _ = next(each for each in arrow.get_path().iter_bezier() if each[0].degree == 2)
        distances = np.linalg.norm(curve(np.linspace(0, 1, 200)) - number.get_position(), axis=1)
        assert distances.min() < 0.08
    return found


@pytest.mark.parametrize("case", ["democracy", "second_order", "growth", "partial"])
def test_each_arrow_joins_the_right_variables_and_bears_its_standardised_value(case):
    fit = estimated(case)
    table = fit.parameter_table()
    table = table[table["op"].isin(["=~", "~", "~~"]) & (table["lhs"] != table["rhs"])]
    table = table[(table["se"] > 0) | ((table["op"] == "=~") & (table["estimate"] != 0))]
    figure = fit.diagram()
    figure.draw_without_rendering()
    groups = table.groupby("group", sort=False)
    for axis, (label, own) in zip(figure.axes, groups, strict=True):
        ends = {"=~": tuple, "~": lambda pair: pair[::-1], "~~": frozenset}
        expected = {ends[r.op]((r.lhs, r.rhs)): r.standardized for r in own.itertuples()}
        assert arrows_in(axis) == pytest.approx(expected, abs=0.0051)
        assert axis.texts[0].get_text() == label
        boxes = [each.get_window_extent() for each in axis.texts if each.get_text()]
        assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
        assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_an_exploratory_diagram_shows_the_salient_loadings_and_keeps_names_as_text(holzinger):
    table = holzinger.rename(columns={"x1": r"$\frac{ costs $", "x2": "a_b^c"})
    fit = loadstone.fit(table, 3, method="ml", seed=1)
    figure = fit.diagram()
    figure.draw_without_rendering()
    loadings = fit.standardized_loadings.T.stack()
    salient = loadings[loadings.abs().round(2) >= 0.3].to_dict()
    assert arrows_in(figure.axes[0]) == pytest.approx(salient, abs=0.0051)


def test_a_diagram_that_nobody_could_read_is_refused():
    fit = loadstone.fit(rows(parameters(0, 121, 1), 200), 1, method="ml")
    with pytest.raises(loadstone.InputError, match="120 columns in a diagram"):
        fit.diagram()


_NAMES = st.sampled_from("abcdefg")
_LINKS = st.builds(Link, _NAMES, _NAMES, st.sampled_from(["=~", "~", "~~"]))


@settings(max_examples=25)
@given(st.lists(_LINKS.filter(lambda link: link.source != link.target), max_size=12, unique=True))
def test_any_graph_is_laid_out_with_no_variable_on_another(links):
    """With feedback loops, separate parts, and variables that nothing touches."""
    boxes = placed({name: np.array([0.5 + i / 9, 0.3]) for i, name in enumerate("abcdefg")}, links)
    assert set(boxes) == set("abcdefg")
    for one, other in combinations(boxes.values(), 2):
        assert (np.abs(one.center - other.center) > (one.size + other.size) / 2).any()
    assert np.isfinite(numbered(routed(links, boxes), links, boxes)).all()
