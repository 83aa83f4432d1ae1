"""Where a command's results go: to a terminal, a pipe or a file."""

import re
import sys
from pathlib import Path

from loadstone.core import files
from loadstone.core.errors import InputError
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


def check_distinct(path: Path, *inputs: Path) -> None:
    """Refuse a path that cannot be written, or that is one of the inputs."""
    files.check_writable(path)
    if path.exists() and any(path.samefile(each) for each in inputs):
        raise InputError(f"Writing {path} would destroy the input. Choose another --out.")
