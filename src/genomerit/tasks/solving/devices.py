"""--device: opens it, or says why not, before any work."""

from contextlib import AbstractContextManager

from genomerit.compute.device.base import using_device
from genomerit.errors import InputError
from genomerit.tasks.options.solving import DeviceOptions

_SUPPORTED = {"method": ("gblup",), "solver": ("auto", "dense"), "cluster": (None,), "part": (None,)}


def chosen_device(options: DeviceOptions) -> AbstractContextManager[None]:
    if options.device == "cpu":
        return using_device(None)
    for name, supported in _SUPPORTED.items():
        given = getattr(options, name, supported[0])
        for value in given if name == "method" and isinstance(given, tuple) else [given]:
            if value not in supported:
                other = f"--{name} {value}" if supported[0] else f"--{name}"
                raise InputError(f"--device gpu is not supported with {other}. Leave out one of them.")
    from genomerit.compute.device import gpu

    return using_device(gpu.open_gpu())
