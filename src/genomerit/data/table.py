"""A user's table, kept as it was typed until a column is asked for as text or as numbers."""

import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from genomerit.compute.arrays import Array, Floats, Mask
from genomerit.errors import InputError, did_you_mean

MISSING_WORDS = frozenset({"", ".", "-", "?", "na", "n/a", "#n/a", "nan", "null", "<na>"})
"""Cells that mean 'not recorded' in a column of numbers, in any case."""
_MISSING_LEVELS = frozenset({"", ".", "NA", "N/A", "#N/A", "NaN", "NULL", "<NA>"})  # '-' and 'na' can be real levels

_DECIMAL_COMMA = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+(?=,))(,\d+)?([eE][-+]?\d+)?")
_THOUSANDS_COMMA = re.compile(r"[-+]?([1-9]\d{0,2}(,\d{3})+|\d{1,3})(\.\d+)?")
_THOUSANDS_POINT = re.compile(r"[-+]?([1-9]\d{0,2}(\.\d{3})+|\d{1,3})")
_THOUSANDS_SPACE = re.compile(r"[-+]?[1-9]\d{0,2}([ '’]\d{3})+([.,]\d+)?")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_SENTINEL = re.compile(r"-9|-?99\d*")


def _plain(number: str) -> str:
    """With ordinary digits and minus sign, and no spaces or apostrophes between thousands."""
    if not number.isascii():
        number = unicodedata.normalize("NFKC", number).replace("−", "-")
    return re.sub("[ '’]", "", number) if _THOUSANDS_SPACE.fullmatch(number) else number


def _is_bare(cells: list[str]) -> bool:
    """Of cells with only these characters, `float` takes just those that are a `_NUMBER`."""
    return not "".join(cells).encode(errors="replace").translate(None, b"0123456789.eE+-")


def as_text(values: "pd.Series[Any]") -> Array:
    """Cells as stripped text, with '' for none. A whole number loses the '.0' that a float column gave it."""
    if pd.api.types.infer_dtype(cells := np.asarray(values), skipna=False) == "string":
        return np.fromiter(map(str.strip, cells.tolist()), object, len(cells))
    texts = [
        "" if absent else str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).strip()
        for value, absent in zip(values.tolist(), values.isna().tolist(), strict=True)
    ]
    return np.array(texts, dtype=object)


