"""Kernels that walk a pedigree, given as each animal's sire and dam, with −1 for an unknown parent."""

from typing import Any

import numpy as np

from genomerit.compute.arrays import Array, Floats, Indexes, aligned_zeros
from genomerit.compute.compiling import simd
from genomerit.compute.compiling.jit import helper, kernel

_SIRES_A_PASS = 16
_VISITS_A_MATE = 60  # a pass with a mate for so many of the core takes it all, sooner than search it
_DEEP, _WIDEST_TABLE = 20, 4000  # generations, and parents at one time
_ENTRIES_A_VISIT = 10  # of the table, which cost what a pass spends on each of the core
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
def _inbreed_in_passes(
    core: Indexes,
    sires: Array,
    dams: Array,
    lines: Array,
    used: Indexes,
    passes: Indexes,
    sweeps: Indexes,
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
    A pass covers the first `sweeps` of the core or, where that is 0, its mates' ancestors. Selfing needs no column.
    """
    slots, path, order = scratch[0], scratch[1], scratch[2]
    lanes, half = simd.lanes_of(work), simd.splat(0.5)
    for step in range(len(passes) - 1):
        first, last, count = passes[step], passes[step + 1], 0
        for k in range(first, last):
            for dam in mates[families[k] : families[k + 1]]:
                if dam != core[used[k]]:
                    count = _visit(used[k], sires, dams, slots, path, order, count)
                    break
        ancestors = count
        for animal in range(sweeps[step]):
            if not slots[animal]:
                order[count] = animal
                count += 1
                slots[animal] = count
        for k in range(first, first if sweeps[step] else last):
            for dam in mates[families[k] : families[k + 1]]:
                while dam != _END and dam != core[used[k]]:
                    count = _visit(np.intp(lines[dam, 0]), sires, dams, slots, path, order, count)
                    dam = lines[dam, 1]
        work[: ancestors + 1] = 0
        for k in range(first, last):
            work[slots[used[k]], k - first] = 1
        for place in range(ancestors, 0, -1):
            sire, dam = sires[order[place - 1]], dams[order[place - 1]]
            variance = 0.5 - 0.25 * (out[core[sire]] + out[core[dam]])
            for lane in range(0, _SIRES_A_PASS, lanes):
                shares = simd.load(work, _SIRES_A_PASS * place + lane)
                simd.accumulate(work, _SIRES_A_PASS * slots[sire] + lane, half * shares)
                simd.accumulate(work, _SIRES_A_PASS * slots[dam] + lane, half * shares)
                simd.store(work, _SIRES_A_PASS * place + lane, simd.splat(variance) * shares)
        work[0] = 0
        for place in range(1, count + 1):
            animal, own = order[place - 1], _SIRES_A_PASS * (place if place <= ancestors else 0)
            sire, dam = _SIRES_A_PASS * slots[sires[animal]], _SIRES_A_PASS * slots[dams[animal]]
            for lane in range(0, _SIRES_A_PASS, lanes):
                inherited = half * (simd.load(work, sire + lane) + simd.load(work, dam + lane))
                simd.store(work, _SIRES_A_PASS * place + lane, simd.load(work, own + lane) + inherited)
        for k in range(first, last):
            for birth in range(families[k], families[k + 1]):
                dam, share, total = mates[birth], 0.5, 0.0
                if dam == core[used[k]]:
                    out[offspring[birth]] = 0.5 + 0.5 * out[dam]
                    continue
                while lines[dam, 1] != _END:
                    share *= 0.5
                    total += share * work[slots[lines[dam, 0]], k - first]
                    dam = lines[dam, 1]
                out[offspring[birth]] = total + share * work[slots[lines[dam, 0]], k - first]
        for place in range(count):
            slots[order[place]] = 0


@kernel
def _inbreed_in_table(
    order: Indexes,
    sires: Indexes,
    dams: Indexes,
    left: Indexes,
    rows: Indexes,
    free: Indexes,
    table: Floats,
    out: Floats,
) -> None:
    """The tabular method, among the animals that have offspring `left` to come. Row 0 is an unknown parent's."""
    spare = len(free)
    for animal in order:
        sire, dam = rows[sires[animal]], rows[dams[animal]]
        out[animal] = 0.5 * table[sire, dam]
        if left[animal] and sire == dam and sire and left[sires[animal]] == 2:
            # The last seed of a selfed plant has the plant's relationships, and takes over its row.
            rows[animal], table[sire, sire], left[sires[animal]] = sire, 1 + out[animal], 0
            continue
        if left[animal]:
            spare -= 1
            rows[animal] = row = free[spare]
            for other in range(len(table)):
                table[row, other] = 0.5 * (table[sire, other] + table[dam, other])
            for other in range(len(table)):
                table[other, row] = table[row, other]
            table[row, row] = 1 + out[animal]
        for parent in (sires[animal], dams[animal]):
            if parent >= 0:
                left[parent] -= 1
                if not left[parent]:
                    free[spare] = rows[parent]
                    spare += 1


def inbreeding(sires: Indexes, dams: Indexes, generations: Indexes) -> Floats:
    """Half the relationship of each animal's parents."""
    crossed = (sires >= 0) & (dams >= 0) & (sires != dams)
    as_sire, as_dam = (np.count_nonzero(np.bincount(own[crossed])) for own in (sires, dams))
    if as_sire > as_dam:
        sires, dams = dams, sires
    core = ancestry(np.flatnonzero(np.bincount(sires + 1)[1:]), sires, dams)[0]
    if generations.max(initial=0) > _DEEP:
        visits = len(core) * min(as_sire, as_dam) / _SIRES_A_PASS
        if (found := _by_table(sires, dams, generations, _ENTRIES_A_VISIT * visits)) is not None:
            return found
    return _by_passes(sires, dams, generations, core[np.argsort(generations[core], kind="stable")])


def _by_table(sires: Indexes, dams: Indexes, generations: Indexes, most_entries: float) -> Floats | None:
    """Linear in the depth of a pedigree that has few parents at any one time. None if it has too many."""
    size, born = len(sires), np.flatnonzero(generations)
    order = ancestry(born[np.argsort(generations[born], kind="stable")], sires, dams)[0]  # founders when first needed
    parents, last = np.column_stack([sires[order], dams[order]]).ravel(), np.full(size + 1, -1)
    np.maximum.at(last, parents, np.arange(len(parents)) // 2)
    breeds = last[order] >= 0
    leaving = np.bincount(last[order][breeds], minlength=len(order))
    width = int(np.max(np.cumsum(breeds - leaving) + leaving))
    heirs = (sires[order] == dams[order]) & (last[sires[order]] == np.arange(len(order)))
    if width > _WIDEST_TABLE or width * np.sum(breeds & ~heirs) > most_entries:
        return None
    left, rows, out = np.bincount(parents + 1, minlength=size + 1)[1:], np.zeros(size + 1, np.intp), np.zeros(size)
    _inbreed_in_table(order, sires, dams, left, rows, np.arange(1, width + 1), np.zeros((width + 1, width + 1)), out)
    return out


def _by_passes(sires: Indexes, dams: Indexes, generations: Indexes, core: Indexes) -> Floats:
    """A column of A = TDTᵀ is made for each sire, several at a time, over the core: the sires and their ancestors.

    A dam outside the core is no sire's ancestor, so her relationship to a sire is the mean of her parents', and her
    maternal line is followed until it reaches the core. Most dams thus cost a few additions.
    """
    size, offspring = len(sires), np.flatnonzero((sires >= 0) & (dams >= 0))
    if not len(offspring):
        return np.zeros(size)
    numbers = np.full(size + 1, -1, np.int32)
    numbers[core] = np.arange(len(core))
    lines = np.empty((size + 1, 2), np.int32)
    lines[:-1, 0], lines[:-1, 1], lines[-1] = numbers[sires], dams, (-1, _END)
    lines[core, 0], lines[core, 1] = numbers[core], _END
    # A sire's column needs his ancestors' inbreeding, so each pass takes sires of one generation, oldest first.
    fathers, offspring = np.divmod(np.sort(lines[sires[offspring], 0].astype(np.intp) * size + offspring), size)
    starts, mates = np.flatnonzero(np.diff(fathers, prepend=-1)), dams[offspring]
    used, ages = fathers[starts], generations[core]
    passes = np.flatnonzero((np.arange(len(used)) - np.searchsorted(ages[used], ages[used])) % _SIRES_A_PASS == 0)
    sweeps = np.searchsorted(ages, np.maximum.reduceat(generations[mates], starts[passes]), side="right")
    sweeps *= sweeps < _VISITS_A_MATE * np.add.reduceat(mates != core[fathers], starts[passes], dtype=np.intp)
    out = np.append(np.zeros(size), -1.0)
    scratch, work = np.zeros((3, len(core) + 1), np.int32), aligned_zeros((len(core) + 1) * _SIRES_A_PASS, float)
    links = np.append(core, -1), numbers[sires[core]], numbers[dams[core]], lines
    births = used, np.append(passes, len(used)), sweeps, np.append(starts, len(offspring)), offspring, mates
    _inbreed_in_passes(*links, *births, scratch, work.reshape(-1, _SIRES_A_PASS), out)
    return out[:-1]
