from . import analytic, models, plots
from .api.aligning import align
from .api.fitting import fit
from .api.reading import read_table
from .api.result import Fit, load
from .api.sampling import sample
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
    "align",
    "analytic",
    "calibrate",
    "check_derivation",
    "fit",
    "load",
    "models",
    "plots",
    "read_table",
    "sample",
    "select",
    "validate",
    "validate_parameters",
]
