"""Options for an index of several traits, and for ranking on it."""

import math
from collections.abc import Mapping
from typing import Any

from genomerit.tasks.options.base import Options, as_given, names, one_of, option
from genomerit.tasks.options.pedigree import PedigreeFileOptions
from genomerit.tasks.options.reporting import ReportOptions


def weights(value: Any) -> dict[str, float]:
    """From a mapping, or from pairs such as 'milk=1,fat=4'. A name alone has the weight 1."""
    if isinstance(value, Mapping) or hasattr(value, "to_dict"):
        pairs = [(str(name), weight) for name, weight in value.items()]
    else:
        pairs = [own.rpartition("=")[::2] if "=" in own else (own, 1) for own in names(value)]
    parsed: dict[str, float] = {}
    for name, weight in pairs:
        try:
            number = float(str(weight).replace("−", "-"))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise ValueError(f"The weight of {name!r} must be a number, as in milk=1,fat=4.5.")
        if name.strip() in parsed:
            raise ValueError(f"It names {name.strip()!r} twice.")
        parsed[name.strip()] = number
    if not any(parsed.values()):
        raise ValueError("It needs a trait whose weight is not 0, as in milk=1,fat=4.5.")
    return parsed


class IndexOptions(Options):
    index: dict[str, float] | None = option(
        None, weights, "TRAIT=WEIGHT,...", "Each trait's weight, negative where less is better. One trait needs none."
    )
    index_units: str | None = option(
        None, one_of("trait", "sd"), "UNIT", "A weight is for a unit of the `trait` (default), or for a genetic `sd`."
    )


class RankOptions(IndexOptions, PedigreeFileOptions, ReportOptions):
    base: Any = option(
        None, as_given, "FILE|YEAR|DIR", "Whose mean is 0: a list of IDs, a birth year, or an earlier ranking's base."
    )
    pedigree: Any = option(None, as_given, "FILE", "A pedigree with birth dates, for a --base that is a year.")
    previous: Any = option(
        None, as_given, "DIR", "An earlier ranking to compare with. Its index and base hold unless others are given."
    )
    candidates: Any = option(None, as_given, "FILE", "Rank only these IDs. The base may lie outside them.")
    xlsx: bool = option(True, bool, "", "Write ranking.xlsx.")
