"""Keys under which compiled code can be cached, and a check that cached code is undamaged."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Constant
from pytensor.graph.op import HasInnerGraph, Op
from pytensor.graph.traversal import toposort
from pytensor.graph.type import Type
from pytensor.scalar.basic import ScalarOp

from loadstone.models import kernels
from loadstone.models.tensors import AnyVariable


class _UnknownError(Exception):
    """The graph holds something of which we cannot tell what code it makes."""


def fingerprint(outputs: Sequence[AnyVariable], inputs: Sequence[AnyVariable]) -> str | None:
    """Return the hash, or None if the graph holds a user's own operation or an opaque object."""
    try:
        described = _of_graph(outputs, inputs)
    except _UnknownError:
        return None
    versions = pytensor.__version__, pm.__version__, _of_our_source()
    return _hash(repr([versions, described]).encode())


@cache
def _of_our_source() -> str:
    """Return a hash of `models`, where the kernels are, and of how nodes are wrapped."""
    folders = Path(kernels.__file__).parent, Path(__file__).parent
    paths = [path for folder in folders for path in sorted(folder.rglob("*.py"))]
    return _hash(b"".join(each.read_bytes() for each in paths))


def _of_graph(outputs: Sequence[AnyVariable], inputs: Sequence[AnyVariable]) -> list[object]:
    places: dict[AnyVariable, object] = {variable: i for i, variable in enumerate(inputs)}

    def place(variable: AnyVariable) -> object:
        if isinstance(variable, Constant):
            return _of_value((variable.type, variable.data))
        return places[variable]

    parts: list[object] = [_of_value([each.type for each in inputs])]
    for number, node in enumerate(toposort(outputs)):
        parts.append(_of_value(node.op))
        parts.append([place(each) for each in node.inputs])
        parts.append(_of_value([each.type for each in node.outputs]))
        places |= {each: (number, i) for i, each in enumerate(node.outputs)}
    return [*parts, [place(each) for each in outputs]]


def _of_value(value: object) -> object:
    """Describe a value by its contents. An object's own text may be no more than its address."""
    match value:
        case None | bool() | int() | float() | str() | np.dtype():
            return repr(value)
        case np.ndarray() | np.generic() if value.dtype.kind != "O":
            return value.dtype.str, value.shape, _hash(value.tobytes())
        case type() if issubclass(value, Exception):
            return value.__module__, value.__qualname__
        case slice():
            return "slice", _of_value([value.start, value.stop, value.step])
        case tuple() | list():
            return [_of_value(each) for each in value]
        case Mapping():
            return [_of_value(pair) for pair in value.items()]
        case Op() | Type():
            return _of_operation(value)
    raise _UnknownError


def _of_operation(operation: Op | Type[Any]) -> list[object]:
    kind = type(operation)
    parts: list[object] = [kind.__module__, kind.__qualname__, str(operation)]
    if not kind.__module__.startswith(("pytensor.", "pymc.", "loadstone.models.")):
        raise _UnknownError
    if isinstance(operation, OpFromGraph):
        return [*parts, _of_graph(operation.inner_outputs, operation.inner_inputs)]
    if isinstance(operation, HasInnerGraph):
        raise _UnknownError
    # Two operations of one class are the same if the attributes named in __props__ are equal.
    # A scalar one has none, and its text tells it from the others of its class.
    if not hasattr(operation, "__props__") and not isinstance(operation, ScalarOp):
        raise _UnknownError
    return [
        *parts,
        *(_of_value(getattr(operation, k)) for k in getattr(operation, "__props__", ())),
    ]


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@contextmanager
def verified(folder: Path, key: str) -> Iterator[None]:
    """Remove the key's files unless they match their checksum, and then record what is written.

    numba would run damaged code, or raise on it.
    """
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
    return _hash(content).encode()


def _read(path: Path) -> bytes:
    with suppress(FileNotFoundError):  # Another process may have just removed it.
        return path.read_bytes()
    return b""
