"""Kernels that walk a pedigree, given as each animal's sire and dam, with −1 for an unknown parent."""

from typing import Any

import numpy as np

from genomerit.compute.arrays import Array, Floats, Indexes, offsets_of, sums_at
from genomerit.compute.jit import helper, kernel

_SIRES_A_PASS = 16
_OPEN, _END = -1, -2


@helper
def _visit(start: Any, sires: Array, dams: Array, slots: Array, path: Array, order: Array, count: int) -> int:
    """Append `start` and its unseen ancestors to `order`, parents first. `slots` holds places from 1, or 0 if unseen.

    Returns the new count or, on meeting a loop, minus the length of the `path` that ends by closing it.
    """
    if start < 0 or slots[start]:
        return count
    depth, path[0], slots[start] = 0, start, _OPEN
    while depth >= 0:
        own = path[depth]
        parent = sires[own]
        if parent < 0 or slots[parent] > 0:
            parent = dams[own]
        if parent < 0 or slots[parent] > 0:
            order[count] = own
            count += 1
            slots[own] = count
            depth -= 1
        else:
            depth += 1
            path[depth] = parent
            if slots[parent] == _OPEN:
                return -depth - 1
            slots[parent] = _OPEN
    return count


@kernel
def _visit_all(starts: Indexes, sires: Indexes, dams: Indexes, slots: Indexes, path: Indexes, order: Indexes) -> int:
    count = 0
    for start in starts:
        count = _visit(start, sires, dams, slots, path, order, count)
        if count < 0:
            break
    return count


def ancestry(starts: Indexes, sires: Indexes, dams: Indexes) -> tuple[Indexes, Indexes]:
    """These animals and their ancestors, parents first; or else a loop, in which each is a parent of the one before."""
    slots, path, order = np.zeros((3, len(sires) + 1), np.intp)
    count = _visit_all(np.ascontiguousarray(starts, np.intp), sires, dams, slots, path, order)
    if count >= 0:
        return order[:count].copy(), path[:0]
    path = path[:-count]
    return order[:0], path[np.argmax(path == path[-1]) : -1]


@kernel
def count_generations(sires: Indexes, dams: Indexes, out: Indexes) -> None:
    for own in range(len(sires)):
        out[own] = max(out[sires[own]] + 1 if sires[own] >= 0 else 0, out[dams[own]] + 1 if dams[own] >= 0 else 0)


@kernel
def pass_down(sires: Indexes, dams: Indexes, values: Floats) -> None:
    """values ← T @ values, where T holds the share of each animal's genes that comes from each ancestor."""
    for own in range(len(sires)):
        for parent in (sires[own], dams[own]):
            if parent >= 0:
                source, target = values[parent], values[own]
                for k in range(len(target)):
                    target[k] += 0.5 * source[k]


@kernel
def pass_up(sires: Indexes, dams: Indexes, values: Floats) -> None:
    """values ← Tᵀ @ values."""
    for own in range(len(sires) - 1, -1, -1):
        for parent in (sires[own], dams[own]):
            if parent >= 0:
                source, target = values[own], values[parent]
                for k in range(len(target)):
                    target[k] += 0.5 * source[k]


