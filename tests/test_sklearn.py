import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import decomposition
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from loadstone.sklearn import PPCA, FactorAnalysis
from tests.helpers import parameters, rows


@parametrize_with_checks([PPCA(), FactorAnalysis()])
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


def test_it_agrees_with_scikit_learn_run_to_convergence(holzinger):
    ours = FactorAnalysis(3).fit(holzinger)
    theirs = decomposition.FactorAnalysis(3, tol=1e-11, svd_method="lapack").fit(holzinger)
    assert_allclose(ours.score_samples(holzinger), theirs.score_samples(holzinger), atol=1e-3)
    denoised = theirs.transform(holzinger) @ theirs.components_ + theirs.mean_
    assert_allclose(ours.inverse_transform(ours.transform(holzinger)), denoised, atol=1e-3)


@pytest.mark.parametrize("transformer", [PPCA, FactorAnalysis])
def test_a_grid_search_runs_through_missing_cells(transformer):
    x = rows(parameters(0, p=8, ppca=True), 300, missing=0.01)
    search = GridSearchCV(transformer(), {"n_components": [1, 2]}, cv=2).fit(x)
    assert search.best_params_ == {"n_components": 2}
    assert np.isfinite(search.transform(x)).all()
