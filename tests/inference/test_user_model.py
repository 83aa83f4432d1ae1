import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import special

import loadstone
from benchmarks import baselines, joint, tables
from loadstone import InputError, analytic, models
from loadstone.core.settings import Orientation, Sampling
from loadstone.core.symmetry import Symmetry, Turning
from loadstone.inference.posterior.effort import first_effort
from loadstone.inference.posterior.sampler import Sampler
from loadstone.models.blocks import find_blocks
from loadstone.models.tensors import interpret
from tests.helpers import assert_same_mean, covariances

TRUTH = analytic.Parameters(np.kron(np.diag([0.9, 0.8, 0.7]), np.ones((3, 1))), 0.4)
RNG = np.random.default_rng(0)
W = RNG.standard_normal((301, 1))
EFFECTS = np.array([[0.5, 0, -0.4]])
SLOPES = np.array([1, -0.5, 0])
Z, X = analytic.simulate(TRUTH, 301, seed=RNG, z_mean=W @ EFFECTS)
Y = Z @ SLOPES + RNG.normal(0, 0.5, 301)

ROTATION = Symmetry.rotation(3)
SIGNS_AND_ORDER = Symmetry.signs_and_order(3)


def with_slopes(slopes):
    def declare():
        model = models.factor_analysis(X[:60], 3)
        pm.Normal("y", model["z"] @ slopes(), 1, observed=Y[:60])

    return declare


def with_prior(prior):
    return lambda: models.factor_analysis(X, 3, marginalize=True, priors={"loadings": prior()})


def with_potential(potential):
    return lambda: pm.Potential(
        "p", potential(models.factor_analysis(X, 3, marginalize=True)["loadings"])
    )


def boxed(slopes):
    pm.Potential("box", pt.where(pt.all(abs(slopes) < 0.9), 0, -np.inf))
    return slopes


def examined(declare):
    with pm.Model(coords={"factor": ["F1", "F2", "F3"], "latent": range(3)}) as model:
        declare()
    return Sampler(model, {})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("declare", "symmetry"),
    [
        (with_prior(lambda: pm.Normal.dist(0, np.arange(1, 10)[:, None])), ROTATION),
        (with_prior(lambda: pm.Normal.dist(0, pm.HalfNormal.dist(1))), ROTATION),
        (with_prior(lambda: pm.Normal("raw", shape=(9, 3)) * pm.HalfNormal("scale")), ROTATION),
        (with_prior(lambda: pm.Laplace.dist(0, 1)), SIGNS_AND_ORDER),
        (with_prior(lambda: pm.Uniform.dist(-3, 3)), SIGNS_AND_ORDER),
        (with_prior(lambda: models.horseshoe(9, 3)), SIGNS_AND_ORDER),
        (
            with_prior(lambda: pm.Normal.dist(0, pt.exp(pm.Normal("a", dims="factor")))),
            SIGNS_AND_ORDER,
        ),
        (with_prior(lambda: pm.HalfNormal.dist(1)), Symmetry(3, exchangeable=((0, 1, 2),))),
        (with_prior(lambda: pm.Normal.dist(0, [1, 2, 3])), Symmetry(3, reversible=(0, 1, 2))),
        (with_prior(lambda: pm.Normal.dist(TRUTH.loadings, 0.3)), Symmetry(3)),
        (with_slopes(lambda: pm.Normal("b", dims="factor")), ROTATION),
        (with_slopes(lambda: pm.Normal("b", shape=3)), ROTATION),
        (with_slopes(lambda: pm.Normal("b", dims="latent")), ROTATION),
        (
            with_slopes(lambda: pm.Normal("b", shape=3) * pm.Normal("other", 1, shape=3).sum()),
            ROTATION,
        ),
        (with_slopes(lambda: boxed(pm.Normal("b", dims="factor"))), SIGNS_AND_ORDER),
        (with_slopes(lambda: pm.Laplace("b", 0, 1, dims="factor")), SIGNS_AND_ORDER),
        (with_slopes(lambda: pm.Normal("b") * np.eye(3)[0]), Symmetry(3, ((1, 2),), (), (0, 1, 2))),
        (
            with_potential(lambda loadings: pt.where(loadings[0, 0] < 0, 0, -np.inf)),
            Symmetry(3, ((1, 2),), (), (1, 2)),
        ),
    ],
)
def test_the_symmetry_of_the_whole_model_is_found_and_decides_the_gauge(declare, symmetry):
    (learned,) = examined(declare).learned
    assert learned.findings.symmetry == symmetry
    assert learned.n_pinnable == 0 or symmetry.is_rotation


