import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import loadstone
from loadstone import InputError
from loadstone.core.settings import Naming
from loadstone.core.structure import Structure
from tests.helpers import ABILITIES


def _of(correlated=True, **factors):
    columns = sorted({column for members in factors.values() for column in members})
    return Structure.of({name: list(each) for name, each in factors.items()}, columns, correlated)


@pytest.mark.parametrize(
    ("factors", "correlated", "cause"),
    [
        ({"f": "abc", "g": "d"}, True, "factor 'g' has 1 column"),
        ({"f": "abc", "g": "de"}, False, "factor 'g' has 2 columns"),
        ({"f": "ab"}, True, "factor 'f' has 2 columns"),
        ({"f": "abcdef", "g": "fedcba"}, False, "list the same columns"),
        ({"g": "abcdefghi", "a": "abc", "b": "def", "c": "ghi"}, True, "give correlated=False"),
        ({"g": "abcd", "a": "abc", "b": "bcd"}, False, "14 free parameters, but 4 columns"),
        (
            {"f": "abcde", "g": "cdefg", "h": "hij", "k": "ijk"},
            False,
            "'h', 'i', 'j', 'k' on 'h', 'k'",
        ),
    ],
)
def test_a_structure_that_is_not_identified_is_refused_with_its_cause(factors, correlated, cause):
    with pytest.raises(InputError, match=f"not identified.*{cause}"):
        _of(correlated, **factors)


@pytest.mark.parametrize(
    ("factors", "correlated"),
    [
        ({"f": "abc"}, True),
        ({"f": "ab", "g": "cd"}, True),
        ({"f": "abcd", "g": "def"}, True),
        ({"g": "abcdefghi", "a": "abc", "b": "def", "c": "ghi"}, False),
    ],
)
def test_an_identified_structure_survives_as_its_matrix_of_places(factors, correlated):
    structure = _of(correlated, **{name: members[::-1] for name, members in factors.items()})
    places = structure.places
    again = Structure.from_places(places, factors, structure.columns, structure.correlated)
    assert again == structure


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"f": ["a", "b", "z"]}, "lists 'z', which is not among the columns"),
        ({"f": ["a", "b", "a"]}, "lists 'a' twice"),
        ({"f": "abc"}, "needs a list of columns"),
        ({"f": {"a", "b", "c"}}, "needs a list of columns"),
        ({"f": ["a", "b"], "f_sd": ["b", "c"]}, "'f_sd' would repeat"),
        ({"communality": ["a", "b", "c"]}, "'communality' would repeat"),
        ({"f": ["a", "b"], "f_raw": ["b", "c"]}, "'f_raw' would repeat"),
        ({" ": ["a", "b", "c"]}, "blank"),
        ([["a", "b", "c"]], "must map each factor's name"),
        ({}, "must map each factor's name"),
    ],
)
def test_a_malformed_structure_is_refused(given, words):
    with pytest.raises(InputError, match=words):
        Structure.of(given, list("abc"), None)


@given(st.permutations("abcd"), st.permutations("abcd"), st.sets(st.sampled_from("abcd")))
def test_two_relabellings_compose(first, second, flip):
    plain = Naming.plain("abcd")
    twice = plain.changed({}, flip, first).changed({}, flip, second)
    assert twice == plain.changed({}, [], second)
    np.testing.assert_array_equal(twice.matrix.T @ twice.matrix, np.eye(4))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (({"z": "y"}, [], None), "There is no factor 'z'"),
        (({"a": "b"}, [], None), "'b' would repeat"),
        (({}, ["z"], None), "flip names 'z'"),
        (({"a": "x"}, ["a", "x"], None), "twice"),
        (({}, [], ["a"]), "lacks 'b'"),
        (({"a": "b", "b": "a"}, ["a"], None), "old name and another's new one"),
    ],
)
def test_an_unclear_relabelling_is_refused(arguments, words):
    with pytest.raises(InputError, match=words):
        Naming.plain("ab").changed(*arguments)


_ITERABLES = [iter, tuple, np.array, pd.Index, pd.Series, lambda names: dict.fromkeys(names).keys()]


@pytest.mark.parametrize("form", _ITERABLES)
def test_columns_may_come_in_any_ordered_iterable(form):
    structure = Structure.of({"f": form(list("cab"))}, form(list("abc")), None)
    assert structure == Structure(("f",), ((2, 0, 1),), tuple("abc"), False)
    assert Structure.from_listing(structure.as_listing(), "abc", False) == structure


def test_fit_takes_a_structure_of_generators(holzinger):
    structure = {factor: iter(columns) for factor, columns in ABILITIES.items()}
    fit = loadstone.fit(holzinger, structure=structure, method="ml")
    assert fit.settings["structure"] == ABILITIES