@dataclass(frozen=True, eq=False)
class Table:
    cells: pd.DataFrame
    lines: Array
    """Each row's line in its file, for messages."""
    source: str
    semicolons: bool = False
    """Spreadsheets separate cells with semicolons where the comma is the decimal mark."""

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, source: str) -> Self:
        """An index counts as the first column if it has a name or holds text."""
        if frame.index.name not in frame.columns and (frame.index.name or frame.index.inferred_type == "string"):
            frame = frame.reset_index(allow_duplicates=True)
        return cls(frame.rename(columns=str), np.arange(1, len(frame) + 1), source)

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    def place(self, row: int, name: str) -> str:
        return f"{self.source}, line {self.lines[row]}, column {name!r}"

    def _column(self, name: str) -> "pd.Series[Any]":
        if name not in self.names:
            raise InputError(f"{self.source} has no column {name!r}. {did_you_mean(name, self.names)}")
        if self.names.count(name) > 1:
            raise InputError(f"{self.source} has {self.names.count(name)} columns called {name!r}. Rename all but one.")
        return self.cells[name]

    def text(self, name: str) -> Array:
        return as_text(self._column(name))

    def levels(self, name: str, missing: Collection[str] = ()) -> Array:
        """A column of classes, with '' where none is recorded. 'herd:year' crosses two columns."""
        if name not in self.names and ":" in name:
            parts = [self.levels(part.strip(), missing) for part in name.split(":")]
            if any(":" in level for part in parts for level in set(part)):  # keep ('a:b', 'c') apart from ('a', 'b:c')
                parts = [np.array([level.replace(":", r"\:") for level in part], dtype=object) for part in parts]
            return np.array([":".join(row) if all(row) else "" for row in zip(*parts, strict=True)], dtype=object)
        text = self.text(name)
        text[pd.Index(text).isin([*_MISSING_LEVELS, *missing])] = ""
        return text

    def numbers(self, name: str, missing: Collection[str] | None = None) -> Floats:
        """A column of numbers, with NaN where none is recorded. `missing` is None where --missing does not apply."""
        column = self._column(name)
        if pd.api.types.is_numeric_dtype(column):
            values = column.to_numpy(np.float64, na_value=np.nan, copy=True)
        else:
            values = self._parse(name, missing)
        values[np.isin(values, [float(code) for code in missing or () if _NUMBER.fullmatch(code)])] = np.nan
        self.refuse(name, np.isinf(values), "is not a finite number. Correct it, or leave the cell empty.")
        return values

    def measurements(self, name: str, missing: Collection[str] = ()) -> Floats:
        """Like `numbers`, but a run of nines far from all the other values is refused as an undeclared code."""
        values = self.numbers(name, missing)
        distinct = np.unique(values[~np.isnan(values)])
        suspect = distinct % 1 == 0
        suspect[suspect] = [bool(_SENTINEL.fullmatch(f"{value:.0f}")) for value in distinct[suspect].tolist()]
        others = distinct[~suspect]
        for value in distinct[suspect] if len(others) > 1 else ():
            spread = others[-1] - others[0]
            gap = max(others[0] - value, value - others[-1])
            negative_among_positive = value < 0 <= others[0] and (gap > spread / 10 or np.sum(values == value) > 1)
            if gap > spread or negative_among_positive:
                self.refuse(
                    name,
                    values == value,
                    f"looks like a code for a missing value, since the others lie between {others[0]:g} and "
                    f"{others[-1]:g}. If so, add --missing {value:.0f}; if it is real, write it as {value:.0f}.0001.",
                )
        return values

    def refuse(self, name: str, wrong: Mask, complaint: str) -> None:
        """Stop at the first of the `wrong` rows, if there is one."""
        if wrong.any():
            row = int(wrong.argmax())
            raise InputError(f"{self.place(row, name)}: {self.text(name)[row]!r} {complaint}")

    def _parse(self, name: str, missing: Collection[str] | None) -> Floats:
        codes, distinct = pd.factorize(self.text(name))
        declared = set(missing or ())
        cells = ["" if cell.lower() in MISSING_WORDS or cell in declared else cell for cell in distinct.tolist()]
        cells = cells if _is_bare(cells) else list(map(_plain, cells))
        cells = self._with_decimal_points(name, cells, codes)
        with suppress(ValueError):
            if _is_bare(cells):
                return np.asarray(np.array([float(cell or "nan") for cell in cells])[codes])
        row = int(np.array([bool(cell) and not _NUMBER.fullmatch(cell) for cell in cells])[codes].argmax())
        remedy = "leave the cell empty" if missing is None else "declare it with --missing"
        raise InputError(
            f"{self.place(row, name)}: {distinct[codes[row]]!r} is not a number. "
            f"Correct it, or {remedy} if it means no record."
        )

    def _with_decimal_points(self, name: str, cells: list[str], codes: Array) -> list[str]:
        """The whole column decides what a comma or a point means; where it cannot, the user must."""

        def all_are(form: re.Pattern[str]) -> bool:
            return all(form.fullmatch(cell) for cell in cells if cell)

        def refuse_ambiguous(mark: str) -> None:
            self.refuse(
                name,
                np.array([mark in cell for cell in cells], np.bool_)[codes],
                f"is ambiguous: its {mark!r} may mark decimals or thousands. "
                "Save the column with decimal points and no thousands separators.",
            )

        if "," not in (text := "".join(cells)):
            if "." not in text or not all_are(_THOUSANDS_POINT):
                return cells
            if any(cell.count(".") > 1 for cell in cells):
                return [cell.replace(".", "") for cell in cells]
            if self.semicolons and self._uses_decimal_commas:
                refuse_ambiguous(".")
            return cells
        decimal, thousands = all_are(_DECIMAL_COMMA), all_are(_THOUSANDS_COMMA)
        if decimal and thousands and not self.semicolons:
            refuse_ambiguous(",")
        if decimal:
            return [cell.replace(".", "").replace(",", ".") for cell in cells]
        return [cell.replace(",", "") for cell in cells] if thousands else cells

    @cached_property
    def _uses_decimal_commas(self) -> bool:
        return any(re.fullmatch(r"-?\d+,\d+", str(cell)) for cell in self.cells.to_numpy().ravel())