def test_an_informative_prior_starts_the_chains_in_its_own_orientation():
    centre = TRUTH.loadings[:, [2, 0, 1]] * [1, -1, 1]
    model = examined(with_prior(lambda: pm.Normal.dist(centre, 0.3)))
    assert np.abs(model.point["loadings"] - centre).max() < 0.3


def test_each_variable_is_found_to_turn_to_stay_or_to_be_beyond_aligning():
    def slopes():
        b = pm.Normal("raw", dims="factor") * pm.HalfNormal("scales", dims="factor")
        pm.Deterministic("length", pt.sum(b**2))
        pm.Deterministic("first", b[0])
        return pm.Deterministic("b", b)

    model = examined(with_slopes(slopes))
    (learned,) = model.learned
    signed = dict.fromkeys(["loadings", "z", "raw", "b"], Turning.LIKE_LOADINGS)
    assert learned.turnings(None) == signed | {"scales": Turning.LIKE_SCALES}
    assert learned.unaligned(None) == ["first"]


def test_one_factor_turns_variables_that_have_no_axis_for_it():
    with pm.Model() as model:
        models.factor_analysis(X[:60, :3], 1, z_mean=W[:60, 0] * pm.Normal("effect"))
        pm.Normal("y", pm.Normal("level") + pm.Normal("slope") * model["z"][:, 0], observed=Y[:60])
    (learned,) = Sampler(model, {}).learned
    assert set(learned.turnings(None)) == {"loadings", "z", "z_mean", "effect", "slope"}


def test_a_rotation_beyond_the_symmetry_names_every_variable_that_it_may_leave_behind():
    (learned,) = examined(with_slopes(lambda: pm.Normal("b", [1, 2, 3], dims="latent"))).learned
    assert learned.unaligned(Orientation("varimax")) == ["b"]


@pytest.mark.parametrize("tie", [lambda first: first, lambda first: pm.Normal("B", first, 0.1)])
def test_blocks_whose_loadings_are_tied_get_no_gauge(tie):
    with pm.Model() as model:
        first = pm.Normal("A", shape=(6, 2))
        for name, x, prior in (("a", X[:150, :6], first), ("b", X[150:300, :6], tie(first))):
            models.factor_analysis(x, 2, marginalize=True, priors={"loadings": prior}, name=name)
    examined = Sampler(model, {})
    assert [each.n_pinnable for each in examined.learned] == [0, 0]
    assert len(examined.rewritten(may_pin=True).model.free_RVs) == len(model.free_RVs)


def test_loadings_held_at_zero_start_in_the_order_of_their_mask():
    mask = TRUTH.loadings[:, [2, 0, 1]] != 0
    model = examined(with_prior(lambda: pm.Normal("raw", shape=(9, 3)) * mask))
    assert np.abs(model.point["raw"][mask]).min() > 0.5


@pytest.fixture(scope="module")
def regression():
    return joint.gaussian_outcome(X, W, Y, 3)


@pytest.mark.slow
def test_a_regression_with_a_covariate_converges_and_recovers_the_truth(regression):
    idata = loadstone.sample(regression, like_loadings=["slopes"], like_z=["effects"], seed=1)
    summary = az.summary(idata, ["loadings", "slopes", "effects"], round_to="none")
    assert idata["sample_stats"].attrs["converged"]
    assert summary["r_hat"].max() <= 1.01
    assert summary["ess_bulk"].min() >= 400
    truth = np.concatenate([TRUTH.loadings, SLOPES, EFFECTS], axis=None)
    assert (np.abs(summary["mean"] - truth) < 4 * summary["sd"]).all()
    assert set(idata["observed_data"]) == {"x", "y"}

    with pytest.warns(UserWarning, match="wrong for obliquely rotated draws"):
        oblique = loadstone.sample(
            regression, like_loadings="slopes", like_z="effects", rotation="oblimin", seed=1
        )
    before, after = (each["posterior"] for each in (idata, oblique))
    assert_allclose(
        *((each["effects"] * each["slopes"]).sum("factor") for each in (before, after)), atol=1e-10
    )
    assert after["factor_correlation"].std() > 0

    # The gauge, the kernel and z integrated out must give what the plain model gives.
    with pytest.raises(InputError, match="without z_mean"):
        loadstone.validate_parameters(idata, X)
    plain = joint.plain_gaussian_outcome(*(baselines.standardised(X), W, Y), 3)
    ours = loadstone.sample(joint.gaussian_outcome(baselines.standardised(X), W, Y, 3), seed=2)
    theirs = pm.sample(
        2000,
        chains=4,
        model=plain,
        nuts_sampler="nutpie",
        random_seed=1,
        progressbar=False,
        compute_convergence_checks=False,
    )
    for quantities in (joint.invariants, covariances):
        assert_same_mean(quantities(ours["posterior"]), quantities(theirs["posterior"]))


