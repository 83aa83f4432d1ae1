"""`sample` on every kind of block, and then PyMC's own functions on its draws.

A new kind of block joins by one line in `BLOCKS`.
"""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import loadstone
from loadstone import ConvergenceWarning, InputError, analytic, models
from loadstone.models.tensors import INTERPRETED
from tests.helpers import with_gaps

N = 80
TRUTH = analytic.Parameters(
    np.kron(np.eye(2), [[1], [-1], [0.9]]), 0.3, 5, factor_correlation=[[1, 0.5], [0.5, 1]]
)
RNG = np.random.default_rng(0)
Z, X = analytic.simulate(TRUTH, N, seed=RNG)
Y = Z @ [1, -0.5] + RNG.normal(0, 0.5, N)
GAPS = with_gaps(X, 0.05)
RATINGS = np.where(np.isnan(GAPS), np.nan, np.digitize(X, [4.3, 5, 5.7]))
MIXED = np.where(np.arange(6) < 4, RATINGS, X)
LISTED = {"a": [0, 1, 2], "b": [3, 4, 5]}
UNCOMPILED = {"progressbar": False, "compile_kwargs": {"mode": INTERPRETED}}

fa = models.factor_analysis


def effects():
    return Y[:, None] * pm.Normal("effects", shape=2)


def second_block():
    fa(X[:, 3:], 1, marginalize=True, name="other")
    fa(X[:, :3], 1)


BLOCKS = {
    "marginal": lambda: fa(GAPS, 2, marginalize=True),
    "marginal, structure": lambda: fa(X, structure=LISTED, marginalize=True),
    "explicit, structure": lambda: fa(X, structure=LISTED),
    "ordinal, structure": lambda: fa(RATINGS, structure=LISTED, ordinal=True),
    "marginal, PPCA": lambda: models.ppca(X, 2, marginalize=True),
    "marginal, covariate": lambda: fa(X, 2, marginalize=True, z_mean=effects()),
    "marginal, horseshoe": lambda: fa(
        X, 2, marginalize=True, priors={"loadings": models.horseshoe(6, 2)}
    ),
    "marginal, structure, own prior": lambda: fa(
        X, structure=LISTED, marginalize=True, priors={"loadings": pm.Normal.dist()}
    ),
    "explicit": lambda: fa(GAPS, 2),
    "explicit, known": lambda: fa(X, parameters=TRUTH),
    "explicit, beside another": second_block,
    "mixed": lambda: fa(MIXED, 2, ordinal=[0, 1, 2, 3]),
}
KINDS = [
    pytest.param(kind, marks=[pytest.mark.slow] if number > 1 else [])
    for number, kind in enumerate(BLOCKS)
]


