import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

from loadstone import InputError, align, analytic

TRUTH = np.kron(np.diag([1, 0.8, 0.6]), np.ones((3, 1))) + 0.1
NAMED = {"like_loadings": ["slopes"], "like_z": ["effects"]}


def scrambled(turns):
    rng = np.random.default_rng(0)

    def draws(centre, *dims):
        values = np.atleast_2d(centre) + rng.normal(0, 0.01, (2, 50, *np.atleast_2d(centre).shape))
        values = (values @ turns.reshape(2, 50, 3, 3)).reshape(2, 50, *np.shape(centre))
        return ("chain", "draw", *dims, "factor"), values

    posterior = xr.Dataset(
        {
            "loadings": draws(TRUTH, "feature"),
            "z": draws(rng.standard_normal((4, 3)), "obs"),
            "slopes": draws([1, -1, 0.5]),
            "effects": draws([[0.3, 0, 1], [1, 1, 0]], "covariate"),
            "noise_variance": (("chain", "draw", "feature"), rng.uniform(0.99, 1, (2, 50, 9))),
            "sigma": (("chain", "draw"), rng.random((2, 50)), {"units": "kg"}),
        },
        {"factor": ["F1", "F2", "F3"]},
        {"sampler": "mine"},
    )
    posterior["effects"] = posterior["effects"].transpose("chain", "draw", "factor", "covariate")
    groups = {
        "/": xr.Dataset(attrs={"a": 1}),
        "posterior": posterior,
        "other": xr.Dataset({"y": 1}),
    }
    return xr.DataTree.from_dict(groups)


@pytest.fixture
def idata():
    return scrambled(stats.ortho_group.rvs(3, 100, random_state=0))


def assert_same_predictions(before, after):
    for one in ("loadings", "slopes"):
        for other in ("z", "effects"):
            products = (
                each["posterior"][one].dot(each["posterior"][other], "factor")
                for each in (before, after)
            )
            assert_allclose(*products, atol=1e-10)


@pytest.mark.parametrize(
    "rotation", ["none", "varimax", "quartimax", "promax", "oblimin", "target"]
)
def test_alignment_undoes_random_rotations_and_changes_no_prediction(idata, rotation):
    untouched = idata.copy(deep=True)
    aligned = align(idata, rotation, target=TRUTH if rotation == "target" else None, **NAMED)
    assert idata.identical(untouched)
    assert_same_predictions(idata, aligned)
    for name in ("loadings", "z", "slopes", "effects"):
        assert aligned["posterior"][name].std(("chain", "draw")).max() < 0.04
        assert aligned["posterior"][name].dims == idata["posterior"][name].dims
    assert aligned["posterior"]["sigma"].identical(idata["posterior"]["sigma"])
    assert aligned["other"].identical(idata["other"])
    assert aligned.attrs == {"a": 1}
    assert aligned["posterior"].attrs == {"sampler": "mine", "rotation": rotation}
    assert ("factor_correlation" in aligned["posterior"]) == (rotation in ("promax", "oblimin"))


def test_oblique_draws_can_be_aligned_again_and_keep_their_covariance(idata):
    again = align(align(idata, "oblimin", **NAMED), "varimax", **NAMED)
    assert_same_predictions(idata, again)
    before, after = (each["posterior"]["loadings"].data for each in (idata, again))
    assert_allclose(after @ after.mT, before @ before.mT, atol=1e-10)
    assert "factor_correlation" not in again["posterior"]


def test_matching_signs_and_order_moves_numbers_and_mixes_none():
    rng = np.random.default_rng(0)
    turns = np.array([rng.permutation(np.eye(3)) * rng.choice([-1, 1], 3) for _ in range(100)])
    idata = scrambled(turns)
    scales = ([1, 2, 3] @ np.abs(turns)).reshape(2, 50, 3)
    idata["posterior"]["scales"] = xr.DataArray(scales, dims=("chain", "draw", "factor"))
    aligned = align(idata, "signs_and_order", like_scales="scales", **NAMED)
    assert_same_predictions(idata, aligned)
    unturned = scrambled(np.tile(np.eye(3), (100, 1, 1)))
    assert_allclose(aligned["posterior"]["loadings"], unturned["posterior"]["loadings"])
    assert (aligned["posterior"]["scales"] == [1, 2, 3]).all()


def test_a_variable_with_a_factor_dimension_is_never_left_behind_in_silence(idata):
    with pytest.warns(UserWarning, match="'effects' may depend"):
        aligned = align(idata, like_loadings="slopes")
    assert aligned["posterior"]["effects"].equals(idata["posterior"]["effects"])
    idata["warmup_posterior"] = xr.DataTree(idata["posterior"].to_dataset()[["slopes"]])
    with pytest.warns(UserWarning, match="'slopes in warmup_posterior'"):
        align(idata, **NAMED)


