"""Change settings that belong to the whole process, and leave them as they were in any thread."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, wraps
from threading import Lock, RLock

import scipy.linalg  # noqa: F401  SciPy's BLAS must be loaded to be found.
from threadpoolctl import ThreadpoolController

TURN = RLock()
"""Held while PyTensor's flags or the warning filters may change.

PyTensor, pandas and others save such a setting and restore it later. Two threads that overlap
would restore each other's changes, and so make them last.
"""

_controller = cache(ThreadpoolController)
_blas_lock = Lock()
_blas_limit = ExitStack()
_n_blas_users = 0


def in_turn[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Make a function wait until no other thread holds the `TURN`."""

    @wraps(function)
    def waiting(*arguments: P.args, **keywords: P.kwargs) -> T:
        with TURN:
            return function(*arguments, **keywords)

    return waiting


@contextmanager
def single_threaded() -> Iterator[None]:
    """Limit BLAS to one thread, for small matrices or while chains have the cores.

    The first to enter sets the limit, and the last to leave lifts it.
    """
    global _n_blas_users
    with _blas_lock:
        if _n_blas_users == 0:
            _blas_limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _n_blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _n_blas_users -= 1
            if _n_blas_users == 0:
                _blas_limit.close()
