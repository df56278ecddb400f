"""Calls that are numbers: allele counts, −1/0/1 scores, and fractional or polyploid dosages."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array
from genomerit.data.collector import Collector
from genomerit.data.genotypes import Genotypes
from genomerit.data.table import MISSING_WORDS
from genomerit.errors import InputError
from genomerit.formats.genotypes.cell_scanner import UNREAD
from genomerit.formats.genotypes.grid import Grid, Spelling
from genomerit.formats.genotypes.hints import Hints

Dialect = Callable[[Array], Array]
"""Turns a block of a file's numbers into dosages. It may change them in place."""

_LEAST_LOW_SHARE = 0.05


def _meaning(hints: Hints, cell: str) -> float:
    if cell.lower() in MISSING_WORDS or cell in hints.missing_calls or cell in ("--", "./.", ".|."):
        return np.nan
    if re.fullmatch(r"[01]([/|][01])+", cell) and len(cell) == 2 * (hints.ploidy or 2) - 1:
        return cell.count("1")
    return float(plain) if re.fullmatch(r"-?[0-9](\.[0-9]+)?", plain := cell.replace("−", "-")) else UNREAD


def as_written(values: Array) -> Array:
    return values


def centred(values: Array) -> Array:
    return values + 1


def _minus_one_missing(values: Array) -> Array:
    values[values == -1] = np.nan
    return values


def _proven(values: Array, ploidy: int, grid: Grid) -> Dialect:
    """−1 is a homozygote in some tables and a missing call in others. The rest of the values must show which."""
    low, high = np.count_nonzero((values < 0) & (values >= -1)), np.count_nonzero((values > 1) & (values <= ploidy))
    if not low:
        return as_written
    if high > low / 10:
        progress.warn(f"{grid.path} holds both −1 and values above 1, so −1 is read as a missing call.")
        return _minus_one_missing
    if not high and ploidy == 2 and (low > _LEAST_LOW_SHARE * values.size or np.isnan(values).any()):
        progress.warn(f"{grid.path} holds only values from −1 to 1, so they are read as 0 to 2 copies.")
        return centred
    grid.refuse(
        0,
        (values > 1) if high else (values < 0),
        lambda row, column: (
            f"with this {values[row, column]:g}, the table does not show what its −1 means. Correct the call, or add "
            "--format centred if −1, 0 and 1 are the genotypes, or --missing-call=-1 if −1 is a missing call."
        ),
    )
    return as_written


def read_counts(grid: Grid, ids: Array, markers: pd.DataFrame, hints: Hints, dialect: Dialect | None) -> Genotypes:
    """Without a dialect, the first block must prove one, which the rest must fit."""
    ploidy = hints.ploidy or 2
    collector = Collector(len(ids), len(markers), str(grid.path), ploidy)
    codes = pd.to_numeric(pd.Series(hints.missing_calls, dtype=object), errors="coerce").dropna().tolist()
    for start, block in grid.blocks(Spelling(partial(_meaning, hints), "a number", numeric=True)):
        for code in codes:
            block[block == np.float32(code)] = np.nan
        dialect = dialect or _proven(block, ploidy, grid)
        values = dialect(block)
        grid.refuse(start, (values < 0) | (values > ploidy), partial(_out_of_range, block, dialect, ploidy))
        collector.put_amounts(*((start, 0, values.T) if grid.by_marker else (0, start, values)))
    return Genotypes.collected(ids, markers, collector)


def _out_of_range(block: Array, dialect: Dialect, ploidy: int, row: int, column: int) -> str:
    value, limits = f"{block[row, column]:g}", "−1 to 1" if dialect is centred else f"0 to {ploidy}"
    return (
        f"the call {value!r} is outside {limits}. Correct it; or add --missing-call={value} if it means no call, "
        "--ploidy for polyploid dosages, or --format for another program's codes."
    )


def refuse_headless(grid: Grid, is_call: Callable[[str], object]) -> None:
    if len(grid.names) > 3 and all(is_call(name) or name.lower() in MISSING_WORDS for name in grid.names):
        raise InputError(f"{grid.path}, line {grid.header_line}: these are calls, not names. Add a header above them.")