def test_bare_arrays_under_other_names_are_aligned_too(idata):
    posterior = idata["posterior"]
    arrays = {
        "W": posterior["loadings"].data,
        "eta": posterior["z"].data,
        "b": posterior["slopes"].data,
    }
    renamed = {"loadings": "W", "z": "eta"}
    aligned = align(arrays, like_loadings="b", parameter_names=renamed)["posterior"]
    assert aligned["b"].std(("chain", "draw")).max() < 0.04
    assert_allclose(
        aligned["eta"].data @ aligned["W"].data.mT, arrays["eta"] @ arrays["W"].mT, atol=1e-10
    )
    with pytest.warns(UserWarning, match="'b' may depend"):
        align(arrays, parameter_names=renamed)


def test_a_named_block_is_aligned_and_another_is_left_alone(idata):
    posterior = idata["posterior"].to_dataset()[["loadings", "noise_variance"]]
    named = posterior.rename({name: f"a::{name}" for name in (*posterior, "feature", "factor")})
    aligned = align(xr.merge([posterior, named]), "promax", name="a")["posterior"]
    assert aligned["loadings"].equals(posterior["loadings"])
    assert aligned["a::loadings"].std(("chain", "draw")).max() < 0.04
    assert "a::factor_correlation" in aligned


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"like_z": "gamma"}, "no 'gamma'"),
        ({"like_z": "sigma"}, "no dimension of length 3"),
        ({"like_scales": "slopes"}, "cannot be rotated"),
        ({"name": "items"}, "no 'items::loadings'"),
        ({"rotation": "tidy"}, "must be one of"),
    ],
)
def test_bad_input_is_named(idata, options, message):
    with pytest.raises(InputError, match=message):
        align(idata, **options)


def test_the_posterior_names_the_last_rotation_that_its_draws_went_through(idata):
    matched = align(idata, "signs_and_order", **NAMED)
    rotated = align(matched, "varimax", **NAMED)
    again = align(rotated, "oblimin", **NAMED)
    signed = align(again, "signs", **NAMED)
    trees = idata, matched, rotated, again, signed
    found = [each["posterior"].attrs.get("rotation") for each in trees]
    assert found == [None, "signs_and_order", "varimax", "oblimin", "oblimin"]


def test_matching_signs_and_order_keeps_the_correlation_of_factors(idata):
    oblique = align(idata, "oblimin", **NAMED)
    again = align(oblique, "signs_and_order", **NAMED)
    for name in ("loadings", "factor_correlation"):
        assert_allclose(again["posterior"][name], oblique["posterior"][name])


def test_with_one_factor_a_slope_needs_no_axis():
    signs = np.repeat([[1.0], [-1.0]], 50, axis=1)
    draws = {"loadings": signs[..., None, None] * np.ones((4, 1)), "slope": 2 * signs}
    assert (align(draws, like_loadings="slope")["posterior"]["slope"] == 2).all()
    with pytest.warns(UserWarning, match="'slope' may depend"):
        align(draws | {"slope": signs[..., None]})


@pytest.mark.parametrize("prefix", ["", "a::"])
def test_loadings_are_aligned_by_their_dimensions_names_in_any_layout(idata, prefix):
    posterior = idata["posterior"].to_dataset()[["loadings"]]
    expected = align(posterior)["posterior"]["loadings"]
    swapped = posterior.transpose("chain", "draw", "factor", "feature")
    swapped = swapped.rename({k: prefix + k for k in ("loadings", "factor", "feature")})
    aligned = align(swapped, name=prefix.strip(":") or None)["posterior"][f"{prefix}loadings"]
    assert_allclose(aligned.data.mT, expected)
    with pytest.raises(InputError, match="9 factors for 3 features"):
        align({"loadings": swapped[f"{prefix}loadings"].data})


def test_ordinal_loadings_are_rotated_on_the_standardised_scale(idata):
    loadings = idata["posterior"]["loadings"].data * np.geomspace(0.3, 5, 9)[:, None]
    draws = {"loadings": loadings, "noise_variance": np.ones((2, 50, 9))}
    aligned = align(draws | {"thresholds": np.zeros((2, 50, 9))}, "quartimax")["posterior"]
    mean = aligned["loadings"].mean(("chain", "draw")).data
    standardized = mean / np.sqrt(1 + np.sum(mean**2, axis=1, keepdims=True))
    assert_allclose(analytic.rotate(standardized, "quartimax").loadings, standardized, atol=0.01)
