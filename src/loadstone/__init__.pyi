from . import analytic, models, plots
from .api.fitting import fit
from .api.result import Fit, load
from .api.selecting import select
from .api.validating import validate_parameters
from .core.errors import ConvergenceWarning, InputError
from .presentation.selection import Selection
from .validation.conditional import validate
from .validation.verdict import Verdict
from .verification.calibration import calibrate
from .verification.derivation import check_derivation

__all__ = [
    "ConvergenceWarning",
    "Fit",
    "InputError",
    "Selection",
    "Verdict",
    "analytic",
    "calibrate",
    "check_derivation",
    "fit",
    "load",
    "models",
    "plots",
    "select",
    "validate",
    "validate_parameters",
]
