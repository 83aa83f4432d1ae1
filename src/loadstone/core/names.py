"""Names of the dimensions, variables and marks that all layers agree on."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import Final

from loadstone.core.errors import InputError

CHAIN = "chain"
DRAW = "draw"
RECORDED_DRAW = "recorded_draw"
OBS = "obs"
FEATURE = "feature"
FACTOR = "factor"
FACTOR_PAIR = "factor_pair"
THRESHOLD = "threshold"
CHECKED_ROW = "checked_row"
GROUP = "group"
PARAMETER = "parameter"
DEFINITION = "definition"
ROW_DIMS = (OBS, CHECKED_ROW)

Z = "z"
Z_MEAN = "z_mean"
HAS_Z_MEAN = "has_z_mean"  # A marginal block records only this, as its z_mean would be large.
X = "x"
LOADINGS: Final = "loadings"
NOISE_VARIANCE = "noise_variance"
INTERCEPT = "intercept"
FACTOR_CORRELATION = "factor_correlation"
STRUCTURE = "structure"
THRESHOLDS: Final = "thresholds"
CHECKED_Z = "checked_z"  # An ordinal fit keeps the draws of z for a few rows, for its check.
STANDARDIZED_LOADINGS: Final = "standardized_loadings"
UNIQUENESS: Final = "uniqueness"
COMMUNALITY: Final = "communality"
VARIANCE_EXPLAINED: Final = "variance_explained"

# The unknowns of a table of parameters, on the scale that its text sets; and what := defines.
PARAMETERS = "parameters"
DEFINED = "defined"

# The unknowns behind the Λ and the Φ of a confirmatory model.
FREE_LOADINGS = "loadings_free"
CORRELATION_COORDINATES = "factor_correlation_coordinates"
COORDINATES = (FREE_LOADINGS, CORRELATION_COORDINATES)

# The group that holds, for the last draws of each chain, the log-likelihood that NUTS used.
SAMPLED_DENSITY = "sampled_density"
LOG_LIKELIHOOD = "log_likelihood"

# The attribute carried by draws of z that were made from equation 3.7, which are no check on it.
FROM_FORMULA = "drawn_from_equation_3_7"


def factor_labels(n_factors: int) -> list[str]:
    """Return F1, F2, and so on."""
    return [f"F{j + 1}" for j in range(n_factors)]


def error_of(name: str) -> str:
    """Return the name of a variable's standard error."""
    return f"{name}_se"


def score_labels(factors: Sequence[str]) -> list[str]:
    """Return the columns of a table of scores: the means, and then the sds."""
    return [*factors, *(f"{factor}_sd" for factor in factors)]


def pair_labels(factors: Sequence[object]) -> list[str]:
    """Return a label for each correlation above the diagonal, row by row."""
    return [f"{one}~{other}" for one, other in combinations(factors, 2)]


def check_factor_names(factors: Sequence[str]) -> None:
    """Refuse names under which two factors, or two headings of a result, would be alike."""
    if not all(name.strip() for name in factors):
        raise InputError("A factor's name cannot be blank.")
    endings = [unit + end for unit in ("", "_raw") for end in ("", "_lower", "_upper")]
    of_loadings = [name + ending for name in factors for ending in endings]
    of_loadings += [COMMUNALITY, UNIQUENESS]
    for labels in (score_labels(factors), pair_labels(factors), of_loadings):
        if repeated := [label for label, count in Counter(labels).items() if count > 1]:
            raise InputError(f"The factors' names must differ, but '{repeated[0]}' would repeat.")


def scoped(block: str | None, name: str) -> str:
    """Return the name of a block's variable or dimension, as PyMC's nested models write it."""
    return f"{block}::{name}" if block else name
