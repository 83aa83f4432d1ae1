"""Every public operation of a fit: what it needs, and what makes its result sound.

Each function runs one operation and asserts that the result is sound. It returns what must be the
same whether the fit is fresh, relabelled or loaded, in terms of the factors as they were fitted.
"""

import copy
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import special

from loadstone import analytic, plots
from tests.contract.kinds import CHAINS, COLUMNS, N_ROWS, round_trip

# What an operation may need, with words that its refusal must hold if the fit lacks that.
REFUSALS = {
    "rows": "covariance or correlation matrix",
    "draws": 'method="nuts"',
    "ordinal columns": "ordinal=True",
    "no ordinal columns": "ordinal (fit|model) has no",
    "a structure": "with a structure",
    "a free rotation": "structure",
    "a check of z given x": "needs a verdict",
    "a calibration": "verdict from calibrate",
}


class Operation(NamedTuple):
    run: Callable
    needs: set[str]
    costly: bool


OPERATIONS = {}


def operation(*needs, costly=False):
    def register(run):
        name = run.__name__.replace("plots_", "plots.")
        OPERATIONS[name] = Operation(run, set(needs), costly)
        return run

    return register


def within(values, least=-np.inf, most=np.inf):
    """Return values that are finite and within these bounds."""
    numbers = np.asarray(values, dtype=float)
    assert np.isfinite(numbers).all()
    assert ((least - 1e-9 <= numbers) & (numbers <= most + 1e-9)).all()
    return values


def by_column(table, *bounds):
    assert list(table.index) == COLUMNS
    return within(table, *bounds)


def by_row(case, table, *bounds):
    assert table.index.equals(case.data.index)
    return within(table, *bounds)


def names_every_factor(case, text):
    assert not re.search(r"\b(nan|inf)\b", text)
    for factor in case.factors:
        assert factor in text


def assert_like_the_data(case, x):
    """Assert that simulated tables have the data's labels, and only its categories."""
    assert list(x["obs"]) == list(case.data.index)
    assert list(x["feature"]) == COLUMNS
    within(x)
    for column in case.kind.ordinal:
        assert np.isin(x.sel(feature=column), case.data[column]).all()


def results_of(case):
    return case.fit.idata["posterior" if "draws" in case.kind.has else "estimate"].to_dataset()


def own_copy(case):
    """Return the fit, for an operation that adds to it."""
    return copy.deepcopy(case.fit)


# What the fit records


@operation()
def __repr__(case):
    names_every_factor(case, repr(case.fit))


@operation()
def idata(case):
    assert ("observed_data" in case.fit.idata) == ("rows" in case.kind.has)
    results = results_of(case)
    assert list(results["factor"]) == case.factors
    assert list(results["feature"]) == COLUMNS
    for values in results.values():
        within(values)
    return results["noise_variance"].to_numpy()


@operation()
def converged(case):
    assert isinstance(case.fit.converged, bool)
    assert case.fit.converged == ("draws" not in case.kind.has)  # The draws are too few.
    return case.fit.converged


@operation()
def warnings(case):
    sentences = case.fit.warnings
    assert all(sentence.endswith(".") for sentence in sentences)
    assert case.fit.converged != any("converge" in sentence for sentence in sentences)
    return len(sentences)


@operation()
def settings(case):
    found = case.fit.settings
    for name, value in case.kind.arguments.items():
        assert name in ("n_rows", "ordinal") or found[name] == value
    assert list(found["ordinal"] or []) == case.kind.ordinal
    return repr(found | {"relabelled": None})


@operation()
def left_out(case):
    assert case.fit.left_out == {}


@operation()
def missing_codes(case):
    assert case.fit.missing_codes == ()


@operation()
def model(case):
    if "draws" in case.kind.has:
        return sorted(each.name for each in case.fit.model.free_RVs)
    assert case.fit.model is None
    return None


# The parameters


