import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

from loadstone import InputError
from loadstone.analytic.ordinal import influence as influence_module
from loadstone.analytic.ordinal.influence import Influence
from loadstone.analytic.ordinal.polychoric import correlations
from loadstone.core import limits
from loadstone.core.categories import Categories
from tests.helpers import ROOT, probit, with_gaps

MIXED = (2, 3, 0, 5, 0)


def correlate(table, ordinal=True, declared=None):
    table = pd.DataFrame(table)
    x = table.to_numpy(float)
    return correlations(x, Categories.of(x, list(table), ordinal, declared or {}))


def of_counts(counts):
    """Return the rows of two columns, a and b, that have this table."""
    cells = np.argwhere(np.ones_like(counts))
    return pd.DataFrame(np.repeat(cells, np.ravel(counts), axis=0), columns=["a", "b"])


def covariance_of(influence):
    return influence.times(np.eye(len(influence.statistics)))


def mixed_rows(n, seed, missing=0.15):
    return with_gaps(probit(0, MIXED).simulate(n, seed=seed), missing, seed + 10**6)


@pytest.fixture(scope="module")
def cases(bfi, holzinger):
    """The tables of tests/data/polychoric.R, each with its ordinal columns."""
    ratings = pd.DataFrame(
        {"A1": bfi["A1"], "N1": (bfi["N1"] + 1) // 2, "N2": bfi["N2"] // 4, "N3": bfi["N3"] // 6}
    )
    mixed = holzinger[["x1", "x4", "x5", "x6"]].assign(
        x1=np.digitize(holzinger["x1"], [4, 6]), x5=holzinger["x5"] > 5
    )
    return {
        "ratings": (ratings.dropna(), True),
        "gaps": (ratings, True),
        "mixed": (mixed, ["x1", "x5"]),
        "empty_cell": (holzinger[["x1", "x4", "x5"]] > [5, 2, 6], True),
    }


@pytest.mark.parametrize("name", ["ratings", "gaps", "mixed", "empty_cell"])
def test_the_statistics_and_their_covariance_are_lavaans(cases, name):
    theirs = json.loads((ROOT / "tests/data/polychoric.json").read_text())[name]
    table, ordinal = cases[name]
    influence = Influence(correlate(table, ordinal))
    # lavaan puts each mean among the thresholds, and negates it.
    is_mean = np.char.endswith(theirs["names"], "~1")
    order = np.argsort(is_mean + 2 * (np.char.find(theirs["names"], "~~") > 0), kind="stable")
    to_ours = np.diag(np.where(is_mean, -1, 1))[order]
    assert_allclose(influence.statistics, to_ours @ theirs["values"], atol=1e-5)
    gamma = to_ours @ theirs["gamma"] @ to_ours.T
    assert_allclose(len(table) * covariance_of(influence), gamma, atol=1e-4)


@pytest.mark.parametrize(
    "counts",
    [
        [[40, 10], [10, 40]],
        [[1, 300], [30, 60]],
        [[90, 9, 0, 0], [12, 70, 8, 0], [0, 11, 60, 1]],
        [[500, 3, 0], [2, 400, 4], [0, 3, 90]],
    ],
    ids=["thresholds at zero", "a rare cell", "empty cells", "nearly one"],
)
def test_a_polychoric_correlation_makes_its_table_most_likely(counts):
    counts = np.array(counts)
    rows, columns = (
        stats.norm.ppf(np.r_[0, counts.sum(axis).cumsum()] / counts.sum()) for axis in (1, 0)
    )

    def probability(i, j, rho):
        def along(u):
            bounds = (columns[j : j + 2] - rho * u) / np.sqrt(1 - rho**2)
            return np.exp(-(u**2) / 2) * np.diff(special.ndtr(bounds))[0]

        return integrate.quad(along, *rows[i : i + 2].clip(-8, 8), epsabs=1e-12)[0]

    def loss(angle):
        cells = np.argwhere(counts)
        return -sum(counts[i, j] * np.log(probability(i, j, np.tanh(angle))) for i, j in cells)

    best = np.tanh(optimize.minimize_scalar(loss, bounds=(-2, 6), method="bounded").x)
    assert_allclose(correlate(of_counts(counts)).matrix[0, 1], min(best, 0.999), atol=2e-5)


def test_the_estimates_centre_on_the_truth_and_vary_as_their_covariance_says():
    """Over samples of a mixed table with gaps, the errors' chi-square has the right mean."""
    model = probit(0, MIXED)
    loadings = model.responses.loadings
    covariance = loadings @ loadings.T + np.diag(model.responses.noise_variance)
    is_ordinal = np.array(MIXED) > 0
    scale = np.where(is_ordinal, np.sqrt(np.diag(covariance)), 1)
    truth = np.r_[
        model.thresholds[~np.isnan(model.thresholds)],
        model.responses.intercept[~is_ordinal],
        np.diag(covariance)[~is_ordinal],
        (covariance / np.outer(scale, scale))[np.triu_indices(5, 1)],
    ]
    samples = [Influence(correlate(mixed_rows(1000, seed), [0, 1, 3])) for seed in range(100)]
    errors = np.array([each.statistics for each in samples]) - truth
    claimed = np.mean([covariance_of(each) for each in samples], axis=0)
    white = errors @ np.linalg.inv(np.linalg.cholesky(claimed)).T
    low, high = stats.chi2(len(white)).interval(1 - 0.001 / len(truth))
    assert low < np.min(np.sum(white**2, axis=0))
    assert np.max(np.sum(white**2, axis=0)) < high
    low, high = stats.chi2(white.size).interval(0.999)
    assert low < np.sum(white**2) < high


@pytest.mark.parametrize("n", [18, 60], ids=["fewer rows than statistics", "more"])
def test_the_products_by_blocks_are_those_of_the_whole_covariance(n, monkeypatch):
    influence = Influence(correlate(mixed_rows(n, 0, missing=0), [0, 1, 3]))
    rows = influence.of_rows(slice(None))
    whole = rows.T @ rows
    weights = 1 / np.diag(whole)
    assert (n < len(weights)) == (n == 18)
    monkeypatch.setattr(
        influence_module, "row_blocks", lambda n, *_: (slice(i, i + 7) for i in range(0, n, 7))
    )
    assert_allclose(influence.variance, np.diag(whole))
    assert_allclose(influence.times(rows.T), whole @ rows.T, atol=1e-10)
    weighted = weights[:, None] * whole
    assert_allclose(influence.trace_of_square(weights), np.trace(weighted @ weighted))


@given(st.lists(st.integers(0, 30) | st.just(0), min_size=12, max_size=12))
def test_any_table_gets_a_correlation_that_follows_its_columns_order_and_direction(cells):
    table = of_counts(np.reshape(cells, (3, 4)))
    if table.nunique().min() < 2:
        return
    found = correlate(table.assign(c=-table["b"], d=table["a"]))
    rho = found.matrix[0, 1]
    assert_allclose(found.matrix[[0, 1], [2, 3]], [-rho, rho], atol=1e-5)
    assert found.matrix[0, 3] >= rho - 1e-5
    assert np.isfinite(Influence(found).variance).all()


@pytest.mark.parametrize("ordinal", [True, ["a"], False])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_column_that_repeats_another_is_named_and_has_a_finite_variance(ordinal, sign):
    a = np.random.default_rng(0).integers(5, size=500)
    found = correlate({"a": a, "b": sign * a}, ordinal)
    assert 0.99 < sign * found.matrix[0, 1] <= 0.999 + 1e-12
    assert "nearly 1 or −1 in 1 pair ('a' with 'b')" in found.doubts()[0]
    assert np.isfinite(Influence(found).variance).all()


def test_an_empty_cell_of_a_yes_or_no_pair_gets_half_a_row_and_is_named():
    found = correlate(of_counts([[60, 0], [200, 20]]))
    twice = correlate(of_counts([[119, 1], [401, 39]]))
    assert_allclose(found.matrix, twice.matrix, atol=1e-6)
    (doubt,) = found.doubts()
    assert "Empty cells would put the correlation at 1 or −1 in 1 pair ('a' with 'b')" in doubt


def test_a_column_in_which_few_rows_differ_is_named():
    (doubt,) = correlate(of_counts([[150, 2], [140, 1]])).doubts()
    assert "Fewer than 5 rows differ from the rest in column 'b'" in doubt
    assert correlate(of_counts([[90, 60, 1], [60, 90, 1]])).doubts() == []


def test_a_category_that_no_row_has_changes_no_correlation():
    table = of_counts([[30, 10, 4], [12, 25, 20]]).replace({"b": {2: 3}})
    scale = {str(value): float(value) for value in range(-1, 5)}
    declared, plain = (
        Influence(correlate(table, declared={"b": scale})),
        Influence(correlate(table)),
    )
    low, high = plain.statistics[1:3]
    assert_allclose(declared.statistics[1:6], [-np.inf, low, high, high, np.inf])
    assert_allclose(declared.statistics[-1], plain.statistics[-1])
    assert_allclose(declared.variance[-1], plain.variance[-1])
    assert list(np.flatnonzero(np.isinf(declared.variance))) == [1, 5]


@pytest.mark.parametrize("ordinal", [True, ["a"], False])
@pytest.mark.parametrize("shared", [[], [1, 1, 1]], ids=["no row", "one value"])
def test_a_pair_that_never_varies_together_is_named_and_has_no_weight(ordinal, shared):
    answers, gap = [0, 1] * 10, [np.nan] * 20
    table = {"a": answers + gap + shared, "b": gap + answers + answers[: len(shared)]}
    found = correlate(table, ordinal)
    assert found.matrix[0, 1] == 0
    assert "vary together in 1 pair ('a' with 'b')" in found.doubts()[0]
    assert Influence(found).variance[-1] == np.inf


def test_correlations_that_are_not_positive_definite_name_their_columns():
    """Each pair is seen in other rows: a is like b, and b like c, but c is unlike a."""
    like = of_counts([[45, 5], [5, 45]])
    unlike = like.assign(c=1 - like["b"]).drop(columns="b")
    table = pd.concat([like, like.set_axis(["b", "c"], axis=1), unlike])
    others = np.random.default_rng(0).integers(2, size=(3, len(table)))
    (doubt,) = correlate(table.assign(d=others[0], e=others[1], f=others[2])).doubts()
    assert "not positive definite" in doubt
    assert all(f"'{name}'" in doubt for name in "abc")
    assert not any(f"'{name}'" in doubt for name in "def")


def test_a_constant_column_is_refused_by_name():
    with pytest.raises(InputError, match="Remove 'b', 'c'"):
        correlate({"a": [0, 1, 1], "b": [2, 2, np.nan], "c": [np.nan] * 3})


def test_too_large_a_table_is_refused():
    x = np.random.default_rng(0).integers(5, size=(300, 601))
    with pytest.raises(InputError, match="3,000 for columns × the most categories"):
        correlate(x)
    with pytest.raises(InputError, match="rows × pairs with a continuous column"):
        correlate(x[:, :400], [0])
    with pytest.raises(InputError, match="products for the scaled test"):
        limits.check_scaled_test(28_000, 32_375)
