"""Result folders. One appears whole or not at all, and files that genomerit did not write are never touched.

`summary.json` marks a folder as genomerit's, names the command that wrote it, and lists that command's files.
"""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from genomerit.errors import InputError

SUMMARY = "summary.json"
_PARTIAL = ".genomerit-partial-"
_OVERLOOKED = (_PARTIAL, ".DS_Store", "desktop.ini", "Thumbs.db")  # file managers leave these in any folder


def read_summary(folder: Path) -> dict[str, Any] | None:
    """None unless genomerit wrote the folder."""
    try:
        summary = json.loads((folder / SUMMARY).read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None
    return summary if isinstance(summary, dict) and summary.get("program") == "genomerit" else None


def check_destination(folder: Path, command: str) -> list[str]:
    """Refuse a destination that may not be written. Returns the files of an earlier run that would be replaced."""
    folder = folder.resolve() if ".." in folder.parts else folder  # 'new/..' is a folder only once 'new' is made
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.access(path, os.F_OK))
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, so {folder} cannot be a folder of results. Choose another.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"There is no permission to write in {nearest}. Choose another folder.")
    present = (
        [path.name for path in folder.iterdir() if not path.name.startswith(_OVERLOOKED)] if nearest == folder else []
    )
    if not present:
        return []
    if (summary := read_summary(folder)) is None:
        raise InputError(f"{folder} holds files that genomerit did not write. Choose a new or empty folder.")
    if summary.get("command") != command:
        raise InputError(f"{folder} holds the results of `genomerit {summary.get('command')}`. Choose another folder.")
    return [name for name in present if name in summary.get("files", ())]


def spare_inputs(out: Path, command: str, read: list[Path]) -> None:
    """Refuse a run that would replace a file that it reads."""
    replaced = [out / name for name in check_destination(out, command)]
    for own in read:
        if own.exists() and any(own.samefile(other) for other in replaced):
            raise InputError(f"{own} is the input, and the results would replace it. Choose another folder than {out}.")


def partial_path(beside: Path) -> Path:
    """A temporary name on the same file system, from which a rename is atomic."""
    return beside / f"{_PARTIAL}{uuid.uuid4().hex[:12]}"


@contextmanager
def writing_file(path: Path) -> Iterator[Path]:
    """A temporary path that becomes `path` if the block succeeds."""
    partial = partial_path(path.parent)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def publishing(folder: Path, summary: dict[str, Any]) -> Iterator[Path]:
    """A folder to write in. If the block succeeds, its files and the summary become `folder`'s."""
    check_destination(folder, summary["command"])
    staging = partial_path(folder if folder.exists() else folder.parent)
    try:
        staging.mkdir(parents=True)
        yield staging
        names = sorted(path.name for path in staging.iterdir())
        write_summary(staging, {**summary, "files": names})
        if not folder.exists():
            staging.rename(folder)
            return
        # An existing folder stays in place: it may be the working directory or a mount, or hold the user's notes.
        earlier = check_destination(folder, summary["command"])
        if foreign := [name for name in names if name not in earlier and (folder / name).exists()]:
            raise InputError(f"{folder / foreign[0]} was not written by genomerit. Move it, or choose another folder.")
        (aside := partial_path(staging)).mkdir()
        _move_all(
            [(folder / name, aside / name) for name in earlier]
            + [(staging / name, folder / name) for name in (*names, SUMMARY)]
        )
    except OSError as error:
        raise InputError(f"The results could not be written to {folder}: {error.strerror or error}.") from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """All or none. Windows refuses to move a file that another program has open."""
    for k, (source, target) in enumerate(moves):
        try:
            source.replace(target)
        except BaseException:
            for origin, moved in reversed(moves[:k]):
                moved.replace(origin)
            raise


def write_summary(folder: Path, summary: dict[str, Any]) -> None:
    with writing_file(folder / SUMMARY) as path:
        path.write_text(json.dumps(_plain(summary), indent=1, ensure_ascii=False) + "\n", "utf-8", errors="replace")


def _plain(value: Any) -> Any:
    """As strict JSON can hold it."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return value if set(map(type, value)) == {str} else list(map(_plain, value))
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
