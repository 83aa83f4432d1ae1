import signal
import threading

import arviz_stats
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import loadstone
from loadstone import ConvergenceWarning, analytic
from loadstone.inference.diagnosis import Convergence, failure
from tests.helpers import HEYWOOD, TWO_MODES, assert_same_mean, covariances, parameters, rows


def test_real_tables_converge_by_arvizs_own_diagnostics(case):
    table, expected = case
    fit = loadstone.fit(table, expected["q"], seed=2)
    watched = fit.idata["posterior"].to_dataset()[["loadings", "noise_variance"]]
    assert fit.converged
    assert fit.warnings == []
    assert not fit.idata["sample_stats"]["diverging"].any()
    assert arviz_stats.rhat(watched).to_dataarray().max() <= 1.01
    assert arviz_stats.ess(watched).to_dataarray().min() >= 400
    assert_allclose(fit.uniquenesses, expected["fa"]["uniquenesses_std"], atol=0.02)
    summary = fit.summary("standardized_loadings")
    varimax = np.ravel(expected["fa"]["rotations"]["varimax_kaiser"]["loadings"])
    assert ((summary["lower"] < varimax) & (varimax < summary["upper"])).all()


def test_the_same_seed_gives_the_same_draws_and_another_does_not(holzinger, holzinger_fit):
    again, other = (loadstone.fit(holzinger, 3, seed=seed).idata["posterior"] for seed in (1, 2))
    assert again.equals(holzinger_fit.idata["posterior"])
    assert not other.equals(again)


def test_a_seed_that_was_drawn_is_recorded():
    def short_fit(seed):
        with pytest.warns(ConvergenceWarning, match="Take more draws"):
            return loadstone.fit(HEYWOOD, 1, draws=10, seed=seed)

    fit = short_fit(None)
    assert short_fit(fit.settings["seed"]).loadings.equals(fit.loadings)


def test_results_are_in_the_datas_units_whatever_they_are(holzinger, holzinger_fit):
    units = np.array([1e6, 1, 1, 1, 1, 1e-4, 1, 1, 1])
    fit = loadstone.fit(holzinger * units + 1e3, 3, seed=3)
    ours, theirs = fit.idata["posterior"], holzinger_fit.idata["posterior"]
    assert_same_mean(ours["standardized_loadings"], theirs["standardized_loadings"])
    assert_same_mean(ours["loadings"] / units[:, None], theirs["loadings"])
    assert_same_mean(ours["noise_variance"] / units**2, theirs["noise_variance"])
    assert_same_mean((ours["intercept"] - 1e3) / units, holzinger.mean())


def test_a_weak_first_column_does_no_harm_and_column_order_changes_nothing():
    loadings = np.array([0.05, 0.8, 0.8, 0.7, -0.7])
    x = rows(analytic.Parameters(loadings, 1 - loadings**2), 300)
    forward, backward = loadstone.fit(x, 1, seed=1), loadstone.fit(x[:, ::-1], 1, seed=2)
    assert forward.converged
    assert backward.converged
    assert_same_mean(
        forward.idata["posterior"]["loadings"], backward.idata["posterior"]["loadings"][:, :, ::-1]
    )


@pytest.mark.slow
def test_the_sampled_unknowns_do_not_grow_with_incomplete_rows():
    theta = parameters(0, p=12)
    sizes = []
    for n in (200, 20_000):
        x = rows(theta, n, missing=0.4)
        with pytest.warns(ConvergenceWarning, match="Take more draws"):
            fit = loadstone.fit(x, 2, draws=10, tune=20, chains=1, seed=1)
        sizes.append([value.size for value in fit.model.initial_point().values()])
    assert sizes[0] == sizes[1] == [23, 12, 12]


def test_ppca_recovers_its_one_noise_variance_even_when_that_is_tiny():
    theta = analytic.Parameters(parameters(0, p=8).loadings, 1e-6)
    fit = loadstone.fit(rows(theta, 200, missing=0.05), 2, "ppca", seed=1)
    noise = fit.summary("noise_variance")
    assert fit.converged
    assert noise["mean"].nunique() == 1
    assert abs(noise["mean"].iloc[0] - 1e-6) < 4 * noise["sd"].iloc[0] < 3e-7


