import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

from loadstone import analytic
from loadstone.models import marginal
from loadstone.models.kernels import gaussian as kernel
from loadstone.models.stand_in_rows import StandIns
from loadstone.models.tensors import INTERPRETED, Tensors
from tests.helpers import problems


@pytest.fixture(scope="module")
def both_likelihoods():
    tensors = Tensors(pt.dmatrix(), pt.dvector(), pt.dvector())
    summary = StandIns(pt.dmatrix(), pt.dvector(), pt.lvector(), pt.dmatrix(), pt.dvector())
    totals = [each.log_likelihood(tensors, summary) for each in (kernel, marginal)]
    return [
        pytensor.function(
            [*tensors, *summary], [total, *pt.grad(total, list(tensors))], mode=INTERPRETED
        )
        for total in totals
    ]


@given(problem=problems())
def test_the_kernel_matches_the_readable_statement_in_value_and_gradient(both_likelihoods, problem):
    theta, x = problem
    arrays = theta.loadings, theta.noise_variance, theta.intercept, *StandIns.of(x)
    fast, readable = (f(*(np.array(each, order="C") for each in arrays)) for f in both_likelihoods)
    for ours, expected in zip(fast, readable, strict=True):
        assert_allclose(ours, expected, rtol=1e-9, atol=1e-9)
    assert_allclose(fast[0], analytic.log_density(theta, x).sum(), atol=1e-9)
