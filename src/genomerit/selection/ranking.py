"""An index's order of merit on a genetic base, and how it differs from an earlier one."""

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Array
from genomerit.selection.index import Index

NEW, LEFT, UP, DOWN, SAME = "new", "left", "up", "down", "same"


def base_means(index: Index, base: Array) -> "pd.Series[float]":
    """Of each part. Without a base the values stay as they were evaluated."""
    return index.values.loc[base].mean().fillna(0.0)


def ranking(index: Index, ids: Array, means: "pd.Series[float]") -> pd.DataFrame:
    """Best first. Equals stand in the order of their IDs, so that they do not change places between runs."""
    merit = index.merit.loc[ids] - sum(weight * means[name] for name, weight in index.weights.items())
    merit = merit.sort_index().sort_values(ascending=False, kind="stable")
    columns = {"index": merit.to_numpy(), "reliability": index.reliabilities.reindex(merit.index).to_numpy()}
    rows = index.values.index.get_indexer(merit.index)
    for name in index.parts:
        columns[f"{name}_value"] = index.values[name].to_numpy()[rows] - means[name]
        columns[f"{name}_reliability"] = index.part_reliabilities[name].to_numpy()[rows]
    return pd.DataFrame({"rank": np.arange(1, len(merit) + 1), "id": merit.index, **columns})


def weights_table(index: Index, given: dict[str, float], means: "pd.Series[float]") -> pd.DataFrame:
    """`emphasis` is each trait's share of Σ |w| σ."""
    table = pd.DataFrame(
        [(name, given[name], index.weights[name], np.sqrt(own.variance)) for name, own in index.parts.items()],
        columns=["trait", "weight", "weight_per_unit", "genetic_sd"],
    )
    pull = (table["weight_per_unit"].abs() * table["genetic_sd"]).where(table["weight"] != 0, 0.0)
    return table.assign(emphasis=pull / pull.sum(skipna=False), base_mean=means[table["trait"]].to_numpy())


def changes(now: pd.DataFrame, before: pd.DataFrame) -> pd.DataFrame:
    """Everyone in either ranking: the largest changes of index first, then the newcomers, then those who left."""
    shown = ["rank", "index", "reliability"]
    table = now.set_index("id")[shown].join(before.set_index("id")[shown].add_prefix("previous_"), how="outer")
    rise, change = table["previous_rank"] - table["rank"], table["index"] - table["previous_index"]
    change = change.mask(change.abs() <= 1e-9 * table["index"].abs().max(), 0.0)  # the file kept ten digits
    cases = [table["previous_rank"].isna(), table["rank"].isna(), rise > 0, rise < 0]
    table = table.assign(
        status=np.select(cases, [NEW, LEFT, UP, DOWN], SAME), rank_change=rise, index_change=change, size=-change.abs()
    )
    table = table.sort_values(["size", "rank", "previous_rank"]).reset_index()
    columns = "id status rank previous_rank rank_change index previous_index index_change reliability"
    whole = dict.fromkeys(["rank", "previous_rank", "rank_change"], "Int64")
    return table[[*columns.split(), "previous_reliability"]].astype(whole)
