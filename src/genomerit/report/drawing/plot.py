"""A figure as plain data: rows of panels, each with two axes and some marks. Lengths are in points."""

from collections.abc import Sequence
from typing import Literal, NamedTuple
from unicodedata import east_asian_width

import numpy as np

from genomerit.compute.arrays import Array

BLUE, PALE_BLUE, ORANGE, GREY, PALE_GREY, BLACK = "#2b6197", "#86b0d6", "#d9652b", "#5c6670", "#e3e6e9", "#1d2730"
PALETTE = (BLUE, ORANGE, "#3d9970", "#8e5ea2")
WIDTH, TEXT_SIZE, SMALL_TEXT = 720, 9, 8
_TOP, _BOTTOM, _RIGHT = 26, 38, 18
_LETTER = 0.6  # the mean width of one, for a size of 1


class Mark(NamedTuple):
    """NaN breaks a line and parts two areas. An infinite coordinate is the panel's edge."""

    kind: Literal["dots", "rings", "line", "dashes", "area"]
    x: Array
    y: Array
    colour: str
    size: float = 1.0
    """A dot's diameter, or a line's width."""
    opacity: float = 1.0
    label: str = ""
    """For the legend."""


class Axis(NamedTuple):
    label: str = ""
    limits: tuple[float | None, float | None] = (None, None)
    """From the left or the bottom. None follows the marks."""
    names: Sequence[tuple[float, str]] | None = None
    """Places and their texts, instead of numbers. A y axis with an empty list is not drawn."""
    log: bool = False


class Note(NamedTuple):
    """Text beside a point, on whichever side has more room."""

    x: float
    y: float
    text: str


class Panel(NamedTuple):
    marks: Sequence[Mark]
    x: Axis = Axis()
    y: Axis = Axis()
    title: str = ""
    notes: Sequence[Note] = ()
    message: str = ""
    """Shown in the middle, in place of marks."""


class Box(NamedTuple):
    """From the figure's top left corner."""

    left: float
    top: float
    width: float
    height: float


class Plot(NamedTuple):
    rows: Sequence[Sequence[Panel]]
    panel_height: float
    left: float = 65
    gaps: tuple[float, float] = (65, 43)
    ticks: int = 5
    """The most intervals that an axis of numbers is cut into."""
    legend: Sequence[Mark] = ()
    """For all the panels."""

    @property
    def height(self) -> float:
        return _TOP + len(self.rows) * (self.panel_height + self.gaps[1]) - self.gaps[1] + _BOTTOM

    def placed(self) -> list[tuple[Panel, Box]]:
        across, down = (WIDTH - self.left - _RIGHT + self.gaps[0]) / len(self.rows[0]), self.panel_height + self.gaps[1]
        return [
            (panel, Box(self.left + j * across, _TOP + i * down, across - self.gaps[0], self.panel_height))
            for i, row in enumerate(self.rows)
            for j, panel in enumerate(row)
        ]


def plain(text: object, longest: int = 40) -> str:
    """Users' text, on one line that an SVG file can hold, and no wider than so many Latin letters."""
    shown = "".join(own if own.isprintable() else " " for own in str(text)[: longest + 1])
    ends = np.cumsum(_letter_widths(shown))
    return shown if np.all(ends <= longest) else shown[: np.count_nonzero(ends < longest)] + "…"


def text_width(text: str, size: float = SMALL_TEXT) -> float:
    """Roughly, since the font is the browser's."""
    return _LETTER * size * sum(_letter_widths(text))


def _letter_widths(text: str) -> list[int]:
    return [2 if east_asian_width(own) in "WF" else 1 for own in text]
