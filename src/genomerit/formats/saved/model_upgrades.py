"""The entries of a model that was saved in an earlier format, as the present format would hold them."""

from typing import Any

import numpy as np

Entry = dict[str, Any]


def upgraded_effects(saved: Entry, version: int) -> Entry:
    if version < 2:  # it had marker terms and single measured traits only
        saved |= dict.fromkeys(("tuning", "environment", "maternal", "covariances"))
        saved |= {"heritable": {name: name != "dominance" for name in saved["terms"]}, "parent_groups": ()}
        saved["diagonals"] = {}
        for trait in saved["traits"].values():
            trait |= {"group_effects": np.empty(0), "environments": (), "scores": None}
    return saved


def upgraded_training(saved: Entry, version: int) -> Entry:
    if version < 2:
        saved |= {"genotypes": dict(saved), "pedigree": None, "ungenotyped": ()}
        saved |= {"records": {}, "sketches": {}, "maternal": {}}
        for layout in saved["traits"].values():
            layout |= dict.fromkeys(("dams", "environments", "rows"))
    return saved
