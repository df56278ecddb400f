"""The command as a process of its own, which can afford settings that a library must not impose."""

import atexit
import gc
import io
import os
import sys
from contextlib import suppress

_OBJECTS_BETWEEN_COLLECTIONS = 600_000  # more than the libraries make as they load


def launch() -> None:
    """Python would search the libraries' objects for garbage many times as they load, and free them all as it exits."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe's encoding may lack the letters of a name
    statuses: list[int] = []
    atexit.register(_leave, statuses)  # first, so that it runs after the libraries' own handlers
    from genomerit.cli.main import main

    try:
        main()
    except SystemExit as stop:
        statuses += [stop.code] if isinstance(stop.code, int) else []
        raise


def _leave(statuses: list[int]) -> None:
    for status in statuses:
        with suppress(OSError, AttributeError):  # a stream may be broken or absent
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status)


if __name__ == "__main__":
    launch()
