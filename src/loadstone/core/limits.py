"""The sizes past which loadstone refuses at once, in place of running out of time or memory."""

import math
import sys
from pathlib import Path

from loadstone.core.errors import InputError

COLUMNS = 5_000
FACTORS = 100
FREE_PARAMETERS = 3_000  # In a structure, or for standard errors: both invert a matrix this wide.
STRUCTURAL_VARIABLES = 300
GROUPS = 100
DIAGRAM_COLUMNS = 120
DIAGRAM_ARROWS = 600
SAMPLED_LOADINGS = 20_000
INCOMPLETE_CELLS = 5_000_000
SAMPLED_SCORES = 50_000
ORDINAL_CELLS = 1_000_000
CATEGORIES = 50
CORRELATED_CATEGORIES = 3_000
CORRELATED_ROWS = 20_000_000
WEIGHTED_COLUMNS = 600
WEIGHTED_ROWS = 1_000_000_000
SCALED_TEST = 1_000_000_000_000
STORED_DRAWS = 500_000_000
FILE_BYTES = 2_000_000_000
REPETITIONS = 1_000_000
LEAST_DRAWS = 8  # Each half of a chain needs four, for R-hat.


def check_columns(p: int) -> None:
    """Refuse too wide a table."""
    _check(p, COLUMNS, "columns", "Choose fewer, or use loadstone.analytic.fit_ppca.")


def check_file(size: int) -> None:
    """Refuse too large a file."""
    _check(size, FILE_BYTES, "bytes in a table's file", "Give loadstone.fit a Dask DataFrame.")


def check_factors(q: int) -> None:
    """Refuse too many factors."""
    _check(q, FACTORS, "factors", "Ask for fewer, or use loadstone.analytic.pca.")


def check_structure(n_parameters: int) -> None:
    """Refuse too large a confirmatory model."""
    _check(n_parameters, FREE_PARAMETERS, "free parameters in a structure", "List fewer columns.")


def check_paths(n_variables: int, n_groups: int) -> None:
    """Refuse too large a structural model, whose every step inverts a matrix for each group."""
    way_out = "A dict of factors, in one group, may be larger."
    _check(n_variables, STRUCTURAL_VARIABLES, "factors and columns in a structural model", way_out)
    what = "factors and columns in a structural model, over all its groups"
    _check(n_variables * n_groups, FREE_PARAMETERS, what, "Use fewer columns, or fewer groups.")


def check_groups(n_groups: int) -> None:
    """Refuse too many groups."""
    _check(n_groups, GROUPS, "groups", "Join some, or check that the column names groups.")


def check_diagram(n_columns: int, n_arrows: int = 0) -> None:
    """Refuse a path diagram that nobody could read."""
    way_out = "Use the fit's table, or plots.loadings."
    _check(n_columns, DIAGRAM_COLUMNS, "columns in a diagram", way_out)
    _check(n_arrows, DIAGRAM_ARROWS, "arrows in a diagram, over all its groups", way_out)


def check_sampling(p: int, q: int, n_incomplete: int, n_explicit: int) -> None:
    """Refuse a problem that is too large for NUTS."""
    by_likelihood = 'Use maximum likelihood, method="ml".'
    _check(p * q, SAMPLED_LOADINGS, "sampled loadings (columns × factors)", by_likelihood)
    _check(n_incomplete * p, INCOMPLETE_CELLS, "cells in incomplete rows under NUTS", by_likelihood)
    way_out = "Integrate z out, with marginalize=True."
    _check(n_explicit * q, SAMPLED_SCORES, "sampled scores (rows × factors)", way_out)


def check_ordinal(n: int, p: int, q: int) -> None:
    """Refuse too large an ordinal model, whose every gradient passes over every cell."""
    way_out = 'Use method="wls"; or fit a sample of the rows, and score the others with that fit.'
    _check(n * p, ORDINAL_CELLS, "cells in an ordinal model", way_out)
    _check(n * q, SAMPLED_SCORES, "sampled scores (rows × factors)", way_out)


