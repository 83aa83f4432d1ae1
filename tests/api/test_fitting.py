import copy
import pickle

import dask.dataframe as dd
import pymc as pm
import pytest

import loadstone
from loadstone import InputError
from loadstone.sklearn import FactorAnalysis


def sent_to_another_process(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("duplicate", [sent_to_another_process, copy.deepcopy])
def test_a_sampled_fit_can_be_sent_to_another_process(bfi, bfi_fit, duplicate):
    assert bfi_fit.model is not None
    again = duplicate(bfi_fit)
    assert again.idata.identical(bfi_fit.idata)
    assert again.scores(bfi.head()).equals(bfi_fit.scores(bfi.head()))
    assert set(again.model.named_vars) == set(bfi_fit.model.named_vars)


@pytest.mark.slow
def test_so_can_a_fit_with_a_users_prior_a_fit_of_dask_and_a_transformer(holzinger, bfi):
    fit = loadstone.fit(holzinger, 1, priors={"loadings": pm.Normal.dist(0, 0.01)}, seed=1)
    assert sent_to_another_process(fit).model is not None
    lazy = loadstone.fit(dd.from_pandas(bfi.iloc[:200, :5], 2), 1, method="ml")
    assert sent_to_another_process(lazy).fit_indices().equals(lazy.fit_indices())
    transformer = FactorAnalysis(3, method="nuts", random_state=0).fit(holzinger)
    scores = sent_to_another_process(transformer).transform(holzinger)
    assert (scores == transformer.transform(holzinger)).all()


@pytest.mark.parametrize(
    "call",
    [
        lambda table: loadstone.fit(table, 3, draws=10**9),
        lambda table: loadstone.fit(table, 3, tune=10**9),
        lambda table: loadstone.fit(table, 3, chains=10**9),
        lambda table: loadstone.calibrate(draws=10**9),
        lambda table: loadstone.calibrate(runs=10**9),
        lambda table: loadstone.fit(table, 3, method="ml").predictive_check(10**9),
    ],
)
def test_an_effort_that_could_never_finish_is_refused(holzinger, call):
    with pytest.raises(InputError, match="The limit is"):
        call(holzinger)
