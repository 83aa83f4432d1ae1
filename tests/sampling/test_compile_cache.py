"""Code that numba compiled is found again for the same node, and for no other."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_array_equal

from loadstone import models
from loadstone.sampling.native import by_numba
from loadstone.sampling.native.cache import fingerprint
from loadstone.sampling.reuse import for_any_data
from tests.helpers import parameters, rows
from tests.models.helpers import in_gauge


def key(model):
    _, (logp,) = for_any_data(model.value_vars, [model.logp()])
    inputs = pytensor.graph.graph_inputs([logp])
    return fingerprint([logp], [v for v in inputs if not isinstance(v, pytensor.graph.Constant)])


def test_the_models_that_fit_and_validate_sample_have_one_key_for_all_data():
    def keys(seed):
        theta = parameters(seed, p=6 + seed, q=2 + seed)
        x = rows(theta, 5 + seed, missing=0.3, seed=seed)
        return key(in_gauge(theta, x, 2)[0]), key(models.factor_analysis(x, parameters=theta))

    assert keys(0) == keys(1)
    assert len(set(keys(0)) - {None}) == 2


def test_an_operation_that_holds_an_opaque_object_has_no_key():
    with pm.Model() as model:
        pm.Interpolated("a", np.linspace(0, 1, 5), np.ones(5))
    assert key(model) is None


def test_a_users_own_operation_has_no_key():
    value = pt.dscalar()
    twice = pytensor.wrap_py([pt.dscalar], [pt.dscalar])(lambda value: 2 * value)
    assert fingerprint([twice(value)], [value]) is None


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
    keys = {fingerprint([graph], [value]) for graph in graphs}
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
    def is_loaded_in_a_new_process():
        monkeypatch.setattr(by_numba, "_by_key", {})
        node = (pt.dvector() % np.array([4.0])).owner
        (result,), (step,) = by_numba.lower(node, [np.arange(3.0, 6), None], [True, False])
        step.run()
        assert_array_equal(result, [3, 0, 1])
        return step.function.cache_hits == 1

    is_loaded_in_a_new_process()
    assert is_loaded_in_a_new_process()
    (loaded,) = by_numba._by_key
    (path,) = by_numba.NUMBA_CACHE_PATH.glob(f"*{loaded}*.{ending}")
    path.write_bytes(spoil(path.read_bytes()))
    assert not is_loaded_in_a_new_process()
    assert is_loaded_in_a_new_process()