def check_correlations(n: int, p: int, n_ordinal: int, most_categories: int) -> None:
    """Refuse too many polychoric correlations, or too many that must pass over every row."""
    what = "for columns × the most categories of any, in polychoric correlations"
    _check(p * most_categories, CORRELATED_CATEGORIES, what, "Use fewer columns or categories.")
    n_pairs = math.comb(p, 2) - math.comb(n_ordinal, 2)
    what = "for rows × pairs with a continuous column, in polyserial correlations"
    _check(n * n_pairs, CORRELATED_ROWS, what, "Use fewer columns, or a sample of the rows.")


def check_influence(n: int, p: int) -> None:
    """Refuse too large a table for least squares, which weighs each row's effect on each pair."""
    _check(p, WEIGHTED_COLUMNS, "columns in weighted least squares", "Choose fewer.")
    what = "for rows × pairs of columns, in weighted least squares"
    _check(n * math.comb(p, 2), WEIGHTED_ROWS, what, "Use fewer columns, or a sample of the rows.")


def check_unrestricted(p: int) -> None:
    """Refuse too many columns for the information on a full covariance matrix."""
    what = "means and covariances in the scaled test of a table with missing cells"
    _check(p * (p + 3) // 2, FREE_PARAMETERS, what, "Use fewer columns.")


def check_scaled_test(n: int, n_statistics: int) -> None:
    """Refuse a test that must multiply too many rows' influences on too many statistics."""
    size = n * n_statistics * min(n, n_statistics)
    _check(size, SCALED_TEST, "products for the scaled test", "Use fewer columns or rows.")


def check_categories(count: int, column: str, n_cells: int | None = None) -> None:
    """Refuse a column with too many values: in all or, if they are not declared, for its cells."""
    is_sparse = n_cells is not None and count > max(11, n_cells / 2)
    if count > CATEGORIES or is_sparse:
        raise InputError(
            f"Column '{column}' has {count:,} different values, too many for an ordinal column. "
            f"The limit is {CATEGORIES}, or fewer in a short table. To fit it as continuous, list "
            "only the others in ordinal."
        )


def check_chains(chains: int, length: int, n_unknowns: int) -> None:
    """Refuse chains whose draws, warm-up included, would fill the memory."""
    n_statistics = 30  # A sampler records about this many with every draw.
    size = chains * length * (n_unknowns + n_statistics)
    check_stored(size, "Ask for fewer draws or chains, or for less warm-up.")


def check_address_space(n_bytes: int, n_running: int) -> None:
    """Refuse chains that need more than is left under a cap, as of `ulimit -v` or `ulimit -d`."""
    if sys.platform != "linux":  # Other systems do not enforce these caps.
        return
    import resource

    pages = Path("/proc/self/statm").read_text().split()
    # Only the first cap counts the heaps that each running chain's threads reserve.
    caps = (resource.RLIMIT_AS, pages[0], 420_000_000), (resource.RLIMIT_DATA, pages[5], 50_000_000)
    for kind, used, per_chain in caps:
        cap, _ = resource.getrlimit(kind)
        needed = int(used) * resource.getpagesize() + n_bytes + n_running * per_chain
        if cap != resource.RLIM_INFINITY and needed > cap:
            raise InputError(
                f"This process may reserve {cap / 1e9:.1f} GB of memory, but with these chains it "
                f"needs {needed / 1e9:.1f} GB. Ask for fewer draws, or raise the cap (ulimit)."
            )


def check_repetitions(count: int, what: str) -> None:
    """Refuse more simulations than could finish."""
    _check(count, REPETITIONS, what, "Ask for fewer.")


def check_stored(size: int, way_out: str) -> None:
    """Refuse to make an array of draws × rows that would fill the memory."""
    _check(size, STORED_DRAWS, "numbers in one array of draws", way_out)


def _check(size: int, limit: int, what: str, way_out: str) -> None:
    if size > limit:
        raise InputError(f"The limit is {limit:,} {what}, but this needs {size:,}. {way_out}")
