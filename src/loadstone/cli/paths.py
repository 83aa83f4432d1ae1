"""Where a command may write."""

from pathlib import Path

from loadstone.core import files
from loadstone.core.errors import InputError


def check_distinct(path: Path, *inputs: Path) -> None:
    """Refuse a path that cannot be written, or that is one of the inputs."""
    files.check_writable(path)
    if path.exists() and any(path.samefile(each) for each in inputs):
        raise InputError(f"Writing {path} would destroy the input. Choose another --out.")
