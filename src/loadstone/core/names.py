"""Names of the dimensions, variables and marks that all layers agree on."""

CHAIN = "chain"
DRAW = "draw"
RECORDED_DRAW = "recorded_draw"
OBS = "obs"
FEATURE = "feature"
FACTOR = "factor"
FACTOR_PAIR = "factor_pair"

Z = "z"
Z_MEAN = "z_mean"
HAS_Z_MEAN = "has_z_mean"  # A marginal block records only this, as its z_mean would be large.
X = "x"
LOADINGS = "loadings"
NOISE_VARIANCE = "noise_variance"
INTERCEPT = "intercept"
FACTOR_CORRELATION = "factor_correlation"
STANDARDIZED_LOADINGS = "standardized_loadings"
UNIQUENESS = "uniqueness"
COMMUNALITY = "communality"
VARIANCE_EXPLAINED = "variance_explained"

# The group that holds, for the last draws of each chain, the log-likelihood that NUTS used.
SAMPLED_DENSITY = "sampled_density"
LOG_LIKELIHOOD = "log_likelihood"

# The attribute carried by draws of z that were made from equation 3.7, which are no check on it.
FROM_FORMULA = "drawn_from_equation_3_7"


def factor_labels(n_factors: int) -> list[str]:
    """Return F1, F2, and so on."""
    return [f"F{j + 1}" for j in range(n_factors)]


def scoped(block: str | None, name: str) -> str:
    """Return the name of a block's variable or dimension, as PyMC's nested models write it."""
    return f"{block}::{name}" if block else name
