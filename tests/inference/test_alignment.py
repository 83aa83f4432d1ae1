import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

from loadstone.core.settings import Orientation
from loadstone.inference.alignment import rotation_matrices
from loadstone.inference.draws import Turning, turned


@pytest.mark.parametrize("rotation", ["none", "varimax", "promax", "oblimin"])
def test_alignment_undoes_random_rotations_and_keeps_what_they_keep(rotation):
    rng = np.random.default_rng(0)
    truth = np.kron(np.diag([1, 0.8, 0.6]), np.ones((3, 1))) + 0.1
    turns = stats.ortho_group.rvs(3, 100, random_state=rng).reshape(2, 50, 3, 3)
    loadings = (truth + rng.normal(0, 0.01, (2, 50, 9, 3))) @ turns
    z = rng.standard_normal((2, 50, 4, 3))
    draws = xr.Dataset(
        {
            "loadings": (("chain", "draw", "feature", "factor"), loadings),
            "noise_variance": (("chain", "draw", "feature"), np.ones((2, 50, 9))),
            "z": (("chain", "draw", "obs", "factor"), z),
        }
    )
    matrices = rotation_matrices(
        loadings.reshape(100, 9, 3), loadings[0, 0], np.ones(9), Orientation(rotation)
    )
    aligned = turned(draws, matrices, {"loadings": Turning.LIKE_LOADINGS, "z": Turning.LIKE_Z})
    after = aligned["loadings"].data
    assert after.std(axis=(0, 1)).max() < 0.02
    assert_allclose(aligned["z"].data @ after.mT, z @ loadings.mT, atol=1e-10)
    if rotation in ("none", "varimax"):
        assert_allclose(after @ after.mT, loadings @ loadings.mT, atol=1e-10)
