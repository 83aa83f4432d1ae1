"""Maximum likelihood of structural models beside lavaan itself, which needs R and jsonlite."""

import json
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import loadstone
from benchmarks.generated import Generated, generated
from benchmarks.processes import comparison, run
from benchmarks.tables import ROOT
from loadstone.core.threads import single_threaded

_REPEATS = 9
_KEY = ["lhs", "op", "rhs", "group"]
_INDICES = {"log_likelihood": "logl", "chi_square": "chisq"} | {
    name: name for name in ("df", "cfi", "tli", "rmsea")
}
_DEMOCRACY = json.loads((ROOT / "tests/data/structural.json").read_text())["democracy"]["model"]
_ABILITIES = "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6\nspeed =~ x7 + x8 + x9"
_TRAITS = "\n".join(f"{t} =~ " + " + ".join(f"{t}{i}" for i in "23451") for t in "ACENO")


def agreement(n_models=50):
    """Yield the largest difference in each kind of number, over generated models."""
    models = list(map(generated, range(n_models)))
    gaps = pd.DataFrame(map(differences, models, by_lavaan(models, repeats=0)))
    for name, values in gaps.items():
        yield {
            "Number": name,
            "Models": values.count(),
            "Largest difference": f"{values.max():.1g}",
        }


def differences(model, theirs):
    """Return how far our fit of one model lies from lavaan's."""
    fit = _fit(model)
    assert fit.converged
    assert theirs["converged"] == [True]
    groups = list(dict.fromkeys(model.data[model.group])) if model.group else [""]
    listed = _keyed(pd.DataFrame(theirs["estimates"]), groups)
    both = listed.merge(_keyed(fit.parameter_table()), on=_KEY, suffixes=("_theirs", ""))
    assert len(both) == len(listed)
    free = both[both["se_theirs"] > 0]
    found = {
        "Estimates, in standard errors": (free["estimate"] - free["est"]) / free["se"],
        "Standard errors, as a share": free["se"] / free["se_theirs"] - 1,
        "Fixed values": (both["estimate"] - both["est"]).drop(free.index),
        "Standardised values": both["standardized"] - both["std.all"],
    }
    ours = fit.fit_indices()
    names = dict(_INDICES)
    # With missing cells, lavaan counts the means of any model.
    if "~1" not in set(listed["op"]) or fit.settings.get("group") or " ~ 1" in model.structure:
        names |= {"srmr": "srmr", "aic": "aic", "bic": "bic"}
    found |= {k: ours[k] - theirs["indices"][v][0] for k, v in names.items() if k in ours}
    listed = _keyed(pd.DataFrame(theirs["modifications"]), groups)
    listed = listed[~listed["lhs"].isin(["age", "sex"])]  # We keep covariates as they are given.
    both = listed.merge(_keyed(fit.modification_indices()), on=_KEY)
    found["Modification indices that only lavaan lists"] = len(listed) - len(both)
    found["Modification indices, as a share"] = (both["modification_index"] + 1) / (
        both["mi"] + 1
    ) - 1
    return {name: np.abs(values).max() for name, values in found.items()}


def speed():
    """Yield the median CPU time of a fit with its standard errors and indices, beside lavaan's."""
    pupils = pd.read_csv(ROOT / "data/pupils.csv")
    bfi = pd.read_csv(ROOT / "data/bfi.csv")
    models = {
        "Democracy": Generated(
            pd.read_csv(ROOT / "data/political_democracy.csv"), _DEMOCRACY, None, []
        ),
        "Scalar invariance": Generated(pupils, _ABILITIES, "school", ["loadings", "intercepts"]),
        "bfi's five traits, all rows": Generated(bfi, _TRAITS, None, []),
        "The same, with a residual covariance": Generated(bfi, _TRAITS + "\nN1 ~~ N2", None, []),
    }
    for (name, model), theirs in zip(
        models.items(), by_lavaan(models.values(), _REPEATS), strict=True
    ):
        with single_threaded():
            ours = np.median([_seconds(model) for _ in range(_REPEATS)])
        yield comparison(name, ours, "lavaan", np.median(theirs["seconds"]))


def growth():
    """Yield the time and memory of scalar invariance, at ten times the rows, columns and groups."""
    for n, q, n_groups in ((300, 3, 2), (3000, 3, 2), (3000, 30, 2), (3000, 3, 20)):
        _, (seconds, kilobytes) = run(_GROWTH.format(n=n, q=q, g=n_groups), most_bytes=4 * 10**9)
        sizes = {"Rows": n, "Columns": 3 * q, "Groups": n_groups}
        yield sizes | {"CPU seconds": f"{seconds:.2g}", "Peak memory": f"{kilobytes / 1e3:.0f} MB"}


_GROWTH = """
import json, resource, time
import numpy as np, pandas as pd
import loadstone
from loadstone.core.threads import single_threaded

rng = np.random.default_rng(0)
z = 0.5 * rng.standard_normal(({n}, 1)) + rng.standard_normal(({n}, {q}))
data = pd.DataFrame(np.repeat(z, 3, axis=1) + rng.standard_normal(({n}, 3 * {q}))).add_prefix("x")
structure = {{f"f{{j}}": list(data.columns[3 * j : 3 * j + 3]) for j in range({q})}}
data["site"] = np.arange({n}) % {g}
fit = loadstone.fit
equal = ["loadings", "intercepts"]
with single_threaded():
    started = time.process_time()
    fit = fit(data, structure=structure, group="site", equal=equal, method="ml")
    fit.parameter_table(), fit.fit_indices()
assert fit.converged
print(json.dumps([time.process_time() - started, resource.getrusage(0).ru_maxrss]))
"""


def by_lavaan(models, repeats):
    """Return what lavaan's sem() gives for each model."""
    with tempfile.TemporaryDirectory() as folder:
        requests = []
        for i, model in enumerate(models):
            data, structure, group, equal = model
            data.to_csv(Path(folder, f"{i}.csv"), index=False)
            request = {"data": f"{i}.csv", "structure": structure, "group": group, "equal": equal}
            requests.append(request | {"gaps": _has_gaps(model), "repeats": repeats})
        Path(folder, "models.json").write_text(json.dumps(requests))
        subprocess.run(["Rscript", ROOT / "benchmarks/lavaan.R", folder], check=True)
        return json.loads(Path(folder, "results.json").read_text())


def _has_gaps(model):
    return any(cells.isna().any() for name, cells in model.data.items() if name in model.structure)


def _fit(model):
    with warnings.catch_warnings(action="ignore"):
        return loadstone.fit(**model._asdict(), method="ml")


def _seconds(model):
    started = time.process_time()
    fit = _fit(model)
    fit.parameter_table(), fit.fit_indices()
    return time.process_time() - started


def _keyed(table, groups=None):
    """Name a covariance's variables in one order, and lavaan's groups by their labels."""
    if groups:
        numbers = table["group"] if "group" in table else (table["op"] != ":=") * 1
        table = table.assign(group=np.array(["", *groups])[numbers])
    is_turned = (table["op"] == "~~") & (table["lhs"] > table["rhs"])
    return table.assign(
        lhs=table["lhs"].mask(is_turned, table["rhs"]),
        rhs=table["rhs"].mask(is_turned, table["lhs"]),
    )
