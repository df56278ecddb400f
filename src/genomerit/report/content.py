"""What a report holds, apart from how it looks. All text here is plain: `markup` escapes it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Self

import pandas as pd

from genomerit.report.drawing.plot import Plot

Trust = Literal["sound", "caution", "unsound"]
_MOST_ROWS = 100


@dataclass(frozen=True)
class Column:
    heading: str
    source: str
    style: str | None = None
    """The format of a number. None for text."""
    error: str | None = None
    """The column of its standard error."""

    def cell(self, row: Mapping[Any, Any]) -> str:
        value, error = row[self.source], row.get(self.error)
        if self.style is None:
            return "" if pd.isna(value) else str(value)
        return number(value, self.style) + ("" if pd.isna(error) else f" ± {number(error, self.style)}")


def number(value: Any, style: str = "g") -> str:
    """The style `g` gives three significant digits, and writes thousands out."""
    if pd.isna(value):
        return ""
    if style == "g":
        style = ",.0f" if 99.95 <= abs(value) < 1e9 else "#.3g" if value else ".0f"
    return format(value, f"z{style}").replace("-", "−")


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[Column]
    rows: list[list[str]]
    note: str = ""
    folded: bool = False
    """Shown once the reader opens it."""

    @classmethod
    def of(
        cls, title: str, frame: pd.DataFrame, columns: Iterable[Column], note: str = "", folded: bool = False
    ) -> Self:
        """Columns that the frame lacks, or in which it has nothing, are left out."""
        names = frame.columns.tolist()
        rows = [dict(zip(names, row, strict=True)) for row in frame.iloc[:_MOST_ROWS].to_numpy(object).tolist()]
        shown = [own for own in columns if own.source in names and any(own.cell(row) for row in rows)]
        if len(frame) > _MOST_ROWS:
            note = f"{note} These are the first {_MOST_ROWS} of {len(frame):,} rows.".strip()
        return cls(title, shown, [[own.cell(row) for own in shown] for row in rows], note, folded)


@dataclass(frozen=True)
class Chart:
    name: str
    caption: str
    draw: Callable[[], Plot]

    @cached_property
    def plot(self) -> Plot:
        return self.draw()


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[str | Table | Chart]
    """Paragraphs, tables and charts, in order."""

    @property
    def charts(self) -> list[Chart]:
        return [part for part in self.parts if isinstance(part, Chart)]


@dataclass(frozen=True)
class Page:
    title: str
    trust: Trust
    verdict: str
    facts: dict[str, str]
    overview: list[Table]
    sections: list[Section]
    cautions: list[str] = field(default_factory=list)
