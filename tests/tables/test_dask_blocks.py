import os

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import loadstone
from loadstone import InputError
from tests.helpers import assert_same_mean, covariances, parameters, rows

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")

COMPLETE = pd.DataFrame(rows(parameters(0, p=12), 3000) + 1e6).add_prefix("x")
INCOMPLETE = COMPLETE.mask(
    (np.random.default_rng(1).random((3000, 12)) < 0.1) & (COMPLETE.index > 999)[:, None]
)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize("model", ["fa", pytest.param("ppca", marks=pytest.mark.slow)])
@pytest.mark.parametrize("table", [COMPLETE, INCOMPLETE], ids=["complete", "incomplete"])
def test_maximum_likelihood_over_blocks_equals_the_fit_in_memory(client, table, model, tmp_path):
    expected = loadstone.fit(table, 2, model, "ml")
    fit = loadstone.fit(dd.from_pandas(table, 3), 2, model, "ml")
    assert fit.estimate.log_likelihood == pytest.approx(expected.estimate.log_likelihood, abs=1e-5)
    assert isinstance(fit.scores(), dd.DataFrame)
    pd.testing.assert_frame_equal(fit.scores().compute(), expected.scores(), atol=1e-4)
    fit.save(tmp_path / "fit.nc")
    loaded = loadstone.load(tmp_path / "fit.nc")
    assert loaded.scores(table).equals(fit.scores(table))
    assert loaded.fit_indices().equals(fit.fit_indices())
    assert str(loaded) == str(fit)


def test_a_saved_fit_of_incomplete_blocks_says_what_it_can_no_longer_check(client, tmp_path):
    loadstone.fit(dd.from_pandas(INCOMPLETE, 3), 2, method="ml").save(tmp_path / "fit.nc")
    loaded = loadstone.load(tmp_path / "fit.nc")
    assert "se" not in loaded.summary()
    with pytest.raises(InputError, match="Give some rows to validate"):
        loaded.validate()
    verdict = loaded.validate(INCOMPLETE[:20])
    assert "parameters" not in verdict.parts
    assert "its estimate was not checked" in verdict.notes[0]


def test_an_array_in_any_chunks_gets_the_full_bayesian_fit(client):
    x = COMPLETE.to_numpy()
    fit, expected = (loadstone.fit(data, 2, seed=1) for data in (da.from_array(x, (299, 4)), x))
    assert fit.converged
    assert_same_mean(*(covariances(each.idata["posterior"]) for each in (fit, expected)))
    assert_allclose(fit.scores().compute(), fit.scores(x), atol=1e-9)


def test_a_worker_lost_on_the_way_changes_nothing(client, tmp_path):
    def die_once(block, partition_info=None):
        if partition_info["number"] == 2 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return block

    blocks = dd.from_pandas(COMPLETE, 12).map_partitions(die_once, meta=COMPLETE[:0])
    fit = loadstone.fit(blocks, 2, method="ml")
    assert (tmp_path / "died").exists()
    assert_allclose(fit.loadings, loadstone.fit(COMPLETE, 2, method="ml").loadings, atol=1e-6)


def test_what_cannot_be_done_over_blocks_is_named(client):
    with pytest.raises(InputError, match='missing cells needs method="ml"'):
        loadstone.fit(dd.from_pandas(INCOMPLETE, 3), 2)
    with pytest.raises(InputError, match="Column 'g' is not numeric"):
        loadstone.fit(dd.from_pandas(COMPLETE.assign(g="text"), 3), 2)


@pytest.mark.slow
@pytest.mark.study
def test_calibration_on_a_cluster_gives_the_same_ranks(client):
    here = loadstone.calibrate(runs=3)
    there = loadstone.calibrate(runs=3, executor=client.get_executor())
    assert there.evidence.equals(here.evidence)