def briefly(model, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The sampling did not converge", ConvergenceWarning)
        return loadstone.sample(model, draws=60, tune=150, chains=2, seed=1, **options)


@cache
def sampled(kind):
    with pm.Model() as model:
        BLOCKS[kind]()
    return model, briefly(model)


def assert_one_model(model, idata):
    """The aligned free variables give the aligned deterministics, and the data's correlations."""
    posterior = idata["posterior"].to_dataset()
    assert {each.name for each in model.free_RVs} <= set(posterior)
    if model.deterministics:
        again = pm.compute_deterministics(posterior, model=model, **UNCOMPILED)
        for name in again:
            assert_allclose(again[name], posterior[name], atol=1e-9)

    predicted = pm.sample_posterior_predictive(idata, model, random_seed=1, **UNCOMPILED)
    tables = predicted["posterior_predictive"]["x"].data.reshape(120, N, -1)
    simulated = np.array([np.corrcoef(table.T) for table in tables])
    observed = pd.DataFrame(idata["observed_data"]["x"]).corr().to_numpy()
    pairs = np.triu_indices(len(observed), 1)
    # Under draws from the prior they would average zero, with a wide spread.
    assert (np.abs(simulated.mean(axis=0) - observed)[pairs] < 3 / np.sqrt(N)).all()


@pytest.mark.parametrize("kind", KINDS)
def test_pymc_predicts_from_the_draws_and_gives_their_log_likelihood(kind):
    model, idata = sampled(kind)
    assert_one_model(model, idata)

    with np.errstate(all="ignore"):
        found = pm.compute_log_likelihood(
            idata, model=model, extend_inferencedata=False, **UNCOMPILED
        )
    by_row = found["x"].data[0, -1].reshape(N, -1).sum(axis=1)
    assert_allclose(by_row, log_likelihood_of_last_draw(idata), rtol=1e-6)


def log_likelihood_of_last_draw(idata):
    """Evaluate 3.6, or the density of x given z, from the reported variables alone."""
    draw = idata["posterior"].to_dataset().isel(chain=0, draw=-1)
    known = idata["constant_data"].data_vars if "constant_data" in idata else {}
    values = {name: each.data for name, each in {**known, **draw.data_vars}.items()}
    loadings, noise, intercept = (values[k] for k in ("loadings", "noise_variance", "intercept"))
    phi = np.eye(loadings.shape[1])
    if "factor_correlation" in draw:
        phi[0, 1] = phi[1, 0] = values["factor_correlation"].item()
    x = idata["observed_data"]["x"].data
    if "z" not in values:
        theta = analytic.Parameters(loadings, noise, intercept, factor_correlation=phi)
        z_mean = Y[:, None] * values["effects"] if "effects" in values else None
        return analytic.log_density(theta, x, z_mean=z_mean)
    mean = intercept + values["z"] @ loadings.T
    cells = stats.norm(mean, np.sqrt(noise)).logpdf(x)
    for j, thresholds in enumerate(values.get("thresholds", np.empty(0)).reshape(-1, 3)):
        cuts = np.r_[-np.inf, thresholds * np.sqrt(1 + loadings[j] @ phi @ loadings[j]), np.inf]
        codes = np.nan_to_num(x[:, j]).astype(int)
        bounds = stats.norm(mean[:, j]).cdf([cuts[codes], cuts[codes + 1]])
        cells[:, j] = np.log(bounds[1] - bounds[0]) + 0 * x[:, j]
    return np.nansum(cells, axis=1)


def test_align_reverses_a_structures_own_unknowns_with_its_factors():
    _, idata = sampled("marginal, structure")
    posterior = idata["posterior"].to_dataset()
    signs = np.where(np.arange(60) % 3, 1, -1)[:, None]
    reversed_at_times = posterior.assign(
        loadings=posterior["loadings"] * np.hstack([signs, signs**2])[:, None],
        loadings_free=posterior["loadings_free"] * np.where(np.arange(6) < 3, signs, 1),
        factor_correlation=posterior["factor_correlation"] * signs,
        factor_correlation_coordinates=posterior["factor_correlation_coordinates"] * signs,
    )
    aligned = loadstone.align(reversed_at_times, "signs")["posterior"]
    for name in posterior:
        assert_allclose(aligned[name], posterior[name])
    with pytest.warns(UserWarning, match="'loadings_free'"):
        assert "loadings_free" in loadstone.align(posterior, "varimax")["posterior"]


def test_a_block_in_a_nested_model_keeps_the_dimensions_that_it_declared():
    with pm.Model() as model, pm.Model("outer"):
        fa(X, structure=LISTED, marginalize=True, name="a")
    name = "outer::a::factor_correlation"
    assert briefly(model)["posterior"][name].dims[2:] == model.named_vars_to_dims[name]


def test_an_oblique_rotation_says_when_pymc_could_not_use_its_draws():
    model, _ = sampled("marginal")
    with pytest.raises(UserWarning, match="wrong for obliquely rotated draws"):
        briefly(model, rotation="oblimin")


@pytest.mark.slow
def test_pymc_can_use_obliquely_rotated_draws_of_an_explicit_z():
    model, _ = sampled("explicit")
    assert_one_model(model, briefly(model, rotation="oblimin"))


@pytest.mark.slow
def test_draws_that_still_wander_over_rotations_are_never_called_converged():
    with fa(X, 2, marginalize=True) as model:
        mean, covariance = models.z_given_x()
        slopes = pt.stack([pm.Normal("b1"), pm.Normal("b2")])
        pm.Normal("y", mean @ slopes, pt.sqrt(0.25 + covariance @ slopes @ slopes), observed=Y)
    with pytest.warns(ConvergenceWarning) as caught:
        idata = loadstone.sample(model, seed=1)
    assert "'loadings' still wander over rotations" in str(caught[-1].message)
    assert not idata["sample_stats"].attrs["converged"]


def test_a_users_variables_may_have_any_name_type_and_labels():
    cells = pd.MultiIndex.from_product([["a", "b"], [1, 2]])
    with pm.Model(coords={"cell": cells}) as model:
        fa(X, 2, marginalize=True)
        z = pm.Normal("z", [10, 20, 30, 40], 0.1, dims="cell")
        pm.Normal("thresholds", 3, 0.1)
        pm.Normal("factor_correlation", 7, 0.1)
        pm.Normal("y", z, 1, observed=[10, 20, 30, 40], dims="cell")
        pm.Deterministic("with_a_gap", z * [1, np.nan, 1, 1])
        pm.Deterministic("is_high", z > [10, 20, 30, 40])
        pm.Potential("box", pt.where(abs(z[0] - 10) < 0.9, 0, -np.inf))
    idata = loadstone.sample(model, seed=1)
    means = idata["posterior"].to_dataset().mean(("chain", "draw"))
    assert idata["sample_stats"].attrs["converged"]
    assert_allclose(means["z"].sel(cell="('b', 1)"), 30, atol=0.02)
    assert_allclose([means["thresholds"], means["factor_correlation"]], [3, 7], atol=0.02)
    assert np.abs(means["loadings"]).max() > 0.8
    with pytest.raises(InputError, match="adds 'factor_correlation'"):
        loadstone.sample(model, rotation="promax")


@pytest.mark.filterwarnings("ignore:The `pymc.dims` module", "ignore:xtensor module")
def test_a_variable_of_pymc_dims_is_refused_before_sampling():
    import pymc.dims

    with pm.Model(coords={"group": range(3)}) as model:
        fa(X, 2, marginalize=True)
        pymc.dims.Normal("level", 0, 1, dims="group")
    with pytest.raises(InputError, match=r"pymc\.dims, such as 'level'"):
        loadstone.sample(model)