@operation("no ordinal columns")
def estimate(case):
    found = case.fit.estimate
    assert found.converged
    within(found.parameters.noise_variance, 0)
    return within(found.log_likelihood), within(found.parameters.loadings)


@operation()
def parameters(case):
    found = case.fit.parameters
    assert isinstance(found, analytic.Probit if case.kind.ordinal else analytic.Parameters)
    found = found.responses if case.kind.ordinal else found
    assert_allclose(found.loadings, case.fit.loadings)
    return within(analytic.marginal(found).covariance), within(found.intercept)


@operation("ordinal columns")
def thresholds(case):
    table = case.fit.thresholds
    assert list(table.index) == case.kind.ordinal
    for column, row in table.iterrows():
        shares = case.data[column].value_counts(normalize=True).sort_index().cumsum()
        assert_allclose(special.ndtr(row.dropna()), shares.iloc[:-1], atol=0.1)
        assert row.dropna().is_monotonic_increasing
    return table


@operation()
def loadings(case):
    table = case.signed(by_column(case.fit.loadings))
    for factor, listed in case.kind.arguments.get("structure", {}).items():
        assert list(table.index[table[factor] != 0]) == listed
        assert table.loc[listed[0], factor] > 0
    return table


@operation()
def standardized_loadings(case):
    table = by_column(case.fit.standardized_loadings, -1.1, 1.1)  # An oblique one may pass 1.
    assert (table.abs().max() > 0.5).all()
    return case.signed(table)


@operation()
def uniquenesses(case):
    return by_column(case.fit.uniquenesses, 0, 1)


@operation()
def communalities(case):
    assert_allclose(case.fit.communalities + case.fit.uniquenesses, 1)
    return by_column(case.fit.communalities, 0, 1)


@operation()
def variance_explained(case):
    shares = within(case.fit.variance_explained, 0, 1)
    # In each draw the total is a weighted mean of the communalities.
    draws = case.fit.idata["posterior" if "draws" in case.kind.has else "estimate"]
    ends = draws["communality"].min("feature").mean(), draws["communality"].max("feature").mean()
    within(shares.sum(), *map(float, ends))
    return case.unsigned(shares.to_frame().T)


@operation()
def factor_correlation(case):
    matrix = within(case.fit.factor_correlation, -1, 1)
    assert_allclose(np.diag(matrix), 1)
    assert_allclose(matrix, matrix.T)
    return case.signed(case.signed(matrix).T)


@operation()
def structure_matrix(case):
    return case.signed(by_column(case.fit.structure_matrix, -1, 1))


@operation()
def parameter_table(case):
    table = case.fit.parameter_table()
    within(table[["estimate", "standardized"]])
    loadings = table[table["op"] == "=~"].pivot(index="rhs", columns="lhs", values="standardized")
    loadings = loadings.fillna(0).loc[COLUMNS, case.factors]
    assert_allclose(loadings, case.fit.standardized_loadings, atol=1e-12)
    noise = table[table["lhs"].isin(COLUMNS) & (table["op"] == "~~")].set_index("lhs")
    assert_allclose(noise.loc[COLUMNS, "standardized"], case.fit.uniquenesses)
    return noise.loc[COLUMNS, ["estimate", "se", "lower", "upper"]]


@operation()
def summary(case):
    table = case.fit.summary()
    value = within(table["mean" if "draws" in case.kind.has else "estimate"])
    within(value - table["lower"], 0)
    within(table["upper"] - value, 0)
    listed = {label.partition("[")[0] for label in table.index}
    assert listed == set(results_of(case)) - {"z", "checked_z"}
    widths = table["upper"] - table["lower"]
    labels = [[f"loadings[{name}, {factor}]" for factor in case.factors] for name in COLUMNS]
    means, widths = (
        pd.DataFrame([each[row].to_numpy() for row in labels], COLUMNS, case.factors)
        for each in (value, widths)
    )
    assert_allclose(means, case.fit.loadings, atol=1e-12)
    return case.unsigned(widths), table.filter(regex="^(noise|uniq|comm|inter|thresh)", axis=0)


