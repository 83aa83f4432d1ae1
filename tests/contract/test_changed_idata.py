"""Whatever a user does to `fit.idata`, the fit's numbers, its check and its file agree."""

import copy

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import loadstone
from tests.contract.kinds import fresh, round_trip

_SAMPLED = "FA, missing cells, NUTS"


def own_fit(kind=_SAMPLED):
    """Return a fit that has been used, so that it may remember what a change makes stale."""
    fit = copy.deepcopy(fresh(kind, 25).fit)
    numbers(fit)
    return fit


def numbers(fit):
    return [fit.loadings, fit.summary(), fit.scores(), fit.residual_correlations()]


def in_group(group, change):
    def edit(fit):
        fit.idata[group] = xr.DataTree(change(fit.idata[group].to_dataset()))

    return edit


def in_posterior(change):
    return in_group("posterior", change)


def in_whole_tree(fit):
    fit.idata = fit.idata.sel(chain=[1], draw=slice(5, None))


def in_place(fit):
    fit.idata["posterior"]["loadings"].data[0] *= 2


FOLLOWED = {
    "one chain": in_posterior(lambda draws: draws.sel(chain=[1])),
    "thinned": in_posterior(lambda draws: draws.isel(draw=slice(1, None, 2))),
    "the whole tree cut": in_whole_tree,
    "replaced": in_posterior(lambda draws: draws.assign(loadings=2 * draws["loadings"])),
    "in place": in_place,
    "a variable added": in_posterior(lambda draws: draws.assign(mine=("own", [1, np.nan]))),
}


@pytest.mark.parametrize("change", FOLLOWED)
@pytest.mark.parametrize("kind", [_SAMPLED, "mixed, missing cells"])
def test_the_fit_and_its_file_follow_the_draws_in_idata(kind, change):
    fit = own_fit(kind)
    FOLLOWED[change](fit)
    assert_allclose(fit.loadings, fit.idata["posterior"]["loadings"].mean(("chain", "draw")))
    loaded = round_trip(fit)
    assert loaded.idata.identical(fit.idata)
    for other in (loaded, copy.deepcopy(fit)):
        assert (repr(other), other.warnings) == (repr(fit), fit.warnings)
        for theirs, ours in zip(numbers(other), numbers(fit), strict=True):
            assert_allclose(theirs, ours, atol=1e-12)
    assert_allclose(fit.relabel(flip="F1").loadings, fit.loadings * [-1, 1])


def test_what_is_made_from_cut_draws_has_their_labels():
    fit = own_fit()
    in_whole_tree(fit)
    posterior = fit.idata["posterior"]
    made = [
        fit.score_draws(),
        copy.deepcopy(fit).add_posterior_predictive()["posterior_predictive"],
        fit.add_log_likelihood()["log_likelihood"],
        fit.add_log_prior()["log_prior"],
        fit.for_loo_pit()["log_likelihood"],
    ]
    for each in made:
        assert list(each["chain"]) == list(posterior["chain"])
        assert list(each["draw"]) == list(posterior["draw"])


def test_a_divergence_counts_only_while_its_chain_is_kept():
    fit = copy.deepcopy(fresh("FA, matrix, NUTS", 400).fit)
    fit.idata["sample_stats"]["diverging"][0, 0] = True
    assert "1 divergence" in fit.warnings[0]
    assert fit.validate().status == "inconclusive"
    FOLLOWED["one chain"](fit)
    assert "divergence" not in str(fit.validate())
    assert "1 divergence" not in " ".join(fit.warnings)


def without(group):
    def edit(fit):
        del fit.idata[group]

    return edit


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (in_posterior(lambda draws: draws.sel(chain=0)), r"sel\(chain=\[0\]\)"),
        (in_posterior(lambda draws: draws.drop_vars("intercept")), "needs 'intercept'"),
        (in_posterior(lambda draws: draws.transpose()), "with the dimensions"),
        (in_posterior(lambda draws: draws.isel(feature=[0, 1, 2])), "along 'feature'"),
        (in_posterior(lambda draws: draws.assign_coords(factor=["a", "b"])), "along 'factor'"),
        (in_posterior(lambda draws: draws.isel(draw=[0, 1])), "at least 8 draws"),
        (in_posterior(lambda draws: draws.isel(chain=[0, 0])), "each chain"),
        (in_posterior(lambda draws: draws.where(draws["draw"] > 0)), "not all finite"),
        (in_group("sample_stats", lambda stats: stats.sel(chain=[0])), "each chain"),
        (without("posterior"), "the group 'posterior'"),
        (without("sample_stats"), "the group 'sample_stats'"),
    ],
)
def test_a_change_that_cannot_be_followed_is_refused_until_it_is_undone(change, words):
    fit = own_fit()
    before, loadings = fit.idata.copy(), fit.loadings
    change(fit)
    for use in (numbers, loadstone.Fit.validate, round_trip):
        with pytest.raises(loadstone.InputError, match=words):
            use(fit)
    fit.idata = before
    assert fit.loadings.equals(loadings)


def test_a_changed_estimate_is_refused():
    fit = own_fit("FA, rows, ML")
    fit.idata["estimate"]["loadings"].data[0] = 0
    for use in (numbers, loadstone.Fit.validate, round_trip):
        with pytest.raises(loadstone.InputError, match="no longer the optimum"):
            use(fit)


def with_own_table(fit):
    fit.idata["table"] = xr.DataTree()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (in_group("observed_data", lambda rows: rows.fillna(0)), "not the rows that were fitted"),
        (without("observed_data"), "the group 'observed_data'"),
        (with_own_table, "keeps the name 'table'"),
    ],
)
def test_a_tree_that_would_load_as_another_fit_is_not_saved(change, words):
    fit = own_fit()
    change(fit)
    with pytest.raises(loadstone.InputError, match=words):
        round_trip(fit)


def test_the_fitted_rows_cannot_be_changed_in_place():
    fit = fresh("FA, rows, ML", 25).fit
    for each in (fit, round_trip(fit)):
        with pytest.raises(ValueError, match="read-only"):
            each.idata["observed_data"]["x"].data[0] = 0
