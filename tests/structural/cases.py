"""The fits that lavaan made, each with its data, text and options."""

import json
from functools import cache

import pandas as pd

import loadstone
from tests.helpers import ROOT

LAVAAN = json.loads((ROOT / "tests/data/structural.json").read_text())
CASES = (
    *("plain", "residual_covariance", "second_order", "covariates", "democracy", "growth"),
    *("configural", "metric", "scalar", "strict", "partial", "gaps"),
)
KEY = ["lhs", "op", "rhs", "group"]

_ARGUMENTS = {"group": "group", "group.equal": "equal", "group.partial": "free"}


def data_of(case):
    return pd.read_csv(ROOT / "data" / LAVAAN[case]["data"])


def arguments_of(case):
    options = LAVAAN[case]["options"] or {}
    given = {ours: options[theirs] for theirs, ours in _ARGUMENTS.items() if theirs in options}
    return {"structure": LAVAAN[case]["model"], **given}


@cache
def estimated(case):
    return loadstone.fit(data_of(case), method="ml", seed=1, **arguments_of(case))
