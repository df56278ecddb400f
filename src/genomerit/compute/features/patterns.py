"""The distinct patterns of runs of packed columns. Linked markers show so few that 8 or 16 of them fit one label."""

from typing import NamedTuple

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Array
from genomerit.compute.compiling.jit import helper, kernel

BLOCK_WORDS = 16
MOST_PATTERNS = 256

_ROWS_A_PATTERN = 8  # with more patterns than this allows, filling a table costs more than its longer span saves
_SLOT_BITS, _SCATTER = 11, 0x61C88647  # 2³² over the golden ratio squared
_BLOCKS_A_PIECE = 4


class Patterns(NamedTuple):
    """The 64 bytes of a block's words are cut into groups of 1, 2 or 4 bytes: the longest that have few patterns."""

    spans: Array
    """(blocks,): the bytes in a group."""
    labels: Array
    """(blocks, 16, rows, 4): each row's label in group g is at [g // 4, row, g % 4]."""
    codes: Array
    """(blocks, 64, labels): the packed codes that a group's labels stand for."""
    counts: Array
    """(blocks, 64): the labels in use."""

    @classmethod
    def of(cls, words: Array) -> "Patterns":
        """`words` is whole blocks of them, by rows."""
        blocks, rows = len(words) // BLOCK_WORDS, words.shape[1]
        found = cls(
            np.empty(blocks, np.intp),
            np.empty((blocks, BLOCK_WORDS, rows, 4), np.uint8),
            np.empty((blocks, 4 * BLOCK_WORDS, MOST_PATTERNS), np.uint32),
            np.empty((blocks, 4 * BLOCK_WORDS), np.intp),
        )

        def work(piece: slice) -> None:
            _label_blocks(words, piece.start, piece.stop, np.empty(1 << _SLOT_BITS, np.int16), found)

        executor.run(work, executor.spans(blocks, _BLOCKS_A_PIECE))
        return found


@helper
def _label_group(words: Array, shift: int, span: int, slots: Array, codes: Array, labels: Array) -> int:
    """Numbers the patterns through the hash table `slots`. Returns their count, or 0 if `codes` cannot hold them."""
    count, mask = 0, (1 << 8 * span) - 1
    for slot in range(len(slots)):
        slots[slot] = -1
    for row in range(len(words)):
        pattern = np.int64(words[row]) >> shift & mask
        slot = int(pattern * _SCATTER & 0xFFFFFFFF) >> (32 - _SLOT_BITS)
        while slots[slot] >= 0 and codes[np.uintp(slots[slot])] != pattern:
            slot = (slot + 1) & ((1 << _SLOT_BITS) - 1)
        if slots[slot] < 0:
            if count == len(codes):
                return 0
            slots[slot], codes[count] = count, pattern
            count += 1
        labels[row] = slots[slot]
    return count


@kernel
def _label_blocks(words: Array, first: int, last: int, slots: Array, found: Patterns) -> None:
    for block in range(first, last):
        span, group = 4, 0
        while group * span < 4 * BLOCK_WORDS:
            word, byte = divmod(group * span, 4)
            room = MOST_PATTERNS if span == 1 else words.shape[1] // _ROWS_A_PATTERN
            codes, labels = found.codes[block, group, :room], found.labels[block, group // 4, :, group % 4]
            count = _label_group(words[block * BLOCK_WORDS + word], 8 * byte, span, slots, codes, labels)
            found.counts[block, group] = count
            span, group = (span, group + 1) if count or span == 1 else (span // 2, 0)
        found.spans[block] = span
