"""Plant a fault in loadstone's own source, fit a table, and see which checks notice."""

import warnings
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks import tables
from benchmarks.planting import planted
from loadstone import ConvergenceWarning, fit

_RATINGS = "40 rows of ratings"
_ABILITIES = {"a": ["x1", "x2", "x3"], "b": ["x4", "x5", "x6"]}
_HOLZINGER = tables.holzinger()
_NOISE = _HOLZINGER[:20].apply(np.random.default_rng(0).permutation)  # No factor is left.
_SCHOOLS = "Two schools, structural"
_SCHOOLS_BY_ML = "Two schools, structural, ML"
_FEW_PUPILS = "24 pupils of two schools, structural"
PATHS = {
    "structure": """
        visual =~ x1 + x2 + x3
        textual =~ x4 + c(same, same)*x5 + c(same, same)*x6
        visual ~ c(a1, a2)*age
        textual ~ c(b1, b2)*visual
        x2 ~~ x5
        indirect := a1*b1
    """,
    "group": "school",
    "equal": ["loadings", "intercepts", "residuals"],
}

# A prior or a Jacobian shows only beside few rows, and missing cells only where there are some.
# A sign shows only where a factor is so weak that its draws change sign.
FITS = {
    "Holzinger-Swineford": partial(fit, _HOLZINGER, 3),
    "Holzinger-Swineford with missing cells": partial(fit, tables.with_gaps(_HOLZINGER), 3),
    "Its first 60 rows with missing cells": partial(fit, tables.with_gaps(_HOLZINGER[:60], 0.2), 1),
    "Its first 40 rows": partial(fit, _HOLZINGER[:40], 2),
    "Its first 40 rows, by PPCA": partial(fit, _HOLZINGER[:40], 2, "ppca"),
    "Explicit z, oblimin": partial(
        fit, tables.two_clusters(), 2, rotation="oblimin", marginalize=False, draws=500
    ),
    "Its first 40 rows, confirmatory": partial(fit, _HOLZINGER[:40], structure=_ABILITIES),
    "20 rows of noise, confirmatory": partial(fit, _NOISE, structure=_ABILITIES),
    _RATINGS: partial(fit, tables.few_ratings(), 1, ordinal=True),
    _SCHOOLS: partial(fit, tables.pupils(), **PATHS),
    _SCHOOLS_BY_ML: partial(fit, tables.pupils(with_gaps=True), **PATHS, method="ml"),
    _FEW_PUPILS: partial(fit, tables.pupils()[::13], **PATHS),
}


class Fault(NamedTuple):
    """A change to one file, and the fit in which it should show."""

    path: str
    right: str
    wrong: str
    fit: str = "Holzinger-Swineford"


