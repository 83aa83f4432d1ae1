"""Structures that the data do not bear out: the fit says so, and reports no false number."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import loadstone
from loadstone.analytic.estimation import confirmatory
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.gaussian.gradient import likelihood_gradient
from loadstone.api.result import solution_of
from loadstone.checks.exact import check_stationary
from loadstone.checks.structures import structure_checks
from loadstone.inference.diagnosis import Convergence
from loadstone.inference.results.posterior import PosteriorDraws
from tests.statistics.tables import equicorrelated, fit_ml, simulated, structure_of

TWO_BLOCKS = np.kron(np.eye(2), np.full((4, 1), 0.7))
BIFACTOR = np.column_stack([np.full(12, 0.6), np.kron(np.eye(3), np.full((4, 1), 0.5))])


def _with_best(solution, **changes):
    optima = replace(
        solution.structure.optima, best=replace(solution.structure.optima.best, **changes)
    )
    return replace(solution.structure, optima=optima)


def _said(fit, words):
    return [each for each in fit.warnings if words in each]


def _with_an_idle_first_column(seed):
    loadings = TWO_BLOCKS.copy()
    loadings[0, 0] = 0
    return simulated(loadings, 0.7, 200, equicorrelated(2, 0.5), seed=seed).x


@pytest.mark.parametrize("seed", range(6))
def test_a_first_column_that_cannot_set_the_sign_is_named_with_a_remedy(seed):
    x = _with_an_idle_first_column(seed)
    structure = structure_of(TWO_BLOCKS)
    (warning,) = fit_ml(x, structure=structure).warnings
    assert "'x0' sets the sign of factor 'a'" in warning
    assert "List first a column that loads clearly" in warning
    mended = fit_ml(x, structure=structure | {"a": ["x1", "x0", "x2", "x3"]})
    assert mended.warnings == []
    assert mended.factor_correlation.loc["a", "b"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("ordinal", [False, True])
def test_a_posterior_has_the_same_doubt_about_the_sign(ordinal):
    x = _with_an_idle_first_column(0)
    x = x.round().clip(-1, 1) if ordinal else x
    fit = loadstone.fit(x, structure=structure_of(TWO_BLOCKS), ordinal=ordinal, seed=1)
    assert len(_said(fit, "'x0' sets the sign of factor 'a'")) == 1


@pytest.mark.parametrize("seed", range(4))
def test_a_group_factor_that_is_not_there_is_said_to_have_vanished(seed):
    loadings = BIFACTOR * [1, 1, 1, 0]
    x = simulated(loadings, 0.6, 500, seed=seed).x
    fit = fit_ml(x, structure=structure_of(BIFACTOR), correlated=False)
    (warning,) = _said(fit, "has vanished")
    assert "'d'" in warning
    assert not _said(fit, "number of factors")
    assert not _said(fit, "sign of factor 'd'")
    assert fit.modification_indices().xs("d", level="factor").isna().all(axis=None)


def test_group_factors_that_are_there_have_not_vanished():
    x = simulated(BIFACTOR, 0.6, 500).x
    assert fit_ml(x, structure=structure_of(BIFACTOR), correlated=False).warnings == []


def test_the_check_sees_a_correlation_that_is_off_its_optimum_or_wrongly_at_its_bound(holzinger):
    structure = {"a": ["x1", "x2", "x3"], "b": ["x4", "x5", "x6"]}
    solution = solution_of(fit_ml(holzinger, structure=structure))
    checks = structure_checks(solution.settings.specification)
    (best,) = solution.draws["factor_correlation"].data.ravel()
    for r, is_right in (best, True), (best + 0.01, False), (0.9999, False):
        point = ParameterDraws.of(replace(solution.parameters, factor_correlation=[[1, r], [r, 1]]))
        gradient = likelihood_gradient(point, solution.table.statistics)
        (slopes,) = checks.correlation_slopes(point, gradient.loadings)
        assert (np.abs(slopes).max() < 2e-4 * len(holzinger)) == is_right


def test_factors_at_the_bound_of_their_correlation_have_no_modification_indices(holzinger):
    fit = fit_ml(holzinger, structure={"a": ["x1", "x4"], "b": ["x2", "x5"], "c": ["x7", "x8"]})
    assert fit.factor_correlation.loc["a", "b"] > 0.99
    assert check_stationary(solution_of(fit)).passed
    table = fit.modification_indices()
    assert table.isna().all(axis=None)
    assert "not distinct" in table.attrs["unavailable"]


def test_a_factor_that_is_a_blend_of_two_others_is_at_the_bound_too():
    # These correlations are past the bound, though each is far from 1.
    correlation = np.array([[1, 0, 0.75], [0, 1, 0.75], [0.75, 0.75, 1]])
    loadings = np.kron(np.eye(3), np.full((3, 1), 0.6))
    matrix = loadings @ correlation @ loadings.T + 0.64 * np.eye(9)
    fit = fit_ml(matrix, structure={k: range(3 * k, 3 * k + 3) for k in range(3)}, n_rows=500)
    assert fit.converged
    assert _said(fit, "are not distinct")
    assert fit.summary("factor_correlation")["se"].isna().all()
    assert fit.modification_indices().isna().all(axis=None)


@pytest.mark.parametrize("seed", range(3))
def test_factors_that_never_share_a_row_have_errors_for_all_but_their_correlation(seed):
    x = simulated(TWO_BLOCKS, 0.7, 400, equicorrelated(2, 0.5), seed=seed).x
    x.iloc[:200, :4] = x.iloc[200:, 4:] = np.nan
    structure = structure_of(TWO_BLOCKS)
    fit = fit_ml(x, structure=structure)
    assert "Wald intervals" in str(fit)
    assert fit.summary("factor_correlation")["se"].isna().all()

    alone = fit_ml(x.iloc[:, :4], structure={"a": structure["a"]}).summary("uniqueness")
    assert_allclose(fit.summary("uniqueness")[:4], alone, atol=1e-4)


def test_a_correlated_structure_shows_its_correlation_even_if_that_is_exactly_zero():
    x = simulated(TWO_BLOCKS, 0.7, 200, equicorrelated(2, 0.5)).x
    solution = solution_of(fit_ml(x, structure=structure_of(TWO_BLOCKS)))
    apart = replace(solution.structure.optima.best.parameters, factor_correlation=np.eye(2))
    shown = _with_best(solution, parameters=apart).estimate(solution.settings)
    assert shown["factor_correlation"].to_numpy().tolist() == [0]


def test_a_search_that_fails_is_not_told_to_change_a_structures_number_of_factors():
    x = simulated(TWO_BLOCKS, 0.7, 200, equicorrelated(2, 0.5)).x

    def failure(fit):
        solution = solution_of(fit)
        return replace(solution.result, structure=_with_best(solution, converged=False)).failure

    assert failure(fit_ml(x, 2)).endswith("Try fewer factors.")
    listed = fit_ml(x, structure=structure_of(TWO_BLOCKS))
    assert failure(listed).endswith("Try a structure without its weakest factor.")


@pytest.mark.parametrize(("r_hat", "divergences"), [(1.2, 0), (1.02, 0), (1, 3)])
def test_chains_that_fail_are_not_told_to_change_a_structures_number_of_factors(r_hat, divergences):
    x = simulated(TWO_BLOCKS, 0.7, 200, equicorrelated(2, 0.5)).x
    found = solution_of(fit_ml(x, structure=structure_of(TWO_BLOCKS)))
    structure = _with_best(found, rivals=(found.structure.optima.best,))
    draws = found.draws.expand_dims(chain=4, draw=1)
    state = Convergence(r_hat, ess_bulk=500, divergences=divergences, n_draws=4000)
    sentence = PosteriorDraws(structure, found.settings, draws, None, state).failure
    assert sentence.endswith(("remove a weak factor.", "without its weakest factor."))


def test_unlinked_columns_leave_exploratory_loadings_without_errors_but_not_uniquenesses():
    loadings = np.tile(np.kron(np.eye(2), np.full((3, 1), 0.7)), (2, 1))
    x = simulated(loadings, 0.7, 800).x
    x.iloc[:400, :6] = x.iloc[400:, 6:] = np.nan
    fit = fit_ml(x, 2, rotation="none")
    assert fit.summary("loadings")["se"].isna().all()
    alone = fit_ml(x.iloc[:, :6], 2).summary("uniqueness")
    assert_allclose(fit.summary("uniqueness")[:6], alone, atol=1e-3)


def test_more_factors_than_the_rows_can_tell_apart_soon_end_in_a_warning(monkeypatch):
    passes = []
    expect = confirmatory.expect
    monkeypatch.setattr(confirmatory, "expect", lambda *given: passes.append(1) or expect(*given))
    loadings = np.kron(np.eye(20), np.full((3, 1), 0.7))
    x = simulated(loadings, 0.7, 50, equicorrelated(20, 0.3)).x
    fit = fit_ml(x, structure=structure_of(loadings))
    assert fit.converged
    assert _said(fit, "all but singular")
    assert check_stationary(solution_of(fit)).passed
    assert len(passes) < 5000


@pytest.mark.slow
def test_chains_that_start_at_a_singular_correlation_matrix_converge(holzinger):
    structure = {"a": ["x1", "x4"], "b": ["x2", "x5"], "c": ["x7", "x8", "x9"]}
    fit = loadstone.fit(holzinger, structure=structure, seed=1)
    assert fit.converged
    assert _said(fit, "factors 'a', 'b' are not distinct")
