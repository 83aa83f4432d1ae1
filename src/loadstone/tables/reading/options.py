"""What a user can say about how to read a file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """The command line's options for tables, under the same names."""

    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    id_column: str | None = None
    group: str | None = None
    missing: tuple[str, ...] = ()
    encoding: str = "utf-8-sig"
    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    skip_rows: int = 0
    header: bool | None = None


def is_separator(text: str) -> bool:
    """Tell whether this can stand between the fields of a line."""
    return len(text) == 1 and text.isascii() and text not in '"\r\n'
