"""A program written against a release keeps working, and keeps its results."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats

from tests.helpers import ROOT, matched
from tests.promises import surface

# This default became None: still varimax, unless a prior has an orientation that it would undo.
NEW_DEFAULTS = {"release_5f08b6b": {"loadstone.fit": {"rotation"}}}
# This counted missing cells as seen. tests/statistics holds its right value.
CORRECTED = ["bartlett_chi_square"]
BY_FACTOR = ["loadings", "standardized_loadings", "variance_explained"]


@pytest.fixture(params=sorted(ROOT.glob("tests/data/release_*.json")), ids=lambda path: path.stem)
def release(request):
    return json.loads(request.param.read_text()) | {"name": request.param.stem}


def broken_calls(then, now):
    """Name the parameters through which a call that worked then could fail or differ now."""
    positional = [each for each in then if each[1] != "KEYWORD_ONLY"]
    moved = [old[0] for old, new in zip(positional, now, strict=False) if old[:2] != new[:2]]
    defaults = {name: default for name, _, default in now}
    gone = [name for name, _, _ in then if name not in defaults]
    changed = [name for name, _, old in then if old not in ("required", defaults.get(name))]
    optional_before = {name: default != "required" for name, _, default in then}
    demanded = [
        name
        for name, default in defaults.items()
        if default == "required" and optional_before.get(name, True)
    ]
    return {*moved, *gone, *changed, *demanded}


@pytest.mark.parametrize(
    ("changed", "broken"),
    [
        (lambda a, b=1, d=0, *, c=2, e=0: None, set()),
        (lambda a, d=0, b=1, *, c=2: None, {"b"}),
        (lambda a, *, b=1, c=2: None, {"b"}),
        (lambda a, b=1: None, {"c"}),
        (lambda a, b=5, *, c=2: None, {"b"}),
        (lambda a, b=1, *, c=2, d: None, {"d"}),
    ],
)
def test_each_way_of_breaking_a_signature_is_seen(changed, broken):
    then = surface.parameters(lambda a, b=1, *, c=2: None)
    assert broken_calls(then, surface.parameters(changed)) == broken


def test_every_released_name_takes_every_call_that_it_took(release):
    now = surface.names()
    assert release["names"].keys() <= now.keys()
    broken = {
        name: broken_calls(then, now[name]) for name, then in release["names"].items() if then
    }
    allowed = NEW_DEFAULTS.get(release["name"], {})
    assert {name: found for name, found in broken.items() if found} == allowed


def test_every_released_flag_takes_every_value_that_it_took(release):
    now = surface.flags()
    for flag, then in release["flags"].items():
        assert set(then["choices"]) <= set(now[flag]["choices"])
        allowed = {"choices": now[flag]["choices"]}
        assert then | allowed == now[flag], flag


@pytest.mark.parametrize("model", ["fa", "ppca"])
def test_maximum_likelihood_gives_the_released_numbers(release, model):
    now = surface.estimates(model)
    for name, values in release["estimates"][model].items():
        expected, found = (pd.json_normalize(each) for each in (values, now[name]))
        expected = expected.drop(columns=CORRECTED, errors="ignore")
        np.testing.assert_allclose(found[expected.columns], expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("model", ["fa", "ppca"])
def test_a_seeded_fit_gives_the_released_posterior(release, model):
    # Another processor rounds differently and so draws differently: hence Monte Carlo error.
    then, now = release["posterior"][model], surface.posterior(model)
    assert then["settings"].items() <= now["settings"].items()
    # Two factors explain shares of variance that are equal within that error, so either may lead.
    order = matched(now["mean"]["loadings"], then["mean"]["loadings"]).argmax(axis=0)
    for part, name in product(("mean", "error"), BY_FACTOR):
        now[part][name] = np.take(now[part][name], order, axis=-1)
    # The rotation follows the mean of the draws, so they all share its small Monte Carlo error.
    # Their own standard errors leave that out, so it is judged apart.
    turn, _ = linalg.orthogonal_procrustes(*(each["mean"]["loadings"] for each in (now, then)))
    assert np.abs(turn - np.eye(3)).max() < 4 * np.max(now["error"]["loadings"])
    for name in "loadings", "standardized_loadings":
        now["mean"][name] = now["mean"][name] @ turn
    gaps = [
        np.subtract(now["mean"][name], mean) / np.hypot(now["error"][name], then["error"][name])
        for name, mean in then["mean"].items()
    ]
    scores = np.abs(np.concatenate(gaps, axis=None))
    assert scores.max() < stats.norm.isf(0.001 / (2 * scores.size))
