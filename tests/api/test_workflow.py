"""The Bayesian workflow on a fit, each step through ArviZ's or PyMC's own function."""

import copy

import arviz as az
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import loadstone
from loadstone import InputError, analytic
from loadstone.models.tensors import INTERPRETED
from tests.helpers import parameters, rows


@pytest.fixture
def fit(holzinger_fit):
    return copy.deepcopy(holzinger_fit)


def test_the_prior_is_in_the_datas_units_and_survives_rotating_and_saving(fit, holzinger, tmp_path):
    prior = fit.add_prior()["prior"].isel(chain=0).sel(feature="x5")
    mean, sd = holzinger["x5"].mean(), holzinger["x5"].std(ddof=0)
    for values, exact in [
        (prior["loadings"][:, 0], stats.t(4, scale=sd / 2)),
        (prior["noise_variance"], stats.invgamma(1, scale=0.1 * sd**2)),
        (prior["intercept"], stats.norm(mean, sd)),
    ]:
        assert stats.kstest(values, exact.cdf).pvalue > 0.001
    fit.rotate("promax").save(tmp_path / "fit.nc")
    for each in (fit, loadstone.load(tmp_path / "fit.nc")):
        assert set(each.idata["prior"]) == set(each.idata["posterior"])
        plot = az.plot_prior_posterior(each.idata, var_names=["uniqueness"])
        assert sum(axis.has_data() for axis in plot.viz["figure"].item().axes) == 9


def test_prior_predictive_tables_follow_their_own_prior_draws(fit):
    idata = fit.add_prior_predictive(40)
    prior = idata["prior"].to_dataset().isel(draw=slice(40))
    variance = prior["noise_variance"] / prior["uniqueness"]
    squares = ((idata["prior_predictive"]["x"] - prior["intercept"]) ** 2 / variance).sel(
        feature="x1"
    )
    assert abs(squares.mean() - 1) < 4 * np.sqrt(2 / squares.size)
    plot = az.plot_ppc_dist(idata, group="prior_predictive", kind="ecdf", num_samples=10)
    assert plot.viz["figure"].item().axes[0].has_data()


@pytest.mark.slow
def test_the_log_prior_is_scipys_and_power_scaling_tells_a_weak_prior_from_a_strong_one(
    fit, holzinger
):
    last = fit.rotate("oblimin").add_log_prior()["log_prior"].isel(chain=0, draw=-1)
    draw = fit.idata["posterior"].isel(chain=0, draw=-1)
    sd = holzinger.std(ddof=0).to_numpy()
    matrix_t = stats.matrix_t(np.zeros((9, 3)), np.eye(9), np.eye(3), df=4)
    assert_allclose(last["loadings"], matrix_t.logpdf(draw["loadings"].data / sd[:, None]))
    assert_allclose(
        last["noise_variance"],
        stats.invgamma(1, scale=0.1).logpdf(draw["noise_variance"] / sd**2).sum(),
    )

    def sensitivity(fit):
        fit.add_log_prior()
        return az.psense(fit.add_log_likelihood(), var_names="communality")["communality"]

    strong = loadstone.fit(holzinger, 1, priors={"loadings": pm.Normal.dist(0, 0.01)}, seed=1)
    assert sensitivity(fit).median() < 0.05 < sensitivity(strong).median()
    assert len(az.psense_summary(fit.idata, var_names=["variance_explained"])) == 3


def test_after_both_methods_the_call_for_loo_pit_is_named_and_works(fit):
    fit.add_log_likelihood()
    with pytest.warns(UserWarning, match=r"fit\.for_loo_pit\(\)"):
        fit.add_posterior_predictive()
    pit = az.loo_pit(fit.for_loo_pit())["x"]
    assert pit.size == 301 * 9
    assert abs(pit.mean() - 0.5) < 4 * np.sqrt(1 / 12 / 301)


def test_with_missing_cells_loo_pit_has_a_call_of_its_own_and_is_uniform_for_a_right_model():
    x = rows(parameters(0), 150, missing=0.2)
    x[0] = np.nan
    fit = loadstone.fit(x, 2, seed=1)
    fit.add_log_likelihood()
    with pytest.warns(UserWarning, match=r"fit\.for_loo_pit\(\)"):
        fit.add_posterior_predictive(draws=1000)
    tree = fit.for_loo_pit()
    pit = az.loo_pit(tree)["x"]
    assert pit.size == np.isfinite(x).sum()
    assert stats.kstest(pit[pit["feature"] == 0], "uniform").pvalue > 0.001
    assert az.plot_loo_pit(tree).viz["figure"].item().axes[0].has_data()


