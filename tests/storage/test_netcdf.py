import errno
import json
import os
import sys

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import loadstone
from loadstone import InputError
from loadstone.storage import netcdf
from tests.helpers import ROOT


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


def round_trip(fit, path):
    fit.save(path)
    return loadstone.load(path)


@pytest.mark.parametrize("method", ["nuts", "ml"])
@pytest.mark.parametrize("model", ["fa", "ppca"])
def test_a_loaded_fit_is_the_fit(bfi, path, method, model):
    table = bfi.iloc[:300, :10].assign(constant=np.nan)
    fit = loadstone.fit(table, 2, model, method, "promax", seed=2**70, drop_unusable=True)
    loaded, new = round_trip(fit, path), bfi[2000:2100]
    assert loaded.idata.identical(fit.idata)
    assert loaded.scores(new).equals(fit.scores(new))
    assert loaded.scores().equals(fit.scores())
    assert loaded.fit_indices().equals(fit.fit_indices())
    assert_allclose(loaded.rotate("varimax").loadings, fit.rotate("varimax").loadings)
    for name in ("settings", "warnings", "converged", "left_out"):
        assert getattr(loaded, name) == getattr(fit, name)


def test_plain_arviz_opens_the_file_and_the_model_is_rebuilt(holzinger_fit, path):
    loaded = round_trip(holzinger_fit, path)
    with az.from_netcdf(path) as tree:
        assert az.summary(tree, ["loadings"]).index[0] == "loadings[x1, F1]"
    assert set(loaded.model.named_vars) == set(holzinger_fit.model.named_vars)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["a/b", "<script>", "é", ""] * 10, name="who"),
        pd.date_range("2020-01-01", periods=40, tz="UTC", name="day")
        .delete(1)
        .insert(0, pd.Timestamp(0, tz="UTC")),
        pd.MultiIndex.from_product([["a", "b"], range(20)], names=["group", "number"]),
        pd.Index(np.linspace(0, 1, 40)),
        pd.CategoricalIndex(list("ab") * 20),
        pd.Index(["a\0b", "a\0c", *map(str, range(38))]),
        pd.interval_range(0, 40),
        pd.period_range("2020-01", periods=40, freq="M"),
    ],
)
def test_labels_come_back_as_they_were(holzinger, path, index):
    table = (
        holzinger.iloc[:40, :4]
        .set_axis(index)
        .set_axis(["a/b", "$x_1$", "größe\0", "=1+1"], axis=1)
    )
    loaded = round_trip(loadstone.fit(table, 1, method="ml"), path)
    pd.testing.assert_index_equal(loaded.scores().index, index)
    assert list(loaded.loadings.index) == list(table.columns)


def test_labels_of_mixed_types_come_back_as_text(holzinger, path):
    table = holzinger[:40].set_axis([*range(39), "last"])
    assert list(round_trip(loadstone.fit(table, 1, method="ml"), path).scores().index[-2:]) == [
        "38",
        "last",
    ]


def test_a_fit_of_a_matrix_comes_back(holzinger, path):
    fit = loadstone.fit(holzinger.corr(), 3, method="ml", n_rows=301)
    assert round_trip(fit, path).fit_indices().equals(fit.fit_indices())


def test_a_version_1_file_still_opens_whole():
    fit = loadstone.load(ROOT / "tests/data/fit_version_1.nc")
    expected = pd.read_csv(ROOT / "tests/data/fit_version_1_scores.csv", index_col=0)
    pd.testing.assert_frame_equal(fit.scores(), expected, atol=1e-9)
    assert (fit.settings["rotation"], fit.settings["seed"]) == ("oblimin", 1)
    assert fit.left_out == {"blank": "is empty"}
    assert fit.idata["posterior"].sizes["draw"] == 25
    assert not fit.converged
    density = fit.validate().parts["density"]
    assert density.passed
    assert "no record" in density.notes[0]


def test_a_version_2_file_still_opens_whole(path):
    fit = loadstone.load(ROOT / "tests/data/fit_version_2.nc")
    expected = pd.read_csv(ROOT / "tests/data/fit_version_2_scores.csv", index_col=0)
    pd.testing.assert_frame_equal(fit.scores().reset_index(drop=True), expected, atol=1e-9)
    assert fit.scores().index[3] == fit.idata["observed_data"]["obs"][3] == "pupil\0 3"
    assert fit.idata["prior"].sizes["draw"] == 10
    assert fit.validate().checks.loc[("density", "log-likelihood"), "passed"]
    fit.save(path)
    assert netcdf.from_file(path).table.labels == {"x1": "Visual perception", "x2": "Cubes"}


@pytest.mark.parametrize("kind", ["confirmatory", "ordinal"])
def test_a_version_3_file_still_opens_whole(kind):
    fit = loadstone.load(ROOT / f"tests/data/fit_version_3_{kind}.nc")
    expected = pd.read_csv(ROOT / f"tests/data/fit_version_3_{kind}_scores.csv", index_col=0)
    # An ordinal fit's scores are integrals, whose points a later release may choose otherwise.
    pd.testing.assert_frame_equal(fit.scores(), expected, atol=0.05 if kind == "ordinal" else 1e-9)
    assert list(fit.loadings.columns) == ["Order", "mood"]
    assert fit.settings["structure"]["mood"] == ["calm", "often", "agrees", "age"]
    assert fit.loadings.loc["calm", "Order"] == 0
    if kind == "ordinal":
        assert fit.settings["ordinal"]["often"] == {"never": 0, "sometimes": 1, "always": 2}
        assert fit.thresholds.shape == (6, 4)


