"""Opening a user's file, so that whatever goes wrong while it is read names the file."""

import gzip
import importlib
import io
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Any, cast

import chardet
from isal import igzip, isal_zlib

from genomerit.errors import InputError, how_to_install
from genomerit.formats import bgzf
from genomerit.formats.folder import partial_path
from genomerit.formats.tabular import workbook

_GZIP = b"\x1f\x8b"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ENCODING_SAMPLE = 1 << 24
_DECODED_BYTES = 1 << 18  # at a time: long lines are read twice as fast as with the default


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Plain or gzipped, whatever its name."""
    with open_tracked(path) as (stream, _):
        yield stream


@contextmanager
def open_tracked(path: Path) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """The contents, and the file beneath them, whose position tells how far the reading has come."""
    cut_short = f"{path} is cut short or damaged. Copy or compress it again."
    try:
        with path.open("rb") as raw:
            head = raw.peek(16)[:16]
            if not head:
                raise InputError(f"{path} is empty.")
            if bgzf.starts(head) and raw.seekable():
                raw.seek(max(path.stat().st_size - len(bgzf.END), 0))
                if raw.read() != bgzf.END:
                    raise InputError(cut_short)
                raw.seek(0)
            yield cast(IO[bytes], igzip.IGzipFile(fileobj=raw)) if head.startswith(_GZIP) else raw, raw
    except (EOFError, gzip.BadGzipFile, isal_zlib.error):
        raise InputError(cut_short) from None
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check its name and folder.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None


class TextFile:
    """In whatever encoding it was saved, with any line ends turned into newlines. A workbook gives tabbed text."""

    def __init__(self, path: Path) -> None:
        with open_bytes(path) as stream:
            sample = stream.read(_ENCODING_SAMPLE)
        self.path, self._sheet = path, workbook.as_text(path) if sample.startswith(_WORKBOOKS) else None
        self._not_text = f"{path} is not a text file that can be read. Save it as CSV in UTF-8."
        if self._sheet is None:
            found = chardet.detect(sample, max_bytes=_ENCODING_SAMPLE, encoding_era=chardet.EncodingEra.MODERN_WEB)
            if found["encoding"] is None:
                raise InputError(self._not_text)
            # UTF-8 holds ASCII, and refuses rather than misreads any other encoding that starts after the sample.
            self._encoding = found["encoding"].replace("ascii", "utf-8")

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        if self._sheet is not None:
            yield io.StringIO(self._sheet)
            return
        try:
            with open_bytes(self.path) as stream:
                text = io.TextIOWrapper(stream, self._encoding)
                text._CHUNK_SIZE = _DECODED_BYTES  # type: ignore[attr-defined]
                yield text
        except UnicodeError:
            raise InputError(self._not_text) from None


def open_text(path: Path) -> AbstractContextManager[IO[str]]:
    """For a file that is read once."""
    return TextFile(path).open()


def extra(module: str, name: str) -> Any:
    """A library that is installed only on request."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f"{name} files need the {module} library. {how_to_install(name)}") from None


def check_replaceable(path: Path, inputs: Collection[Path], overwrite: bool) -> None:
    path = path.parent.resolve() / path.name  # 'new/../input' names the input, although 'new' is not there yet
    if path.is_file() and any(own.exists() and path.samefile(own) for own in inputs):
        raise InputError(f"{path} is one of the inputs. Choose another name to write.")
    if os.path.lexists(path) and not path.is_dir() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or add --overwrite to replace it.")


@contextmanager
def placing(path: Path, inputs: Collection[Path], overwrite: bool) -> Iterator[tuple[Path, list[Path]]]:
    """A stand-in for `path`. If the block succeeds, all that it wrote there or beside it is put in place and listed."""
    check_replaceable(path, inputs, overwrite)
    path = path.resolve() if path.name in ("", "..") else path
    staging = partial_path(path.parent)
    placed: list[Path] = []
    try:
        staging.mkdir(parents=True)
        yield staging / path.name, placed
        written = [own for own in sorted(staging.rglob("*")) if own.is_file()]
        placed += [path.parent / own.relative_to(staging) for own in written]
        for target in placed:
            check_replaceable(target, inputs, overwrite)
            if target.is_dir():
                raise InputError(f"{target} is a folder. Name a file to write.")
        if (staging / path.name).is_dir() and not path.exists():
            (staging / path.name).rename(path)
            return
        # The file that was asked for comes last, so that it never lacks its companions.
        for own, target in sorted(zip(written, placed, strict=True), key=lambda pair: pair[1] == path):
            own.replace(target)
    except OSError as error:
        raise InputError(f"{path} could not be written: {error.strerror or error}.") from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)
