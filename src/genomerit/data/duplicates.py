"""Individuals with the same genotypes: repeated samples, clones and identical twins.

Two are the same if they differ at under a tenth as many markers as two individuals drawn at random. Full sibs differ
at about two thirds as many. Most pairs are told apart by their first 64 markers, and no pair is ever stored.
"""

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Indexes, Mask, ratio
from genomerit.compute.compiling.elementary import bit_count
from genomerit.compute.compiling.jit import helper, kernel
from genomerit.compute.packed import LOW_BITS, Packed
from genomerit.data.gaps import gap_bits
from genomerit.data.genotypes import Genotypes

DIFFERENCE_SHARE = 0.1
LEAST_MARKERS = 50
_MOST_MARKERS = 2048
_LEAST_DIFFERENCE = 0.1  # a marker at which random pairs differ less often tells little
_STRIDE = _WORD = 64
_TILE = 128
_MOST_DISCORD = 0.1


@helper
def _same(planes: Array, row: int, other: int, hopeless: Array, limit: float) -> bool:
    shared = differing = 0
    for word in range(len(planes)):
        low, high, both = planes[word, 0], planes[word, 1], planes[word, 2, row] & planes[word, 2, other]
        shared += bit_count(both)
        differing += bit_count(((low[row] ^ low[other]) | (high[row] ^ high[other])) & both)
        if differing > hopeless[shared]:
            return False
    return shared >= LEAST_MARKERS and differing <= limit * shared


@kernel
def _first_matches(planes: Array, hopeless: Array, limit: float, start: int, stop: int, out: Indexes) -> None:
    """planes[word, :, row] holds 64 markers' low bits, high bits, and whether they are called.

    A vectorised loop over the first word passes over the tiles of earlier rows that hold no candidate.
    """
    screen, most = planes[0], hopeless[min(_WORD, len(hopeless) - 1)]
    for tile in range(0, stop, _TILE):
        for row in range(max(start, tile + 1), stop):
            if out[row] != row:
                continue
            low, high, called = screen[0, tile:], screen[1, tile:], screen[2, tile:]
            own_low, own_high, own_called = screen[0, row], screen[1, row], screen[2, row]
            size, candidates = min(_TILE, row - tile), 0
            for k in range(size):
                candidates += bit_count(((own_low ^ low[k]) | (own_high ^ high[k])) & own_called & called[k]) <= most
            for other in range(tile, tile + size if candidates else tile):
                if _same(planes, row, other, hopeless, limit):
                    out[row] = other
                    break


def telling_markers(calls: Packed, usable: Mask) -> tuple[Indexes, float]:
    """Variable markers from all over the file, and how often a random pair differs at them."""
    none, one, two, gaps = calls.counts.T
    made = calls.rows - gaps
    differences = ratio(2 * (none * one + (none + one) * two), made * (made - 1))
    telling = usable & (differences >= _LEAST_DIFFERENCE)
    if np.sum(on_every_chip := telling & (made >= 0.95 * calls.rows)) >= _MOST_MARKERS // 4:
        telling = on_every_chip
    chosen = np.flatnonzero(telling)
    chosen = chosen[:: max(-(-len(chosen) // _MOST_MARKERS), 1)]
    # Neighbours are linked, so each word takes markers from far apart.
    chosen = chosen[np.argsort(np.arange(len(chosen)) % _STRIDE, kind="stable")]
    return chosen, float(ratio(differences[chosen].sum(), len(chosen)))


def find_duplicates(calls: Packed, usable: Mask, order: Indexes) -> Indexes | None:
    """For each row, the first row in `order` that it repeats, or -1. None if too few `usable` markers vary."""
    markers, difference = telling_markers(calls, usable)
    if len(markers) < LEAST_MARKERS:
        return None
    planes = _planes(calls, markers).take(order, axis=2)
    limit = DIFFERENCE_SHARE * difference
    expected = limit * np.arange(len(markers) + 1)
    hopeless = (expected + 4 * np.sqrt(expected) + 3).astype(np.int64)  # for a pair at the limit, 4 SDs and more
    first = np.arange(calls.rows)
    pieces = executor.spans(calls.rows, 512)
    executor.run(lambda rows: _first_matches(planes, hopeless, limit, rows.start, rows.stop, first), pieces)
    while (first[first] != first).any():
        first = first[first]
    found = np.empty(calls.rows, np.intp)
    found[order] = np.where(first == np.arange(calls.rows), -1, order[first])
    return found


def concordances(calls: Packed, duplicate_of: Indexes) -> Floats:
    """For each duplicate, the share of all markers called in both at which the two agree. NaN for other rows."""
    rows = np.flatnonzero(duplicate_of >= 0)
    shared, differing = np.full(len(rows), float(calls.columns)), np.zeros(len(rows))
    for piece in calls.pieces():
        first, second = calls.words[piece][:, rows], calls.words[piece][:, duplicate_of[rows]]
        gaps, change = gap_bits(first) | gap_bits(second), first ^ second
        shared -= np.bitwise_count(gaps & LOW_BITS).sum(axis=0)
        differing += np.bitwise_count((change | change >> 1) & ~gaps & LOW_BITS).sum(axis=0)
    found = np.full(calls.rows, np.nan)
    found[rows] = 1 - ratio(differing, shared)
    return found


def _planes(calls: Packed, markers: Indexes) -> Array:
    """As `_first_matches` takes them. The order of the markers within a word does not matter."""
    taken = calls.take_columns(markers)
    real = taken.low_bits_of(np.ones(len(markers), bool))
    words, real = (np.pad(own, ((0, -len(own) % 4), (0, 0))) for own in (taken.words, real))
    bits = np.stack([words & LOW_BITS, words >> 1 & LOW_BITS, ~(words & words >> 1) & real], axis=1)
    halves = (bits[0::2] | bits[1::2] << 1).astype(np.uint64)
    return np.asarray(halves[0::2] | halves[1::2] << np.uint64(32))


def namesakes(known: Genotypes, given: Genotypes) -> Array:
    """The IDs that are in both but stand for different individuals. The markers and alleles must be the same."""
    places = known.find(given.ids)
    if not len(again := np.flatnonzero(places >= 0)):
        return given.ids[again]
    markers = np.arange(0, known.shape[1], known.shape[1] // _MOST_MARKERS + 1)
    old, new = (
        own.take_markers(markers).take_individuals(chosen).dosages()
        for own, chosen in ((known, places[again]), (given, again))
    )
    differences = abs(old - new)
    discord = ratio(np.sum(differences > 0.5, axis=1), np.sum(differences >= 0, axis=1))
    return np.asarray(given.ids[again[discord > _MOST_DISCORD]])
