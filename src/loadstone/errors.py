"""The exception that every layer raises for a user's mistake."""


class InputError(ValueError):
    """The data or an argument cannot be used. The message names the cause and the way out."""