@pytest.mark.parametrize(
    ("call", "way_out"),
    [
        (
            lambda idata: pm.sample_prior_predictive(2, compile_kwargs={"mode": INTERPRETED}),
            "add_prior_predictive",
        ),
        (
            lambda idata: pm.sample_posterior_predictive(
                idata, progressbar=False, compile_kwargs={"mode": INTERPRETED}
            ),
            "add_posterior_predictive",
        ),
        (pm.stats.compute_log_prior, "add_log_prior"),
    ],
)
@pytest.mark.filterwarnings("ignore:The effect of Potentials")
@pytest.mark.filterwarnings("ignore:The following trace variables")
def test_what_the_sampled_model_cannot_do_names_the_call_that_can(fit, call, way_out):
    with fit.model, pytest.raises(InputError, match=way_out):
        call(fit.idata)


@pytest.mark.slow
def test_jax_gives_the_sampled_model_its_density(fit):
    from pymc.sampling.jax import get_jaxified_logp

    point = fit.model.initial_point()
    by_jax = get_jaxified_logp(fit.model)(list(point.values()))
    assert_allclose(by_jax, fit.model.compile_logp(mode=INTERPRETED)(point))


def test_the_draws_of_the_whole_tree_can_be_selected(fit):
    assert fit.idata.sel(draw=[3, 500])["posterior"].sizes["draw"] == 2


@pytest.mark.slow
def test_select_takes_priors_and_draws(holzinger):
    priors = {"loadings": pm.Normal.dist(0, 0.01)}
    found = loadstone.select(holzinger, 1, priors=priors, draws=300, seed=1).table
    assert found.loc[("fa", 1), "bic"] < found.loc[("fa", 0), "bic"] - 300
    assert abs(found["elpd"].diff().iloc[1]) < 1  # The prior leaves the factor no room.
    with pytest.raises(InputError, match='only to method="nuts"'):
        loadstone.select(holzinger, method="ml", draws=300)
    with pytest.raises(InputError, match="must broadcast"):
        loadstone.select(holzinger, priors={"loadings": pm.Normal.dist(0, [1, 2, 3])})


@pytest.mark.slow
def test_a_prior_with_an_orientation_is_not_rotated_unless_that_is_asked_for(holzinger):
    centre = np.kron(np.eye(3), np.ones((3, 1)))[:, [2, 0, 1]] * [0.7, -0.7, 0.7]
    priors = {"loadings": pm.Normal.dist(centre, 0.2)}
    fit = loadstone.fit(holzinger.corr(), 3, n_rows=301, priors=priors, seed=1)
    assert fit.converged
    assert np.abs(fit.standardized_loadings - centre).max(axis=None) < 0.45
    assert fit.validate().checks.loc[("parameters", "loadings"), "passed"]
    rotated = loadstone.fit(
        holzinger.corr(), 3, n_rows=301, rotation="varimax", priors=priors, seed=1
    )
    assert (rotated.loadings.sum() > 0).all()
    assert "'loadings' were not judged" in " ".join(rotated.validate().notes)
    with pytest.raises(InputError, match="rotation loses"):
        rotated.add_log_prior()


def test_labelled_parameters_meet_columns_by_name_wherever_they_go(holzinger_fit, holzinger):
    backward = holzinger.iloc[:, ::-1]
    labelled = analytic.Parameters(
        holzinger_fit.loadings, holzinger.var()[::-1], holzinger.mean()[::-1]
    )
    assert_allclose(labelled.noise_variance, holzinger.var())
    estimates = (
        holzinger_fit.estimate,
        analytic.fit_ppca(holzinger, 2),
        analytic.fit_factor_analysis(holzinger, 2),
    )
    for theta in (holzinger_fit.parameters, labelled, *(each.parameters for each in estimates)):
        assert_allclose(*(analytic.posterior(theta, x).mean for x in (holzinger, backward)))
        assert_allclose(
            analytic.log_density(theta, backward.iloc[0]), analytic.log_density(theta, holzinger)[0]
        )
        assert_allclose(
            analytic.marginal(theta).log_density(backward), analytic.log_density(theta, holzinger)
        )
        with pytest.raises(InputError, match="'x1' is absent"):
            analytic.posterior(theta, backward.rename(columns={"x1": "other"}))
    components = analytic.pca(holzinger, 2)
    assert_allclose(components.project(backward), components.scores)
