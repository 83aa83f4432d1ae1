from . import analytic, models, plots
from .api.aligning import align
from .api.comparing import compare, invariance
from .api.fitting import fit
from .api.reading import read_table
from .api.result import Fit, load
from .api.sampling import sample
from .api.selecting import select
from .api.validating import validate_parameters
from .checks.calibration import calibrate
from .checks.derivation import check_derivation
from .checks.posterior.verdict import validate_posterior
from .core.errors import ConvergenceWarning, InputError
from .judges.conditional import validate
from .judges.verdict import Verdict
from .presentation.selection import Selection

__all__ = [
    "ConvergenceWarning",
    "Fit",
    "InputError",
    "Selection",
    "Verdict",
    "align",
    "analytic",
    "calibrate",
    "check_derivation",
    "compare",
    "fit",
    "invariance",
    "load",
    "models",
    "plots",
    "read_table",
    "sample",
    "select",
    "validate",
    "validate_parameters",
    "validate_posterior",
]