@pytest.mark.parametrize("kind", ["groups", "text", "wls"])
def test_a_version_4_file_still_opens_whole(kind):
    fit = loadstone.load(ROOT / f"tests/data/fit_version_4_{kind}.nc")
    scores, table = (
        pd.read_csv(ROOT / f"tests/data/fit_version_4_{kind}_{name}.csv", index_col=0)
        for name in ("scores", "parameters")
    )
    assert_allclose(fit.scores(), scores, atol=0.05 if kind == "wls" else 1e-9)
    assert_allclose(fit.parameter_table()[list(table)], table, atol=1e-5)
    assert " =~ " in fit.settings["structure"]
    assert fit.settings["robust"] == (kind == "text")
    if kind == "groups":
        assert list(fit.loadings.index.unique("group")) == ["Pasteur", "Grant-White"]
        assert fit.settings["free"] == ["x3 ~ 1"]
        assert fit.idata["posterior"]["defined"].sizes["draw"] == 25


def _flip_a_number(path):
    with h5py.File(path) as file:
        offset = file["posterior/loadings"].id.get_chunk_info(0).byte_offset
    content = bytearray(path.read_bytes())
    content[offset + 3] ^= 1
    path.write_bytes(content)


def _edit(change):
    def edit(path):
        with h5py.File(path, "r+") as file:
            change(file)

    return edit


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:50_000]), "damaged"),
        (_flip_a_number, "damaged"),
        (_edit(lambda file: file.pop("optima")), "damaged"),
        (lambda path: path.write_text("x1,x2\n1,2\n"), "not a NetCDF file"),
        (
            lambda path: xr.Dataset({"a": 1}).to_netcdf(path, engine="h5netcdf"),
            "not a fit saved by",
        ),
        (_edit(lambda file: file.attrs.modify("loadstone_format", 99)), "version 99.*Upgrade"),
        (lambda path: path.unlink(), "There is no file"),
    ],
)
def test_a_bad_file_is_named(holzinger_fit, path, spoil, message):
    holzinger_fit.save(path)
    spoil(path)
    with pytest.raises(InputError, match=message):
        loadstone.load(path)


@pytest.mark.parametrize("mishap", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_earlier_file_and_nothing_else(
    holzinger_fit, path, monkeypatch, mishap
):
    def fail(_descriptor):
        raise mishap

    path.write_text("earlier")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(mishap)):
        holzinger_fit.save(path)
    assert {each.name: each.read_text() for each in path.parent.iterdir()} == {"fit.nc": "earlier"}


@pytest.mark.parametrize(
    "labels",
    [
        pd.cut(np.arange(40), 4),
        pd.Categorical(pd.period_range("2020-01", periods=40, freq="M")),
        pd.MultiIndex.from_arrays([pd.cut(np.arange(40), 4), [1, "a"] * 20], names=[0, None]),
        [2**70 + i for i in range(40)],
        [1j * i for i in range(40)],
        [frozenset([i]) for i in range(40)],
    ],
)
def test_any_labels_are_saved_and_read_the_same(holzinger, path, labels):
    table = holzinger[:40].set_axis(labels)
    loaded = round_trip(loadstone.fit(table, 1, method="ml"), path).scores().index
    for level in range(table.index.nlevels):
        before, after = (each.get_level_values(level) for each in (table.index, loaded))
        assert list(map(str, after)) == list(map(str, before))


def test_arguments_of_numpys_types_are_saved(holzinger, path):
    fit = loadstone.fit(
        holzinger,
        np.int8(3),
        np.str_("fa"),
        normalize=np.True_,
        standardize=np.False_,
        marginalize=np.True_,
        target_accept=np.float32(0.875),
        draws=np.int32(1000),
        seed=np.uint64(1),
    )
    assert round_trip(fit, path).settings == fit.settings
    assert (
        round_trip(fit.rotate("promax", normalize=np.False_), path).settings["normalize"] is False
    )


@pytest.mark.parametrize("saved", sorted(ROOT.glob("tests/data/*.nc")), ids=lambda path: path.stem)
def test_loading_runs_no_check_that_a_later_release_could_tighten(saved):
    called = set()

    def record(frame, _event, _argument):
        if frame.f_globals.get("__name__", "").startswith("loadstone."):
            called.add(frame.f_code.co_name.lstrip("_"))

    before = sys.getprofile()
    sys.setprofile(record)
    try:
        loadstone.load(saved)
    finally:
        sys.setprofile(before)
    assert "from_file" in called
    # The names of the models and methods are the only choices checked, and those are promised.
    # A Φ must be positive definite, or nothing could be computed from it.
    allowed = {"check_choice", "check_definite", "checksum"}
    assert {name for name in called if name.startswith("check")} <= allowed


def test_a_loaded_fit_with_replaced_priors_lacks_its_model(holzinger_fit, path):
    def describe_a_prior(file):
        record = json.loads(file.attrs["loadstone"])
        record["settings"]["priors"] = {"loadings": "Normal(0, 1)"}
        file.attrs["loadstone"] = json.dumps(record)

    holzinger_fit.save(path)
    _edit(describe_a_prior)(path)
    loaded = loadstone.load(path)
    assert not hasattr(loaded, "model")
    with pytest.raises(InputError, match="holds no replaced priors"):
        _ = loaded.model