@pytest.mark.slow
def test_a_yes_or_no_outcome_on_explicit_z_with_missing_cells_converges_by_default(holzinger):
    x = tables.with_gaps(baselines.standardised(holzinger.to_numpy()), 0.05).to_numpy()
    passed = np.random.default_rng(0).random(301) < 1 / (1 + np.exp(-holzinger["x4"] + 3))
    idata = loadstone.sample(joint.yes_or_no_outcome(x, passed.to_numpy(), 3), seed=1)
    assert idata["sample_stats"].attrs["converged"]
    # Passing follows x4, so the slope is on x4's factor and on no other.
    means = idata["posterior"].to_dataset().mean(("chain", "draw"))
    assert abs(means["slopes"]).argmax("factor") == abs(means["loadings"][3]).argmax("factor")


def test_the_quadrature_gives_the_chance_of_a_yes_that_simulating_z_does():
    x = tables.with_gaps(X[:20], 0.2).to_numpy()
    model = joint.yes_or_no_by_quadrature(x, np.ones(20), 3)
    (by_row,) = model.logp(model["y"], sum=False)
    log_chances = interpret(model.value_vars, by_row)(
        loadings=TRUTH.loadings,
        intercept=TRUTH.intercept,
        noise_variance_log__=np.log(TRUTH.noise_variance),
        slopes=2 * SLOPES,
        level=0.5,
    )
    mean, covariance = analytic.posterior(TRUTH, x)
    normals = np.random.default_rng(0).standard_normal((4, 2000, 20, 3, 1))
    z = mean + (np.linalg.cholesky(covariance) @ normals)[..., 0]
    assert_same_mean(special.expit(0.5 + z @ (2 * SLOPES)), np.exp(log_chances))


@pytest.mark.slow
def test_the_quadrature_gives_the_posterior_that_explicit_z_does():
    x = tables.with_gaps(X[:100, :6], 0.05).to_numpy()
    routes = joint.yes_or_no_by_quadrature, joint.yes_or_no_outcome
    declared = (each(x, Y[:100] > 0, 2) for each in routes)
    ours, explicit = (loadstone.sample(each, tune=300, seed=1) for each in declared)
    for quantities in (joint.yes_or_no_invariants, covariances):
        one, other = quantities(ours["posterior"]), quantities(explicit["posterior"])
        assert_same_mean(one, other)
        center = one.mean(axis=(0, 1))
        assert_same_mean((one - center) ** 2, (other - center) ** 2)


def two_blocks(first_q, second_q, marginalize):
    """Return a model in which z of the first block predicts that of the second, and its truth."""
    rng = np.random.default_rng(0)
    first, second = (
        analytic.Parameters(np.kron(np.diag([0.9, 0.6][:q]), np.ones((4, 1))), 0.3)
        for q in (first_q, second_q)
    )
    effect = np.array([[0.8, 0], [-0.6, 0.4]])[:first_q, :second_q]
    z, x = analytic.simulate(first, 120, seed=rng)
    y = analytic.simulate(second, 120, seed=rng, z_mean=z @ effect).x
    with pm.Model() as model:
        models.factor_analysis(x, first_q, name="a")
        z_mean = model["a::z"] @ pm.Normal("effect", shape=effect.shape)
        models.factor_analysis(y, second_q, name="b", z_mean=z_mean, marginalize=marginalize)
    return model, {"a::loadings": first.loadings, "b::loadings": second.loadings, "effect": effect}


def test_the_effect_of_one_block_on_another_turns_with_both():
    first, second = Sampler(two_blocks(1, 2, marginalize=False)[0], {}).learned
    assert set(first.turnings(None)) == {"a::loadings", "a::z", "effect"}
    assert set(second.turnings(None)) == {"b::loadings", "b::z", "b::z_mean", "effect"}
    assert (first.n_pinnable, second.n_pinnable) == (1, 2)


