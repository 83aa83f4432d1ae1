"""A structural block: where its chains start, and which coordinates it gets."""

from loadstone.analytic.structural.likelihood import Likelihood
from loadstone.analytic.structural.search import maximum_likelihood
from loadstone.analytic.sufficient.statistics import Statistics
from loadstone.core.arrays import Array
from loadstone.core.names import PARAMETERS, Z
from loadstone.core.threads import single_threaded
from loadstone.models.blocks import Coordinates
from loadstone.models.evaluation import free_behind
from loadstone.models.structural.block import PathBlock
from loadstone.models.structural.coordinates import Deviations, Whitened
from loadstone.models.structural.rows import Rows
from loadstone.models.tensors import Point


def laid_out(
    block: PathBlock, point: Point, estimate: Array | None
) -> tuple[list[Coordinates], Point]:
    """Return a block's coordinates, and the point moved to its mode.

    With known parameters z keeps its own coordinates, so that its draws can check equation 3.7.
    """
    if not free_behind(block.model, block.parameters):
        return [], point
    with single_threaded():
        estimate = _estimate(block) if estimate is None else estimate
        whitened, point = Whitened.near(block, point, estimate)
    z = block.unbounded(Z)
    if z is None or not isinstance(block.data, Rows):
        return [whitened], point
    return [whitened, Deviations(z, block.data, block[PARAMETERS])], point


def _estimate(block: PathBlock) -> Array:
    """Return the maximum of the block's own likelihood, for its anchored table."""
    rows = block.data
    assert isinstance(rows, Rows)  # Whoever declares a block of moments knows its estimate.
    groups = [Statistics.of(each) for each in rows.by_group]
    return maximum_likelihood(Likelihood(block.layout.anchored, groups)).point
