"""Which of a table's columns make a pedigree, and what their cells mean."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from genomerit import progress
from genomerit.compute.arrays import Array, Floats, Mask
from genomerit.data.pedigree import FEMALE, MALE
from genomerit.data.pedigree_rows import PedigreeRows
from genomerit.data.table import MISSING_WORDS, Table
from genomerit.errors import InputError, some

CODES, UNLISTED = "codes", "unlisted"
"""Unknown-parent groups that stand in the parents' columns: negative numbers, or any name without a row."""

_HEADINGS = {
    "id": "id iid animal individual ind indiv progeny offspring calf child genotype line clone tree variety sample "
    "accession gid taxa self label name tier",
    "sire": "sire father pat paternal dad fatherline male maleparent pollen pollenparent parent1 par1 p1 vater padre",
    "dam": "dam mother mat maternal mum mom motherline female femaleparent seedparent parent2 par2 p2 mutter madre",
    "sex": "sex gender",
    "birth": "birth birthdate dateofbirth dob born birthday bdate birthyear yearofbirth yob byear",
}
_AFFIXES = r"(?:id)?(?:{})(?:id|no|nr|number|name|code|tag)?"
_ROW_NUMBERS = ("", "Unnamed: 0", "...1")
_UNKNOWN_WORDS = MISSING_WORDS | {"*", "unknown", "unk", "none", "missing"}
_ZERO = re.compile(r"0+([.,]0+)?")
_NEGATIVE = re.compile(r"[-−]\d+([.,]0+)?")
_WHOLE_FLOAT = re.compile(r"\d+[.,]00?")
_DAMAGED = {
    re.compile(
        r"\d([.,]\d+)?[eE]\+\d\d"
    ): "looks like an ID that a spreadsheet has rounded. Export the column as text.",
    re.compile(r"#[A-Z/0]+[!?]|#{3,}"): "is a spreadsheet's error. Correct it, or leave the cell empty.",
}
_ODD = re.compile(
    "|".join([*(own.pattern for own in (_ZERO, _NEGATIVE, *_DAMAGED)), *map(re.escape, _UNKNOWN_WORDS)]), re.IGNORECASE
)
_SEXES = {
    **dict.fromkeys(["m", "male", "1", "1.0", "bull", "steer", "ram", "boar", "stallion", "buck"], MALE),
    **dict.fromkeys(["f", "female", "2", "2.0", "cow", "heifer", "ewe", "sow", "gilt", "mare", "doe"], FEMALE),
}
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.](\d\d?)[-/.](\d\d?)(?:[ T].*)?|(\d\d)(\d\d)|\.0)?")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})(?: .*)?")
_MONTH_NAMED = re.compile(r"(\d\d?[- ][a-z]{3,}|[a-z]{3,} \d\d?,?)[- ]\d{4}", re.IGNORECASE)


def headed(names: Sequence[str], role: str) -> list[str]:
    """The names that head a role's column, the likeliest first."""
    squeezed = {name: re.sub(r"[\W_]", "", name.lower()) for name in names}
    patterns = [_AFFIXES.format(word) for word in _HEADINGS[role].split()]
    return list(dict.fromkeys(name for own in patterns for name in names if re.fullmatch(own, squeezed[name])))


def pedigree_rows(
    table: Table, columns: Sequence[str] = (), groups: str | None = None, earlier: Array | None = None
) -> PedigreeRows:
    """`columns` names the individual's, the sire's and the dam's. `groups` is a column, `CODES` or `UNLISTED`.

    `earlier` has the IDs of a pedigree with groups that this one adds to. They need no row, and it needs no group.
    """
    names = list(columns) or _find_columns(table)
    if len(names) != 3:
        raise InputError("--pedigree-columns needs three different names: the individual's, the sire's and the dam's.")
    ids, own_codes = identifiers(table, names[0])
    parents, codes = np.stack([identifiers(table, name, ids) for name in names[1:]], axis=1)
    kept = ids != ""
    table.refuse(
        names[0],
        ~kept & (np.any(parents != "", axis=0) | (own_codes == "")),
        "cannot be an individual's ID, since it means an unknown parent. Give it another ID, or remove the row.",
    )
    if not kept.any():
        raise InputError(f"{table.source} lists no individuals.")
    labels, ignored = np.full(parents.shape, "", object), len(set(codes[codes != ""]))
    if groups == CODES:
        labels, ignored = codes, 0
    elif groups == UNLISTED:
        listed = ids[kept] if earlier is None else np.append(ids[kept], earlier)
        unlisted = ~pd.Index(parents.ravel(), dtype=object).isin(listed).reshape(parents.shape)
        labels, parents, ignored = np.where(unlisted, parents + codes, ""), np.where(unlisted, "", parents), 0
    elif groups:
        labels[:] = table.levels(groups)
    if groups and earlier is None and np.all(labels == ""):
        cause = {CODES: "no parent is a negative number", UNLISTED: "every parent has a row"}.get(groups, "it is empty")
        raise InputError(f"--parent-groups {groups} finds no groups in {table.source}: {cause}.")
    others = [name for name in table.names if name not in names]
    sexes = sexes_in(table, sex[0]) if (sex := headed(others, "sex")) else np.full(len(table), "")
    births = _births(table, birth[0]) if (birth := headed(others, "birth")) else np.full(len(table), np.nan)
    (sires, dams), (sire_groups, dam_groups), lines = parents[:, kept], labels[:, kept], table.lines[kept]
    return PedigreeRows(
        ids[kept], sires, dams, lines, table.source, sexes[kept], births[kept], sire_groups, dam_groups, ignored
    )


