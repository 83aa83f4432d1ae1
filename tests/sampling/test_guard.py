"""A fault in the native compiler costs time, and never changes the draws."""

import sys
from dataclasses import replace

import arviz_stats
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from loadstone.models.gaussian import inverse
from loadstone.sampling import guard, routes
from loadstone.sampling.density import Density
from loadstone.sampling.native import by_numba, driver, loops, scalars
from loadstone.sampling.native import code as native
from loadstone.sampling.native.code import NativeCode
from loadstone.sampling.native.machine import DOUBLE
from loadstone.sampling.public import PublicCode
from loadstone.sampling.reference import Reference
from tests.helpers import parameters, rows
from tests.models.helpers import in_gauge
from tests.sampling.helpers import run

SET_ASIDE = "own compiler was set aside, because it "


@pytest.fixture(scope="module")
def model():
    """Only its density takes a cosine, only its gradient a sine, and only its record a tanh."""
    with pm.Model() as model:
        a = pm.Normal("a")
        pm.Potential("tilt", pt.cos(a))
        pm.Deterministic("derived", pt.tanh(a))
    return model


@pytest.fixture(scope="module")
def compiled():
    return []


@pytest.fixture
def compile_once(compiled, monkeypatch):
    """Let the tests of `model` share the public route's code, which takes seconds to compile."""

    def public_code(*arguments):
        compiled[:] = compiled or [PublicCode(*arguments)]
        return compiled[0]

    monkeypatch.setattr(routes, "PublicCode", public_code)


@pytest.fixture(autouse=True)
def _not_warned_yet():
    routes._warn_once.cache_clear()


def plant(monkeypatch, name, error, beyond=0.0):
    """Make the compiler add an error to a function, wherever its argument is this far from 0."""
    right = scalars._intrinsic

    def wrong(builder, called, *inputs):
        result = right(builder, called, *inputs)
        if called != name:
            return result
        is_far = builder.fcmp_ordered(">=", right(builder, "fabs", *inputs), DOUBLE(beyond))
        return builder.select(is_far, builder.fadd(result, DOUBLE(error)), result)

    monkeypatch.setattr(scalars, "_intrinsic", wrong)
    monkeypatch.setattr(loops, "_function", loops._function.__wrapped__)  # Nothing is kept.


def assert_right_draws(model, route):
    draws, taken = run(model, {"a": 0}, draws=1000)
    assert taken == route
    assert_allclose(draws["derived"], np.tanh(draws["a"]))
    squares = draws["a"].data ** 2
    exact = stats.norm.expect(lambda a: a**2 * np.exp(np.cos(a)))
    exact /= stats.norm.expect(lambda a: np.exp(np.cos(a)))
    assert abs(squares.mean() - exact) < 4 * arviz_stats.mcse(squares)


def test_a_right_compiler_is_kept(model):
    assert_right_draws(model, "native")


