"""Keep numba from loading cached code that is damaged, which it would run or raise on."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def verified(folder: Path, key: str) -> Iterator[None]:
    """Remove the key's files unless they match their checksum, and then record what is written."""
    record = folder / f"loadstone-{key}.sha256"
    if _checksum(folder, key) != _read(record):
        for path in _files(folder, key):
            path.unlink(missing_ok=True)
    yield
    if (checksum := _checksum(folder, key)) != _read(record):
        record.write_bytes(checksum)


def _files(folder: Path, key: str) -> list[Path]:
    return sorted(folder.glob(f"*{key}*.nb[ic]"))


def _checksum(folder: Path, key: str) -> bytes:
    content = b"".join(path.name.encode() + _read(path) for path in _files(folder, key))
    return hashlib.sha256(content).hexdigest().encode()


def _read(path: Path) -> bytes:
    with suppress(FileNotFoundError):  # Another process may have just removed it.
        return path.read_bytes()
    return b""
