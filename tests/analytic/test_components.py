import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize

from loadstone import InputError, analytic
from tests.helpers import parameters, rows

X = rows(parameters(3, p=5, q=3), 80)
CENTRED = X - X.mean(axis=0)


def test_pca_matches_prcomp(case):
    x, expected = case[0], case[1]["prcomp"]
    pca, n = analytic.pca(x, 3), len(x)
    assert_allclose(np.sqrt(pca.explained_variance * n / (n - 1)), expected["sdev"][:3])
    assert_allclose(pca.components, expected["rotation"], atol=1e-8)
    assert_allclose(pca.scores[:5], expected["scores_first5"], atol=1e-8)
    assert_allclose(pca.project(x), pca.scores, atol=1e-10)


def _lost_variance(basis):
    return -np.var(CENTRED @ linalg.orth(basis), axis=0).sum()


def _reconstruction_error(basis):
    return np.mean((CENTRED.T - basis @ np.linalg.lstsq(basis, CENTRED.T)[0]) ** 2)


def _ppca_deviance(basis):
    return (
        -analytic.Gaussian(np.zeros(5), basis @ basis.T + 0.5 * np.eye(5))
        .log_density(CENTRED)
        .mean()
    )


@pytest.mark.parametrize("loss", [_lost_variance, _reconstruction_error, _ppca_deviance])
def test_each_of_the_three_views_finds_the_same_subspace(loss):
    start = np.random.default_rng(0).standard_normal(10)
    best = optimize.minimize(lambda flat: loss(flat.reshape(5, 2)), start).x.reshape(5, 2)
    assert linalg.subspace_angles(best, analytic.pca(X, 2).components).max() < 1e-3


def test_every_component_explains_everything_even_beside_a_constant_column():
    x = np.column_stack([X, np.full(len(X), 7)])
    pca = analytic.pca(x, 6)
    assert pca.explained_variance_ratio.sum() == pytest.approx(1)
    assert_allclose(pca.reconstruct(), x)


def test_posterior_means_are_not_projections(bfi_complete):
    x = (bfi_complete - bfi_complete.mean()) / bfi_complete.std(ddof=0)
    means = analytic.posterior(analytic.fit_ppca(x, 2).parameters, x).mean
    assert_allclose(means.std(axis=0), [0.925, 0.854], atol=5e-4)
    assert_allclose(analytic.pca(x, 2).scores.std(axis=0), [2.27, 1.66], atol=5e-3)


def test_pca_refuses_missing_cells_and_too_many_components():
    with pytest.raises(InputError, match="row 0, column 1 is missing"):
        analytic.pca([[1, np.nan], [2, 3]], 1)
    with pytest.raises(InputError, match="at most 5 components"):
        analytic.pca(X, 6)
