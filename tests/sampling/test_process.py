"""A fit in a process with several threads, no home folder to write in, or a cap on memory."""

import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytensor
import pytest
from threadpoolctl import threadpool_info

from benchmarks import processes
from loadstone import fit
from loadstone.core.threads import TURN

FLAGS = ["floatX", "mode", "cxx", "numba__cache", "numba__fastmath", "optdb__max_use_ratio"]


def settings():
    flags = {name: getattr(pytensor.config, name) for name in FLAGS}
    return flags, list(warnings.filters), [each["num_threads"] for each in threadpool_info()]


@pytest.mark.slow
def test_fits_in_two_threads_give_their_own_draws_and_change_no_setting(holzinger, holzinger_fit):
    def two_fits(seed):
        fit(holzinger, 2, method="ml")
        return fit(holzinger, 3, seed=seed)

    with pytensor.config.change_flags(floatX="float32"), ThreadPoolExecutor(2) as pool:
        before = settings()
        first, second = pool.map(two_fits, [1, 2])
        assert settings() == before
    assert first.idata["posterior"].equals(holzinger_fit.idata["posterior"])
    assert second.converged


def test_no_other_thread_can_start_a_fit_while_one_has_changed_the_filters(holzinger, monkeypatch):
    """pandas changes them for a moment, dozens of times in a fit."""
    enter = warnings.catch_warnings.__enter__
    chances = []

    def can_take_a_turn():
        return TURN.acquire(blocking=False) and not TURN.release()

    with ThreadPoolExecutor(1) as other:

        def noting(self):
            chances.append(other.submit(can_take_a_turn).result())
            return enter(self)

        with monkeypatch.context() as patch:
            patch.setattr(warnings.catch_warnings, "__enter__", noting)
            fit(holzinger, 2, method="ml")
        assert other.submit(can_take_a_turn).result()
    assert chances
    assert not any(chances)


def test_blas_gets_its_threads_back_when_two_limits_overlap():
    code = """
        from contextlib import ExitStack
        from threadpoolctl import threadpool_info, threadpool_limits
        from loadstone.core.threads import single_threaded

        threadpool_limits(2)
        first, second = ExitStack(), ExitStack()
        first.enter_context(single_threaded())
        second.enter_context(single_threaded())
        counts = []
        for limit in first, second:
            limit.close()
            counts.append(max(each["num_threads"] for each in threadpool_info()))
        print(counts)
    """
    assert processes.run(code)[1] == [1, 2]


def test_a_cache_folder_that_cannot_be_made_is_refused_with_the_setting(tmp_path):
    home = tmp_path / "home"
    home.touch()  # Not even root can make a folder in a file.
    code = "import loadstone, numpy; loadstone.fit(numpy.eye(9, 4), 1)"
    environment = os.environ | {"HOME": str(home), "PYTENSOR_FLAGS": ""}
    result = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )
    assert "InputError: PyTensor cannot make its cache folder" in result.stderr
    assert "PYTENSOR_FLAGS=base_compiledir=FOLDER" in result.stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces these caps.")
@pytest.mark.parametrize(("cap", "field"), [("RLIMIT_AS", 0), ("RLIMIT_DATA", 5)])
def test_under_a_cap_on_memory_chains_run_or_are_refused(cap, field):
    """Raise the cap by steps, so that the first run to be let through has little to spare."""
    code = f"""
        import json, resource
        import numpy as np, pymc as pm
        from loadstone import InputError
        from loadstone.sampling.chains import Effort
        from loadstone.sampling.nuts import sample

        with pm.Model() as model:
            pm.Normal("a", shape=2000)
            pm.Normal("b", shape=200)
        start, rng = dict(a=np.zeros(2000), b=np.zeros(200)), np.random.default_rng(0)
        used = int(open("/proc/self/statm").read().split()[{field}]) * resource.getpagesize()
        outcomes = []
        for spare in range(300, 9000, 100):
            resource.setrlimit(resource.{cap}, (used + spare * 10**6, resource.RLIM_INFINITY))
            try:
                sample(model, [start], Effort(2000, 50, 4), rng, unrecorded=["a"])
            except InputError as error:
                outcomes.append(str(error))
            else:
                print(json.dumps(outcomes))
                break
    """
    refusals = processes.run(code)[1]
    assert refusals
    assert all("Ask for fewer draws, or raise the cap" in each for each in refusals)
