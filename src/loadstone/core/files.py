"""Write files whole or not at all."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from loadstone.core.errors import InputError


def check_writable(path: Path) -> None:
    """Refuse a path that cannot be written, before any long work."""
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is not an ordinary file.")
    folder = _followed(path).parent
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write in the folder {folder}: {error.strerror}.") from error


def write(path: Path, content: bytes | memoryview) -> None:
    """Write one file, so that a full disk or an interruption leaves the earlier one as it was."""
    with replacing([path]) as (draft,):
        draft.write_bytes(content)


@contextmanager
def replacing(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yield a draft to write for each path, and then put all of them in place, or none.

    A file that is replaced keeps its permissions, and a symbolic link keeps pointing to it.
    """
    for path in paths:
        check_writable(path)
    targets = [_followed(path) for path in paths]
    drafts = [_hidden_beside(target) for target in targets]
    try:
        for draft, target in zip(drafts, targets, strict=True):
            # What was private must not be readable while it is being written.
            draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        yield drafts
        for draft, target in zip(drafts, targets, strict=True):
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
        _put_in_place(drafts, targets)
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)


def _put_in_place(drafts: list[Path], targets: list[Path]) -> None:
    """Rename the drafts. If one rename fails, as for a file open in Excel, undo the others."""
    set_aside = []
    with ExitStack() as undo:
        for draft, target in zip(drafts[:-1], targets[:-1], strict=True):
            if target.exists():
                earlier = target.replace(_hidden_beside(target))
                set_aside.append(earlier)
                undo.callback(earlier.replace, target)
            draft.replace(target)
            undo.callback(target.unlink)
        drafts[-1].replace(targets[-1])  # Nothing can fail after the last, so it needs no undoing.
        undo.pop_all()
    for earlier in set_aside:
        earlier.unlink()


def _followed(path: Path) -> Path:
    return path.resolve() if path.is_symlink() else path


def _hidden_beside(path: Path) -> Path:
    return path.with_name(f".{secrets.token_hex(8)}.partial")
