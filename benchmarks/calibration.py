"""Simulation-based calibration of `fit`'s route, whole and with a term left out."""

from contextlib import nullcontext
from unittest import mock

import numpy as np
import pymc as pm

import loadstone
from loadstone.models.rewriting.gauge import Gauge


def without_jacobian():
    """Leave Σⱼ (q − j) log Tⱼⱼ out of the gauge."""
    return mock.patch.object(Gauge, "powers", lambda gauge: np.zeros(gauge.n_pinned))


def sensitive():
    """Return settings in which the Jacobian weighs most: few rows, and many strong factors."""
    priors = {"noise_variance": pm.LogNormal.dist(-5, 0.3)}
    return {"n_factors": 4, "n_features": 8, "n_rows": 12, "priors": priors}


def calibration(runs=150):
    """Yield the verdict for each model."""
    cases = [
        ("25 × 6, 2 factors, default priors", {}, runs, nullcontext),
        ("12 × 8, 4 strong factors", sensitive(), runs // 2, nullcontext),
        ("the same, Jacobian left out", sensitive(), runs // 2, without_jacobian),
    ]
    for model in ("fa", "ppca"):
        for name, settings, count, change in cases:
            with change():
                verdict = loadstone.calibrate(model, runs=count, **settings)
            yield _row(model, name, count, verdict)


def of_other_models(runs=100):
    """Yield the verdicts for a confirmatory model and for ordinal ones."""
    structure = {"a": [0, 1, 2], "b": [2, 3, 4], "c": [5, 6, 7]}
    cases = [
        ("confirmatory", "40 × 8, 3 factors", {"structure": structure, "n_rows": 40}),
        ("ordinal", "25 × 5, mixed, 1 factor", {"n_factors": 1, "categories": [2, 4, 3, 2, 0]}),
    ]
    for model, name, settings in cases:
        yield _row(model, name, runs, loadstone.calibrate(runs=runs, **settings))


def structural():
    """Return a model with groups, shared loadings, a covariate and a residual covariance."""
    text = "F =~ a + b + c + d; F ~ age; a ~~ b"
    return {"structure": text, "n_groups": 2, "equal": ["loadings", "intercepts"], "n_rows": 30}


def of_structural_model(runs=60):
    """Yield the verdict for a structural model with groups."""
    verdict = loadstone.calibrate(runs=runs, draws=250, **structural())
    yield _row("structural", "2 groups of 30 × 5, 1 factor", runs, verdict)


def _row(model, tables, runs, verdict):
    bias = verdict.checks.loc["bias"]
    return {
        "Model": model,
        "Tables": tables,
        "Runs": runs,
        "Verdict": verdict.status,
        "Largest bias (sd)": f"{abs(bias.error):.2f}",
        "Could see": f"{bias.detectable:.2f}",
    }
