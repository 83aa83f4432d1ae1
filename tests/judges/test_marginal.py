import numpy as np
import pytest

from loadstone import analytic
from loadstone.judges.marginal import validate_marginal
from tests.helpers import parameters, rows


@pytest.mark.parametrize(
    ("check", "spoil"),
    [
        ("mean", lambda x, rng: x + 0.2),
        ("variance", lambda x, rng: x + 0.4 * rng.standard_normal(x.shape)),
        ("correlation", lambda x, rng: x * [-1, 1, 1, 1, 1, 1]),
        ("shape", lambda x, rng: x * np.sqrt(18 / rng.chisquare(20, (len(x), 1)))),
    ],
)
def test_rows_that_break_equation_3_6_fail(check, spoil):
    theta = analytic.Parameters(parameters(0).loadings, parameters(0).noise_variance)
    x = rows(theta, 10_000)
    density = analytic.log_density(theta, x[:5])
    assert validate_marginal(theta, x, x[:5], density, 0.01).passed
    verdict = validate_marginal(theta, spoil(x, np.random.default_rng(1)), x[:5], density, 0.01)
    assert not verdict.checks.loc[check, "passed"]


def test_a_log_density_off_in_the_seventh_digit_fails():
    theta = parameters(0)
    x = rows(theta, 1000)
    verdict = validate_marginal(
        theta, x, x[:5], analytic.log_density(theta, x[:5]) * (1 + 1e-7), 0.01
    )
    assert "log-density of row" in verdict.findings[0]
