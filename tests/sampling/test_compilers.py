"""Whole densities on the native route against the public one, and the ways out of the native."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.sparse
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import loadstone
from loadstone import InputError, models
from loadstone.sampling.chains import Effort
from loadstone.sampling.density import Density
from loadstone.sampling.native import by_numba
from loadstone.sampling.native import code as native
from loadstone.sampling.native.code import NativeCode
from loadstone.sampling.nuts import sample
from loadstone.sampling.public import PublicCode
from tests.helpers import assert_same_mean, covariances, parameters, rows
from tests.models.helpers import in_gauge, interpret


def density_of(model, point):
    outputs = model.replace_rvs_by_values([*model.free_RVs, *model.deterministics])
    return Density.of(model, point, outputs, 1)


def gauged(p=6, q=2, n_pinned=2, missing=0):
    theta = parameters(p, p, q)
    return in_gauge(theta, rows(theta, 25, missing), n_pinned)


def assert_same_density(density, oracle):
    """Compare values and gradients, away from where the program was laid out."""
    code = NativeCode(density)
    for position in density.start + np.random.default_rng(0).normal(0, 0.2, (3, density.size)):
        value, gradient = code.log_density(position)
        expected, expected_gradient = oracle(position)
        assert np.isfinite(value)
        assert_allclose(value, expected, rtol=1e-9)
        assert_allclose(gradient, expected_gradient, rtol=1e-8, atol=1e-9)


def assert_as_in_pymc(model, point):
    density = density_of(model, point)
    own = interpret(model, [model.logp(), model.dlogp()])
    assert_same_density(density, lambda position: own(*density.split(position)))


def test_an_exploratory_model_of_any_shape_needs_numba_for_one_kernel_at_most(monkeypatch):
    compiled = set()
    lower = by_numba.lower

    def noting(*arguments):
        results, steps = lower(*arguments)
        compiled.add(steps[-1].function)
        return results, steps

    monkeypatch.setattr(by_numba, "lower", noting)
    for complete in [(6, 2, 2), (40, 1, 1)]:
        assert_as_in_pymc(*gauged(*complete))
    assert not compiled
    for shape in [(9, 3, 1, 0.2), (400, 3, 0, 0.1), (500, 1, 1, 0)]:
        assert_as_in_pymc(*gauged(*shape))
    assert len(compiled) == 1


def with_an_outcome(x, y):
    models.factor_analysis(np.nan_to_num(x), 2, marginalize=True)
    mean, covariance = models.z_given_x()
    slopes = pm.Normal("slopes", 0, 1, dims="factor")
    sd = pt.sqrt(pm.HalfNormal("sigma", 1) ** 2 + covariance @ slopes @ slopes)
    pm.Normal("y", mean @ slopes, sd, observed=y)


def with_counts_on_explicit_z(x, y):
    models.ppca(x, 2)
    groups = pm.StudentT("groups", 4, sigma=pm.HalfCauchy("spread", 1), shape=3)
    rate = pt.exp(groups[np.arange(len(y)) % 3] + pm.modelcontext(None)["z"][:, 0])
    pm.NegativeBinomial("y", rate, pm.Gamma("alpha", 2, 1), observed=np.abs(3 * y).astype(int))


def with_ordered_answers(x, y):
    ordered = pm.distributions.transforms.ordered
    cuts = pm.Normal("cuts", [-1, 0, 1], 1, transform=ordered, initval=[-1, 0, 1])
    score = np.nan_to_num(x) @ pm.Laplace("slopes", 0, 1, shape=x.shape[1]) / 5
    pm.OrderedProbit("y", score, cuts, observed=np.digitize(y, [-1, 0, 1]))


def with_a_covariance_and_a_mixture(x, y):
    root, *_ = pm.LKJCholeskyCov("root", n=6, eta=2, sd_dist=pm.Exponential.dist(1))
    pm.MvNormal("x", 0, chol=root, observed=np.nan_to_num(x))
    weights = pm.Dirichlet("weights", np.ones(3))
    pm.NormalMixture("y", weights, pm.Uniform("means", -2, 2, shape=3), 1, observed=y)


def confirmatory(x, y):
    models.factor_analysis(x, structure={"a": [0, 1, 2], "b": [2, 3, 4, 5]})


def declared(declare):
    with pm.Model() as model:
        declare(rows(parameters(0), 12, missing=0.1), np.linspace(-2, 2, 12))
    return model, model.initial_point(0)


@pytest.mark.parametrize("declare", [confirmatory, with_counts_on_explicit_z])
def test_a_users_model_has_the_density_that_pymc_gives_it(declare):
    assert_as_in_pymc(*declared(declare))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:PyTensor could not link to a BLAS")  # PyMC's initial point
@pytest.mark.parametrize(
    "declare",
    [
        confirmatory,
        pytest.param(with_a_covariance_and_a_mixture, marks=pytest.mark.study),
        pytest.param(with_an_outcome, marks=pytest.mark.study),
        pytest.param(with_ordered_answers, marks=pytest.mark.study),
    ],
)
def test_a_users_model_has_the_same_density_on_both_routes(declare):
    density = density_of(*declared(declare))
    assert_same_density(density, PublicCode(density).log_density)


@pytest.fixture(scope="module")
def both_compilers():
    model, point = gauged(missing=0.2)
    density = density_of(model, point)
    return NativeCode(density), PublicCode(density), density.start


@pytest.mark.slow
def test_the_public_path_gives_the_same_density_and_gradient(both_compilers):
    ours, public, position = both_compilers
    for moved in position + np.random.default_rng(0).normal(0, 0.3, (5, len(position))):
        for one, other in zip(ours.log_density(moved), public.log_density(moved), strict=True):
            assert_allclose(one, other, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("far", [400, 1e300, -np.inf, np.nan])
@pytest.mark.slow
def test_a_position_where_the_density_cannot_be_computed_is_a_divergence(both_compilers, far):
    *compilers, position = both_compilers
    for code in compilers:
        assert code.log_density(np.append(far, position[1:]))[0] == -np.inf


@pytest.mark.slow
def test_the_user_can_choose_the_public_path(holzinger, holzinger_fit, monkeypatch):
    monkeypatch.setenv("LOADSTONE_COMPILER", "public")
    monkeypatch.delattr(native, "NativeCode")
    fit = loadstone.fit(holzinger, 3, seed=2)
    assert fit.converged
    assert fit.idata["sample_stats"].attrs["compiler"] == "public"
    assert_same_mean(*(covariances(each.idata["posterior"]) for each in (fit, holzinger_fit)))


def test_an_unknown_compiler_is_refused(holzinger, monkeypatch):
    monkeypatch.setenv("LOADSTONE_COMPILER", "fastest")
    with pytest.raises(InputError, match="LOADSTONE_COMPILER must be one of 'native', 'public'"):
        loadstone.fit(holzinger, 3)


def test_models_that_differ_by_one_constant_do_not_share_code():
    for scale in (1.0, 2.0):
        with pm.Model() as model:
            pm.Normal("a", 0, scale, shape=2)
        code = NativeCode(density_of(model, {"a": np.ones(2)}))
        assert_allclose(code.log_density(np.ones(2))[1], -1 / scale**2)


def sampled(derive, in_density=False):
    """Return draws of three normal numbers, what is derived from them, and the route taken."""
    with pm.Model() as model:
        a = pm.Normal("a", shape=3)
        derived = pm.Deterministic("derived", derive(a))
        if in_density:
            pm.Potential("penalty", -derived)
    trace = sample(model, [{"a": np.ones(3)}], Effort(50, 50, 2), np.random.default_rng(0), 0.1)
    draws = trace["posterior"]
    return draws["a"].data, draws["derived"].data, trace["sample_stats"].attrs["compiler"]


def test_each_draw_is_recorded_with_what_follows_from_it():
    a, derived, compiler = sampled(lambda a: pt.cumsum(a**2))
    assert compiler == "native"
    assert_allclose(derived, np.cumsum(a**2, axis=-1))


@pytest.mark.parametrize("in_density", [False, True])
def test_a_shape_that_changes_with_the_position_takes_the_public_route(in_density):
    a, derived, compiler = sampled(lambda a: a[a > 0].sum(), in_density)
    assert compiler == "public"
    assert_allclose(derived, np.maximum(a, 0).sum(axis=-1))


def test_sparse_data_take_the_public_route():
    matrix = pytensor.shared(sparse.csr_matrix(np.tri(3)))
    a, derived, compiler = sampled(lambda a: pytensor.sparse.dot(matrix, a[:, None])[:, 0])
    assert compiler == "public"
    assert_allclose(derived, np.cumsum(a, axis=-1))


def test_a_model_that_is_all_in_single_precision_has_its_gradient():
    with pytensor.config.change_flags(floatX="float32"), pm.Model() as model:
        pm.Normal("a", shape=3)
    code = NativeCode(density_of(model, {"a": np.zeros(3)}))
    assert_allclose(code.log_density(np.arange(3.0))[1], [0, -1, -2])


@pytest.mark.slow
def test_a_fit_is_in_double_precision_whatever_floatx_is(holzinger, holzinger_fit):
    with pytensor.config.change_flags(floatX="float32"):
        fit = loadstone.fit(holzinger, 3, seed=1)
        fit.validate().assert_passed()
        assert pytensor.config.floatX == "float32"
    assert fit.idata["posterior"].equals(holzinger_fit.idata["posterior"])


@pytest.mark.slow
def test_a_prior_made_in_single_precision_is_sampled(holzinger):
    with pytensor.config.change_flags(floatX="float32"):
        fit = loadstone.fit(holzinger, 3, priors={"noise_variance": pm.Gamma.dist(2, 4)}, seed=1)
        assert fit.converged
        fit.validate().assert_passed()
