"""Import nutpie without importing ArviZ.

nutpie imports ArviZ, and with it matplotlib, only to convert its traces. That takes longer than a
fit, and raw traces do not need it. So nutpie gets a stand-in that imports ArviZ at first use.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

__all__ = ["nutpie"]


class _Deferred(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            if name.startswith("__"):
                raise AttributeError(name)
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


_stand_in = _Deferred("arviz")
sys.modules.setdefault("arviz", _stand_in)
try:
    import nutpie
finally:
    if sys.modules.get("arviz") is _stand_in:
        del sys.modules["arviz"]
