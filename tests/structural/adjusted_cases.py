"""lavaan's fits by WLSMV and by MLR, which tests/data/adjusted.R makes."""

import json
from functools import cache

import numpy as np
import pandas as pd

import loadstone
from tests.helpers import ROOT

ADJUSTED = json.loads((ROOT / "tests/data/adjusted.json").read_text())
TESTS = [f"x{i}" for i in range(1, 10)]
THREE = ADJUSTED["cases"]["three"]["call"]["structure"]

_FILES = {"pupils": "pupils.csv", "gaps": "pupils_with_gaps.csv"}
_CUTS = {"x2": [6], "x8": [6]} | {name: [2, 3.5] for name in TESTS[3:6]}


def rated(ordinal=TESTS, data="pupils"):
    """Return the pupils, with some of their scores cut into two to four categories."""
    table = pd.read_csv(ROOT / "data" / _FILES[data])
    for name in ordinal:
        cuts = np.add(_CUTS.get(name, [3, 4.5, 5.5]), 0.001)
        table[name] = np.digitize(table[name], cuts) + 0 * table[name]
    return table


@cache
def fitted(case):
    call = dict(ADJUSTED["cases"][case]["call"])
    table = rated(call.get("ordinal", ()), call.pop("data"))
    if call["structure"].startswith("efa"):
        table, call = table[TESTS], call | {"structure": None, "n_factors": 2}
    return loadstone.fit(table, seed=1, **call)