# Other fits from this one


@operation("a free rotation")
def rotate(case):
    turned = case.fit.rotate("promax")
    assert list(turned.loadings) == list(case.turn.columns)
    assert_allclose(turned.communalities, case.fit.communalities)
    return within(turned.loadings), within(turned.factor_correlation, -1, 1)


@operation()
def relabel(case):
    last = case.factors[-1]
    changed = case.fit.relabel({last: "last"}, flip="last")
    assert_allclose(changed.loadings["last"], -case.fit.loadings[last])
    return case.signed(changed.relabel({"last": last}, flip=last).loadings)


@operation(costly=True)
def save(case):
    again = round_trip(case.fit)
    assert again.idata.identical(case.fit.idata)
    assert repr(again) == repr(case.fit)


# Rows


@operation("rows")
def scores(case):
    table = by_row(case, case.fit.scores())
    assert list(table) == case.factors + [f"{factor}_sd" for factor in case.factors]
    sds = within(table.drop(columns=case.factors), 0.1, 1).set_axis(case.factors, axis=1)
    means = table[case.factors]
    within((means**2 + sds**2).mean(), 0.7, 1.4)  # z has unit variance.
    return case.signed(means), case.unsigned(sds)


@operation("rows")
def log_density(case):
    most = 0 if case.kind.ordinal == COLUMNS else np.inf
    return by_row(case, case.fit.log_density(), -np.inf, most)


@operation("rows", "no ordinal columns")
def score_draws(case):
    rows = case.data[:3]
    z = within(case.fit.score_draws(rows))
    assert z.dims == ("chain", "draw", "obs", "factor")
    assert list(z["obs"]) == list(rows.index)
    assert list(z["factor"]) == case.factors
    means, sds = np.hsplit(case.fit.scores(rows).to_numpy(), 2)
    within((z.mean(("chain", "draw")) - means) / sds * np.sqrt(CHAINS * case.draws), -5, 5)


@operation("rows")
def impute(case):
    rows = case.data[:7].mask(np.eye(7, dtype=bool))
    mean, sd = case.fit.impute(rows)
    assert within(mean).where(rows.notna()).equals(rows)
    assert (within(sd, 0) > 0).equals(rows.isna())
    for column in case.kind.ordinal:
        within(mean[column], case.data[column].min(), case.data[column].max())
    return mean, sd


@operation("ordinal columns")
def category_probabilities(case):
    rows = case.data[:7].mask(np.eye(7, dtype=bool))
    table = within(case.fit.category_probabilities(rows), 0, 1)
    missing = rows[case.kind.ordinal].isna().stack()
    assert list(table.index) == list(missing.index[missing])
    assert_allclose(table.sum(axis=1), 1)
    return table


@operation("rows")
def reconstruct(case):
    mean, sd = case.fit.reconstruct()
    assert list(mean) == list(sd) == COLUMNS
    assert mean.corrwith(case.data).mean() > 0.5
    return by_row(case, mean), by_row(case, sd, 0)


# How well the model suits the table


@operation()
def fit_indices(case):
    indices = within(case.fit.fit_indices())
    scaled = "scaled_" * bool(case.kind.ordinal or "robust" in case.kind.arguments)
    within(indices[[f"{scaled}p_value", f"{scaled}cfi", "srmr"]], 0, 1)
    within(indices[f"{scaled}rmsea"], *indices[[f"{scaled}rmsea_lower", f"{scaled}rmsea_upper"]])
    assert case.kind.ordinal or 0 <= indices["kmo"] <= 1
    within(indices[["chi_square", "df"]], 0)
    return indices


@operation()
def kmo(case):
    return by_column(case.fit.kmo(), 0, 1)


