"""Every public operation on each kind of structural fit: a sound result, or a stated refusal.

An operation keeps its entry of `operations` unless groups, covariates or a lack of factors change
what is sound. The fit has been saved and opened again.
"""

import copy
import html
import re
import tempfile
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import loadstone
from loadstone import analytic, plots
from tests.contract import operations as shared
from tests.contract.kinds import CHAINS, COLUMNS, KINDS, N_ROWS, Case, Kind, round_trip
from tests.contract.operations import Operation, names_every_factor, within, words_of

_ROWS = KINDS["FA, rows, ML"].data
_GAPS = KINDS["FA, missing cells, ML"].data.assign(site=["north", "<south> $1$"] * (N_ROWS // 2))
_TWO = "first =~ a1 + a2 + a3\nsecond =~ b1 + b2 + b3"
_MODELS = {
    "covariates": (_ROWS, {"structure": f"{_TWO}\nfirst ~ k*b4\nsecond ~ m*first + b4; km := k*m"}),
    "groups, missing cells": (
        _GAPS,
        {"structure": f"{_TWO} + b4", "group": "site", "equal": ["loadings", "intercepts"]},
    ),
    "matrix, second order": (
        _ROWS.cov(),
        {"structure": f"{_TWO} + b4\ngeneral =~ 1*first + 1*second\na1 ~~ b1", "n_rows": N_ROWS},
    ),
    "no factor": (_ROWS, {"structure": "a1 ~ a2 + a3 + b1\nb1 ~ b2 + b3 + b4"}),
}
_DRAWS = 400

REFUSALS = shared.REFUSALS | {
    "factors": "no (factor|loadings)",
    "one group": "several groups",
    "a factor model": "structural",
}
OPERATIONS = dict(shared.OPERATIONS)


def operation(*needs, costly=False):
    def register(run):
        OPERATIONS[run.__name__.replace("plots_", "plots.")] = Operation(run, set(needs), costly)
        return run

    return register


def needing(name, *needs):
    OPERATIONS[name] = OPERATIONS[name]._replace(needs=OPERATIONS[name].needs | set(needs))


@cache
def case_of(model, method):
    data, arguments = _MODELS[model]
    kind = Kind(data, **arguments, method=method)
    effort = {"chains": CHAINS, "draws": _DRAWS} if method == "nuts" else {}
    with warnings.catch_warnings(action="ignore", category=loadstone.ConvergenceWarning):
        fit = round_trip(loadstone.fit(data, seed=1, **kind.arguments, **effort))
    factors = re.findall(r"(\w+) =~", arguments["structure"])
    kind.has |= {"factors"} if factors else set()
    kind.has |= {"one group"} if "group" not in arguments else set()
    kind.has -= set() if factors else {"a check of z given x"}
    return Case(kind, _DRAWS, fit, pd.DataFrame(np.eye(len(factors)), factors, factors))


def groups(case):
    return [""] if "one group" in case.kind.has else list(case.data["site"].unique())


def labelled(case, table, labels=COLUMNS):
    """Return a table that has these rows, in each group."""
    wanted = [(g, each) if g else each for g in groups(case) for each in labels]
    assert list(table.index) == wanted
    return table


def of_kind(case, op):
    table = case.fit.parameter_table()
    return table[table["op"] == op]


needing("estimate", "a factor model")
needing("plots.scores", "factors")
needing("score_draws", "factors")


@operation("a factor model")
def relabel(case):
    case.fit.relabel({"first": "other"})


@operation()
def converged(case):
    assert case.fit.converged or "converge" in case.fit.warnings[0]
    assert case.fit.converged or "draws" in case.kind.has


@operation()
def parameters(case):
    found = case.fit.parameters
    by_group = found if isinstance(found, dict) else {"": found}
    assert list(by_group) == groups(case)
    for each in by_group.values():
        assert isinstance(each, analytic.Paths)
        within(np.linalg.eigvalsh(each.marginal().covariance), 0)


@operation()
def loadings(case):
    table = within(labelled(case, case.fit.loadings))
    assert list(table) == case.factors
    assert np.count_nonzero(table) == of_kind(case, "=~")["rhs"].isin(COLUMNS).sum()


@operation()
def standardized_loadings(case):
    table = labelled(case, case.fit.standardized_loadings)
    for row in of_kind(case, "=~").itertuples():
        if row.rhs in COLUMNS:
            place = (row.group, row.rhs) if row.group else row.rhs
            assert table.loc[place, row.lhs] == pytest.approx(row.standardized)


@operation()
def uniquenesses(case):
    within(labelled(case, case.fit.uniquenesses), 0, 1)


@operation()
def communalities(case):
    assert_allclose(labelled(case, case.fit.communalities) + case.fit.uniquenesses, 1)


@operation()
def variance_explained(case):
    within(labelled(case, case.fit.variance_explained, case.factors), 0, 1)


@operation()
def factor_correlation(case):
    within(labelled(case, case.fit.factor_correlation, case.factors), -1, 1)


@operation()
def structure_matrix(case):
    within(labelled(case, case.fit.structure_matrix), -1, 1)


@operation()
def parameter_table(case):
    table = case.fit.parameter_table()
    within(table["standardized"])
    within(table["estimate"], table["lower"].to_numpy(), table["upper"].to_numpy())
    assert (table["op"] == "~1").any() == ("rows" in case.kind.has)


@operation()
def summary(case):
    table = case.fit.summary()
    within(table.iloc[:, 0])
    assert {label.partition("[")[0] for label in table.index} <= set(shared.results_of(case))


@operation("rows", "factors")
def scores(case):
    table = shared.by_row(case, case.fit.scores())
    assert table["first"].corr(case.data["a2"]) > 0.6
    assert_allclose(case.fit.scores(case.data[5::-1]), table[5::-1], atol=0.02)


@operation("rows")
def impute(case):
    rows = case.data[:6].assign(a1=np.nan)
    mean, sd = case.fit.impute(rows)
    assert within(mean).where(rows[COLUMNS].notna()).equals(rows[COLUMNS])
    assert (within(sd, 0) > 0).equals(rows[COLUMNS].isna())


@operation("rows")
def reconstruct(case):
    mean, sd = case.fit.reconstruct()
    assert shared.by_row(case, mean)["a1"].corr(case.data["a1"]) > 0.4
    shared.by_row(case, sd, 0)


@operation()
def fit_indices(case):
    indices = within(case.fit.fit_indices())
    within(indices[["p_value", "cfi", "srmr"]], 0, 1)


@operation()
def kmo(case):
    within(labelled(case, case.fit.kmo()), 0, 1)


@operation()
def modification_indices(case):
    table = case.fit.modification_indices()
    assert len(table) > 0
    assert within(table["modification_index"], 0).is_monotonic_decreasing


@operation("factors")
def reliability(case):
    table = labelled(case, case.fit.reliability(), case.factors)
    within(table[["omega", "alpha", "determinacy"]], 0, 1)


@operation("factors")
def htmt(case):
    within(labelled(case, case.fit.htmt(), case.factors)["first"].iloc[:2], 0, 1)


@operation("one group")
def congruence(case):
    matrix = case.fit.congruence(case.fit)
    assert list(matrix) == case.factors
    assert_allclose(np.diag(matrix)[:2], 1)


@operation("ordinal columns")
def category_probabilities(case):
    case.fit.category_probabilities()


@operation()
def residual_correlations(case):
    within(labelled(case, case.fit.residual_correlations()), -1, 1)


@operation()
def predictive_check(case):
    p_value, pairs = case.fit.predictive_check(20)
    within(p_value, 0, 1)
    assert len(within(pairs)) == 21 * len(groups(case))


@operation("draws", "rows")
def add_posterior_predictive(case):
    x = copy.deepcopy(case.fit).add_posterior_predictive(5)["posterior_predictive"]["x"]
    shared.assert_like_the_data(case, x)


@operation("draws", "rows")
def for_loo_pit(case):
    tree = case.fit.for_loo_pit(5)
    assert within(tree["log_likelihood"]["x"]).shape == (CHAINS, 5, tree["observed_data"]["x"].size)


@operation("draws")
def add_prior(case):
    tree = copy.deepcopy(case.fit).add_prior(10)
    assert set(tree["prior"]) == set(tree["posterior"])
    within(tree["prior"]["parameters"])


@operation("draws")
def add_log_prior(case):
    group = copy.deepcopy(case.fit).add_log_prior()["log_prior"].to_dataset()
    assert within(group.to_dataarray()).shape[1:] == (CHAINS, case.draws)


@operation(costly=True)
def validate(case):
    case.verdict.assert_passed()
    assert ("scores" in case.verdict.parts) == ({"rows", "factors"} <= case.kind.has)


@operation()
def table(case):
    for form in ("text", "latex", "html"):
        names_every_factor(case, case.fit.table(form))
    text = case.fit.table()
    for row in pd.concat([of_kind(case, "~"), of_kind(case, ":=")]).itertuples():
        (line,) = re.findall(rf"^  {row.lhs} (?:on|=) {re.escape(row.rhs)}\b.*", text, re.MULTILINE)
        shown = list(map(float, re.findall(r"-?\d+\.\d+", line)))
        assert shown == pytest.approx(
            [row.estimate, row.lower, row.upper, row.standardized], abs=0.0051
        )
    assert "<south>" not in case.fit.table("html")


@operation()
def methods(case):
    shared.methods(case)
    text = case.fit.methods()
    stated = re.search("“(.*)”", text)[1]
    assert stated == case.kind.arguments["structure"].replace("\n", "; ")
    assert ("no bounds on the variances" in text) == ("draws" not in case.kind.has)
    assert ("conditional on" in text) == bool(re.search(r"\w ~ ", stated))
    assert ("loadings and intercepts were held equal" in text) == (len(groups(case)) > 1)


@operation(costly=True)
def report(case):
    with tempfile.TemporaryDirectory() as folder:
        verdict = case.verdict if "draws" in case.kind.has else None
        case.fit.report(Path(folder) / "report.html", verdict=verdict)
        page = (Path(folder) / "report.html").read_text()
    names_every_factor(case, re.sub(r"<[^>]*>", " ", page))
    assert "Ellipses are factors" in page
    assert "<south>" not in page
    call = html.unescape(re.search("<pre>(.*)</pre>", page, re.DOTALL)[1])
    with warnings.catch_warnings(action="ignore", category=loadstone.ConvergenceWarning):
        again = eval(call, {"loadstone": loadstone, "data": case.data})
    pd.testing.assert_frame_equal(again.parameter_table(), case.fit.parameter_table())


@operation()
def diagram(case):
    words = words_of(case.fit.diagram())
    assert all(name in words for name in (*COLUMNS, *case.factors, *groups(case)))


def assert_shows_loadings(case, figure):
    words = words_of(figure)
    assert all(name in words for name in ("a1", "b3", "first", "second"))
    assert ("a1 (north)" in words) == (len(groups(case)) > 1)


@operation("factors", costly=True)
def plots_loadings(case):
    assert_shows_loadings(case, plots.loadings(case.fit))


@operation("factors", costly=True)
def plots_intervals(case):
    assert_shows_loadings(case, plots.intervals(case.fit))


@operation("draws", costly=True)
def plots_chains(case):
    assert "parameters[" in words_of(plots.chains(case.fit))


def _marks(model, method, name):
    """CI has time to sample, and to check by sampling, only the kind that has the most in it."""
    needs_verdict = name == "validate" or "a check of z given x" in OPERATIONS[name].needs
    samples = method == "nuts" or needs_verdict or name == "plots.ranks"
    if samples and (model, method) != ("groups, missing cells", "nuts"):
        return pytest.mark.slow, pytest.mark.study
    return (pytest.mark.slow,) if samples or OPERATIONS[name].costly else ()


@pytest.mark.parametrize(
    ("model", "method", "name"),
    [
        pytest.param(model, method, name, marks=_marks(model, method, name))
        for model in _MODELS
        for method in ("ml", "nuts")
        for name in OPERATIONS
    ],
)
def test_a_result_is_sound_or_its_refusal_says_what_the_fit_lacks(model, method, name):
    case = case_of(model, method)
    run, needs, _ = OPERATIONS[name]
    if lacking := needs - case.kind.has:
        with pytest.raises(loadstone.InputError, match="|".join(map(REFUSALS.get, lacking))):
            run(case)
    else:
        run(case)
