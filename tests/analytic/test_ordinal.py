"""The integrals of the probit model, against a dense grid, high precision and a reference."""

from functools import partial

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from loadstone import InputError, analytic
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.ordinal.draws import ROUGH
from loadstone.analytic.ordinal.gradient import (
    likelihood_gradient,
    thresholds_prior_gradient,
    unbounded_thresholds,
)
from loadstone.analytic.ordinal.link import PROBIT
from loadstone.analytic.ordinal.observation import Ordinal
from loadstone.analytic.ordinal.quadrature import Rule
from loadstone.analytic.parameters import factor_root
from loadstone.core.categories import Categories
from tests.helpers import prior_of_cuts, probit, slope, with_gaps

NEUROTICISM = ["N1", "N2", "N3", "N4", "N5"]


def _on_a_grid(model, row):
    """Return grid points of z, and p(z) · p(row | z) times each one's volume."""
    theta = model.responses
    axis = np.linspace(-7, 7, 141)
    z = np.stack(np.meshgrid(*[axis] * theta.n_factors), -1).reshape(-1, theta.n_factors)
    phi = factor_root(theta) @ factor_root(theta).T
    mass = stats.multivariate_normal(cov=phi).pdf(z) * 0.1**theta.n_factors
    sd = np.sqrt(np.diag(analytic.marginal(theta).covariance))
    for j in np.flatnonzero(~np.isnan(row)):
        noise = stats.norm(z @ theta.loadings[j], np.sqrt(theta.noise_variance[j]))
        own = model.thresholds[j][~np.isnan(model.thresholds[j])]
        cuts = [-np.inf, *(own * sd[j]), np.inf]
        if len(own):
            mass = mass * (noise.cdf(cuts[int(row[j]) + 1]) - noise.cdf(cuts[int(row[j])]))
        else:
            mass = mass * noise.pdf(row[j] - theta.intercept[j])
    return z, mass


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.integers(1, 2), st.booleans())
def test_likelihood_and_moments_equal_a_dense_grids_within_the_stated_error(seed, q, correlated):
    model = probit(seed, q=q, correlated=correlated)
    y = with_gaps(model.simulate(3, seed=seed), 0.3, seed)
    found = model.posterior(y, 2**14)
    for i, row in enumerate(y):
        z, mass = _on_a_grid(model, row)
        # The errors come from 8 sets, so Student's t with 7 degrees of freedom gives the limit.
        limit = stats.t.isf(1e-5, 7)
        assert abs(found.log_likelihood[i] - np.log(mass.sum())) < limit * found.error[i] + 1e-8
        gap = np.abs(found.mean[i] - mass @ z / mass.sum())
        assert (gap < limit * found.mean_error[i] + 1e-8).all()
        covariance = np.cov(z.T, aweights=mass, bias=True).reshape(q, q)
        assert_allclose(found.covariance[i], covariance, atol=2e-3)


def test_the_stated_error_is_the_real_one_with_five_factors():
    model = probit(1, [4] * 12, 5)
    y = model.simulate(300, seed=0)
    rough, fine = model.posterior(y, 128), model.posterior(y, 2**11)
    ratio = np.mean((rough.log_likelihood - fine.log_likelihood) ** 2) / np.mean(rough.error**2)
    assert abs(ratio - 1) < 4 * np.sqrt(3 / len(y))


def test_it_gives_the_reference_likelihood_and_scores(bfi, ordinal_reference):
    expected = ordinal_reference["bfi_N1_to_N5"]
    loadings = np.array(expected["standardized_loadings"])
    responses = analytic.Parameters(loadings, 1 - loadings**2, features=NEUROTICISM)
    found = analytic.Probit(responses, expected["thresholds"], range(1, 7)).posterior(bfi, 256)
    assert found.log_likelihood.sum() == pytest.approx(expected["loglik"], abs=1e-3)
    assert_allclose(found.mean[:5, 0], expected["first_five_rows"]["z_mean"], atol=1e-4)
    assert_allclose(
        found.covariance[:5, 0, 0] ** 0.5, expected["first_five_rows"]["z_sd"], atol=1e-4
    )


