import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadstone import InputError
from loadstone.core.specification import Specification
from loadstone.core.specifying import as_request, columns_named, with_structure
from loadstone.core.structural import syntax
from loadstone.core.structural.defaults import completed
from loadstone.core.structural.table import FIXED
from tests.structural.cases import CASES, LAVAAN

COLUMNS = [f"x{i}" for i in range(1, 7)]


def table_of(text, groups=("",), **options):
    request = as_request(text, group="g" if len(groups) > 1 else None, **options)
    return completed(request, sorted(columns_named(request)), groups)


def said(text, groups=("",), **options):
    """Return each parameter's fixed value, or else the name of its unknown, by group."""
    table = table_of(text, groups, **options)
    found = {}
    for cell in table.cells:
        value = cell.value if cell.unknown == FIXED else table.unknown_names[cell.unknown]
        found.setdefault(cell.name, []).append(value)
    return {name: each if len(groups) > 1 else each[0] for name, each in found.items()}


@pytest.mark.parametrize(
    "text",
    [
        "f=~x1+x2+x3;x1~~x2",
        "f =~ x1 +\n  x2 +\n  x3\nx1 ~~ x2",
        "f =~ x1\n  + x2\n  + x3\nx1 ~~ x2",
        "f =~\n  x1 + x2 + x3\nx1 ~~ x2",
        "f =~ x1\nf =~ x2 + x3\nx1 ~~ x2",
        "# first\r\nf = ~ x1 + x2 + x3  ! second ~ x4\r\n\r\n\tx1 ~~ x2;\r\n",
        "`f` =~ 1*x1 + NA*x2 + `x3`\nx1\u00a0~~ x2",
    ],
)
def test_one_model_can_be_written_in_many_ways(text):
    assert said(text) == said("f =~ x1 + x2 + x3\nx1 ~~ x2")


def test_modifiers_fix_free_and_tie():
    found = said("f =~ NA*x1 + a*x2 + a*x3 + (-0.5)*x4 + 1e-1*x5 + b*2*x6\nf ~~ 1*f\nx1 ~ b*1")
    assert [found[f"f =~ {name}"] for name in COLUMNS] == [
        *("f =~ x1", "f =~ x2", "f =~ x2"),
        *(-0.5, 0.1, 2),
    ]
    assert (found["f ~~ f"], found["x1 ~ 1"]) == (1, 2)


def test_a_label_on_a_first_loading_fixes_those_that_share_it():
    assert said("f =~ a*x1 + a*x2 + x3")["f =~ x2"] == 1


def test_na_is_a_name_unless_it_modifies():
    assert said("NA =~ NA*x1 + x2\nx3 ~ NA")["x3 ~ NA"] == "x3 ~ NA"


def test_several_names_on_the_left_each_get_the_whole_right_side():
    assert said("x1 + x2 ~ x3 + 0*x4") == said("x1 ~ x3 + 0*x4\nx2 ~ x3 + 0*x4")


def test_a_vector_gives_each_group_its_own_and_a_single_label_ties_all():
    found = said("f =~ c(1, NA)*x1 + c(a, b)*x2 + c*x3 + c(a, 0.5)*x4", ("A", "B"))
    assert found["f =~ x1"] == [1, "f =~ x1 (B)"]
    assert found["f =~ x2"] == ["f =~ x2 (A)", "f =~ x2 (B)"]
    assert found["f =~ x3"] == ["f =~ x3", "f =~ x3"]
    assert found["f =~ x4"] == ["f =~ x2 (A)", 0.5]


def test_a_single_indicator_has_no_residual_and_a_predictor_is_conditioned_on():
    table = table_of("f =~ x1\nf ~ x2 + x3\nx3 ~~ x3")
    assert said("f =~ x1\nf ~ x2")["x1 ~~ x1"] == 0
    assert table.covariates == ("x2",)


