"""Importing a verb, which is most of a small job's time."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from threading import Thread
from types import ModuleType
from typing import Any, cast

import genomerit

_SELDOM_USED = ("numpy.f2py", "numpy.testing", "yaml")
"""scipy would load the first two by copying every name in numpy, and numba the third in case it has a settings file."""


class _Deferred(ModuleType):
    """Stands in for a module until something in it is wanted."""

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


def load_verb(name: str) -> Callable[..., Any]:
    import chardet

    # Its first call unpacks its tables, which another core can do meanwhile.
    Thread(target=chardet.detect, args=(b"id",), daemon=True).start()
    for module in _SELDOM_USED:
        if module not in sys.modules and find_spec(module):
            sys.modules[module] = stand_in = _Deferred(module)
            package, _, child = module.rpartition(".")
            if package:
                setattr(sys.modules[package], child, stand_in)
    return cast(Callable[..., Any], getattr(genomerit, name))
