"""BGZF: gzip in blocks that state their own sizes, so that they can be indexed, and inflated side by side."""

import io
import struct
from collections.abc import Iterator
from typing import IO

from isal import igzip, isal_zlib

END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
"""An empty block. Every block is a whole gzip stream, so only this shows that none is lost."""

_HEADER_BYTES = 18
_MOST_TEXT = 0xFF00
_READ_BYTES = 1 << 20
_RAW = -15


def starts(head: bytes | memoryview) -> bool:
    return head[:4] == END[:4] and head[10:16] == END[10:16]


def compress(text: bytes | memoryview) -> bytes:
    blocks = []
    for start in range(0, len(text), _MOST_TEXT):
        part = memoryview(text)[start : start + _MOST_TEXT]
        body = isal_zlib.compress(part, 2, _RAW)
        sizes = struct.pack("<H", len(body) + _HEADER_BYTES + 7), struct.pack("<II", isal_zlib.crc32(part), len(part))
        blocks += [END[:16], sizes[0], body, sizes[1]]
    return b"".join(blocks)


def _text_bytes(block: memoryview) -> int:
    if (size := int.from_bytes(block[-4:], "little")) > 1 << 16:
        raise EOFError
    return size


def runs(raw: IO[bytes], text_bytes: int) -> Iterator[list[memoryview]]:
    """Runs of blocks that hold about so much text."""
    run, size, rest = [], 0, b""
    while more := raw.read(_READ_BYTES):
        data, at = memoryview(rest + more), 0
        while at + _HEADER_BYTES <= len(data):
            end = at + int.from_bytes(data[at + 16 : at + 18], "little") + 1
            if not starts(data[at:]) or end < at + len(END):
                raise EOFError
            if end > len(data):
                break
            run.append(data[at:end])
            size, at = size + _text_bytes(run[-1]), end
            if size >= text_bytes:
                yield run
                run, size = [], 0
        rest = data[at:].tobytes()
    if rest:
        raise EOFError
    yield run


def inflate(blocks: list[memoryview]) -> bytes:
    """Each block's checksum is tested."""
    with igzip.IGzipFile(fileobj=io.BytesIO(b"".join(blocks))) as stream:
        return bytes(stream.read(sum(map(_text_bytes, blocks)) + 1))  # one more, to reach the last checksum
