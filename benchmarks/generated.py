"""Random structural models in lavaan's syntax, each with a table that it fits only roughly."""

from typing import NamedTuple

import numpy as np
import pandas as pd

_EQUAL = (
    [],
    ["loadings"],
    ["loadings", "intercepts"],
    ["loadings", "intercepts", "residuals"],
    ["loadings", "regressions", "residual.covariances"],
    ["loadings", "intercepts", "means", "lv.variances", "lv.covariances"],
)


class Generated(NamedTuple):
    """The arguments of one fit."""

    data: pd.DataFrame
    structure: str
    group: str | None
    equal: list[str]


def generated(seed):
    """Return a model that mixes several features of the syntax."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(250, 700))
    n_groups = int(rng.choice([1, 1, 1, 2, 3]))
    groups = rng.integers(n_groups, size=n)
    data = {"age": rng.normal(40, 10, n), "sex": rng.integers(2, size=n) * 1.0}
    kind = [_factors, _factors, _factors, _factors, _paths, _growth][rng.integers(6)]
    lines = kind(data, groups, rng)
    measured = [name for name in data if name not in ("age", "sex")]
    table = pd.DataFrame(data)
    if rng.random() < 0.3:
        table[measured] = table[measured].mask(rng.random((n, len(measured))) < 0.08)
    if n_groups == 1:
        return Generated(table, "\n".join(lines), None, [])
    table["site"] = np.array(["north", "east", "west"])[groups]
    # A growth curve fixes its intercepts and frees its means, which "intercepts" would undo.
    equal = _EQUAL[rng.integers(len(_EQUAL))] if kind is _factors else ["residuals"]
    return Generated(table, "\n".join(lines), "site", equal)


def _factors(data, groups, rng):
    n, q = len(groups), int(rng.integers(2, 5))
    general = rng.standard_normal(n) + 0.03 * (data["age"] - 40) + 0.3 * groups
    z = 0.7 * general[:, None] + 0.7 * rng.standard_normal((n, q)) + 0.2 * data["sex"][:, None]
    lines = []
    for j in range(q):
        names = [f"x{j}{i}" for i in range(rng.integers(3, 6))]
        shared = rng.standard_normal(n)
        for i, name in enumerate(names):
            response = rng.uniform(0.7, 1) * z[:, j] + 0.06 * z[:, j - 1] + 0.25 * shared * (i > 2)
            sign = -1 if i == 2 and rng.random() < 0.3 else 1
            noise = 0.7 * rng.standard_normal(n)
            data[name] = rng.uniform(-5, 5) + sign * rng.uniform(0.6, 2) * (response + noise)
        lines += _measurement(f"f{j}", names, groups.any(), rng)
    if rng.random() < 0.3:
        lines.append("f0 =~ x11")
    if rng.random() < 0.3:
        lines.append("x01 ~~ x12")
    data["y"] = z[:, 0] + rng.standard_normal(n)
    factors = " + ".join(f"f{j}" for j in range(q))
    choices = [
        ["x00 ~~ x10"],
        [f"{factors} ~ age + sex", "x01 ~ sex"],
        ["f1 ~ a*f0", "y ~ b*f1 + c*f0", "indirect := a*b", "share := indirect / (indirect + c)"],
        ["single =~ y", "single ~ f0 + f1"],
        ["single =~ y", "y ~~ 0.3*y", "f0 + f1 ~ age"][: 2 + (q == 2)],
        [f"g =~ {factors}", "g ~ age"] if q > 2 else ["f1 ~ f0 + age", "f0 ~ sex"],
    ]
    return lines + choices[rng.integers(len(choices))]


def _measurement(factor, names, has_groups, rng):
    first, second, *others = names
    style = rng.integers(6 if len(names) > 3 else 4)
    if style == 0 and not has_groups:
        return [f"{factor} =~ NA*{' + '.join(names)}", f"{factor} ~~ 1*{factor}"]
    if style == 1 and not has_groups:
        return [f"{factor} =~ {' + '.join(names)}", f"{first} ~ 0*1", f"{factor} ~ 1"]
    if style == 4:
        return [f"{factor} =~ {first} + l{factor}*{second} +\n  {' + '.join(others)}  # a comment"]
    if style == 5:
        return [f"{factor} =~ {' + '.join(names)}; {second} ~~ {others[-1]}"]
    return [f"{factor} =~ {' + '.join(names)}"]


def _paths(data, groups, rng):
    n = len(groups)
    data["m1"] = 0.05 * data["age"] + rng.standard_normal(n)
    data["m2"] = 0.8 * data["sex"] + 0.4 * data["m1"] + rng.standard_normal(n)
    data["y1"] = 0.4 * data["m1"] + 0.3 * data["m2"] + rng.standard_normal(n)
    data["y2"] = 0.4 * data["m2"] + 0.2 * data["y1"] + rng.standard_normal(n) + 0.2 * groups
    if rng.random() < 0.5:
        return ["m1 ~ m2 + age", "m2 ~ m1 + sex", "m1 ~~ m2", "y1 + y2 ~ m1 + m2"]
    return ["m1 ~ a*age", "m2 ~ sex + d*m1", "y1 + y2 ~ m2", "y1 ~ b*m1", "ab := a*b - sqrt(d^2)"]


def _growth(data, groups, rng):
    n, waves = len(groups), range(rng.integers(4, 7))
    start = 5 + 0.03 * data["age"] + rng.standard_normal(n)
    rate = 1 + 0.3 * data["sex"] + 0.2 * groups + 0.5 * rng.standard_normal(n)
    for t in waves:
        data[f"t{t}"] = start + rate * (t + 0.01 * t**2) + 0.8 * rng.standard_normal(n)
    lines = [
        "i =~ " + " + ".join(f"1*t{t}" for t in waves),
        "s =~ " + " + ".join(f"{t}*t{t}" if t < 3 else f"t{t}" for t in waves),
        " + ".join(f"t{t}" for t in waves) + " ~ 0*1",
        "i + s ~ 1 + age + sex",
    ]
    return lines + [f"t{t} ~~ e*t{t}" for t in waves if rng.random() < 0.5]