@pytest.mark.parametrize(
    ("text", "is_plain"),
    [
        ("f =~ x1 + x2 + x3\ng =~ x4 + x5 + x6", True),
        ("f =~ 1*x1 + x2 + x3\ng =~ x4 + x5 + x6\nf ~~ g\nx1 ~~ x1", True),
        ("f =~ x1 + x2 + x3\ng =~ x4 + x5 + x6\nf ~~ 0*g", True),
        ("f =~ x1 + a*x2 + x3\ng =~ x4 + x5 + x6", False),
        ("f =~ 2*x1 + x2 + x3\ng =~ x4 + x5 + x6", False),
        ("f =~ x1 + x2 + x3\ng =~ x4 + x5 + x6\nf ~ g", False),
    ],
)
def test_text_that_says_no_more_than_a_dict_is_that_dict(text, is_plain):
    found = with_structure(Specification("fa", 0), as_request(text), COLUMNS)
    listed = {"f": COLUMNS[:3], "g": COLUMNS[3:]}
    request = as_request(listed, correlated="0*g" not in text)
    assert (found == with_structure(Specification("fa", 0), request, COLUMNS)) == is_plain


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("g =~ x4 + x5 +", "ends where a name or a number should follow"),
        ("g =~ x4 x5", "expected '\\+' or '\\*', but found 'x5'"),
        ("g =~ x4 + X5", "'X5' is neither a column nor a factor. The nearest is 'x5'"),
        ("x4 ~ visaul", "The nearest is 'visual'"),
        ("d := 2 * lable", "'lable' is neither a label nor defined above. The nearest is 'label'"),
        ("label := 2", "the name 'label' is taken"),
        ("x2 ~ visual", "was given already, on line 1"),
        ("x4 ~ x4", "a variable predicts itself"),
        ("x4 ~ c(a, b)*x5", "c\\(\\) has 2 values, but the data have 1 group"),
        ("x4 ~~ -1*x4", "cannot be negative"),
        ("x4 ~ 1e999*x5", "too large"),
        ("label == 1", "a constraint"),
        ("label > 0", "an inequality"),
        ("g <~ x4 + x5", "a composite"),
        ("x4 | t1", "a threshold"),
        ("x4 ~*~ x4", "a scale factor"),
        ("x4 ~ x5:x6", "an interaction"),
        ("level: 1", "multilevel"),
        ("x4 ~ x5 + x6 + x5*x6", "the column 'x5' would be only a label. For an interaction"),
        ("model <- 'g =~ x4'", "only the text between the quotes"),
        ("g =~ item 1 + item 2", "`backticks`"),
        ("x4 ~ start(1)*x5", "start\\(\\) is not supported"),
        ('efa("e")*g =~ x4', "efa\\(\\) is not supported"),
        ("d := __import__('os')", "__import__\\(\\) is not one of"),
        ("d := " + "(" * 1000 + "1" + ")" * 1000, "nests more than 30 deep"),
        ("d := " + "-" * 5000 + "1", "nests more than 30 deep"),
    ],
)
def test_a_mistake_gets_its_line_and_its_cause(line, message):
    request = as_request(f"visual =~ x1 + label*x2 + x3\n\n{line}")
    with pytest.raises(InputError, match=f"^Line 3 of the structure: .*{message}"):
        completed(request, [name for name in COLUMNS if name in request.structure.lower()])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no statement"),
        ("#" * 200_001, "may have 200,000 letters"),
        (
            "+".join(f"a{i}" for i in range(150)) + "~" + "+".join(f"b{i}" for i in range(150)),
            "terms",
        ),
        ("f =~ " + "+".join(f"a{i}" for i in range(300)), "The limit is 300 factors and columns"),
    ],
    ids=["empty", "letters", "terms", "variables"],
)
def test_a_text_past_a_limit_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        with_structure(Specification("fa", 0), as_request(text), [])


_EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", "2.0", "0.5"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from([" + ", "-", "*", " / ", "^"]), inner).map("".join),
        st.tuples(st.sampled_from(["({})", "-{}", "exp({})", "abs({})"]), inner).map(
            lambda each: each[0].format(each[1])
        ),
    ),
    max_leaves=8,
)


@given(_EXPRESSIONS)
def test_a_definition_follows_the_usual_order_of_operations(expression):
    known = {"a": np.float64(1.3), "b": np.float64(0.7)}
    ((definition, _),) = syntax.read(f"x ~ a*y\nd := {expression}").definitions
    in_python = expression.replace("^", "**").replace("2.0", "two").replace("0.5", "half")
    names = known | {"exp": np.exp, "two": np.float64(2), "half": np.float64(0.5)}
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(definition.value(known, np), eval(in_python, names), rtol=1e-12)


@given(st.sampled_from(CASES), st.randoms(use_true_random=False))
def test_the_order_of_statements_changes_no_parameter(case, rng):
    def meaning(lines):
        table = table_of("\n".join(lines))
        return {
            syntax.Term(*c[:3]).key: (c.label, c.unknown == FIXED, c.value) for c in table.cells
        }

    lines = LAVAAN[case]["model"].splitlines()
    assert meaning(rng.sample(lines, len(lines))) == meaning(lines)


_PIECES = (
    *("=~", "~~", "~", ":=", "+", "*", "-", "/", "^", "(", ")", ",", ";", "\n", "#", "`", '"', " "),
    *("c(", "NA", "0", "1", "1e400", ".", "x1", "y1", "visual", "a", "é", "\0", "\u2028", "sqrt("),
)


def mutated(rng):
    """Return a reference model with a few pieces cut out, put in or repeated."""
    text = LAVAAN[rng.choice(CASES)]["model"]
    for _ in range(rng.randint(1, 2)):
        start = rng.randrange(len(text) + 1)
        end = start + rng.choice([0, 0, 1, 3, 10])
        text = text[:start] + rng.choice([*_PIECES, "", text[start:end] * 2]) + text[end:]
    return text


@pytest.mark.parametrize(
    "count", [1000, pytest.param(100_000, marks=[pytest.mark.slow, pytest.mark.study])]
)
def test_any_text_gives_a_table_or_our_error(count):
    rng = random.Random(0)
    n_read = 0
    for _ in range(count):
        text, groups = mutated(rng), rng.choice([("",), ("A", "B")])
        try:
            request = as_request(text)
            with_structure(Specification("fa", 0), request, columns_named(request), groups)
        except InputError:
            continue
        n_read += 1
    assert 0.1 < n_read / count < 0.9
