import gc
import json
from importlib.resources import files

import hypothesis
import matplotlib
import matplotlib.pyplot as plt
import pandas as pd
import pytest

import loadstone
from loadstone.core.threads import single_threaded
from tests.helpers import ABILITIES, RATED, ROOT, survey

gc.set_threshold(50_000)  # Graphs and compilers make many objects that stay alive.
matplotlib.use("Agg")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _one_blas_thread():
    """Test processes run side by side, and idle BLAS threads would spin against each other."""
    with single_threaded():
        yield


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def reference():
    """Values from R, each case with the versions and calls that gave it."""
    return json.loads((ROOT / "tests/data/reference.json").read_text())


@pytest.fixture(scope="session")
def holzinger():
    return pd.read_csv(files("loadstone") / "data/holzinger_swineford.csv")


@pytest.fixture(scope="session")
def bfi():
    return pd.read_csv(ROOT / "data/bfi.csv").rename(index="person {}".format)


@pytest.fixture(scope="session")
def bfi_complete(bfi):
    return bfi.dropna()


@pytest.fixture(scope="session", params=["holzinger", "bfi_complete"])
def case(request, reference):
    """A complete table with its values from R."""
    return request.getfixturevalue(request.param), reference[request.param]


@pytest.fixture(scope="session")
def holzinger_fit(holzinger):
    return loadstone.fit(holzinger, 3, seed=1)


@pytest.fixture(scope="session")
def bfi_fit(bfi):
    return loadstone.fit(bfi, 5, seed=1)


@pytest.fixture(scope="session")
def lavaan():
    """Confirmatory fits, standard errors and rotations from R, with the calls that gave them."""
    return json.loads((ROOT / "tests/data/confirmatory.json").read_text())


@pytest.fixture(scope="session")
def confirmatory_fit(holzinger):
    return loadstone.fit(holzinger, structure=ABILITIES, seed=1)


@pytest.fixture(scope="session")
def ordinal_reference():
    """Exact maximum likelihood for bfi's N1 to N5, and R's ideal points of the Senate."""
    return json.loads((ROOT / "tests/data/ordinal.json").read_text())


@pytest.fixture(scope="session")
def ordinal_fit():
    return loadstone.fit(survey(), 2, ordinal=RATED, seed=1)
