import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import graph_inputs

import loadstone
from loadstone import InputError, models
from loadstone.models.compiling import native
from loadstone.models.compiling.density import Density
from loadstone.models.compiling.fingerprint import fingerprint
from loadstone.models.compiling.native import NativeCode
from loadstone.models.compiling.public import PublicCode
from tests.helpers import assert_same_mean, covariances, parameters, rows
from tests.models.helpers import in_gauge, interpret


def density_of(model, point):
    outputs = model.replace_rvs_by_values([*model.free_RVs, *model.deterministics])
    return Density.of(model, point, outputs, 1)


def gauged(p=6, q=2, n_pinned=2, missing=0):
    theta = parameters(p, p, q)
    model, point = in_gauge(theta, rows(theta, 25, missing), n_pinned)
    return model, point, density_of(model, point)


def normal(scale):
    with pm.Model() as model:
        pm.Normal("a", 0, scale, shape=2)
    return density_of(model, {"a": np.ones(2)})


def key(density):
    return fingerprint(density.logp, density.unknowns, [])


def test_one_compiled_function_is_the_models_own_density_for_every_shape():
    functions = set()
    for shape in [(6, 2, 2, 0), (9, 3, 1, 0.2), (40, 1, 1, 0)]:
        model, point, density = gauged(*shape)
        code = NativeCode(density)
        value, gradient = code.log_density(density.position(point))
        expected, expected_gradient = interpret(model, [model.logp(), model.dlogp()])(**point)
        assert_allclose(value, expected)
        assert_allclose(gradient, expected_gradient, atol=1e-9)
        functions.add(code.function)
    assert len(functions) == 1


@pytest.fixture(scope="module")
def both_compilers():
    _, point, density = gauged(missing=0.2)
    return NativeCode(density), PublicCode(density), density.position(point)


def test_the_public_path_gives_the_same_density_and_gradient(both_compilers):
    ours, public, position = both_compilers
    for moved in position + np.random.default_rng(0).normal(0, 0.3, (5, len(position))):
        for one, other in zip(ours.log_density(moved), public.log_density(moved), strict=True):
            assert_allclose(one, other, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("far", [400, 1e300, -np.inf, np.nan])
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
        assert_allclose(NativeCode(normal(scale)).log_density(np.ones(2))[1], -1 / scale**2)


def test_nodes_share_compiled_code_only_if_their_arguments_are_alike():
    def code(count):
        node = pt.concatenate([pt.dvector() for _ in range(count)]).owner
        return native._operation(node.op, node)

    assert code(3) is code(3)
    assert code(3) is not code(5)


def test_a_graph_built_again_has_the_same_key():
    assert key(normal(1.0)) == key(normal(1.0)) is not None


def test_the_models_that_fit_and_validate_sample_can_be_cached():
    theta = parameters(0)
    explicit = models.factor_analysis(rows(theta, 5, missing=0.3), parameters=theta)
    for density in (gauged()[2], density_of(explicit, {"z": np.zeros((5, 2))})):
        inputs = [each for each in graph_inputs([density.logp]) if not isinstance(each, Constant)]
        assert fingerprint(density.logp, inputs, []) is not None


def test_an_operation_that_holds_an_opaque_object_has_no_key():
    with pm.Model() as model:
        pm.Interpolated("a", np.linspace(0, 1, 5), np.ones(5))
    assert key(density_of(model, {"a_interval__": np.zeros(())})) is None


def test_a_users_own_operation_has_no_key():
    @pytensor.wrap_py([pt.dscalar], [pt.dscalar])
    def twice(value):
        return 2 * value

    value = pt.dscalar()
    assert fingerprint(twice(value), [value], []) is None


def test_operations_that_differ_only_inside_have_different_keys():
    value = pt.dvector()
    graphs = [
        *(pytensor.OpFromGraph([value], [scale * value])(value) for scale in (2, 3)),
        value[1:],
        value[:1],
        value.astype("float32"),
        value.astype("int32"),
        pt.exp(value),
        pt.log(value),
    ]
    keys = {fingerprint(graph, [value], []) for graph in graphs}
    assert len(keys - {None}) == len(graphs)


@pytest.mark.parametrize(
    ("ending", "spoil"),
    [
        ("nbc", lambda content: content[: len(content) // 2]),
        ("nbi", lambda content: b""),
        ("nbc", lambda content: content[:5000] + bytes(5000) + content[10_000:]),
        ("sha256", lambda content: b"\xff"),
    ],
)
def test_damaged_cached_code_is_compiled_again(monkeypatch, ending, spoil):
    def in_a_new_process():
        monkeypatch.setattr(native, "_loaded", {})
        return NativeCode(density)

    density = normal(4.0)
    in_a_new_process()
    assert in_a_new_process().function.cache_hits == 1
    for loaded in native._loaded:
        (path,) = native.NUMBA_CACHE_PATH.glob(f"*{loaded}*.{ending}")
        path.write_bytes(spoil(path.read_bytes()))
    code = in_a_new_process()
    assert code.function.cache_hits == 0
    assert_allclose(code.log_density(np.ones(2))[1], -1 / 16)
    assert in_a_new_process().function.cache_hits == 1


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