def test_a_heywood_case_converges_with_a_warning():
    fit = loadstone.fit(HEYWOOD, 1, seed=1)
    assert fit.converged
    assert "floor for column 0 (a Heywood case)" in fit.warnings[0]


@pytest.mark.parametrize("chains", [1, 2, 4])
def test_two_modes_are_never_a_quiet_success(chains):
    with pytest.warns(ConvergenceWarning, match="modes"):
        fit = loadstone.fit(TWO_MODES, 1, chains=chains, seed=1)
    assert not fit.converged
    assert (
        "two modes of comparable height (log-likelihoods -1580.814, -1580.814)" in fit.warnings[1]
    )


@pytest.mark.parametrize("r_hat", [1.0, 1.02, 1.5])
@pytest.mark.parametrize("n_draws", [100, 1000])
def test_too_few_chains_for_the_modes_are_named_however_they_mixed(r_hat, n_draws):
    state = Convergence(r_hat, ess_bulk=n_draws / 2, divergences=0, n_draws=n_draws)
    sentence = failure(state, n_optima=2, chains=1, overfactored=False)
    assert sentence.endswith("1 chain cannot start in all of 2 possible modes. Use more chains.")


@pytest.mark.slow
def test_too_many_factors_still_give_the_right_covariance():
    theta = parameters(0, p=10)
    fit = loadstone.fit(rows(theta, 400), 4, seed=1)
    draws, truth = covariances(fit.idata["posterior"]), analytic.marginal(theta).covariance
    assert fit.converged
    assert "BIC supports 2 factors, not 4" in fit.warnings[-1]
    assert (
        np.abs(draws.mean(axis=(0, 1)) - truth[np.triu_indices(10)]) < 4 * draws.std(axis=(0, 1))
    ).all()


@pytest.mark.slow
def test_a_wide_table_gives_sane_scores_and_no_chi_square():
    theta = analytic.Parameters(0.4 * parameters(0, p=200, q=3).loadings, 0.6)
    z, x = analytic.simulate(theta, 64, seed=0)
    fit = loadstone.fit(x, 3, seed=1)
    scores = fit.scores().iloc[:, :3].to_numpy()
    assert fit.converged
    assert "chi_square" not in fit.fit_indices()
    # The prior must not set the size of the factors, as a normal of fixed scale would.
    assert_allclose(scores.std(axis=0), 1, atol=0.1)
    assert np.linalg.lstsq(scores, z - z.mean(axis=0))[1].max() / 64 < 0.05


def test_a_users_prior_is_the_one_that_is_sampled(holzinger):
    priors = {"loadings": pm.Normal.dist(0, 0.01)}
    fit = loadstone.fit(holzinger, 1, priors=priors, seed=1)
    assert fit.standardized_loadings.abs().max().item() < 0.05
    assert fit.settings["priors"] == {"loadings": "Normal(0, 0.01)"}


@pytest.mark.slow
def test_numpyro_samples_the_same_posterior(holzinger):
    table = holzinger.iloc[:, :6].mask(np.eye(301, 6, dtype=bool))
    fits = [loadstone.fit(table, 2, sampler=sampler, seed=1) for sampler in ("numpyro", "nutpie")]
    assert fits[0].converged
    assert_same_mean(*(covariances(fit.idata["posterior"]) for fit in fits))


def test_ctrl_c_during_sampling_raises_and_returns_no_partial_fit(holzinger, holzinger_fit):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores SIGINT.
    timer = threading.Timer(3, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        loadstone.fit(holzinger, 3, tune=1_000_000)


def test_a_figure_that_just_misses_its_threshold_has_the_digits_to_show_it():
    state = Convergence(r_hat=1.0104, ess_bulk=399.96, divergences=0, n_draws=4000)
    assert "R-hat 1.0104, smallest bulk ESS 399.96," in str(state)
