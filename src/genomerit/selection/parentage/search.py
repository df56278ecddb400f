"""Every pair of genotyped individuals that may be a parent and its child."""

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute import conflicts
from genomerit.compute.arrays import Indexes
from genomerit.data.duplicates import telling_markers
from genomerit.selection.parentage.evidence import Evidence, limits, telling_counts
from genomerit.selection.parentage.panel import Panel

_STRANGERS_KEPT, _LARGEST_SHARE = 50, 0.05  # for each individual, where markers are so few that some fit by chance
_PAIRS_EACH, _PAIRS_ANYHOW = 100, 500_000


def screened_pairs(panel: Panel, error_rate: float) -> Indexes | None:
    """Those that fit at up to 2,048 markers, and by more than luck. None if too many do."""
    screen = Panel(panel.calls.take_columns(telling_markers(panel.calls, np.ones(panel.calls.columns, np.bool_))[0]))
    rows, sizes = panel.calls.rows, np.arange(64 * screen.planes.shape[2] + 1)
    telling = telling_counts(sizes, min(_STRANGERS_KEPT / rows, _LARGEST_SHARE))
    room = max(_PAIRS_EACH * rows, _PAIRS_ANYHOW)
    return conflicts.fitting_pairs(screen.planes, screen.chances, limits(error_rate * sizes), telling, room)


def find_matches(panel: Panel, evidence: Evidence, samples: Indexes) -> pd.DataFrame:
    """Judged pairs, each in both directions. Duplicates of each other are left out."""
    if (pairs := screened_pairs(panel, evidence.error_rate)) is None:
        progress.warn(
            "So many pairs fit as parent and child, as clones or the hybrids of one line do, that no parents were "
            "searched for. The recorded ones were tested. Run on fewer individuals at a time."
        )
        pairs = np.empty((0, 2), np.intp)
    pairs = pairs[samples[pairs[:, 0]] != samples[pairs[:, 1]]]
    judged = evidence.judged_pairs(panel.pairs(*np.concatenate([pairs, pairs[:, ::-1]]).T))
    return judged[(judged["conflicts"] <= judged["limit"]) & ~judged["clustered"]]
