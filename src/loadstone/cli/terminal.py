"""Print for a terminal or a pipe."""

import re
import sys

from loadstone.presentation.text import printable

_KEYWORD = re.compile(
    r'(?<=[a-z,]\s)(model|method|target_accept)="?([\w.]*\w)"?'
    r"|(?:(?<=it as\s)|(?<=With\s)|(?<=higher\s))(n_rows|max_factors)\b"  # Not columns so named.
)


def say(text: object, error: bool = False) -> None:
    """Print for the command line, turning Python's keywords in any advice into its options."""

    def option(match: re.Match[str]) -> str:
        return f"--{(match[1] or match[3]).replace('_', '-')} {match[2] or ''}".strip()

    stream = sys.stderr if error else sys.stdout
    text = printable(_KEYWORD.sub(option, str(text)))
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding), file=stream)


def write_out(table: str) -> None:
    """Print a CSV file: as UTF-8 into a pipe, and as harmless text on a terminal."""
    if sys.stdout.isatty():
        print(printable(table), end="")
    else:
        sys.stdout.buffer.write(table.encode())
        sys.stdout.buffer.flush()
