"""The exception and the warning that every layer shares."""


class InputError(ValueError):
    """The data or an argument cannot be used. The message names the cause and the way out."""


class ConvergenceWarning(UserWarning):
    """A fit did not converge. The message says what to try."""
