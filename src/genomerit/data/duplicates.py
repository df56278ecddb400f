"""Individuals with the same genotypes: repeated samples, clones and identical twins.

Two are the same if they differ at under a tenth as many markers as two individuals drawn at random. Full sibs differ
at about two thirds as many. Most pairs are told apart by their first 32 markers, and no pair is ever stored.
"""

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats, Indexes, Mask, ratio
from genomerit.compute.elementary import bit_count
from genomerit.compute.jit import kernel
from genomerit.compute.packed import LOW_BITS, MISSING, Packed
from genomerit.data.gaps import gap_bits
from genomerit.data.genotypes import Genotypes

DIFFERENCE_SHARE = 0.1
LEAST_MARKERS = 50
_MOST_MARKERS = 2048
_LEAST_DIFFERENCE = 0.1  # a marker at which random pairs differ less often tells little
_STRIDE = 64
_MOST_DISCORD = 0.1


@kernel
def _first_matches(codes: Array, called: Array, hopeless: Array, limit: float, rows: Indexes, out: Indexes) -> None:
    for row in rows:
        for other in range(row):
            shared = differing = 0
            for word in range(len(codes)):
                both, change = called[word, row] & called[word, other], codes[word, row] ^ codes[word, other]
                shared += bit_count(both)
                differing += bit_count((change | (change >> np.uint64(1))) & both)
                if differing > hopeless[shared]:
                    break
            else:
                if shared >= LEAST_MARKERS and differing <= limit * shared:
                    out[row] = other
                    break


def telling_markers(calls: Packed, usable: Mask) -> tuple[Indexes, float]:
    """Variable markers from all over the file, and how often a random pair differs at them."""
    counts = calls.counts[:, :MISSING]
    made = counts.sum(axis=1)
    differences = ratio(made**2 - np.sum(counts**2, axis=1), made * (made - 1))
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
    words = calls.take_columns(markers).take_rows(order)
    made = ~(words.words & (words.words >> 1)) & words.low_bits_of(np.ones(len(markers), bool))
    codes, called = _doubled(words.words), _doubled(made)
    limit = DIFFERENCE_SHARE * difference
    expected = limit * np.arange(len(markers) + 1)
    hopeless = (expected + 4 * np.sqrt(expected) + 3).astype(np.int64)  # for a pair at the limit, 4 SDs and more
    first = np.arange(calls.rows)
    pieces = [np.arange(piece.start, piece.stop) for piece in executor.spans(calls.rows, 512)]
    executor.run(lambda rows: _first_matches(codes, called, hopeless, limit, rows, first), pieces)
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


def _doubled(words: Array) -> Array:
    wide = np.pad(words, ((0, len(words) % 2), (0, 0))).astype(np.uint64)
    return np.ascontiguousarray(wide[0::2] | wide[1::2] << np.uint64(32))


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
