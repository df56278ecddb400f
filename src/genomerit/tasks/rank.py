"""`rank`: one index of several traits, on a fixed base, beside the last run's."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array
from genomerit.errors import InputError, some
from genomerit.formats.tabular.spreadsheet import write_workbook
from genomerit.selection import ranking
from genomerit.selection.index import Index
from genomerit.tasks.decisions.evaluations import Evaluations, ResultSource, results_from
from genomerit.tasks.decisions.genetic_base import GeneticBase
from genomerit.tasks.options.ranking import RankOptions
from genomerit.tasks.outcome import Results
from genomerit.tasks.reading.id_lists import ids_from
from genomerit.tasks.run import running

_SHEETS = {"ranking": "Ranking", "changes": "Changes", "weights": "Weights", "base": "Base"}


class Ranking(Results):
    """The tables `ranking` and `weights`; `base` if there is one, and `changes` after an earlier ranking."""

    def headlines(self) -> list[pd.DataFrame]:
        best = self.ranking.head(10).filter(["rank", "id", "index", "reliability"])
        if "changes" in self.tables:
            before = self.changes.set_index("id")["previous_rank"].astype("string").fillna(ranking.NEW)
            best["previous_rank"] = best["id"].map(before)
        return [self.weights, best]

    def _write_other_files(self, staging: Path, summary: dict[str, Any]) -> None:
        if summary["options"]["xlsx"]:
            sheets = {title: self.tables[name] for name, title in _SHEETS.items() if name in self.tables}
            write_workbook(sheets, staging / "ranking.xlsx")


@RankOptions.documents
def rank(fits: ResultSource | Sequence[ResultSource], **options: Any) -> Ranking:
    """Rank individuals on an index, from the results or folders of one or more runs of `fit` and `predict`."""
    parsed = RankOptions.parse(options)
    sources = tuple(fits) if isinstance(fits, list | tuple) else (fits,)
    named = tuple(os.fspath(own) if isinstance(own, str | os.PathLike) else "<Results>" for own in sources)
    with running("rank", parsed, fits=named) as summary:
        previous = None if parsed.previous is None else _earlier(parsed.previous)
        weights, units = parsed.index, parsed.index_units
        if previous and weights is None:
            weights, units = previous.summary["index"]["weights"], units or previous.summary["index"]["units"]
        evaluations = Evaluations.read(fits, weights or ())
        weights, units = evaluations.weights(weights), units or "trait"
        index = evaluations.index(weights, units)
        base = GeneticBase.chosen(parsed, index.merit.index, GeneticBase.of(previous) if previous else None)
        means = ranking.base_means(index, base.ids)
        frames = {
            "ranking": ranking.ranking(index, _candidates(parsed.candidates, index), means),
            "weights": ranking.weights_table(index, weights, means),
        }
        if len(base.ids):
            frames["base"] = pd.DataFrame({"id": base.ids})
        summary["index"] = {
            "weights": weights,
            "units": units,
            "genetic_sd": np.sqrt(index.variance),
            "exact_reliability": index.exact,
        }
        summary["base"] = {"individuals": len(base.ids), "year": base.year}
        progress.count("ranked", len(frames["ranking"]))
        _qualify_reliabilities(index, frames["ranking"])
        if previous:
            frames["changes"] = _compared(frames["ranking"], previous, summary, base)
        return Ranking(frames, summary).saved_to(parsed.out)


def _earlier(source: object) -> Results:
    results, name = results_from(source, ("rank",), ("ranking", "base"))
    table = results.ranking
    numbers = table.reindex(columns=["rank", "index", "reliability"]).select_dtypes("number")
    if numbers.shape[1] < 3 or numbers[["rank", "index"]].isna().any(axis=None) or not table["id"].is_unique:
        raise InputError(f"ranking.csv of {name} has been changed, so it cannot be compared with.")
    return results


def _candidates(given: object, index: Index) -> Array:
    evaluated = index.merit.index
    if given is None:
        return evaluated.to_numpy(object)
    ids = ids_from(given, evaluated, "--candidates")
    found = evaluated.get_indexer(pd.Index(ids)) >= 0
    if not found.any():
        raise InputError(
            f"None of the --candidates has a value. Their IDs look like {some(ids[:2])}; "
            f"those with values look like {some(evaluated[:2])}."
        )
    progress.drop("candidates", "no value", ids[~found])
    return np.asarray(ids[found])


def _qualify_reliabilities(index: Index, table: pd.DataFrame) -> None:
    if not index.exact and np.isnan(index.variance):
        unknown = [name for name, part in index.parts.items() if np.isnan(part.variance)]
        progress.warn(f"The index has no reliability, since the results do not hold the variance of {some(unknown)}.")
    elif absent := int(table["reliability"].isna().sum()):
        progress.warn(f"Individuals whose evaluation gave no reliability, and whose index has none: {absent:,}.")
    elif not index.exact:
        progress.say(
            "The index's reliability takes its parts to be uncorrelated, unless they were fitted --joint and the "
            "individual was not imputed."
        )
    if table["index"].nunique() == 1 and len(table) > 1:
        progress.warn("All have the same index, so the order means nothing. Is the genetic variance 0?")


def _compared(now: pd.DataFrame, previous: Results, summary: dict[str, Any], base: GeneticBase) -> pd.DataFrame:
    if any(previous.summary["index"][name] != summary["index"][name] for name in ("weights", "units")):
        progress.warn("The previous ranking had another index, so part of every change comes from the weights.")
    if set(GeneticBase.of(previous).ids) != set(base.ids):
        progress.warn("The previous ranking had another base, which shifts every index_change by the same amount.")
    elif not len(base.ids):
        progress.warn("There is no --base, so 0 is each fit's own mean, which moves as genotypes are added.")
    table = ranking.changes(now, previous.ranking)
    both = table.dropna(subset="index_change")
    if not len(both):
        progress.warn("No individual is in both rankings.")
    for status in (ranking.NEW, ranking.LEFT):
        progress.count(status, (table["status"] == status).sum())
    varied = len(both) > 2 and both[["index", "previous_index"]].nunique().min() > 1
    summary["changes"] = {
        "in_both": len(both),
        "mean": both["index_change"].mean(),
        "sd": both["index_change"].std(),
        "rank_correlation": both["index"].corr(both["previous_index"], "spearman") if varied else None,
    }
    return table
