"""The command as a process of its own, which can afford settings that a library must not impose."""

import gc

_OBJECTS_BETWEEN_COLLECTIONS = 600_000  # more than the libraries make as they load


def launch() -> None:
    """Python would search the libraries' objects for garbage many times as they load, and again as it exits."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    from genomerit.cli.main import main

    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    launch()
