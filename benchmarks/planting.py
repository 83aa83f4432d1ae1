"""Run loadstone for a while as if some text in its source were other text.

Only the functions and constants that the change touches are replaced, in this process. So nothing
is copied, and all the compiled code that the change leaves alone still serves.
"""

import ast
import gc
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType
from unittest import mock

from benchmarks.tables import ROOT


@contextmanager
def planted(path, right, wrong):
    """Put `wrong` for `right` in the file at `path`, from the repository's root."""
    text = (ROOT / path).read_text()
    if right not in text:
        raise LookupError(f"{path} no longer holds {right!r}.")
    parts = Path(path).with_suffix("").parts
    module = import_module(".".join(parts[1:] if parts[0] == "src" else ("loadstone", *parts)))
    before = {ast.dump(node) for _, node in _statements(ast.parse(text))}
    tree = ast.parse(text.replace(right, wrong))
    changed = [(owner, node) for owner, node in _statements(tree) if ast.dump(node) not in before]
    if not changed:
        raise LookupError(f"In {path}, {wrong!r} changes no code.")
    codes = {code.co_qualname: code for code in _codes(compile(tree, module.__file__, "exec"))}
    with ExitStack() as undo:
        for owner, node in changed:
            match node:
                case ast.FunctionDef() if "compiled" not in map(ast.unparse, node.decorator_list):
                    undo.enter_context(_running(module, codes[owner + node.name]))
                case ast.Assign(targets=[ast.Name(id=name)]) if not owner:
                    value = eval(ast.unparse(node.value), vars(module))
                    undo.enter_context(mock.patch.object(module, name, value))
                case _:
                    # numba would either miss the change, or cache it on disk as the right code.
                    raise LookupError(f"In {path}, plant it in a plain function or a constant.")
        yield


def _statements(tree, owner=""):
    """Yield each statement of a module or of its classes, after the name of its class."""
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            yield from _statements(node, f"{owner}{node.name}.")
        else:
            yield owner, node


def _codes(code):
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield each
            yield from _codes(each)


@contextmanager
def _running(module, code):
    """Give a function other code, so that it changes for all who have imported or wrapped it."""
    (function,) = (
        each
        for each in gc.get_objects()
        if type(each) is FunctionType
        and each.__globals__ is vars(module)
        and each.__code__.co_qualname == code.co_qualname
    )
    original = function.__code__
    function.__code__ = code
    try:
        yield
    finally:
        function.__code__ = original
