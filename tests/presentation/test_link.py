"""Nothing that is shown of an ordinal fit assumes the normal link."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import special

import loadstone
from loadstone import plots
from loadstone.analytic.ordinal.link import PROBIT


@pytest.fixture
def fit(monkeypatch):
    """An ordinal fit whose link has another name and another shape."""
    monkeypatch.setattr(PROBIT, "name", "other")
    monkeypatch.setattr(PROBIT, "share_below", lambda thresholds, _: special.expit(thresholds))
    return loadstone.load(Path(__file__).parents[1] / "data" / "fit_version_3_ordinal.nc")


def test_the_methods_and_the_tables_name_the_fits_own_link(fit):
    assert "other model" in fit.methods()
    assert "latent response (other)" in " ".join(fit.table().split())


def test_the_category_curves_follow_the_fits_own_link(fit):
    figure = plots.category_curves(fit)
    factor, lowest = figure.axes[0].lines[0].get_data()
    plt.close(figure)
    correlations = fit.structure_matrix.iloc[0]
    r = correlations[correlations.abs().idxmax()]
    expected = special.expit((fit.thresholds.iloc[0, 0] - r * factor) / np.sqrt(1 - r**2))
    np.testing.assert_allclose(lowest, expected)
