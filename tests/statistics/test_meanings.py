"""Each statistic of a fit, against its meaning in rows that are simulated from that very fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from loadstone.api.result import solution_of
from loadstone.presentation.estimates import loadings_frame
from loadstone.sklearn import PPCA, FactorAnalysis
from tests.statistics.tables import covariance_of, drawn_from, hard_table, with_holes

N = 100_000
CLOSE = 4.5 / np.sqrt(N)  # A correlation's standard error is at most 1/√N.


@pytest.fixture(scope="module")
def truth(hard_fit):
    return drawn_from(hard_fit, N)


def _correlations(one, other):
    return stats.zscore(np.asarray(one)).T @ stats.zscore(np.asarray(other)) / len(one)


def _assert_standard(errors):
    """Errors in units of their stated sds have mean 0 and sd 1, in each column."""
    reach = 4.5 / np.sqrt(np.isfinite(errors).sum(axis=0))
    assert (np.abs(np.nanmean(errors, axis=0)) < reach).all()
    assert (np.abs(np.nanstd(errors, axis=0) - 1) < reach).all()


def test_a_communality_is_the_squared_correlation_with_the_noise_free_part(hard_fit, truth):
    expected = np.diag(_correlations(truth.x, truth.common)) ** 2
    assert_allclose(hard_fit.communalities, expected, atol=CLOSE)
    assert_allclose(hard_fit.uniquenesses, 1 - expected, atol=CLOSE)


def test_the_structure_matrix_holds_correlations_and_the_loadings_hold_slopes(hard_fit, truth):
    assert_allclose(hard_fit.structure_matrix, _correlations(truth.x, truth.z), atol=CLOSE)
    slopes = np.linalg.lstsq(truth.z, stats.zscore(truth.x.to_numpy()))[0].T
    assert_allclose(hard_fit.standardized_loadings, slopes, atol=2 * CLOSE)


def test_variance_explained_shares_out_the_common_variance_by_covariance(hard_fit, truth):
    unit = truth.x.std().to_numpy()
    if hard_fit.settings["model"] == "ppca":
        unit = hard_table(600, 0.03).std().to_numpy() if hard_fit.settings["standardize"] else 1
    total = np.sum(truth.x.var() / unit**2)
    common = (truth.common - truth.common.mean(axis=0)) / unit
    for j, factor in enumerate(hard_fit.loadings):
        part = np.outer(truth.z[:, j], hard_fit.loadings[factor]) / unit
        share = np.sum(part * common) / N / total
        assert hard_fit.variance_explained[factor] == pytest.approx(share, abs=CLOSE)


def test_reliabilities_are_squared_correlations_with_the_sum(hard_fit, truth):
    columns = truth.x.columns
    for j, (_, row) in enumerate(hard_fit.reliability().iterrows()):
        keys = columns.isin(row["columns"]) - 2.0 * columns.isin(row["reversed"])
        if not keys.any():
            assert np.isnan(row["omega"])
            continue
        others = np.column_stack([truth.common @ keys, truth.z[:, j]])
        expected = _correlations((truth.x @ keys).to_frame(), others)[0] ** 2
        assert_allclose(row[["omega", "factor_share"]].astype(float), expected, atol=CLOSE)


@pytest.mark.filterwarnings("ignore:.*fitted range")
def test_determinacy_is_the_correlation_of_a_factor_with_its_scores(hard_fit, truth):
    scores = hard_fit.scores(truth.x)[hard_fit.loadings.columns]
    expected = np.diag(_correlations(scores, truth.z))
    assert_allclose(hard_fit.reliability()["determinacy"], expected, atol=CLOSE)


@pytest.mark.filterwarnings("ignore:.*fitted range")
def test_scores_imputations_and_reconstructions_miss_the_truth_by_their_sds(hard_fit, truth):
    n = 4000
    whole = truth.x[:n]
    x = whole.mask(np.tile(with_holes(whole[:40], 0.4).isna(), (n // 40, 1)))
    mean, sd = np.split(hard_fit.scores(x).to_numpy(), 2, axis=1)
    _assert_standard((mean - truth.z[:n]) / sd)
    mean, sd = hard_fit.impute(x)
    _assert_standard(((mean - whole) / sd).where(x.isna()).to_numpy())
    mean, sd = hard_fit.reconstruct(x)
    _assert_standard(((mean - truth.common[:n]) / sd).to_numpy())


def test_a_log_density_is_that_of_the_observed_cells_in_their_own_units(hard_fit, truth):
    x = with_holes(truth.x[:20], 0.3)
    sd = np.sqrt(np.diag(covariance_of(hard_fit)))
    correlation = covariance_of(hard_fit) / np.outer(sd, sd)
    expected = []
    for row in (x.to_numpy() - hard_fit.parameters.intercept) / sd:
        seen = np.isfinite(row)
        standard = stats.multivariate_normal(cov=correlation[np.ix_(seen, seen)])
        expected.append(standard.logpdf(row[seen]) - np.log(sd[seen]).sum())
    assert_allclose(hard_fit.log_density(x), expected, rtol=1e-6)
    assert hard_fit.log_density().sum() == pytest.approx(hard_fit.fit_indices()["log_likelihood"])


def test_the_csv_file_and_the_manuscript_show_the_summarys_numbers(hard_fit):
    frame = loadings_frame(solution_of(hard_fit), 0.8)
    text = hard_fit.table(probability=0.8)
    for name, suffix in (("standardized_loadings", ""), ("loadings", "_raw")):
        summary = hard_fit.summary(name, 0.8)
        for column, end in (("estimate", ""), ("lower", "_lower"), ("upper", "_upper")):
            shown = frame[hard_fit.loadings.columns + suffix + end]
            assert_allclose(shown.to_numpy().ravel(), summary[column])
    (line,) = (each for each in text.splitlines() if each.startswith("x5"))
    row = frame.loc["x5"]
    factor = hard_fit.standardized_loadings.loc["x5"].abs().idxmax()
    numbers = row[[factor, f"{factor}_lower", f"{factor}_upper", "communality"]]
    assert all(f"{each:.2f}" in line for each in numbers)


@pytest.mark.parametrize("transformer", [FactorAnalysis, PPCA])
def test_a_transformer_regresses_z_on_x_and_goes_back_to_the_noise_free_part(transformer):
    x = (hard_table(300) / hard_table(300).std()).to_numpy()
    model = transformer(3, rotation="oblimin").fit(x)
    loadings = model.components_.T
    cross = model.fit_.factor_correlation.to_numpy() @ loadings.T
    covariance = loadings @ cross + np.diag(model.noise_variance_)
    expected = (x - model.mean_) @ np.linalg.solve(covariance, cross.T)
    assert_allclose(model.transform(x), expected, atol=1e-8)
    assert_allclose(model.inverse_transform(expected), model.mean_ + expected @ loadings.T)
    assert model.score(x) == pytest.approx(
        stats.multivariate_normal(model.mean_, covariance).logpdf(x).mean()
    )


def test_congruence_follows_a_factors_sign_and_ignores_its_size(hard_fit):
    other = -3 * hard_fit.standardized_loadings.iloc[::-1]
    assert_allclose(np.diag(hard_fit.congruence(other)), -1)
