import tracemalloc

import arviz_stats
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import signal, stats

import loadstone
from benchmarks import validator
from loadstone import InputError, analytic, models, validate
from loadstone.checks.latent import sample_z
from loadstone.judges.convergence import mixing
from tests.helpers import parameters, rows


@pytest.fixture(scope="module")
def run():
    return validator.right_run(np.random.default_rng(0))


@pytest.fixture
def z(run):
    return run[0]["posterior"]["z"].data.copy()


def test_right_draws_pass_in_every_container(run, z):
    trace, x, theta = run
    expected = validate(trace, x, theta)
    expected.assert_passed()
    renamed = trace["posterior"].to_dataset().rename(z="latent", obs="person", factor="trait")
    transposed = trace["posterior"]["z"].transpose("factor", "draw", "obs", "chain")
    for draws in (z, renamed, renamed["latent"], transposed):
        assert_allclose(validate(draws, x, theta).checks["score"], expected.checks["score"])


@pytest.mark.slow
@pytest.mark.study
def test_a_short_study_finds_few_false_alarms():
    study = list(validator.false_alarms(runs=10))
    failures = sum(int(row["Failed (95% interval)"].split()[0]) for row in study)
    assert failures <= stats.binom(sum(row["Runs"] for row in study), 0.01).isf(0.002)
    assert study[0]["Inconclusive"] <= stats.binom(10, 0.05).isf(0.02)


@pytest.mark.parametrize(
    ("error", "words"),
    [
        ("covariance × 1.02", r"sampled variance of factor \d is [12].*% below the formula's"),
        ("mean × 1.005", r"means of factor \d are 0\.[456]\d?% closer to zero"),
        ("noise variance × 1.03", r"variance of factor \d is .*% below"),
        ("correlation between factors dropped", r"correlation of factors \d and \d .* is 0.000"),
        ("one row off by ¼ sd", r"1 of 200 rows, most in row 17: .* factor 2 is 0.2\d? sd below"),
        ("sd used for variance", r"variance of factor \d is \d+% below"),
        ("heavy tails, right two moments", "heavy-tailed"),
        ("projection for the mean", "sampled mean"),
        ("least squares for the posterior", "sampled mean"),
        ("covariance used as its square root", r"variance of factor \d is \d+% below"),
    ],
)
def test_a_planted_error_fails_and_is_described(run, z, error, words):
    _, x, theta = run
    draws, formula = validator.ERRORS[error](z, theta, x, np.random.default_rng(0))
    verdict = validate(draws, x, theta, formula=formula)
    assert verdict.status == "fail"
    assert not verdict
    with pytest.raises(AssertionError, match=words.replace(" ", r"\s+")):
        verdict.assert_passed()


def test_least_squares_fails_on_one_row_worked_by_hand():
    theta, x = analytic.Parameters([1, 0.5, 0.5], 1), np.ones((1, 3))
    draws = sample_z(theta, x, np.random.default_rng(0))
    assert validate(draws, x, theta, formula=lambda *_: ([[0.8]], [[0.4]])).passed
    assert validate(draws, x, theta, formula=lambda *_: ([[4 / 3]], [[2 / 3]])).status == "fail"


def test_an_error_as_large_as_the_stated_detectable_one_is_seen(run):
    trace, x, theta = run
    size = validate(trace, x, theta).checks.loc["spread", "detectable"]

    def wider(theta, x):
        mean, covariance = analytic.posterior(theta, x)
        return mean, covariance * (1 + size)

    assert size < 0.02
    assert validate(trace, x, theta, formula=wider).status == "fail"


def _stick(z, where):
    z[where] = z[where][:, :1]
    return z


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda z: z[:1, :1], "too few"),
        (lambda z: z[:, :3], "too few"),
        (lambda z: z[:, :90], "too few"),
        (lambda z: _stick(z, np.s_[:]), "stuck|poorly"),
        (lambda z: _stick(z, np.s_[2:3]), "stuck|poorly"),
        (lambda z: _stick(z, np.s_[:, :, 5]), "row 5 are stuck"),
        (lambda z: validator.lazy(z, 0.99, np.random.default_rng(0)), "mix too poorly"),
    ],
)
def test_poor_draws_never_pass(run, z, spoil, words):
    verdict = validate(spoil(z), *run[1:])
    assert verdict.status == "inconclusive"
    with pytest.raises(AssertionError, match=words):
        verdict.assert_passed()


