"""Two structural models as a skilled user would write them in PyMC, with z integrated out.

They have loadstone's default priors, and import nothing of it. Each returns its parameters under
the names that the text gives them, so that the two posteriors can be compared.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

DATA = Path(__file__).parents[1] / "data"

_PAIRS = [("y1", "y5"), ("y2", "y4"), ("y2", "y6"), ("y3", "y7"), ("y4", "y8"), ("y6", "y8")]
_ABILITIES = ["visual", "textual", "speed"]


def _named(model, name, values, labels):
    model.add_coord(f"{name}_name", labels)
    return pm.Deterministic(name, values, dims=f"{name}_name")


def _sd_of_means(mean, sd):
    return 10 * (1 + np.max(np.abs(mean) / sd))


def democracy():
    """Return Bollen's model of industrialisation and democracy, with equal loadings over time."""
    columns = ["x1", "x2", "x3", *(f"y{i}" for i in range(1, 9))]
    x = pd.read_csv(DATA / "political_democracy.csv")[columns].to_numpy()
    mean, sd = x.mean(axis=0), x.std(axis=0)
    unit = sd[[0, 3, 7]]
    one, other = np.array([[columns.index(name) for name in pair] for pair in _PAIRS]).T
    with pm.Model() as model:
        units = sd[[1, 2, 4, 5, 6]] / unit[[0, 0, 1, 1, 1]]
        labels = [f"ind60 =~ x{i}" for i in (2, 3)] + [f"dem60 =~ y{i}" for i in (2, 3, 4)]
        free = _named(
            model, "loadings", units * pm.Normal("l", 0, 2, shape=5, initval=np.ones(5)), labels
        )
        values = pt.concatenate([[1], free[:2], [1], free[2:], [1], free[2:]])
        loadings = pt.zeros((11, 3))[np.arange(11), np.repeat([0, 1, 2], [3, 4, 4])].set(values)

        units = unit[[1, 2, 2]] / unit[[0, 0, 1]]
        labels = ["dem60 ~ ind60", "dem65 ~ ind60", "dem65 ~ dem60"]
        a, c, b = _named(model, "slopes", units * pm.Normal("b", 0, 2, shape=3), labels)
        effects = pt.eye(3)[[1, 2, 2], [0, 0, 1]].set(pt.stack([a, c + a * b, b]))

        labels = [f"{name} ~~ {name}" for name in ("ind60", "dem60", "dem65", *columns)]
        variances = np.append(unit, sd) ** 2 * pm.Exponential("v", 1, shape=14)
        variances = _named(model, "variances", variances, labels)
        r = pm.Uniform("r", -1, 1, shape=6)
        correlation = pt.eye(11)[one, other].set(r)[other, one].set(r)
        pm.Potential("det", 2 * pt.log(pt.diag(pt.linalg.cholesky(correlation))).sum())
        noise = correlation * pt.sqrt(pt.outer(variances[3:], variances[3:]))
        _named(model, "covariances", noise[one, other], [" ~~ ".join(pair) for pair in _PAIRS])

        intercepts = mean + sd * pm.Normal("m", 0, _sd_of_means(mean, sd), shape=11)
        _named(model, "intercepts", intercepts, [f"{name} ~ 1" for name in columns])
        total = loadings @ effects
        pm.MvNormal("x", intercepts, cov=total * variances[:3] @ total.T + noise, observed=x)
    return model


def scalar_invariance():
    """Return three abilities in two schools, which share their loadings and intercepts."""
    columns = [f"x{i}" for i in range(1, 10)]
    frame = pd.read_csv(DATA / "pupils.csv")
    groups = {name: rows[columns].to_numpy() for name, rows in frame.groupby("school", sort=False)}
    mean = np.mean([x.mean(axis=0) for x in groups.values()], axis=0)
    sd = np.sqrt(np.mean([x.var(axis=0) for x in groups.values()], axis=0))
    unit = sd[::3]
    factor = np.repeat([0, 1, 2], 3)
    others = np.flatnonzero(np.arange(9) % 3)
    with pm.Model() as model:
        values = (sd / unit[factor])[others] * pm.Normal("l", 0, 2, shape=6, initval=np.ones(6))
        labels = [f"{_ABILITIES[factor[i]]} =~ {columns[i]}" for i in others]
        values = _named(model, "loadings", values, labels)
        loadings = pt.as_tensor(np.eye(3)[factor])[others, factor[others]].set(values)
        intercepts = mean + sd * pm.Normal("m", 0, _sd_of_means(mean, sd), shape=9)
        _named(model, "intercepts", intercepts, [f"{name} ~ 1" for name in columns])

        for g, (school, x) in enumerate(groups.items()):
            labels = [f"{name} ~~ {name} ({school})" for name in (*_ABILITIES, *columns)]
            variances = np.append(unit, sd) ** 2 * pm.Exponential(f"v{g}", 1, shape=12)
            variances = _named(model, f"variances{g}", variances, labels)
            root = pt.sqrt(variances[:3, None]) * pm.LKJCorr(f"r{g}", n=3, eta=2)
            pairs = np.triu_indices(3, 1)
            labels = [
                f"{_ABILITIES[i]} ~~ {_ABILITIES[j]} ({school})" for i, j in np.transpose(pairs)
            ]
            _named(model, f"covariances{g}", (root @ root.T)[pairs], labels)
            center = intercepts
            if g:
                means = unit * pm.Normal("k", 0, _sd_of_means(mean, sd), shape=3)
                _named(model, "means", means, [f"{name} ~ 1 ({school})" for name in _ABILITIES])
                center += loadings @ means
            total = loadings @ root
            pm.MvNormal(f"x{g}", center, cov=total @ total.T + pt.diag(variances[3:]), observed=x)
    return model
