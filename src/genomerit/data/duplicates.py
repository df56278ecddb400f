"""Individuals with the same genotypes: repeated samples, clones and identical twins.

Two are the same if they differ at under a tenth as many markers as two individuals drawn at random. Full sibs differ
at about two thirds as many.
"""

import numpy as np

from genomerit.compute.arrays import Array, Floats, Indexes, Mask, ratio
from genomerit.compute.matching import first_matches
from genomerit.compute.packed import LOW_BITS, Packed
from genomerit.data.gaps import gap_bits
from genomerit.data.genotypes import Genotypes

DIFFERENCE_SHARE = 0.1
LEAST_MARKERS = 50
_MOST_MARKERS = 2048
_LEAST_DIFFERENCE = 0.1  # a marker at which random pairs differ less often tells little
_MOST_DISCORD = 0.1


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
    chosen = np.random.default_rng(0).permutation(chosen)  # neighbours are linked, and a search screens by the first
    return chosen, float(ratio(differences[chosen].sum(), len(chosen)))


def find_duplicates(calls: Packed, usable: Mask, order: Indexes) -> Indexes | None:
    """For each row, the first row in `order` that it repeats, or -1. None if too few `usable` markers vary."""
    markers, difference = telling_markers(calls, usable)
    if len(markers) < LEAST_MARKERS:
        return None
    chosen = calls.take_columns(markers).take_rows(order)
    first = first_matches(chosen, DIFFERENCE_SHARE * difference, LEAST_MARKERS, difference)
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