FAULTS = {
    "A complete table's noise × 1.05": Fault(
        "models/gaussian/complete.py", "    scaled =", "    noise = 1.05 * noise\n    scaled ="
    ),
    "The kernel's noise × 1.05": Fault(
        "models/gaussian/kernel.py",
        "(*parameters, rows.T",
        "(*parameters._replace(noise_variance=1.05 * parameters.noise_variance), rows.T",
        "Its first 60 rows with missing cells",
    ),
    "The kernel takes a missing cell for the mean": Fault(
        "models/gaussian/kernel.py",
        "StandIns._fields)\n",
        "StandIns._fields)\n    masks = 1 + 0 * masks\n",
        "Its first 60 rows with missing cells",
    ),
    "The kernel for few gaps takes them for the mean": Fault(
        "models/gaussian/few_gaps.py",
        "    arrays = stand_ins.",
        "    masks = 1 + 0 * masks\n    stand_ins = stand_ins._replace(masks=masks)\n"
        "    arrays = stand_ins.",
        "Holzinger-Swineford with missing cells",
    ),
    "No Jacobian of the gauge": Fault(
        "models/rewriting/gauge.py",
        "self.powers() + 1",
        "0 * self.powers() + 1",
        "Its first 40 rows",
    ),
    "The loadings' prior has half its scale": Fault(
        "models/priors/multivariate_t.py",
        "np.repeat(scale[",
        "np.repeat(0.5 * scale[",
        "Its first 40 rows",
    ),
    "The noise's prior has twice its scale": Fault(
        "models/gaussian/observation.py",
        "(units.scale**2)",
        "(2 * units.scale**2)",
        "Its first 40 rows",
    ),
    "PPCA's prior of the noise has 100 times its scale": Fault(
        "models/gaussian/observation.py",
        "(units.scale**2)",
        "(100 * units.scale**2)",
        "Its first 40 rows, by PPCA",
    ),
    "The intercept's prior has half its sd": Fault(
        "models/gaussian/observation.py",
        "center, units.scale)",
        "center, 0.5 * units.scale)",
        "Its first 40 rows",
    ),
    "The noise returns to the data's units by the sd, not the variance": Fault(
        "src/loadstone/inference/posterior/standardized.py", "* scale**2", "* scale"
    ),
    "z turns like the loadings under an oblique rotation": Fault(
        "src/loadstone/inference/draws.py",
        "np.linalg.inv(matrices).mT",
        "matrices",
        "Explicit z, oblimin",
    ),
    "The scores × 1.1": Fault(
        "analytic/gaussian/draws.py", "= regressors @ gain.T", "= 1.1 * regressors @ gain.T"
    ),
    "The scores' sds leave out the parameters' uncertainty": Fault(
        "analytic/gaussian/draws.py",
        "within + np.transpose(between)",
        "within",
        "Its first 40 rows",
    ),
    "The correlations' prior is LKJ(4)": Fault(
        "models/priors/correlation.py",
        "_SHAPE = 2",
        "_SHAPE = 4",
        "Its first 40 rows, confirmatory",
    ),
    "Φ keeps its sign when a factor is reversed": Fault(
        "src/loadstone/inference/alignment/matrices.py",
        "matrices.mT @ draws.factor_correlation @ matrices",
        "draws.factor_correlation",
        "20 rows of noise, confirmatory",
    ),
    "The Jacobian of the ordinal z × 0.9": Fault(
        "models/ordinal/coordinates.py",
        "of_location + of_z",
        "of_location + 0.9 * of_z",
        _RATINGS,
    ),
    "No Jacobian of the thresholds' gaps": Fault(
        "models/ordinal/thresholds.py",
        "return pt.sum(pt.where(self",
        "return 0 * pt.sum(pt.where(self",
        _RATINGS,
    ),
    "The probit kernel takes a missing cell for the lowest category": Fault(
        "models/ordinal/kernel.py", "categories.values.shape[1], codes)", "0, codes)", _RATINGS
    ),
    "The generative model's cuts are its standardised thresholds": Fault(
        "models/ordinal/observation.py",
        "cuts = standardized * probit",
        "cuts = standardized + 0 * probit",
        _RATINGS,
    ),
    "The ordinal scores × 1.1": Fault(
        "analytic/ordinal/draws.py", "0, first)[which]", "0, 1.1 * first)[which]", _RATINGS
    ),
    "PyMC's residual covariances × 0.9": Fault(
        "models/structural/matrices.py",
        ".set(unknowns[free.unknown])",
        ".set(unknowns[free.unknown] * (1 - 0.1 * (free.op == '~~') * (free.row != free.column)))",
        _SCHOOLS,
    ),
    "PyMC's slopes × 1.1": Fault(
        "models/structural/matrices.py",
        ".set(unknowns[free.unknown])",
        ".set(unknowns[free.unknown] * np.where(free.op == '~', 1.1, 1))",
        _SCHOOLS,
    ),
    "In PyMC, a shared loading is 5% larger after the first group": Fault(
        "models/structural/matrices.py",
        ".set(unknowns[free.unknown])",
        ".set(unknowns[free.unknown] * (1 + 0.05 * (free.op == '=~') * free.group))",
        _SCHOOLS,
    ),
    "PyMC leaves out the second group's factor means": Fault(
        "models/structural/matrices.py",
        ".set(unknowns[free.unknown])",
        ".set(unknowns[free.unknown] * ((free.op != MEAN) | (free.row > 1)))",
        _SCHOOLS,
    ),
    "The prior of paths has half its sd": Fault(
        "models/structural/unknowns.py", "_SD_OF_PATHS = 2", "_SD_OF_PATHS = 1", _FEW_PUPILS
    ),
    "The prior of residual correlations is narrower": Fault(
        "models/structural/correlations.py", "sizes) + 3.0", "sizes) + 7.0", _FEW_PUPILS
    ),
    "The search's gradient in a shared label is that of its last cell": Fault(
        "analytic/structural/likelihood.py",
        "slopes[some] = summed_by_unknown(self.free, by_cell, unknowns.shape[1])",
        "slopes[some, self.free.unknown] = by_cell",
        _SCHOOLS_BY_ML,
    ),
    "The closed forms halve a residual covariance": Fault(
        "analytic/structural/cells.py",
        "halves + halves.mT * (1 - np.eye(size))",
        "(halves + halves.mT) / 2",
        _SCHOOLS_BY_ML,
    ),
    "Standardised slopes are upside down": Fault(
        "analytic/structural/cells.py",
        "sd[:, group, row] / sd[:, group, column]",
        "sd[:, group, column] / sd[:, group, row]",
        _SCHOOLS_BY_ML,
    ),
    "New rows are scored as if of the first group": Fault(
        "src/loadstone/inference/solution.py",
        "self.table.groups_of(new)",
        "None",
        _SCHOOLS_BY_ML,
    ),
}


def statuses(name, fault=None):
    """Return the status of each part of a fit's verdict, with this fault planted."""
    change = planted(fault.path, fault.right, fault.wrong) if fault else nullcontext()
    with change, warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        verdict = FITS[name](seed=1).validate()
    return {label: part.status for label, part in verdict.parts.items()}


def faults():
    """Yield the parts of the verdict that each fault fails."""
    for name, fault in FAULTS.items():
        failed = [part for part, status in statuses(fault.fit, fault).items() if status == "fail"]
        yield {
            "Planted fault": name,
            "Table": fault.fit,
            "Parts that fail": "; ".join(failed) or "none",
        }