def test_divergent_draws_never_pass(run):
    trace = run[0].copy(deep=True)
    trace["sample_stats"]["diverging"][0, 7] = True
    verdict = validate(trace, *run[1:])
    assert verdict.status == "inconclusive"
    assert "1 divergence" in verdict.findings[0]


def test_draws_made_from_the_formula_are_refused_even_after_a_trip_to_disk(
    holzinger_fit, holzinger, tmp_path
):
    draws = holzinger_fit.score_draws(holzinger[:5])
    draws.to_netcdf(tmp_path / "z.nc", engine="h5netcdf")
    for each in (
        draws,
        draws[:2],
        draws.to_dataset(),
        xr.load_dataset(tmp_path / "z.nc", engine="h5netcdf"),
    ):
        with pytest.raises(InputError, match="made from the formula for z given x"):
            validate(each, holzinger[:5], holzinger_fit.parameters)


def test_draws_on_disk_are_read_in_chunks(run, tmp_path):
    trace, x, theta = run
    trace.to_netcdf(tmp_path / "draws.nc", engine="h5netcdf")
    with xr.open_datatree(tmp_path / "draws.nc", engine="h5netcdf") as lazy:
        assert validate(lazy, x, theta).passed
    long = np.broadcast_to(trace["posterior"]["z"].data[0], (40, 1000, 200, 3))
    tracemalloc.start()
    validate(long, x, theta)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < long.nbytes / 3


@pytest.mark.slow
def test_a_model_written_in_numpyro_is_validated_at_each_draws_own_parameters():
    import jax
    import numpyro
    from numpyro.distributions import LogNormal, Normal
    from numpyro.infer import MCMC, NUTS

    theta = parameters(0, p=5)
    x = rows(theta, 40) - theta.intercept

    def model():
        weights = numpyro.sample("W", Normal(theta.loadings, 0.3))
        noise = numpyro.sample("psi", LogNormal(np.log(theta.noise_variance), 0.3))
        latent = numpyro.sample("eta", Normal(np.zeros((40, 2))))
        numpyro.sample("y", Normal(latent @ weights.T, noise**0.5), obs=x)

    mcmc = MCMC(
        NUTS(model),
        num_warmup=400,
        num_samples=1000,
        num_chains=2,
        chain_method="vectorized",
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0))
    samples = mcmc.get_samples(group_by_chain=True)
    draws = xr.Dataset(
        {
            k: (("chain", "draw", *(f"{k}{i}" for i in range(v.ndim - 2))), np.asarray(v))
            for k, v in samples.items()
        }
    )
    validate(draws, x, parameter_names={"loadings": "W", "noise_variance": "psi"}).assert_passed()
    average = analytic.Parameters(
        draws["W"].mean(("chain", "draw")), draws["psi"].mean(("chain", "draw"))
    )
    # These draws are right, but not at fixed parameters, as W and psi among them suggest.
    verdict = validate(draws, x, average)
    assert verdict.status == "inconclusive"
    assert "The draws also hold 'W', 'psi'" in verdict.findings[0]
    assert validate(draws[["eta"]], x, average).status == "fail"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"draws": np.zeros((1000, 200, 3))}, r"\(chain, draw, obs, factor\)"),
        ({"draws": np.zeros((4, 100, 199, 3))}, r"\(chain, draw, 200, 3\)"),
        ({"draws": np.full((4, 100, 200, 3), np.nan)}, "must be finite"),
        ({"var_name": "w"}, "no 'w', only 'z'"),
        ({"parameters": None}, "no 'loadings'"),
        ({"x": None}, "Give x"),
        ({"alpha": 5}, "between 0 and 1"),
    ],
)
def test_bad_input_is_named(run, change, message):
    with pytest.raises(InputError, match=message):
        validate(**dict(zip(("draws", "x", "parameters"), run, strict=True)) | change)