def _find_columns(table: Table) -> list[str]:
    names = table.names
    sires, dams = headed(names, "sire"), headed(names, "dam")
    if sires and dams:
        others = [name for name in names if name not in (sires[0], dams[0])]
        unclaimed = [name for name in others if not headed([name], "sex") and not headed([name], "birth")]
        candidates = list(dict.fromkeys([*headed(others, "id"), *unclaimed]))
        if len(candidates) > 1:
            # Beside an ID there may be a name or a row number, so the column that holds the parents wins.
            parents = {*table.text(sires[0]), *table.text(dams[0])} - {"", "0"}
            if not (headed(candidates[:1], "id") and _identifying(table.text(candidates[0]), parents)):
                candidates.sort(key=lambda name: (-_identifying(table.text(name), parents), name in _ROW_NUMBERS))
        if candidates:
            return [candidates[0], sires[0], dams[0]]
    elif len(names) >= 3 and not sires and not dams and not any(headed(names[:3], own) for own in ("sex", "birth")):
        if not all(name.isdecimal() for name in names[:3]):
            progress.warn(f"{table.source}: columns {some(names[:3])} were taken as the individual, sire and dam.")
        return names[:3]
    raise InputError(
        f"{table.source} needs a column each for the individual, the sire and the dam, and has {some(names, 8)}. "
        "Head them id, sire and dam, or name them with --pedigree-columns."
    )


def _identifying(cells: Array, parents: set[str]) -> int:
    """How many parents a column lists, if it has a different value in most rows."""
    distinct = set(cells)
    return len(parents & distinct) if 2 * len(distinct) > len(cells) else 0


def _matching(cells: Array, test: Callable[[str], object]) -> Mask:
    return np.fromiter(map(bool, map(test, cells)), np.bool_, len(cells))


def identifiers(table: Table, name: str, listed: Array | None = None) -> tuple[Array, Array]:
    """A column's IDs, with '' for unknown, and the negative codes that stood for some of those."""
    codes, cells = pd.factorize(table.text(name))
    odd = np.flatnonzero(_matching(cells, _ODD.fullmatch))
    negative, unknown = np.zeros((2, len(cells)), np.bool_)
    negative[odd] = _matching(cells[odd], _NEGATIVE.fullmatch)
    unknown[odd] = negative[odd] | _matching(
        cells[odd], lambda own: own.lower() in _UNKNOWN_WORDS or _ZERO.fullmatch(own)
    )
    for damage, complaint in _DAMAGED.items():
        if (damaged := _matching(cells[odd], damage.fullmatch)).any():
            table.refuse(name, np.isin(codes, odd[damaged]), complaint)
    groups = np.full(len(cells), "", object)
    groups[negative] = ["-" + re.split("[.,]", cell[1:])[0] for cell in cells[negative]]
    # A column of numbers with gaps is saved by pandas as 12.0, which would no longer match the ID 12.
    floated = all(_WHOLE_FLOAT.fullmatch(cell) for cell in cells[~unknown])
    if floated and (listed is None or set(listed).isdisjoint(cells[~unknown])):
        cells = np.array([re.split("[.,]", cell)[0] for cell in cells], object)
    return np.where(unknown, "", cells)[codes], groups[codes]


def sexes_in(table: Table, name: str) -> Array:
    codes, cells = pd.factorize(table.text(name))
    if "0" in cells and "2" not in cells:  # coded 0 and 1, which either sex may be
        return np.full(len(table), "")
    return np.asarray(np.array([_SEXES.get(cell.lower(), "") for cell in cells])[codes])


def _births(table: Table, name: str) -> Floats:
    """Years. Where the column does not show whether days or months come first, only the year is used."""
    codes, cells = pd.factorize(table.text(name))
    parts = np.zeros((len(cells), 3), np.intp)
    year_last = np.zeros(len(cells), np.bool_)
    unread = []
    for k, cell in enumerate(cells):
        if found := _YEAR_FIRST.fullmatch(cell):
            parts[k] = [*map(int, filter(None, found.groups())), 0, 0][:3]
        elif found := _YEAR_LAST.fullmatch(cell):
            parts[k], year_last[k] = [int(found[3]), int(found[2]), int(found[1])], True
        elif _MONTH_NAMED.fullmatch(cell) and not pd.isna(date := pd.to_datetime(cell, errors="coerce")):
            parts[k] = date.year, date.month, date.day
        elif not _ZERO.fullmatch(cell) and cell.lower() not in _UNKNOWN_WORDS:
            unread.append(cell)
    if unread:
        progress.warn(f"{table.source}: births such as {some(unread, 2)} were not used. Write them as 2021-06-30.")
    may_be_month = [bool(np.all(own <= 12)) for own in parts[year_last, 1:].T]
    if may_be_month[0] == may_be_month[1]:
        parts[year_last, 1:] = 0
    elif may_be_month[1]:
        parts[year_last, 1:] = parts[year_last, :0:-1]
    years, months, days = parts.T
    dated = (months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)
    within = np.where(dated, (months - 1 + (days - 0.5) / 31) / 12, 0)
    return np.asarray(np.where(years > 0, years + within, np.nan)[codes])