def test_the_gradient_is_the_slope_of_the_likelihood():
    model = probit(3, q=1)
    y = with_gaps(model.simulate(20, seed=0))
    theta = model.responses
    known = ~np.isnan(model.thresholds)
    continuous = ~known[:, 0]

    def total(loadings=theta.loadings, noise=theta.noise_variance, mean=theta.intercept, tau=None):
        thresholds = model.thresholds.copy()
        thresholds[known] = thresholds[known] if tau is None else tau
        moved = analytic.Probit(analytic.Parameters(loadings, noise, mean), thresholds)
        return moved.posterior(y).log_likelihood.sum()

    found = model.gradient(y)
    by_noise = slope(lambda at: total(noise=np.exp(at)), np.log(theta.noise_variance))
    assert_allclose(found.loadings, slope(total, theta.loadings), atol=1e-5)
    assert_allclose(
        found.thresholds, slope(lambda at: total(tau=at), model.thresholds[known]), atol=1e-5
    )
    assert_allclose(found.log_noise_variance, by_noise * continuous, atol=1e-5)
    assert_allclose(found.intercept, slope(lambda at: total(mean=at), theta.intercept), atol=1e-5)


def test_the_judges_few_points_give_the_gradient_without_bias():
    model = probit(2, [2] * 8, 3)
    y = model.simulate(100, seed=0)
    repeated = model._draws[np.zeros(100, dtype=int)]
    rough = likelihood_gradient(repeated, y, ROUGH, np.random.default_rng(0)).loadings
    errors = rough - model.gradient(y, 2**12).loadings
    scores = errors.mean(axis=0) / stats.sem(errors)
    assert np.abs(scores).max() < stats.t.isf(0.001 / (2 * scores.size), len(errors) - 1)


def test_the_gradient_of_the_thresholds_prior_is_its_slope():
    draws = probit(0)._draws
    by_loadings, by_thresholds = thresholds_prior_gradient(draws)
    values, gradient = unbounded_thresholds(draws.thresholds, by_thresholds, draws.categories)

    def log_density(unbounded, loadings):
        by_column = np.split(unbounded, np.cumsum([1, 2, 4]))
        thresholds = np.concatenate([np.cumsum([u[0], *np.exp(u[1:])]) for u in by_column])
        prior, sd = prior_of_cuts(loadings[[0, 1, 1, 3, 3, 3, 3, 4]])
        jacobian = np.log(sd).sum() + sum(u[1:].sum() for u in by_column)
        return prior.logpdf(thresholds * sd) + jacobian

    unbounded, loadings = values[0], draws.loadings[0]
    assert_allclose(gradient[0], slope(lambda at: log_density(at, loadings), unbounded), atol=1e-6)
    assert_allclose(by_loadings[0], slope(partial(log_density, unbounded), loadings), atol=1e-6)


@given(st.floats(-300, 300), st.floats(1e-3, 50))
def test_an_interval_keeps_its_digits_in_the_far_tails(lower, width):
    with mpmath.workdps(60):
        a, b = mpmath.mpf(lower), mpmath.mpf(lower + width)
        a, b = (-b, -a) if lower > 0 else (a, b)
        exact = float(mpmath.log(mpmath.ncdf(b) - mpmath.ncdf(a)))
    found = PROBIT.log_probability(np.array([lower]), np.array([lower + width]))
    assert_allclose(found, exact, rtol=1e-10, atol=1e-12)


def test_a_row_that_contradicts_very_strong_columns_is_still_integrated():
    model = analytic.Probit(analytic.Parameters([60.0, 50, 40], 1), [1.5, -1.5, 0])
    found = model.posterior([[1, 0, 1], [1, 1, 1]], 2**13)
    z = np.linspace(-6, 6, 400_001)[:, None]
    cuts = np.array([1.5, -1.5, 0]) * np.hypot([60, 50, 40], 1)
    for signs, value in zip(([1, -1, 1], [1, 1, 1]), found.log_likelihood, strict=True):
        logs = stats.norm.logcdf(signs * (z * [60, 50, 40] - cuts)).sum(1) + stats.norm.logpdf(
            z[:, 0]
        )
        assert value == pytest.approx(np.logaddexp.reduce(logs) + np.log(3e-5), abs=1e-3)


def test_moments_of_the_columns_and_of_their_sum_are_those_of_simulated_rows():
    model = probit(4, correlated=True)
    y = model.simulate(200_000, seed=0)
    (covariance,) = model._draws.covariances()
    error = np.sqrt(2 * np.outer(y.var(0), y.var(0)) / len(y))
    assert (np.abs(covariance - np.cov(y.T)) < 4 * error).all()
    keys = np.array([1.0, -1, 0, 1, 1])
    _, total = model._draws.variance_of_sum(keys)
    assert total[0] == pytest.approx(np.var(y @ keys), rel=4 * np.sqrt(2 / len(y)))


