"""Mendelian conflicts between individuals, counted 64 markers at a time.

`planes[i, k, w]` has a bit for each marker of run w at which row i has k copies of the allele. A missing call has
none. Runs follow the order of the markers, but the markers within a run do not.
"""

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Indexes, Mask
from genomerit.compute.compiling.elementary import bit_count
from genomerit.compute.compiling.jit import inline, kernel
from genomerit.compute.packed import LOW_BITS, Packed

PAIR_COUNTS = ("conflicts", "shared", "child_hets", "parent_hets", "both_hets", "peak", "peak_shared")
"""Among markers called in both. `peak` is the most conflicts in a stretch, which has `peak_shared` such markers."""
TRIO_COUNTS = ("conflicts", "shared", "alike", "unexplained", "foreign", "from_sire", "from_dam")
"""Among markers called in all three. Where the parents are `alike` (the same homozygote), the child may have a
`foreign` allele, and is `unexplained` if heterozygous. `from_sire` counts its heterozygotes with a homozygous dam."""

_WORDS_A_RUN = 4
_EVEN_BITS = np.uint64(0x5555555555555555)
_STRETCHES = 32
_FIRST_RUNS, _TILE = 4, 256
_ROWS_A_PIECE, _CASES_A_PIECE = 64, 4096


@inline
def _run_of(words: Array, run: int, row: int) -> tuple[np.uint64, np.uint64]:
    """The low and the high bits of 64 codes. Past the end the last word is repeated."""
    first, last, half, one = _WORDS_A_RUN * run, len(words) - 1, np.uint64(32), np.uint64(1)
    even = np.uint64(words[first, row]) | np.uint64(words[min(first + 2, last), row]) << half
    odd = np.uint64(words[min(first + 1, last), row]) | np.uint64(words[min(first + 3, last), row]) << half
    return (even & _EVEN_BITS) | (odd & _EVEN_BITS) << one, (even >> one & _EVEN_BITS) | (odd & ~_EVEN_BITS)


@kernel
def _split(words: Array, chosen: Array, top: int, planes: Array) -> None:
    """A cache line of rows at a time."""
    for start in range(0, len(planes), 16):
        for run in range(planes.shape[2]):
            wanted = _run_of(chosen, run, 0)[0]
            for row in range(start, min(start + 16, len(planes))):
                low, high = _run_of(words, run, top + row)
                planes[row, 0, run] = ~low & ~high & wanted
                planes[row, 1, run] = low & ~high & wanted
                planes[row, 2, run] = ~low & high & wanted