@operation("no ordinal columns", "a structure")
def modification_indices(case):
    table = within(case.fit.modification_indices())
    assert len(table) == (case.fit.loadings == 0).sum(axis=None)
    assert within(table["modification_index"], 0).is_monotonic_decreasing
    tests, expected = (
        table[name].unstack()[case.factors] for name in ("modification_index", "expected_loading")
    )
    return case.unsigned(tests), case.signed(expected.fillna(0))


@operation()
def reliability(case):
    table = case.fit.reliability()
    for name in ("omega", "alpha", "determinacy", "ave"):
        within(table[name], 0, 1)
        within(table[name], table[f"{name}_lower"].to_numpy(), table[f"{name}_upper"].to_numpy())
    assert sorted(table["columns"].sum()) == COLUMNS
    return case.unsigned(table[["omega", "alpha", "determinacy"]].T)


@operation()
def htmt(case):
    matrix = within(case.fit.htmt(), 0, 1)
    assert_allclose(np.diag(matrix), 1)
    return case.unsigned(case.unsigned(matrix).T)


@operation("ordinal columns")
def information(case):
    table = case.fit.information()
    assert list(table) == COLUMNS
    at_the_mean = table.xs(0, level="z")
    assert list(at_the_mean.count()) == [1] * len(COLUMNS)
    return case.unsigned(within(at_the_mean.fillna(0), 0).T)


@operation()
def congruence(case):
    matrix = within(case.fit.congruence(case.fit), -1, 1)
    assert_allclose(np.diag(matrix), 1)
    return case.signed(case.signed(matrix).T)


@operation()
def residual_correlations(case):
    matrix = by_column(case.fit.residual_correlations(), -1, 1)
    assert_allclose(np.diag(matrix), 0, atol=1e-12)
    assert_allclose(matrix, matrix.T, atol=1e-12)
    return matrix


@operation()
def residual_intervals(case):
    table = within(case.fit.residual_intervals())
    within(table["residual"], table["lower"].to_numpy(), table["upper"].to_numpy())
    expected = case.fit.residual_correlations().stack()[table.index]
    assert_allclose(table["residual"], expected, atol=1e-12)  # That of two covariates is zero.
    return table.sort_index()


@operation()
def predictive_check(case):
    p_value, pairs = case.fit.predictive_check(20)
    within(p_value, 0, 1)
    assert len(within(pairs)) == len(COLUMNS) * (len(COLUMNS) - 1) // 2
    return within(pairs[["observed", "mean"]], -1, 1)["observed"].sort_index()


# Groups for ArviZ


@operation("draws", "rows")
def add_log_likelihood(case):
    values = within(own_copy(case).add_log_likelihood()["log_likelihood"]["x"])
    assert values.shape == (CHAINS, case.draws, N_ROWS)
    assert list(values["obs"]) == list(case.data.index)
    return values.mean(("chain", "draw")).to_pandas()


@operation("draws", "rows")
def add_posterior_predictive(case):
    x = own_copy(case).add_posterior_predictive(5)["posterior_predictive"]["x"]
    assert_like_the_data(case, x)
    means = x.mean(("chain", "draw", "obs")).to_pandas()
    within((means - case.data.mean()) / case.data.std(), -0.5, 0.5)


@operation("draws", "rows")
def for_loo_pit(case):
    tree = case.fit.for_loo_pit(5)
    cells = case.data.count().sum()
    assert within(tree["observed_data"]["x"]).shape == (cells,)
    for group in ("posterior_predictive", "log_likelihood"):
        assert within(tree[group]["x"]).shape == (CHAINS, 5, cells)
    return tree["observed_data"]["x"].to_numpy()


@operation("draws")
def add_prior(case):
    tree = own_copy(case).add_prior(10)
    prior = tree["prior"].to_dataset()
    assert set(prior) == set(tree["posterior"]) - {"z", "checked_z"}
    assert list(prior["factor"]) == case.factors
    for values in prior.values():
        within(values)
    within(prior["communality"], 0, 1)
    return case.signed(prior["loadings"][0, 0].to_pandas())


