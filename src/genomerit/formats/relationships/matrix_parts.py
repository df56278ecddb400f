"""The folders that `relationship --part i/N` writes: some tiles of each matrix, and what the whole is to be."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from genomerit.compute.arrays import Array, Floats
from genomerit.compute.features.tiles import Tiling
from genomerit.errors import InputError, some
from genomerit.formats import folder
from genomerit.formats.relationships import matrices
from genomerit.formats.relationships.matrices import Identity
from genomerit.formats.relationships.matrix_files import IDS
from genomerit.version import __version__

COMMAND = f"{matrices.COMMAND} --part"
_FORMAT = 1  # of the tiles. Parts from before it was written down have this one


def folder_of(out: Path, number: int, count: int) -> Path:
    """Each part has its own, so that all the jobs of an array can be given one `out`."""
    return out / f"part-{number}-of-{count}"


def tiles_of(tiling: Tiling, number: int, count: int) -> range:
    return range(number - 1, len(tiling), count)


def _file_of(term: str) -> str:
    return f"{Path(term).name}.tiles.npy"


def write(staging: Path, ids: Array, tiling: Tiling, entries: dict[Identity, Floats]) -> dict[str, Any]:
    """Returns what `Part.read` needs from the summary."""
    matrices.write_ids(ids, staging)
    for identity, values in entries.items():
        np.save(staging / _file_of(identity.name), values)
    return {
        "format": _FORMAT,
        "order": tiling.order,
        "ids_checksum": matrices.checksum(np.fromfile(staging / IDS, np.uint8)),
        "terms": [vars(identity) for identity in entries],
        "checksums": {identity.name: matrices.checksum(values) for identity, values in entries.items()},
    }


@dataclass(frozen=True, eq=False)
class Part:
    path: Path
    summary: dict[str, Any]
    number: int
    count: int
    tiling: Tiling
    ids: list[str]
    terms: list[Identity]
    checksums: dict[str, int]

    @classmethod
    def read(cls, path: Path) -> Self:
        summary = folder.read_summary(path) or {}
        try:
            own, (number, count) = summary["part"], summary["options"]["part"]
            if own.get("format", 1) > _FORMAT:
                raise InputError(f"{path} is from genomerit {summary['version']}, and this is {__version__}. Upgrade.")
            listing = np.fromfile(path / IDS, np.uint8)
            if matrices.checksum(listing) != own["ids_checksum"]:
                raise _damaged(path / IDS)
            ids, terms = listing.tobytes().decode().split("\n")[:-1], [Identity(**term) for term in own["terms"]]
            checksums = {term.name: own["checksums"][term.name] for term in terms}
            return cls(path, summary, number, count, Tiling(len(ids), own["order"]), ids, terms, checksums)
        except (AttributeError, KeyError, TypeError, OSError):
            raise _damaged(path) from None

    def paste(self, term: str, whole: Floats) -> None:
        tiles, path = tiles_of(self.tiling, self.number, self.count), self.path / _file_of(term)
        sizes = [self.tiling.entries(tile) for tile in tiles]
        if (entries := matrices.read_intact(path, (sum(sizes),), self.checksums[term])) is None:
            raise _damaged(path)
        for tile, own in zip(tiles, np.split(entries, np.cumsum(sizes)[:-1]), strict=True):
            self.tiling.paste(tile, own, whole)


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is incomplete or has changed since it was written. Run that part again.")


def find(places: Iterable[Path]) -> list[Part]:
    """Each place is a part's folder, or holds some."""
    paths = []
    for place in places:
        is_part = (folder.read_summary(place) or {}).get("command") == COMMAND
        if not (found := [place] if is_part else sorted(place.glob(matrices.PART_FOLDERS))):
            raise InputError(
                f"{place} holds no results of `genomerit {COMMAND}`. To join genotype files, use `genomerit convert`."
            )
        paths += found
    return [Part.read(path) for path in paths]


def check_complete(parts: Sequence[Part]) -> None:
    """Refuse anything but one of each part of the same matrices."""
    first = parts[0]
    for part in parts:
        if difference := _difference(first, part):
            raise InputError(
                f"{first.path} and {part.path} do not match: {difference}. "
                "Run every part with the same genotypes and options."
            )
    numbers = Counter(part.number for part in parts)
    if repeated := [part for part in parts if numbers[part.number] > 1]:
        paths = [part.path for part in repeated if part.number == repeated[0].number]
        raise InputError(f"Part {repeated[0].number} is given more than once: {some(paths)}. Give each part once.")
    if missing := [f"{number}/{first.count}" for number in range(1, first.count + 1) if number not in numbers]:
        raise InputError(f"{len(missing):,} of the {first.count:,} parts are missing. Run --part {some(missing, 20)}.")


def _difference(one: Part, other: Part) -> str | None:
    ours, theirs = ({term.name: term for term in part.terms} for part in (one, other))
    if one.count != other.count:
        return f"one is of {one.count:,} parts and the other of {other.count:,}"
    if one.ids != other.ids or one.tiling != other.tiling:
        return "they have different individuals, or the same in another order"
    if ours.keys() != theirs.keys():
        return f"one has the terms {', '.join(ours)} and the other {', '.join(theirs)}"
    if unlike := [name for name in ours if ours[name].fingerprint != theirs[name].fingerprint]:
        return f"their {unlike[0]} matrices come from different genotypes, filters or settings"
    return None