def test_a_missing_cells_probabilities_are_ratios_of_likelihoods():
    model = probit(5, q=1)
    row = np.array([[1, 2, 0.5, np.nan, 0]])
    filled = np.repeat(row, 5, axis=0)
    filled[:, 3] = range(5)
    expected = np.exp(model.posterior(filled).log_likelihood - model.posterior(row).log_likelihood)
    draws = model._draws[np.zeros(200, dtype=int)]
    assert_allclose(draws.probabilities(row, np.isnan(row))[0], expected, atol=1e-3)
    mean, sd = draws.predictions(row, missing_only=True)
    assert mean[0, 3] == pytest.approx(expected @ range(5), abs=2e-3)
    assert sd[0, 3] ** 2 == pytest.approx(expected @ (range(5) - mean[0, 3]) ** 2, abs=4e-3)


@pytest.mark.parametrize(
    ("thresholds", "categories", "message"),
    [
        ([[1, 0], [0, 1]], None, "must be finite and rise"),
        ([[np.nan, 0], [0, 1]], None, "NaN only at the end"),
        ([[0, 1]], None, "must have 2 rows"),
        ([[0, 1], [0, 1]], [1, 2], "2 thresholds, but 2 different categories"),
    ],
)
def test_thresholds_that_cannot_be_right_are_refused(thresholds, categories, message):
    with pytest.raises(InputError, match=message):
        analytic.Probit(analytic.Parameters([1.0, 1], 1), thresholds, categories)


def test_the_shares_below_the_thresholds_are_those_of_simulated_rows():
    responses = analytic.Parameters([[1.5], [-0.5]], 1)
    model = analytic.Probit(responses, [[-0.8, 0.4], [1.1, np.nan]])
    n = 40_000
    y = model.simulate(n, seed=0)
    shares = [np.mean(y[:, 0] <= 0), np.mean(y[:, 0] <= 1), np.mean(y[:, 1] <= 0)]
    assert_allclose(model._draws.shares_below(), [shares], atol=4 * 0.5 / np.sqrt(n))
    assert model._draws.link_name == "probit"


class LogitLink:
    """A second link, which the closed forms were not written for."""

    name = "logit"
    noise = stats.logistic(scale=np.sqrt(3) / np.pi)

    def cdf(self, bound):
        return self.noise.cdf(bound)

    def log_probability(self, lower, upper):
        near, far = np.minimum(upper, -lower), np.minimum(lower, -upper)
        return np.log(self.cdf(near) - self.cdf(far))

    def edges(self, lower, upper, log_probability):
        return [np.exp(self.noise.logpdf(each) - log_probability) for each in (lower, upper)]

    def curvature(self, lower, upper, at_lower, at_upper):
        return (self.noise.pdf(lower) + self.noise.pdf(upper)) * np.pi / np.sqrt(3)

    def from_normal(self, noise):
        return self.noise.ppf(stats.norm.cdf(noise))


def test_another_link_needs_only_its_own_class():
    slopes, thresholds, link = np.array([2.5, -0.4]), np.array([0.9, -0.3]), LogitLink()
    categories = Categories(("a", "b"), ({"0": 0.0, "1": 1.0},) * 2)

    def model(thresholds):
        responses = ParameterDraws.of(analytic.Parameters(slopes, 1))
        return Ordinal(categories, link, None).draws(responses, lambda *_: thresholds[None])

    rows = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    z = np.linspace(-8, 8, 2001)

    def on_a_grid(thresholds):
        below = link.cdf(thresholds * np.sqrt(1 + slopes**2) - z[:, None] * slopes)
        given_z = np.where(rows[:, None] == 0, below, 1 - below).prod(axis=2)
        return given_z @ stats.norm.pdf(z) * (z[1] - z[0])

    draws, exact = model(thresholds), on_a_grid(thresholds)
    (part,) = draws.parts(rows, Rule(8, 64))
    assert_allclose(np.exp(part.nodes.log_density[0]), exact, rtol=1e-5)

    gradient = likelihood_gradient(draws, rows, Rule(8, 64), np.random.default_rng(0))
    steps = 1e-5 * np.eye(2)
    rises = [np.log(on_a_grid(thresholds + h) / on_a_grid(thresholds - h)).sum() for h in steps]
    assert_allclose(gradient.thresholds[0], np.array(rises) / 2e-5, rtol=1e-4)

    n = 200_000
    (y,) = draws.simulations(n, np.random.default_rng(0))
    shares = (y[:, None] == rows).all(axis=2).mean(axis=0)
    assert_allclose(shares, exact, atol=4 * 0.5 / np.sqrt(n))