@operation("draws", "rows")
def add_prior_predictive(case):
    fit = own_copy(case)
    fit.add_prior(10)
    assert_like_the_data(case, fit.add_prior_predictive(3)["prior_predictive"]["x"])


@operation("draws")
def add_log_prior(case):
    group = own_copy(case).add_log_prior()["log_prior"].to_dataset()
    assert "loadings" in group
    assert all(values.shape == (CHAINS, case.draws) for values in group.values())
    return within(group.to_dataarray().to_numpy())


# The check, text and figures


@operation(costly=True)
def validate(case):
    verdict = case.verdict
    verdict.assert_passed()
    assert not verdict.unchecked
    assert ("scores" in verdict.parts) == ("rows" in case.kind.has)
    return list(verdict.parts)


@operation()
def table(case):
    for form in ("text", "latex", "html"):
        text = case.fit.table(form)
        names_every_factor(case, text)
        assert all(column in text for column in COLUMNS)


@operation()
def methods(case):
    text = case.fit.methods()
    assert not re.search(r"\b(nan|None)\b", text)
    assert str(N_ROWS) in text
    assert ("No-U-Turn" in text) == ("draws" in case.kind.has)
    assert ("probit" in text) == bool(case.kind.ordinal)


@operation(costly=True)
def report(case):
    with tempfile.TemporaryDirectory() as folder:
        case.fit.report(Path(folder) / "report.html", verdict=case.verdict)
        page = (Path(folder) / "report.html").read_text()
    text = re.sub(r"<[^>]*>", " ", page)
    names_every_factor(case, text)
    assert "person 1" not in text


def words_of(figure):
    """Return the text of a figure, which must have drawn something."""
    assert any(axis.has_data() for axis in figure.axes)
    return " ".join(each.get_text() for each in figure.findobj(Text))


@operation(costly=True)
def diagram(case):
    words = words_of(case.fit.diagram())
    names_every_factor(case, words)
    assert all(column in words for column in COLUMNS)
    largest = case.fit.standardized_loadings.stack().sort_values(key=abs).iloc[-1]
    assert f"{largest:.2f}".replace("0.", ".").replace("-", "−") in words.split()


@operation(costly=True)
def plots_loadings(case):
    names_every_factor(case, words_of(plots.loadings(case.fit)))


@operation(costly=True)
def plots_intervals(case):
    names_every_factor(case, words_of(plots.intervals(case.fit)))


@operation("ordinal columns", costly=True)
def plots_category_curves(case):
    words = words_of(plots.category_curves(case.fit))
    assert all(column in words for column in case.kind.ordinal)


@operation("ordinal columns", costly=True)
def plots_information(case):
    words = words_of(plots.information(case.fit))
    names_every_factor(case, words)
    assert all(column in words for column in COLUMNS)


@operation(costly=True)
def plots_residuals(case):
    words = words_of(plots.residuals(case.fit))
    assert all(column in words for column in COLUMNS)


@operation("rows", costly=True)
def plots_scores(case):
    names_every_factor(case, words_of(plots.scores(case.fit)))


@operation("draws", costly=True)
def plots_chains(case):
    assert re.search("loadings|noise", words_of(plots.chains(case.fit)))


@operation("draws", costly=True)
def plots_energy(case):
    assert words_of(plots.energy(case.fit))


@operation("a check of z given x", costly=True)
def plots_agreement(case):
    names_every_factor(case, words_of(plots.agreement(case.verdict)))


@operation("a check of z given x", costly=True)
def plots_whitened(case):
    names_every_factor(case, words_of(plots.whitened(case.verdict)))


@operation("a check of z given x", costly=True)
def plots_row_posterior(case):
    names_every_factor(case, words_of(plots.row_posterior(case.verdict)))


@operation("a calibration", costly=True)
def plots_ranks(case):
    assert words_of(plots.ranks(case.verdict))
