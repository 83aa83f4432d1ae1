"""A passing verdict in a few lines, for the command line."""

from textwrap import fill

from loadstone.validation.verdict import Verdict, headline

_LIMIT = "That checks the arithmetic, not whether the model suits the data."


def briefly(verdict: Verdict) -> str:
    """Return what passed and what that means; or, if it did not pass, the whole verdict."""
    if not verdict.passed:
        return str(verdict)
    checked = ", ".join(verdict.parts or verdict.checks.index)
    lines = [
        f"Checked: {checked} ({len(verdict.checks)} checks; --details lists them).",
        _LIMIT,
    ]
    indented = [fill(line, 96, initial_indent="  ", subsequent_indent="  ") for line in lines]
    return "\n".join([f"PASS: {headline(verdict)}", *indented])
