"""The probit kernel against the plain density, and that against PyMC's own and the analytic one."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from loadstone import InputError, models
from loadstone.core.categories import Categories
from loadstone.models.evaluation import draw_forward
from loadstone.models.ordinal import kernel as probit_kernel
from loadstone.models.ordinal import probit
from loadstone.models.tensors import Tensors, interpret
from tests import helpers
from tests.helpers import RATED, survey, with_gaps


def _both_densities(x, categories):
    """Return functions of z, Λ, Ψ, μ and the cuts: each gives a density and its five gradients."""
    inputs = z, *parameters, cuts = [
        pt.matrix(),
        pt.matrix(),
        pt.vector(),
        pt.vector(),
        pt.vector(),
    ]
    bounds = probit.as_bounds(cuts, categories)
    plain = probit.log_density(
        pt.constant(x), z, *parameters, bounds, pt.constant(categories.values)
    )
    fast = probit_kernel.log_likelihood(z.T, Tensors(*parameters), bounds, x, categories)
    return [
        interpret(inputs, [each, *pt.grad(each, inputs, disconnected_inputs="ignore")])
        for each in (plain.sum(), fast)
    ]


@pytest.fixture(scope="module")
def densities():
    model = helpers.probit(0, (2, 3, 0, 7, 2, 4, 4, 2, 2, 3, 2))
    x = with_gaps(model.simulate(37, seed=0))
    return model._draws, *_both_densities(x, model._draws.categories)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([0, 0.1, 1, 10, 100]), st.sampled_from([1e-3, 1, 20]))
def test_the_kernel_equals_the_plain_density_far_tails_included(densities, seed, size, spacing):
    draws, plain, fast = densities
    z = size * np.random.default_rng(seed).standard_normal((37, 2))
    at = (
        z,
        draws.loadings[0],
        draws.noise_variance[0],
        draws.intercept[0],
        spacing * draws.thresholds[0],
    )
    is_continuous = ~draws.categories.is_ordinal
    with np.errstate(all="ignore"):
        pairs = list(zip(fast(*at), plain(*at), strict=True))
    assert np.isfinite(pairs[0][1])
    for number, (found, expected) in enumerate(pairs):
        kept = is_continuous if number in (3, 4) else ...
        assert_allclose(found[kept], expected[kept], rtol=1e-7, atol=1e-7 * np.abs(expected).max())


def test_the_plain_density_is_pymcs_ordered_probit():
    rng = np.random.default_rng(0)
    x = rng.integers(4, size=(30, 1)).astype(float)
    z = rng.standard_normal((30, 1))
    cuts = np.array([-1, 0.2, 0.9])
    plain, _ = _both_densities(x, Categories.of(x, [0], True, {}))
    theirs = pm.logp(pm.OrderedProbit.dist(0.7 * z[:, 0], cuts), x[:, 0].astype(int)).sum()
    with np.errstate(all="ignore"):
        assert_allclose(plain(z, [[0.7]], [1], [0], cuts)[0], interpret([], theirs)())


def test_the_thresholds_prior_is_a_sorted_multivariate_t():
    model = models.factor_analysis(survey(), 2, ordinal=RATED)
    assert model.coords["threshold"][3:7] == (
        "calm: 4|5",
        "often: never|sometimes",
        "often: sometimes|always",
        "agrees: False|True",
    )
    loadings = np.random.default_rng(0).standard_normal((7, 2))
    thresholds = pm.do(model, {"loadings": loadings})["thresholds"]
    prior, sd = helpers.prior_of_cuts(np.repeat(loadings[:6], [4, 2, 1, 4, 2, 1], axis=0))
    (drawn,) = draw_forward([thresholds], 1000, np.random.default_rng(0))
    theirs = prior.rvs(20_000, random_state=0) / sd
    theirs[:, :4].sort(axis=1)
    for weights in (np.eye(14)[0], np.eye(14)[6], np.ones(14), np.eye(14)[3] - np.eye(14)[0]):
        assert stats.ks_2samp(drawn @ weights, theirs @ weights).pvalue > 0.001 / 4
    expected = prior.logpdf(drawn[0] * sd) + np.log(sd).sum() + 2 * np.log(24) + 2 * np.log(2)
    assert_allclose(interpret([], pm.logp(thresholds, drawn[0]))(), expected)
    assert interpret([], pm.logp(thresholds, drawn[0][::-1]))() == -np.inf


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"marginalize": True}, "takes neither parameters nor marginalize"),
        ({"priors": {"intercept": pm.Normal.dist()}}, "only 'loadings', not 'intercept'"),
    ],
)
def test_a_block_says_what_an_ordinal_model_cannot_do(options, message):
    with pytest.raises(InputError, match=message):
        models.factor_analysis(survey(), 2, ordinal=RATED, **options)
