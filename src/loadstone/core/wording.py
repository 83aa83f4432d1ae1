"""Lists and counts, as messages write them."""

from collections.abc import Sequence


def listing(items: Sequence[object], most: int = 8) -> str:
    """Quote the first few items for a message, and count the rest."""
    shown = ", ".join(f"'{item}'" if isinstance(item, str) else str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def counted(number: int, noun: str) -> str:
    """Return "1 factor" or "2 factors"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def beside(value: float, limit: float, decimals: int) -> str:
    """Write a number with enough decimals to show on which side of a limit it lies."""
    while value != limit and round(value, decimals) == limit:
        decimals += 1
    return f"{value:,.{decimals}f}"
