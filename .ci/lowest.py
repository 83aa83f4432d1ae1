"""Fit and check a model, in an environment that holds the lowest versions that we declare."""

import tempfile
import tomllib
import warnings
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

import loadstone

# A bound that the resolver cannot reach, because another package excludes it, would go untested.
for text in tomllib.loads(Path("pyproject.toml").read_text())["project"]["dependencies"]:
    requirement = Requirement(text)
    (bound,) = (Version(each.version) for each in requirement.specifier if each.operator == ">=")
    installed = Version(version(requirement.name))
    assert installed == bound, f"{text} is declared, but the lowest that installs is {installed}."

warnings.filterwarnings("error", "loadstone's own compiler")
fit = loadstone.fit(
    loadstone.read_table(files("loadstone") / "data/holzinger_swineford.csv"), 3, seed=1
)
assert fit.converged
fit.validate().assert_passed()
with tempfile.TemporaryDirectory() as folder:
    fit.report(Path(folder) / "report.html")
    fit.save(Path(folder) / "fit.nc")
    assert loadstone.load(Path(folder) / "fit.nc").loadings.equals(fit.loadings)

compiler = fit.idata["sample_stats"].attrs["compiler"]
print(f"On PyMC {version('pymc')} the fit passed its check, by the {compiler} compiler.")
assert compiler == "native"
