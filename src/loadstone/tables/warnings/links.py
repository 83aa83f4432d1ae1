"""Sets of columns that no row links, as when two forms share no question."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from loadstone.analytic.patterns import Indices
from loadstone.analytic.sufficient.statistics import Statistics


def linked_sets(statistics: Statistics) -> list[Indices]:
    """Return the positions of the columns in each set. Most tables have one set.

    Two columns are linked if some row has both, or if each is linked to a third.
    """
    if statistics.complete.count or statistics.total is None:
        return [np.arange(len(statistics.counts))]
    together = statistics.total(lambda block: block.masks.T @ block.masks)
    n_sets, membership = connected_components(together, directed=False)
    return [np.flatnonzero(membership == each) for each in range(n_sets)]
