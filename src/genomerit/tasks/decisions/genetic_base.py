"""The `base` option: the individuals whose mean value is 0."""

import os
import re
from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array
from genomerit.errors import InputError, some
from genomerit.tasks.decisions.evaluations import results_from
from genomerit.tasks.options.ranking import RankOptions
from genomerit.tasks.outcome import Results
from genomerit.tasks.reading.id_lists import ids_from
from genomerit.tasks.reading.pedigrees import pedigree_rows_from

_FEW = 10


@dataclass(frozen=True, eq=False)
class GeneticBase:
    ids: Array
    """Empty for no base."""
    year: int | None = None

    @classmethod
    def of(cls, ranking: Results) -> Self:
        """The base that an earlier ranking stood on."""
        listed, noted = ranking.tables.get("base", pd.DataFrame({"id": []})), ranking.summary["base"]
        if len(listed) != noted["individuals"]:
            raise InputError("base.csv of the earlier ranking is missing or has been changed. Give a list with --base.")
        return cls(listed["id"].to_numpy(object), noted["year"])

    @classmethod
    def chosen(cls, options: RankOptions, evaluated: "pd.Index[str]", earlier: Self | None) -> Self:
        base = cls._named(options, evaluated, earlier)
        if len(absent := base.ids[evaluated.get_indexer(pd.Index(base.ids)) < 0]):
            raise InputError(
                f"{len(absent):,} of the base's {len(base.ids):,} individuals have no value here: {some(absent)}. "
                "Without them the base would move. Add the folder of `fit` or `predict` that scores them, or give "
                "--base a list without them."
            )
        if 0 < len(base.ids) < _FEW:
            progress.warn(f"The base has only {len(base.ids)} individuals, so news of any one moves every index.")
        return base

    @classmethod
    def _named(cls, options: RankOptions, evaluated: "pd.Index[str]", earlier: Self | None) -> Self:
        given = options.base
        if given is None:
            return earlier or cls(np.empty(0, object))
        if isinstance(given, str | Integral) and re.fullmatch(r"\d{1,4}", str(given)):
            return cls._born_in(int(str(given)), options, evaluated, earlier)
        if isinstance(given, Results) or (isinstance(given, str | os.PathLike) and os.path.isdir(given)):  # noqa: PTH112
            base = cls.of(results_from(given, ("rank",), ("ranking", "base"))[0])
            if not len(base.ids):
                raise InputError("The ranking given to --base had no base. Give a list of IDs or a birth year.")
            return base
        return cls(ids_from(given, evaluated, "--base"))

    @classmethod
    def _born_in(cls, year: int, options: RankOptions, evaluated: "pd.Index[str]", earlier: Self | None) -> Self:
        if earlier and earlier.year == year:  # individuals of that year who were genotyped since would move it
            progress.say(f"The base is the previous ranking's {len(earlier.ids):,} individuals born in {year}.")
            return earlier
        if options.pedigree is None:
            raise InputError(f"--base {year} is a birth year. Give a --pedigree with a column of birth dates or years.")
        rows = pedigree_rows_from(options.pedigree, options)
        if np.isnan(rows.births).all():
            raise InputError(f"--base {year} needs birth dates, and {rows.source} has none. Head their column 'birth'.")
        years = np.where(evaluated.get_indexer(pd.Index(rows.ids)) >= 0, np.floor(rows.births), np.nan)
        if not len(ids := pd.unique(rows.ids[years == year])):
            known = years[~np.isnan(years)]
            span = f"They were born from {known.min():.0f} to {known.max():.0f}" if len(known) else "None has a date"
            raise InputError(f"No individual with a value was born in {year}. {span} in {rows.source}.")
        return cls(np.asarray(ids), year)
