"""An order of elimination that makes little fill: multiple minimum degree (Liu 1985), a round at a time.

The libraries' orderings go on to the last column, and spend minutes on a core that will be dense in any order.
This one stops at that core.
"""

import numpy as np
from scipy import sparse

from genomerit.compute.arrays import Array, Indexes

LONGEST_SPARSE_COLUMN = 2000

_DENSE_SHARE = 0.15  # of the columns that are left: a longer column is cheaper in the dense core
_LOW_SHARE = 0.3  # of the columns that are left: those that may be chosen in one round
_MOST_FILL = 30_000_000  # beyond this the core is too large to factor, however it is ordered


def minimum_degree(pattern: sparse.csr_array, last: Indexes) -> Indexes:
    """The order ends with `last`. `graph` has a row for each open column, which lists it and its neighbours."""
    size, rng = pattern.shape[0], np.random.default_rng(0)
    left, closed = np.ones(size, np.bool_), np.isin(np.arange(size), last)
    nodes, eliminated = np.flatnonzero(~closed), []
    graph = sparse.csr_array(pattern.astype(np.bool_) + sparse.eye_array(size, dtype=np.bool_))[nodes]
    while len(nodes) and graph.nnz < pattern.nnz + _MOST_FILL:
        degrees = np.diff(graph.indptr)
        ranks = np.full(size, np.inf)
        ranks[nodes] = np.where(degrees <= np.quantile(degrees, _LOW_SHARE), degrees + rng.random(len(nodes)), np.inf)
        chosen = np.isfinite(ranks[nodes]) & (_by_row(np.minimum, graph, ranks) == ranks[nodes])
        pivots, cliques, nodes, graph = nodes[chosen], graph[chosen], nodes[~chosen], graph[~chosen]
        left[pivots] = False
        sizes = np.zeros(size, np.intp)
        sizes[pivots] = degrees[chosen] - 1
        largest = _by_row(np.maximum, graph, sizes)
        graph = _within(graph + graph[:, pivots] @ cliques, left)
        degrees = np.diff(graph.indptr)
        absorbed = degrees == largest  # all its neighbours are a pivot's, so it follows at no cost
        eliminated += [pivots, nodes[absorbed]]
        left[nodes[absorbed]] = False
        kept = ~absorbed & (degrees < min(LONGEST_SPARSE_COLUMN, 10 + _DENSE_SHARE * left.sum()))
        nodes, graph = nodes[kept], _within(graph[kept], left)
    return np.concatenate([*eliminated, np.flatnonzero(left & ~closed), last])


def _by_row(reduction: np.ufunc, graph: sparse.csr_array, values: Array) -> Array:
    """Over each node and its neighbours."""
    return np.asarray(reduction.reduceat(values[graph.indices], graph.indptr[:-1]))


def _within(graph: sparse.csr_array, columns: Array) -> sparse.csr_array:
    graph.data = columns[graph.indices]
    graph.eliminate_zeros()
    return graph