FAULTS = {
    "at once": ("cos", 0.5, 0, "log-density"),
    "in a region that draws the chains": ("cos", 3, 1, "log-density"),
    "in a region that the chains avoid": ("cos", -100, 1, "log-density"),
    "in a region that seems impossible": ("cos", np.nan, 1, "log-density"),
    "in the gradient": ("sin", 0.01, 0, "gradient"),
    "in a recorded value": ("tanh", 1e-3, 0, "recorded values"),
    "in a recorded value, in the tails": ("tanh", np.nan, 2, "recorded values"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_operation_leaves_the_draws_right(model, compile_once, monkeypatch, fault):
    *operation, quantity = FAULTS[fault]
    plant(monkeypatch, *operation)
    with pytest.warns(RuntimeWarning, match=f"{SET_ASIDE}disagrees with PyTensor .* {quantity}"):
        assert_right_draws(model, "public")


@pytest.mark.parametrize("fault", [name for name in FAULTS if "region" in name or "value" in name])
def test_without_the_guard_the_same_fault_spoils_the_draws(model, monkeypatch, fault):
    plant(monkeypatch, *FAULTS[fault][:3])
    monkeypatch.setattr(guard, "_compare", lambda *_: None)
    with pytest.raises(AssertionError, match=r"Not equal to tolerance|mcse|nan location"):
        assert_right_draws(model, "native")


def test_a_fault_at_the_start_is_found_before_any_sampling(model, compile_once, monkeypatch):
    plant(monkeypatch, "cos", 0.5)
    monkeypatch.delattr(NativeCode, "starting_at")
    with pytest.warns(RuntimeWarning, match="disagrees"):
        run(model, {"a": 0})


def test_the_user_is_warned_once(model, compile_once, monkeypatch):
    plant(monkeypatch, "cos", 0.5)
    with pytest.warns(RuntimeWarning) as caught:
        assert [run(model, {"a": 0})[1] for _ in range(2)] == ["public", "public"]
    assert len(caught) == 1


def without_a_module(monkeypatch):
    monkeypatch.delitem(sys.modules, native.__name__)
    monkeypatch.setitem(sys.modules, "nutpie.compile_pymc", None)


def with_other_arguments(monkeypatch):
    monkeypatch.setattr(native, "CompiledPyMCModel", lambda renamed: None)


def without_an_attribute(monkeypatch):
    monkeypatch.delattr(driver.ir, "FunctionType")
    monkeypatch.setattr(driver, "density_function", driver.density_function.__wrapped__)


def with_a_record_that_is_never_written(monkeypatch):
    right = native.CompiledPyMCModel
    idle = driver.assemble(lambda *_: None)
    monkeypatch.setattr(
        native, "CompiledPyMCModel", lambda **k: replace(right(**k), compiled_expand_func=idle)
    )


@pytest.mark.parametrize(
    ("move", "reason"),
    [
        (without_a_module, "raised ModuleNotFoundError"),
        (with_other_arguments, "raised TypeError"),
        (without_an_attribute, "raised AttributeError"),
        (with_a_record_that_is_never_written, "disagrees"),
    ],
)
def test_a_moved_interface_leaves_the_draws_right(model, compile_once, monkeypatch, move, reason):
    move(monkeypatch)
    with pytest.warns(RuntimeWarning, match=SET_ASIDE + reason):
        assert_right_draws(model, "public")


@pytest.mark.parametrize("kind", [KeyboardInterrupt, MemoryError, KeyError])
def test_an_error_from_elsewhere_passes_with_no_warning(model, compile_once, kind):
    def report(_share):
        raise kind

    with pytest.raises(kind):
        run(model, {"a": 0}, report=report)


@pytest.mark.slow
def test_a_wrong_kernel_is_left_out_of_the_public_route(monkeypatch):
    wrong = inverse.compiled(lambda matrices: 2 / matrices)
    monkeypatch.setattr(inverse, "_invert_each", wrong)
    monkeypatch.setattr(by_numba, "fingerprint", lambda *_: None)  # The cache must not keep it.
    monkeypatch.setattr(native, "fingerprint", lambda *_: None)
    with pm.Model() as model:
        matrix = 1 + pm.Normal("a", shape=(1, 1)) ** 2
        pm.Deterministic("inverse", inverse.inverse(matrix))
    with pytest.warns(RuntimeWarning, match="disagrees"):
        draws, _ = run(model, {"a": [[0]]})
    assert_allclose(draws["inverse"], 1 / (1 + draws["a"].data ** 2))


def nearly_singular():
    """A Gaussian process whose covariance has a condition number near 1e13."""
    t = np.linspace(0, 1, 30)
    covariance = pt.exp(-((t[:, None] - t) ** 2) * pm.LogNormal("a")) + 1e-12 * np.eye(30)
    pm.Potential("fit", -np.sin(9 * t) @ pt.linalg.inv(covariance) @ np.sin(9 * t))
    pm.Deterministic("inverse", pt.linalg.inv(covariance))


def in_single_precision():
    with pytensor.config.change_flags(floatX="float32"):
        counts = pm.Data("counts", np.random.default_rng(0).poisson(50, 2000).astype("float32"))
        rate = pm.Deterministic("rate", 50 * pt.exp(pm.Normal("a") / 100))
        pm.Potential("fit", pt.sum(counts * pt.log(rate) - rate - pt.gammaln(counts + 1)))
        pm.Deterministic("residuals", pt.tanh(counts - rate) ** 3)


def with_nan_and_infinities():
    a = pm.Normal("a", shape=20)
    pm.Deterministic("logarithms", pt.log(a))
    pm.Deterministic("infinities", pt.exp(2000 * a))


def right_only_when_rewritten():
    a = pm.Normal("a", shape=20)
    pm.Deterministic("overflowing", pt.log(1 + pt.exp(2000 * a)))
    pm.Deterministic("cancelling", 1e20 * pt.log(1 + 1e-20 * a))


def with_a_wall():
    pm.Potential("wall", pt.where(pm.Normal("a") > 0, 0, -np.inf))


def assert_no_alarm(model, point, spread):
    outputs = model.replace_rvs_by_values([*model.free_RVs, *model.deterministics])
    density = Density.of(model, point, outputs)
    code, reference = NativeCode(density), Reference(density)
    assert reference.uses_float32 == any(each.dtype == "float32" for each in model.free_RVs)
    positions = density.start + np.random.default_rng(0).normal(0, spread, (10, density.size))
    guard.check_around(list(positions), code, reference)
    assert any(np.isfinite(code.log_density(each)[0]) for each in positions)


@pytest.mark.slow
@pytest.mark.parametrize(
    "declare",
    [
        nearly_singular,
        in_single_precision,
        with_nan_and_infinities,
        right_only_when_rewritten,
        with_a_wall,
    ],
)
def test_an_awkward_model_raises_no_false_alarm(declare):
    with pm.Model() as model:
        declare()
    assert_no_alarm(model, {v.name: np.zeros(v.type.shape) for v in model.value_vars}, 1)


@pytest.mark.slow
@pytest.mark.parametrize("missing", [0, 0.2])
def test_the_likelihood_raises_no_false_alarm_where_a_noise_variance_vanishes(missing):
    theta = parameters(0)
    x = rows(theta, 25, missing)
    noise = np.append(1e-9, theta.noise_variance[1:])
    assert_no_alarm(*in_gauge(replace(theta, noise_variance=noise), x, 2), 0.3)


def test_a_random_deterministic_is_drawn_afresh_with_no_warning():
    with pm.Model() as model:
        pm.Deterministic("noisy", pm.Normal("a") + pm.Uniform.dist())
    draws, _ = run(model, {"a": 0})
    assert stats.kstest((draws["noisy"] - draws["a"]).data.ravel(), "uniform").pvalue > 1e-4
