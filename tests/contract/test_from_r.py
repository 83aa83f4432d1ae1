"""The manual's table for users of R names only calls and arguments that exist."""

import inspect
import re

import loadstone
from tests.helpers import ROOT

ROWS = re.findall(r"^\| `.*? \| (.*?) \|", (ROOT / "docs/from-r.md").read_text(), re.MULTILINE)
CALLS = re.findall(r"`(loadstone|fit|a)\.(\w+)(\([^`]*)?", " ".join(ROWS))


def test_each_call_exists_and_takes_its_keywords():
    assert len(CALLS) > 25
    for owner, name, rest in CALLS:
        member = getattr(loadstone if owner == "loadstone" else loadstone.Fit, name)
        for keyword in re.findall(r"(\w+)=", rest):
            assert keyword in inspect.signature(member).parameters
