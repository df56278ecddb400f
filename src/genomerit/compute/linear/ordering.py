"""An order of elimination that makes little fill: each step takes the column that seems to add the least.

A column with d neighbours, c of which its latest pivot has just joined, adds up to (d² − c²) / 2 entries (Rothberg and
Eisenstat 1998). An eliminated column stands for the clique of its neighbours, until one of them absorbs it. Degrees are
kept as lower bounds and counted only when they come first in the queue, so a sire is not searched for each offspring.

The libraries' orderings go on to the last column, and spend minutes on a core that will be dense in any order.
This one stops at that core.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from genomerit.compute.arrays import Array, Indexes
from genomerit.compute.compiling.jit import helper, kernel

_DENSE_SHARE = 0.7  # of the columns that are left: a longer column starts the core
# An ordering that needs more than these has a core too large to factor, and stops early.
_CLIQUE_ROOM = 30_000_000  # entries, beyond some for each of the matrix's
_EFFORT, _EFFORT_A_LINK = 200_000_000, 200  # neighbours counted for columns that were then put back

# The columns of `nodes`. A node's list holds its links at first, and its clique once it is eliminated.
_ROOT, _SEEN, _START, _STOP, _DEGREE, _JOINED, _KEY, _NEXT, _PREVIOUS = range(9)
_CLOSED, _ELIMINATED = -1, -2  # keys


class Ordering(NamedTuple):
    order: Indexes
    counts: Indexes
    """The entries in each column of L before the core."""
    parents: Indexes
    """The first row below each of their diagonals, or the matrix's size if that lies in the core."""


@helper
def _enqueue(nodes: Array, queues: Array, node: int) -> int:
    degree, joined = float(nodes[node, _DEGREE]), float(nodes[node, _JOINED])
    key = int(np.sqrt(degree * degree - joined * joined))
    if key != nodes[node, _KEY]:
        _dequeue(nodes, queues, node)
        nodes[node, _KEY], nodes[node, _NEXT], nodes[node, _PREVIOUS] = key, queues[key], -1
        nodes[queues[key], _PREVIOUS], queues[key] = node, node
    return key


@helper
def _dequeue(nodes: Array, queues: Array, node: int) -> None:
    before, after = nodes[node, _PREVIOUS], nodes[node, _NEXT]
    nodes[after, _PREVIOUS] = before
    if before >= 0:
        nodes[before, _NEXT] = after
    elif queues[nodes[node, _KEY]] == node:
        queues[nodes[node, _KEY]] = after


@helper
def _list_neighbours(nodes: Array, lists: Array, node: int, stamp: int, top: int) -> int:
    """From `top` on, up to the place that is returned. The node's own list is rid of links that say nothing new."""
    nodes[node, _SEEN], kept = stamp, nodes[node, _START] + 0
    for place in range(nodes[node, _START], nodes[node, _STOP]):
        link = lists[place] + 0
        while nodes[link, _ROOT] != link:
            nodes[link, _ROOT] = nodes[nodes[link, _ROOT], _ROOT]
            link = nodes[link, _ROOT] + 0
        if nodes[link, _SEEN] != stamp:
            first, stop = kept, kept + 1
            lists[kept], kept = link, stop
            if nodes[link, _KEY] == _ELIMINATED:
                first, stop, nodes[link, _SEEN] = nodes[link, _START] + 0, nodes[link, _STOP] + 0, stamp
            for other in lists[first:stop]:
                lists[top] = other
                top += nodes[other, _SEEN] != stamp
                nodes[other, _SEEN] = stamp
    nodes[node, _STOP] = kept
    return top


@kernel
def _eliminate(
    nodes: Array, queues: Array, lists: Array, top: int, effort: int, order: Indexes, parents: Indexes
) -> int:
    """Returns how many were eliminated. `lists` has room from `top`. A last row of `nodes` is a queue's −1."""
    size, count, least, stamp = len(order), 0, 0, 0
    for node in range(size - 1, -1, -1):
        if nodes[node, _KEY] != _CLOSED:
            _enqueue(nodes, queues, node)
    while least <= size and top + size < len(lists) and effort > 0:
        pivot = queues[least] + 0
        if pivot < 0:
            least += 1
            continue
        stamp += 1
        degree = nodes[pivot, _DEGREE] = _list_neighbours(nodes, lists, pivot, stamp, top) - top
        if _enqueue(nodes, queues, pivot) > least:
            effort -= degree
            continue
        if degree > _DENSE_SHARE * (size - count):
            break
        _dequeue(nodes, queues, pivot)
        start = top
        for link in lists[nodes[pivot, _START] : nodes[pivot, _STOP]]:
            if nodes[link, _KEY] == _ELIMINATED:
                nodes[link, _ROOT], parents[link] = pivot, count
                start = nodes[link, _START] + 0 if link == order[count - 1] else start  # its room is free again
        for k in range(degree):
            other = lists[start + k] = lists[top + k]
            if nodes[other, _KEY] != _CLOSED:
                nodes[other, _DEGREE], nodes[other, _JOINED] = max(nodes[other, _DEGREE], degree) - 1, degree - 1
                least = min(least, _enqueue(nodes, queues, other))
        top = start + degree
        nodes[pivot, _KEY], nodes[pivot, _START], nodes[pivot, _STOP], order[count] = _ELIMINATED, start, top, pivot
        count += 1
    return count


def least_fill(pattern: sparse.csr_array, last: Indexes) -> Ordering:
    """The order ends with `last`. The pattern is symmetric, without repeats."""
    size, links = pattern.shape[0], pattern.nnz
    lists = np.empty(min(4 * links + min(size**2, _CLIQUE_ROOM) + size + 1, np.iinfo(np.int32).max), np.int32)
    lists[:links] = pattern.indices
    nodes, (order, parents) = np.zeros((size + 1, 9), np.int32), np.full((2, size), size)
    own = nodes[:size].T
    own[_ROOT], own[_START], own[_STOP] = np.arange(size), pattern.indptr[:-1], pattern.indptr[1:]
    own[_DEGREE], own[_KEY], own[[_NEXT, _PREVIOUS]] = (np.diff(pattern.indptr) - 1).clip(0), size, -1
    own[_KEY, last] = _CLOSED
    queues, effort = np.full(size + 1, -1, np.int32), _EFFORT + _EFFORT_A_LINK * links
    order = order[: _eliminate(nodes, queues, lists, links, effort, order, parents)]
    whole = np.concatenate([order, np.flatnonzero(own[_KEY] >= 0), last])
    return Ordering(whole, own[_DEGREE, order].astype(np.intp) + 1, parents[order])
