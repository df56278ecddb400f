"""The exact test of Hardy-Weinberg proportions (Wigginton, Cutler and Abecasis 2005), two-sided and without mid-p."""

import numpy as np

from genomerit.compute import executor
from genomerit.compute.arrays import Array, Floats
from genomerit.compute.compiling.jit import kernel
from genomerit.compute.repeats import with_examples

_TIE = 1 + 1e-9
_NEGLIGIBLE = 1e-13
_OVERFLOWING = 1e300


@kernel
def _exact_tests(counts: Array, out: Floats) -> None:
    """Walk both ways from the observed table, whose weight is 1, two heterozygotes a step."""
    for marker in range(len(out)):
        total = tail = 1.0
        for more in (True, False):
            first, mixed, second = float(counts[marker, 0]), float(counts[marker, 1]), float(counts[marker, 2])
            weight = 1.0
            while _NEGLIGIBLE < weight < _OVERFLOWING:
                if more:
                    weight *= 4 * first * second / ((mixed + 1) * (mixed + 2))
                    first, mixed, second = first - 1, mixed + 2, second - 1
                else:
                    weight *= mixed * (mixed - 1) / (4 * (first + 1) * (second + 1))
                    first, mixed, second = first + 1, mixed - 2, second + 1
                total += weight
                if weight <= _TIE:
                    tail += weight
        out[marker] = tail / total if total < _OVERFLOWING else 0.0


def hardy_weinberg_p(counts: Array) -> Floats:
    """For each row of genotype counts, the chance of a table that is no likelier, given the allele counts."""
    size = int(counts.max(initial=0)) + 1  # many markers share a table, unless its counts are too large for one key
    keys = counts[:, :3] @ size ** np.arange(3) if size < 1 << 21 else np.arange(len(counts))
    which, examples = with_examples(keys)
    out = np.empty(len(examples))
    executor.run(lambda piece: _exact_tests(counts[examples[piece]], out[piece]), executor.spans(len(out), 8192))
    return np.asarray(out[which])
