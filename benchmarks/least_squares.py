"""Weighted least squares: its cost beside lavaan's, its growth, and its agreement with NUTS."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd

import loadstone
from benchmarks.efficiency import r_has
from benchmarks.processes import comparison, run
from benchmarks.tables import ROOT

_TRAITS = "; ".join(f"{t} =~ " + " + ".join(f"{t}{i}" for i in "23451") for t in "ACENO")

# Each side's time is that of the fit, its standard errors and its test, without imports.
_OURS = """
import json, resource, time
import numpy as np, pandas as pd
import loadstone
from loadstone.core.threads import single_threaded

{table}
seconds = []
with single_threaded():
    for _ in range({repeats}):
        started = time.process_time()
        fit = loadstone.fit(data, {model}, ordinal=True, method="wls")
        fitted = time.process_time()
        fit.parameter_table()
        measured = time.process_time()
        assert fit.converged and fit.fit_indices()["scaled_chi_square"] > 0
        seconds.append(np.diff([started, fitted, measured, time.process_time()]))
print(json.dumps([np.median(seconds, axis=0).tolist(), resource.getrusage(0).ru_maxrss]))
"""
_SIMULATED = """
rng = np.random.default_rng(0)
z = 0.5 * rng.standard_normal(({n}, 1)) + rng.standard_normal(({n}, 5))
x = np.repeat(z, {p} // 5, axis=1) + rng.standard_normal(({n}, {p}))
data = pd.DataFrame(np.digitize(x, [-2, -1, 0, 1, 2])).add_prefix("x")
data = data.mask(rng.random(x.shape) < 0.01)
listed = {{f"f{{j}}": list(each) for j, each in enumerate(np.split(data.columns, 5))}}
"""
_LAVAAN = f"""
suppressMessages(library(lavaan))
bfi <- read.csv("data/bfi.csv")
once <- function() {{
  fit <- cfa("{_TRAITS}", bfi, ordered = TRUE, missing = "pairwise")
  list(parameterEstimates(fit), fitMeasures(fit, c("chisq.scaled", "cfi.scaled", "rmsea.scaled")))
}}
cat(median(replicate(3, sum(system.time(once())[1:2]))))
"""


def against_lavaan():
    """Yield the CPU time of bfi's five traits, with their missing cells."""
    table = 'data = pd.read_csv("data/bfi.csv")'
    _, (seconds, _) = run(_OURS.format(table=table, model=f"structure={_TRAITS!r}", repeats=3))
    work = "Five traits, with standard errors and the test"
    if not r_has("lavaan"):
        print("Rscript or lavaan is absent, so its column is left out.", file=sys.stderr)
        yield {"Work": work, "loadstone": f"{sum(seconds):.3g} s"}
        return
    theirs = subprocess.run(["Rscript", "-e", _LAVAAN], cwd=ROOT, check=True, capture_output=True)
    yield comparison(work, sum(seconds), "lavaan's WLSMV", float(theirs.stdout))


def growth(sizes=((2800, 25), (28_000, 25), (2800, 250))):
    """Yield the CPU time and the memory of five factors, on simulated six-point ratings."""
    for n, p in sizes:
        for name, model in (("Confirmatory", "structure=listed"), ("Exploratory", "5")):
            code = _OURS.format(table=_SIMULATED.format(n=n, p=p), model=model, repeats=1)
            _, (seconds, kilobytes) = run(code, most_bytes=4 * 10**9)
            steps = zip(("Fit", "Standard errors", "Test"), seconds, strict=True)
            yield {
                "Table": f"{n:,} × {p}",
                "Model": name,
                **{step: f"{each:.2g} s" for step, each in steps},
                "Peak memory": f"{kilobytes / 1e3:.0f} MB",
            }


def against_nuts():
    """Yield how far the two methods' results lie apart, for five factors of all of bfi."""
    bfi = pd.read_csv(ROOT / "data/bfi.csv")
    quick = loadstone.fit(bfi, 5, ordinal=True, method="wls")
    with warnings.catch_warnings(action="ignore", category=loadstone.ConvergenceWarning):
        drawn = loadstone.fit(bfi, 5, ordinal=True, chains=2, draws=200, tune=150, seed=1)
    nearest = drawn.congruence(quick).abs().idxmax()  # Two factors of like size may swap.
    order = dict(zip(nearest, nearest.index, strict=True))
    loadings = drawn.standardized_loadings.rename(columns=order)
    scores = drawn.scores(bfi[:300])[list(order)].rename(columns=order)
    differences = {
        "Standardised loadings": loadings - quick.standardized_loadings,
        "Thresholds": drawn.thresholds - quick.thresholds,
        "Scores of the first 300 rows": scores - quick.scores(bfi[:300])[nearest.index],
    }
    for name, table in differences.items():
        sizes = table.abs().to_numpy()
        yield {
            "Difference in": name,
            "Median": f"{np.median(sizes):.3f}",
            "Largest": f"{sizes.max():.3f}",
        }
