import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import loadstone
from loadstone import InputError
from loadstone.analytic.ordinal.polychoric import correlations
from loadstone.core.categories import Categories
from tests.helpers import RATED, survey, with_gaps


def answers(n, p, loading, reach, q=1):
    """Return yes/no items, from easy to hard, of which column j loads on factor j mod q."""
    rng = np.random.default_rng(0)
    common = loading * rng.normal(size=(n, q))[:, np.arange(p) % q]
    responses = common + np.sqrt(1 - loading**2) * rng.normal(size=(n, p))
    return 1.0 * (responses > np.linspace(-reach, reach, p))


def count(table, max_factors=3, ordinal=True):
    return loadstone.select(table, max_factors, method="wls", ordinal=ordinal)


def test_difficulty_is_no_factor_and_a_gaussian_count_warns_that_it_may_seem_one():
    x = answers(1000, 20, 0.7, 1.5)
    found = count(x)
    assert (found.n_factors, found.choices) == (1, {"parallel analysis": 1, "BIC": 1})
    assert "polychoric" in found.reason
    assert "too many factors" not in str(found.warnings)
    as_numbers = loadstone.select(x, 2, method="ml", seed=1)
    assert as_numbers.n_factors == 2
    assert "can show too many factors" in as_numbers.warnings[0]


def test_tables_with_empty_cells_make_no_factor():
    found = count(answers(600, 20, 0.9, 2.2))
    assert found.n_factors == 1
    assert "Empty cells" in str(found.warnings)


def test_the_noise_of_rare_answers_makes_no_factor():
    assert count(answers(300, 30, 0.6, 2.2)).n_factors == 1


@pytest.mark.parametrize("overlap", [0, 8])
def test_two_forms_that_only_some_items_link_make_no_factor(overlap):
    x = answers(1000, 18, 0.7, 1, q=2)
    x[:500, 0::3] = np.nan
    x[500 + overlap :, 1::3] = np.nan
    assert count(x, 4).n_factors == 2


def test_a_major_factor_is_judged_by_its_loadings_before_the_weights():
    """Its items are so rarely endorsed that their weighted loadings are below 0.3."""
    rng = np.random.default_rng(0)
    loadings = np.kron(np.diag([0.7, 0.42]), np.ones((5, 1)))
    noise = np.sqrt(1 - np.sum(loadings**2, axis=1)) * rng.normal(size=(1500, 10))
    found = count(rng.normal(size=(1500, 2)) @ loadings.T + noise > np.repeat([0, 1.3], 5))
    assert found.choices == {"parallel analysis": 2, "BIC": 1}
    assert found.n_factors == 2


def test_weighted_correlations_of_independent_columns_are_as_noisy_as_pearsons():
    x = with_gaps(answers(4000, 60, 0, 1.4), 0.3)
    found = correlations(x, Categories.of(x, range(60), True, {}))
    weights = np.sqrt(found.margins.information)
    weighted = (found.matrix * np.outer(weights, weights))[np.triu_indices(60, 1)]
    low, high = stats.chi2(len(weighted)).interval(0.999)
    assert low < len(x) * weighted @ weighted < high


def test_the_count_ignores_the_numbers_that_stand_for_categories_and_empty_rows(bfi):
    items = bfi.filter(regex="[AN]")[:400]
    recoded = (-(items**2)).reindex([*items.index, "nobody"])
    found = count(items)
    assert found.n_factors == 2
    assert_allclose(count(recoded).eigenvalues, found.eigenvalues, atol=1e-6)
    assert len(loadstone.plots.selection(found).axes) == 2


def test_a_table_may_mix_text_numbers_a_repeated_item_and_a_continuous_column():
    table = survey(600)
    assert count(table, ordinal=RATED).n_factors == 2
    repeated = count(table.assign(again=table["calm"]), ordinal=[*RATED, "again"])
    assert "('calm' with 'again')" in str(repeated.warnings)


@pytest.mark.parametrize("shape", [(12, 2), (12, 30)])
def test_a_small_table_can_be_counted(shape):
    assert count(answers(*shape, 0.7, 0.3)).n_factors <= 1


@pytest.mark.slow
def test_bfi_has_five_factors(bfi):
    assert count(bfi, None).n_factors == 5


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"method": "ml"}, 'counted by method="wls"'),
        ({"ordinal": False}, "Give both"),
        ({"model": ["fa", "ppca"]}, "no units for PPCA"),
        ({"draws": 100}, "'draws' can be given only"),
        ({"priors": {"loadings": 1}}, "'priors' can be given only"),
        ({"n_rows": 100}, "needs the rows"),
    ],
)
def test_arguments_that_do_not_go_with_it_are_refused(keywords, message):
    with pytest.raises(InputError, match=message):
        loadstone.select(answers(50, 6, 0.7, 1), **{"method": "wls", "ordinal": True} | keywords)