def test_a_verdict_prints_its_checks_and_keeps_labels_as_text(run, z):
    _, x, theta = run
    z[:, :, 3] += 1
    labelled = xr.DataArray(
        z, dims=("chain", "draw", "obs", "factor"), coords={"obs": [f"<b>{i}" for i in range(200)]}
    )
    verdict = validate(labelled, x, theta)
    assert str(verdict).startswith("FAIL")
    assert all(
        name in str(verdict) and name in verdict._repr_html_() for name in verdict.checks.index
    )
    assert "row &lt;b&gt;3" in verdict._repr_html_()


@pytest.mark.parametrize("plot", ["agreement", "whitened", "row_posterior"])
@pytest.mark.parametrize("n_factors", [1, 3])
def test_plots_of_a_verdict_are_labelled_figures(plot, n_factors):
    verdict = validate(
        *validator.right_run(np.random.default_rng(0), n_rows=5, n_factors=n_factors)
    )
    figure = getattr(loadstone.plots, plot)(verdict)
    assert all(axis.has_data() and axis.get_xlabel() and axis.get_ylabel() for axis in figure.axes)


@pytest.mark.parametrize("length", [1000, 301])
@pytest.mark.parametrize("autocorrelation", [-0.5, 0, 0.9])
def test_the_diagnostics_are_arvizs(length, autocorrelation):
    rng = np.random.default_rng(0)
    draws = signal.lfilter([1], [1, -autocorrelation], rng.standard_t(5, (4, length, 6)), axis=1)
    draws[0, :, 0] += 1
    draws[1, :, 1] *= 2
    draws[..., 2] = draws[..., 2].round()
    r_hat, ess = mixing(draws)
    assert_allclose(r_hat, arviz_stats.rhat(draws, chain_axis=0, draw_axis=1), rtol=1e-4)
    assert_allclose(ess, arviz_stats.ess(draws, chain_axis=0, draw_axis=1), rtol=0.01)


@pytest.mark.parametrize("q", [1, 3])
def test_one_wrong_row_is_named_however_each_joint_draw_is_turned(q):
    rng = np.random.default_rng(0)
    theta = parameters(0, q=q)
    x = rows(theta, 100)
    mean, covariance = analytic.posterior(theta, x)
    z = mean + rng.standard_normal((4, 500, 100, q)) @ np.linalg.cholesky(covariance[0]).T
    turns = np.linalg.qr(rng.standard_normal((4, 500, q, q))).Q * rng.choice(
        [-1, 1], (4, 500, 1, 1)
    )

    def verdict():
        draws = {
            "z": z @ turns,
            "loadings": theta.loadings @ turns,
            "noise_variance": np.tile(theta.noise_variance, (4, 500, 1)),
            "intercept": np.tile(theta.intercept, (4, 500, 1)),
        }
        return validate(draws, x)

    verdict().assert_passed()
    z[:, :, 17, 0] += covariance[0, 0, 0] ** 0.5 / 4
    assert "most in row 17" in verdict().findings[0]


def test_a_prior_mean_of_z_is_given_or_found_and_rows_and_blocks_are_matched_by_name():
    rng = np.random.default_rng(0)
    theta = parameters(0)
    z_mean = rng.standard_normal((40, 2))
    labels = [f"row {i}" for i in range(40)]
    x = pd.DataFrame(analytic.simulate(theta, 40, seed=rng, z_mean=z_mean).x, labels)
    model = models.factor_analysis(x, parameters=theta, z_mean=z_mean, name="a")
    trace = loadstone.sample(model, draws=500, seed=1)
    validate(trace, name="a").assert_passed()
    z = trace["posterior"]["a::z"]
    validate(z, x[::-1], theta, z_mean=z_mean).assert_passed()
    assert validate(z, x, theta).status == "fail"


@pytest.mark.parametrize("outcome", ["y", "other::x"])
def test_a_failure_beside_another_outcome_points_to_the_check_of_any_model(run, outcome):
    trace, x, theta = run
    narrowed = trace["posterior"].to_dataset() * 0.9
    observed = xr.Dataset({"x": (("obs", "feature"), x), outcome: ("obs", x[:, 0])})
    verdict = validate(
        xr.DataTree.from_dict({"posterior": narrowed, "observed_data": observed}), None, theta
    )
    assert verdict.status == "inconclusive"
    assert f"also observes '{outcome}'" in verdict.findings[0]
    assert "use validate_posterior" in verdict.findings[0]
