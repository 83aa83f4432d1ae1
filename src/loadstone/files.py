"""Write files whole or not at all."""

import os
import secrets
import tempfile
from collections.abc import Mapping
from pathlib import Path

from loadstone.errors import InputError


def check_writable(path: Path) -> None:
    """Refuse a path that cannot be written, before any long work."""
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"Cannot write in the folder {path.parent}: {error.strerror}.") from error


def write(contents: Mapping[Path, bytes | memoryview]) -> None:
    """Write every file under a temporary name, and only then put them all in place.

    So a full disk or an interruption leaves the earlier files as they were.
    """
    for path in contents:
        check_writable(path)
    drafts = {path: path.with_name(f".{secrets.token_hex(8)}.partial") for path in contents}
    try:
        for path, draft in drafts.items():
            with draft.open("xb") as file:
                file.write(contents[path])
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