def bit_planes(calls: Packed, markers: Mask, words: slice = slice(None)) -> Array:
    """Of the chosen markers within some words."""
    source, chosen = calls.words[words], calls.low_bits_of(markers)[words]
    chosen = np.pad(chosen, ((0, -len(chosen) % _WORDS_A_RUN), (0, 0)))
    planes = np.empty((calls.rows, 3, len(chosen) // _WORDS_A_RUN), np.uint64)
    executor.run(lambda rows: _split(source, chosen, rows.start, planes[rows]), executor.spans(calls.rows, 256))
    return planes


@inline
def _opposed(first: Array, second: Array, run: int) -> np.uint64:
    return np.uint64((first[0, run] & second[2, run]) | (first[2, run] & second[0, run]))


@inline
def _called(own: Array, run: int) -> np.uint64:
    return np.uint64(own[0, run] | own[1, run] | own[2, run])


@kernel
def _count_pairs(planes: Array, cases: Indexes, width: int, totals: Array, out: Array) -> None:
    for case in range(len(cases)):
        child, parent = planes[cases[case, 0]], planes[cases[case, 1]]
        conflicts = shared = child_hets = parent_hets = both_hets = peak = peak_shared = 0
        for run in range(planes.shape[2]):
            both = _called(child, run) & _called(parent, run)
            conflicts += bit_count(_opposed(child, parent, run))
            shared += bit_count(both)
            child_hets += bit_count(child[1, run] & both)
            parent_hets += bit_count(parent[1, run] & both)
            both_hets += bit_count(child[1, run] & parent[1, run])
            totals[run + width, 0], totals[run + width, 1] = conflicts, shared
            if conflicts - totals[run, 0] > peak:
                peak, peak_shared = conflicts - totals[run, 0], shared - totals[run, 1]
        for k, count in enumerate((conflicts, shared, child_hets, parent_hets, both_hets, peak, peak_shared)):
            out[case, k] = count


@kernel
def _count_trios(planes: Array, cases: Indexes, out: Array) -> None:
    for case in range(len(cases)):
        child, sire, dam = planes[cases[case, 0]], planes[cases[case, 1]], planes[cases[case, 2]]
        conflicts = shared = alike = unexplained = foreign = from_sire = from_dam = 0
        for run in range(planes.shape[2]):
            called = _called(child, run) & _called(sire, run) & _called(dam, run)
            without, doubled = sire[0, run] & dam[0, run] & called, sire[2, run] & dam[2, run] & called
            hets = child[1, run] & called
            odd = hets & (without | doubled)
            conflicts += bit_count((_opposed(child, sire, run) | _opposed(child, dam, run) | odd) & called)
            shared += bit_count(called)
            alike += bit_count(without | doubled)
            unexplained += bit_count(odd)
            foreign += bit_count((without & ~child[0, run]) | (doubled & ~child[2, run]))
            from_sire += bit_count(hets & ~dam[1, run])
            from_dam += bit_count(hets & ~sire[1, run])
        for k, count in enumerate((conflicts, shared, alike, unexplained, foreign, from_sire, from_dam)):
            out[case, k] = count


def count_conflicts(planes: Array, cases: Indexes) -> Array:
    """`PAIR_COUNTS` for rows of (child, parent), or `TRIO_COUNTS` for rows of (child, sire, dam)."""
    cases, runs = np.ascontiguousarray(cases, np.intp), planes.shape[2]
    width, trios = -(-runs // _STRETCHES), cases.shape[1] == 3
    out = np.zeros((len(cases), len(TRIO_COUNTS if trios else PAIR_COUNTS)), np.int32)

    def work(piece: slice) -> None:
        if trios:
            _count_trios(planes, cases[piece], out[piece])
        else:
            _count_pairs(planes, cases[piece], width, np.zeros((runs + width, 2), np.int64), out[piece])

    executor.run(work, executor.spans(len(cases), _CASES_A_PIECE))
    return out


def conflicts_by_marker(calls: Packed, pairs: Indexes) -> Array:
    """(2, markers): how many of the pairs are opposing homozygotes, and how many have both calls."""
    first, second = (calls.take_rows(own).words for own in pairs.T)
    opposed = ~first & ~second & (first ^ second) >> 1 & LOW_BITS
    gaps = (first & first >> 1 | second & second >> 1) & LOW_BITS
    counts = Packed(opposed | gaps << 1, calls.columns).counts
    return np.array([counts[:, 1], counts[:, 0] + counts[:, 1]])


@inline
def _fits(own: Array, other: Array, chance: float, most: Array, telling: Array, conflicts: int) -> bool:
    """Given the conflicts in the first runs."""
    for run in range(_FIRST_RUNS, own.shape[1]):
        conflicts += bit_count(_opposed(own, other, run))
        if conflicts > most[64 * (run + 1)]:
            return False
    shared = 0
    for run in range(own.shape[1]):
        shared += bit_count(_called(own, run) & _called(other, run))
    return bool(conflicts <= min(most[shared], telling[int(shared * chance)]))


@kernel
def _screen(
    planes: Array, first: Array, chances: Floats, most: Array, telling: Array, top: int, counts: Array, out: Mask
) -> None:
    """Nearly every pair fails in the first runs, which are laid out in tiles so that many pairs share a vector."""
    bound = most[64 * _FIRST_RUNS]
    for start in range(0, top + len(out), _TILE):
        tile = first[start // _TILE]
        for row in range(max(top, start), top + len(out)):
            own, lane = first[row // _TILE], row % _TILE
            a, b, c, d = own[lane], own[_TILE + lane], own[2 * _TILE + lane], own[3 * _TILE + lane]
            e, f, g, h = own[4 * _TILE + lane], own[5 * _TILE + lane], own[6 * _TILE + lane], own[7 * _TILE + lane]
            for k in range(_TILE):
                counts[k] = (
                    bit_count((a & tile[4 * _TILE + k]) | (e & tile[k]))
                    + bit_count((b & tile[5 * _TILE + k]) | (f & tile[_TILE + k]))
                    + bit_count((c & tile[6 * _TILE + k]) | (g & tile[2 * _TILE + k]))
                    + bit_count((d & tile[7 * _TILE + k]) | (h & tile[3 * _TILE + k]))
                )
            passed = _TILE
            for k in range(min(_TILE, row - start)):  # listed without a branch, which would be mispredicted
                counts[passed] = k
                passed += counts[k] <= bound
            for k in counts[_TILE:passed]:
                chance = min(chances[row], chances[start + k])
                if _fits(planes[row], planes[start + k], chance, most, telling, counts[k]):
                    out[row - top, start + k] = True


def fitting_pairs(planes: Array, chances: Floats, most: Array, telling: Array, room: int) -> Indexes | None:
    """All pairs of rows with few conflicts, each once. None if there are more than `room`.

    A pair with s markers in common may have most[s] conflicts, and no more than telling[x], where x is s times the
    smaller of their `chances` of a conflict with a stranger. Both tables rise, and reach past the planes' last bit.
    """
    first: Array = np.zeros((len(planes) + -len(planes) % _TILE, 2, _FIRST_RUNS), np.uint64)
    first[: len(planes), :, : planes.shape[2]] = planes[:, ::2, :_FIRST_RUNS]
    first = first.reshape(-1, _TILE, 2 * _FIRST_RUNS).swapaxes(1, 2).reshape(-1, 2 * _FIRST_RUNS * _TILE)
    most = np.pad(most, (0, 64 * _FIRST_RUNS), "edge")

    def work(rows: slice) -> Indexes:
        fits = np.zeros((rows.stop - rows.start, rows.stop), np.bool_)
        _screen(planes, first, chances, most, telling, rows.start, np.empty(2 * _TILE, np.int64), fits)
        return np.column_stack(np.divmod(np.flatnonzero(fits) + rows.start * rows.stop, rows.stop))

    found = []
    for pairs in executor.stream(work, executor.spans(len(planes), _ROWS_A_PIECE)):
        found.append(pairs)
        if (room := room - len(pairs)) < 0:
            return None
    return np.concatenate(found)
