from . import analytic, models, plots
from .calibration import calibrate
from .errors import ConvergenceWarning, InputError
from .fitting import fit
from .proof import check_derivation
from .result import Fit, load
from .selection import Selection, select
from .validation.conditional import validate
from .validation.verdict import Verdict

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
]
