"""Describe the public interface, and some seeded results, in a form that JSON can hold.

`python -m tests.promises.surface NAME` records a release as tests/data/release_NAME.json.
"""

import inspect
import json
import sys
from importlib import import_module
from importlib.resources import files

import arviz_stats
import pandas as pd

import loadstone
from tests.helpers import ROOT

MODULES = ("", ".analytic", ".models", ".plots", ".sklearn")
RESULT_TYPES = ("loadstone.predictions.Prediction", "loadstone.assessment.PredictiveCheck")
# Users receive these from functions, and the manual shows no constructor for them.
NEVER_CONSTRUCTED = ("Fit", "Selection", "Verdict")


def public_objects():
    for module in (import_module(f"loadstone{suffix}") for suffix in MODULES):
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)
    for path in RESULT_TYPES:
        module, _, name = path.rpartition(".")
        yield path, getattr(import_module(module), name)


def parameters(function):
    def default(value):
        if value is inspect.Parameter.empty:
            return "required"
        return value.__name__ if callable(value) else repr(value)

    found = inspect.signature(function).parameters.values()
    return [[each.name, each.kind.name, default(each.default)] for each in found]


def members(cls):
    """Yield what loadstone's own classes define, with None for a field."""
    for owner in cls.__mro__:
        if owner.__module__.startswith("loadstone"):
            yield from (dict.fromkeys(inspect.get_annotations(owner)) | dict(vars(owner))).items()


def names():
    """Return each public name, with its parameters if it can be called."""
    found = {}
    for path, value in public_objects():
        found[path] = parameters(value) if inspect.isfunction(value) else None
        if inspect.isclass(value) and not issubclass(value, Exception):
            if value.__name__ not in NEVER_CONSTRUCTED:
                found[path] = parameters(value)
            for name, _ in members(value):
                member = getattr(value, name, None)
                if not name.startswith(("_", "set_")):
                    is_method = inspect.isfunction(member)
                    found[f"{path}.{name}"] = parameters(member) if is_method else None
    return found


def flags():
    """Return each command's arguments and options, with their types, choices and defaults."""
    from loadstone.cli import command

    found = {}
    for name, subcommand in command.commands.items():
        for parameter in subcommand.params:
            info = parameter.to_info_dict()
            for flag in (*info["opts"], *info["secondary_opts"]):
                found[f"{name} {flag}"] = {
                    "type": info["type"]["param_type"],
                    "choices": list(info["type"].get("choices", ())),
                    "default": str(info["default"]),
                    "required": info["required"],
                    "multiple": info["multiple"],
                }
    return found


def table():
    holzinger = pd.read_csv(files("loadstone") / "data/holzinger_swineford.csv")
    return holzinger.mask((holzinger.cumsum() * 7).astype(int) % 41 == 0)


def estimates(model):
    """Return what maximum likelihood gives, which is the same on every machine."""
    fit = loadstone.fit(table(), 3, model, "ml", "oblimin", seed=1)
    results = {
        "loadings": fit.loadings,
        "factor_correlation": fit.factor_correlation,
        "uniquenesses": fit.uniquenesses,
        "variance_explained": fit.variance_explained,
        "scores": fit.scores().head(),
        "fit_indices": fit.fit_indices(),
    }
    return {name: json.loads(value.to_json()) for name, value in results.items()}


def posterior(model):
    """Return a seeded fit's settings, and its posterior means with their Monte Carlo errors."""
    fit = loadstone.fit(table(), 3, model, seed=1)
    draws = fit.idata["posterior"].to_dataset()
    means, errors = draws.mean(("chain", "draw")), arviz_stats.mcse(draws)
    return {
        "settings": {name: value for name, value in fit.settings.items() if name != "versions"},
        "mean": {name: value.data.tolist() for name, value in means.items()},
        "error": {name: value.data.tolist() for name, value in errors.items()},
    }


if __name__ == "__main__":
    record = {
        "names": names(),
        "flags": flags(),
        "estimates": {model: estimates(model) for model in ("fa", "ppca")},
        "posterior": {model: posterior(model) for model in ("fa", "ppca")},
    }
    lines = [
        f"{json.dumps(part)}: {{\n"
        + ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        for part, entries in record.items()
    ]
    text = "{\n" + "\n},\n".join(lines) + "\n}\n}\n"
    (ROOT / f"tests/data/release_{sys.argv[1]}.json").write_text(text)
