from itertools import pairwise

import numpy as np
import pytest
import xarray as xr

from loadstone import InputError, plots


@pytest.mark.parametrize("plot", [plots.loadings, plots.intervals, plots.residuals])
def test_70_long_labels_are_all_there_distinct_apart_and_within_the_figure(survey_fit, plot):
    figure = plot(survey_fit)
    figure.draw_without_rendering()
    labels = figure.axes[0].get_yticklabels()
    assert len({label.get_text() for label in labels}) == 70
    boxes = [label.get_window_extent() for label in labels]
    assert not any(one.overlaps(other) for one, other in pairwise(boxes))
    assert min(box.x0 for box in boxes) >= 0


def test_the_plotted_intervals_are_the_draws_quantiles(holzinger_fit):
    axes = plots.intervals(holzinger_fit, 0.8).axes
    order = [label.get_text() for label in axes[0].get_yticklabels()]
    draws = holzinger_fit.idata["posterior"]["standardized_loadings"].sel(feature=order)
    for j, axis in enumerate(axes):
        ends = np.array(axis.collections[0].get_segments())[..., 0]
        np.testing.assert_allclose(ends.T, np.quantile(draws[..., j], [0.1, 0.9], axis=(0, 1)))


@pytest.mark.parametrize(
    "name",
    sorted({*plots.__all__} - {"agreement", "ranks", "row_posterior", "selection", "whitened"}),
)
def test_a_plot_of_a_fit_refuses_a_samplers_draws(name):
    with pytest.raises(InputError, match=r"needs a Fit.*not DataTree"):
        getattr(plots, name)(xr.DataTree())
