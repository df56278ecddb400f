"""Importing a verb, which is most of a small job's time."""

import sys
from collections.abc import Callable
from importlib import import_module, util
from typing import Any, cast

import genomerit

_UNUSED = ("numpy.f2py", "numpy.testing")
"""scipy copies every name in numpy, which would load these."""


def load_verb(name: str) -> Callable[..., Any]:
    for module in _UNUSED:
        _load_on_first_use(module)
    return cast(Callable[..., Any], getattr(genomerit, name))


def _load_on_first_use(name: str) -> None:
    package, _, child = name.rpartition(".")
    if (spec := util.find_spec(name)) and spec.loader and name not in sys.modules:
        spec.loader = util.LazyLoader(spec.loader)
        sys.modules[name] = module = util.module_from_spec(spec)
        spec.loader.exec_module(module)
        setattr(import_module(package), child, module)