@kernel
def _inbreed(
    core: Indexes,
    sires: Array,
    dams: Array,
    lines: Array,
    used: Indexes,
    passes: Indexes,
    families: Indexes,
    offspring: Indexes,
    mates: Indexes,
    scratch: Array,
    work: Floats,
    out: Floats,
) -> None:
    """`sires`, `dams` and `used` number the `core`, so that they stay in the cache.

    `lines` has a row an animal: its own number in the core and `_END`, or else its sire's number there and its dam.
    It, `core`, `slots` and `out` have a last place, which an unknown parent's −1 reads. So has `work`: its row 0.
    """
    slots, path, order = scratch[0], scratch[1], scratch[2]
    for step in range(len(passes) - 1):
        first, last, count = passes[step], passes[step + 1], 0
        for k in range(first, last):
            count = _visit(used[k], sires, dams, slots, path, order, count)
        ancestors = count
        for dam in mates[families[first] : families[last]]:
            while dam != _END:
                count = _visit(np.intp(lines[dam, 0]), sires, dams, slots, path, order, count)
                dam = lines[dam, 1]
        work[: ancestors + 1] = 0
        for k in range(first, last):
            work[slots[used[k]], k - first] = 1
        for place in range(ancestors, 0, -1):
            sire, dam = sires[order[place - 1]], dams[order[place - 1]]
            variance = 0.5 - 0.25 * (out[core[sire]] + out[core[dam]])
            for parent in (slots[sire], slots[dam]):
                for lane in range(_SIRES_A_PASS):
                    work[parent, lane] += 0.5 * work[place, lane]
            for lane in range(_SIRES_A_PASS):
                work[place, lane] *= variance
        work[0] = 0
        for place in range(1, count + 1):
            own, animal = work[place], order[place - 1]
            of_sire, of_dam = work[slots[sires[animal]]], work[slots[dams[animal]]]
            if place > ancestors:
                own[:] = 0
            for lane in range(len(own)):
                own[lane] += 0.5 * (of_sire[lane] + of_dam[lane])
        for k in range(first, last):
            for birth in range(families[k], families[k + 1]):
                dam, share, total = mates[birth], 0.5, 0.0
                while lines[dam, 1] != _END:
                    share *= 0.5
                    total += share * work[slots[lines[dam, 0]], k - first]
                    dam = lines[dam, 1]
                out[offspring[birth]] = total + share * work[slots[lines[dam, 0]], k - first]
        for place in range(count):
            slots[order[place]] = 0


def inbreeding(sires: Indexes, dams: Indexes, generations: Indexes) -> Floats:
    """Half the relationship of each animal's parents.

    A column of A = TDTᵀ is made for each sire, several at a time, but only over the core: the sires and their
    ancestors. A dam outside the core is no sire's ancestor, so her relationship to a sire is the mean of her parents',
    and her maternal line is followed until it reaches the core. Most dams thus cost a few additions.
    """
    size, offspring = len(sires), np.flatnonzero((sires >= 0) & (dams >= 0))
    if np.count_nonzero(np.bincount(sires[offspring])) > np.count_nonzero(np.bincount(dams[offspring])):
        sires, dams = dams, sires
    core = ancestry(np.flatnonzero(np.bincount(sires + 1)[1:]), sires, dams)[0]
    numbers = np.full(size + 1, -1, np.int32)
    numbers[core] = np.arange(len(core))
    lines = np.empty((size + 1, 2), np.int32)
    lines[:-1, 0], lines[:-1, 1], lines[-1] = numbers[sires], dams, (-1, _END)
    lines[core, 0], lines[core, 1] = numbers[core], _END
    # A sire's column needs his ancestors' inbreeding, so each pass takes sires of one generation, oldest first.
    offspring = offspring[np.argsort(generations[sires[offspring]] * size + sires[offspring])]
    starts = np.flatnonzero(np.diff(sires[offspring], prepend=-1))
    used = sires[offspring[starts]]
    earlier = offsets_of(sums_at(generations[used], np.ones(len(used))))[generations[used]]
    passes = np.append(np.flatnonzero((np.arange(len(used)) - earlier) % _SIRES_A_PASS == 0), len(used))
    out = np.append(np.zeros(size), -1.0)
    scratch, work = np.zeros((3, len(core) + 1), np.int32), np.empty((len(core) + 1, _SIRES_A_PASS))
    links = np.append(core, -1), numbers[sires[core]], numbers[dams[core]], lines
    births = numbers[used].astype(np.intp), passes, np.append(starts, len(offspring)), offspring, dams[offspring]
    _inbreed(*links, *births, scratch, work, out)
    return out[:-1]
