import re

import numpy as np
import pytest

import loadstone
from tests.presentation.test_manuscript import html_tables, numbers, text
from tests.structural.cases import data_of, estimated

PUPILS = data_of("plain")


def test_each_group_has_its_own_numbers_and_only_what_is_shared_is_marked_equal():
    fit = estimated("partial")
    table = fit.parameter_table(0.95).set_index(["lhs", "op", "rhs"]).sort_index(kind="stable")
    rows = [(text(name), cells) for name, *cells in html_tables(fit, probability=0.95)[0] if cells]
    shown = dict(rows)  # Of a variance and an intercept with one name, the intercept is last.
    keys = {"x2 on visual (equal)": ("visual", "=~", "x2"), "x3": ("x3", "~1", "")}
    for name, key in keys.items():
        expected = table.loc[[key], ["estimate", "lower", "upper", "standardized"]].to_numpy()
        found = [number for cell in shown[name] for number in numbers(cell)]
        assert found == pytest.approx(expected.ravel(), abs=0.0051)
    assert sum("(equal)" in name for name, _ in rows) == 6 + 7


def test_many_groups_take_turns_and_a_defined_parameter_belongs_to_none():
    data = PUPILS.assign(site=np.resize(["A&B", "C", "D", "E"], len(PUPILS)))
    model = "x4 ~ c(a, b, c, d)*x5; gap := a - d"
    fit = loadstone.fit(data, structure=model, group="site", method="ml")
    titles = re.findall(r"^(\S.*):\n +(.*)", fit.table(), re.MULTILINE)
    assert [(title, headings.replace("Std. est.", "").split()) for title, headings in titles] == [
        ("Parameter estimates", ["A&B", "C", "D"]),
        ("Parameter estimates, continued", ["E"]),
        ("Defined parameters", ["Estimate", "Standardised"]),
    ]
    assert "A&B" not in fit.table("latex")


def test_estimates_in_small_units_keep_their_digits():
    fit = loadstone.fit(PUPILS.eval("x4 = x4 / 1000"), structure="x4 ~ x5", method="ml")
    (line,) = re.findall("x4 on x5.*", fit.table())
    expected = fit.parameter_table().loc[0, ["estimate", "lower", "upper"]].tolist()
    assert list(map(float, re.findall(r"0\.\d+", line)[:3])) == pytest.approx(expected, rel=0.01)


def test_the_text_that_the_methods_paragraph_states_is_the_same_model():
    data = PUPILS.rename(columns={"x3": "item #3"})
    model = """
    # Abilities
    visual =~ x1 + x2 +  ! It goes on.
        `item #3`
    visual ~ a*age
        + sex;
    twice := 2*a
    """
    fit = loadstone.fit(data, structure=model, method="ml")
    stated = re.search("“(.*)”", fit.methods())[1]
    assert stated == "visual =~ x1 + x2 + `item #3`; visual ~ a*age + sex; twice := 2*a"
    again = loadstone.fit(data, structure=stated, method="ml")
    assert again.parameter_table().equals(fit.parameter_table())


@pytest.mark.parametrize(
    ("structure", "options", "facts"),
    [
        (
            "f =~ x1 + x2 + x3; g =~ x4 + x5 + x6",
            {"equal": ["loadings", "intercepts"], "free": ["g =~ x5", "x5 ~ 1"]},
            [
                "a multiple-group confirmatory factor analysis",
                "except the loading of x5 on g and the intercept of x5.",
                "We fixed the factors' means at zero in Pasteur, and in no other group.",
                "Each factor's first loading was fixed at 1.",
            ],
        ),
        (
            "f =~ x1 + x2 + x3; g =~ NA*x4 + x5 + x6; g ~~ 1*g; g ~ f; f ~ 0*1",
            {"equal": ["loadings", "intercepts"], "free": "f =~ x1"},
            [
                "a structural equation model",
                "We fixed the intercept of g at zero in Pasteur",
                "the loading of x1 on f at 1 in Pasteur and the residual variance of g at 1.",
            ],
        ),
    ],
)
def test_the_methods_say_in_words_what_was_fixed_and_freed(structure, options, facts):
    fit = loadstone.fit(
        data_of("plain"), structure=structure, group="school", method="ml", **options
    )
    assert [each for each in facts if each not in fit.methods()] == []
