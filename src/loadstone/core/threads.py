"""Keep BLAS to one thread where more would only get in each other's way."""

from contextlib import AbstractContextManager
from functools import cache

import scipy.linalg  # noqa: F401  SciPy's BLAS must be loaded to be found.
from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


def single_threaded() -> AbstractContextManager[object]:
    """Limit BLAS to one thread, for small matrices or while chains have the cores."""
    context: AbstractContextManager[object] = _controller().limit(limits=1, user_api="blas")
    return context