@pytest.mark.slow
def test_two_blocks_of_which_one_predicts_the_other_are_sampled_aligned_and_checked():
    model, truth = two_blocks(2, 2, marginalize=True)
    idata = loadstone.sample(model, draws=500, tune=300, seed=1)
    assert idata["sample_stats"].attrs["converged"]
    posterior = idata["posterior"].to_dataset()
    for name, values in truth.items():
        error = posterior[name].mean(("chain", "draw")) - values
        assert (abs(error) < 4 * posterior[name].std(("chain", "draw"))).all()
    loadstone.validate_posterior(idata, model).assert_passed()

    too_large = posterior.assign(effect=1.1 * posterior["effect"])
    assert loadstone.validate_posterior(too_large, model).status == "fail"


@pytest.mark.slow
def test_the_horseshoe_converges_on_holzinger_and_recovers_a_sparse_pattern(holzinger):
    priors = {"loadings": models.horseshoe(9, 3)}
    fit = loadstone.fit(holzinger, 3, priors=priors, seed=1)
    assert fit.converged
    assert fit.settings["rotation"] == "signs_and_order"
    assert not fit.idata["sample_stats"]["diverging"].any()
    verdict = fit.validate()
    verdict.assert_passed()
    assert "NOT the draws of 'loadings'" in str(verdict).splitlines()[0]

    truth = TRUTH.loadings + 0.5 * np.outer(np.eye(9)[3], [1, 0, 0])
    x = analytic.simulate(analytic.Parameters(truth, 0.4), 301, seed=1).x
    summary = loadstone.fit(x, 3, priors=priors, seed=1).summary("loadings", probability=0.99)
    clear_of_zero = ((summary["lower"] > 0) | (summary["upper"] < 0)).to_numpy().reshape(9, 3)
    # The factors may come in any order.
    assert sorted(clear_of_zero.T.tolist()) == sorted((truth != 0).T.tolist())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: loadstone.sample(pm.Model()), "no unknowns"),
        (lambda model: loadstone.sample(X), "For a table, use fit"),
        (lambda model: loadstone.sample(model, like_z=["gamma"]), "no variable 'gamma'"),
        (lambda model: loadstone.sample(model, like_z="slopes", like_loadings="slopes"), "twice"),
        (lambda model: loadstone.sample(model, like_z="sigma"), "'sigma' has no axis"),
        (lambda model: loadstone.sample(model, rotation="tidy"), "rotation must be one of"),
        (lambda model: loadstone.sample(model, draws=10**9), "The limit is"),
    ],
)
def test_bad_input_is_named(regression, call, message):
    with pytest.raises(InputError, match=message):
        call(regression)


@pytest.mark.filterwarnings("ignore:The model has no factor_correlation")
def test_an_oblique_rotation_warns_before_sampling_of_variables_that_were_not_named(regression):
    with pytest.raises(UserWarning, match="'effects' may depend"):
        loadstone.sample(regression, like_loadings="slopes", rotation="promax")


def test_loadings_are_rotated_as_standardised_even_where_their_noise_is_fixed():
    units = np.array([1, 1, 1, 1, 1, 1, 1, 30, 30])
    model = models.factor_analysis(X * units, 3, marginalize=True)
    model = pm.do(model, {"noise_variance": 0.4 * units**2})
    idata = loadstone.sample(model, rotation="varimax", normalize=False, seed=1)
    mean = idata["posterior"]["loadings"].mean(("chain", "draw")).data
    standardized = mean / np.sqrt(np.sum(mean**2, axis=1) + 0.4 * units**2)[:, None]
    again = analytic.rotate(standardized, "varimax", normalize=False).loadings
    assert_allclose(again, standardized, atol=0.01)


def test_a_fit_may_hold_its_loadings_fixed():
    loadings = TRUTH.loadings / X.std(axis=0)[:, None]
    fit = loadstone.fit(X, 3, priors={"loadings": pt.as_tensor(loadings)}, seed=1)
    assert fit.converged
    assert_allclose(fit.loadings, TRUTH.loadings)
    assert "noise_variance" in fit.model


@pytest.mark.parametrize("name", ["noise_variance", "intercept"])
def test_a_non_centred_prior_of_any_parameter_gets_small_steps(name):
    priors = {name: pt.exp(pm.Normal.dist(shape=9))}
    blocks = find_blocks(models.factor_analysis(X, 3, marginalize=True, priors=priors))
    assert first_effort(Sampling(), blocks, turns_freely=False).target_accept == 0.99
