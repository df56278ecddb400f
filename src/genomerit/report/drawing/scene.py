"""A plot laid out as shapes and texts, in points from the top left, for an SVG or a PNG file to paint."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from genomerit.compute.arrays import Array
from genomerit.report.drawing import scales
from genomerit.report.drawing.marks import broken
from genomerit.report.drawing.plot import GREY, SMALL_TEXT, TEXT_SIZE, WIDTH, Box, Mark, Panel, Plot, text_width

_TICK, _SWATCH = 3.5, 12
_BLEED = 2  # a dot on a limit shows whole
_FARTHEST = 50  # panels' lengths; painters' coordinates are bounded


class Text(NamedTuple):
    text: str
    x: float
    y: float
    """Of the middle of its height."""
    anchor: Literal["start", "middle", "end"] = "middle"
    size: float = SMALL_TEXT
    bold: bool = False
    upwards: bool = False


class Scene:
    def __init__(self, plot: Plot) -> None:
        self.height = plot.height
        self.layers: list[tuple[Box, list[Mark]]] = []
        """Marks, and the box outside which they do not show."""
        self.texts: list[Text] = []
        self._furniture: list[Mark] = []
        for panel, box in plot.placed():
            self._add_panel(panel, box, plot.ticks)
        self._add_legend(plot.legend, (WIDTH + _legend_width(plot.legend)) / 2, 9)
        self.layers.append((Box(0, 0, WIDTH, self.height), self._furniture))

    def _add_panel(self, panel: Panel, box: Box, most_ticks: int) -> None:
        (across, up), right, bottom = scales.limits_of(panel), box.left + box.width, box.top + box.height

        def place(x: Sequence[float] | Array, y: Sequence[float] | Array) -> tuple[Array, Array]:
            along = scales.shares(np.asarray(x), across, panel.x.log).clip(-_FARTHEST, _FARTHEST)
            above = scales.shares(np.asarray(y), up, panel.y.log).clip(-_FARTHEST, _FARTHEST)
            return box.left + box.width * along, bottom - box.height * above

        placed = [mark._replace(x=x, y=y) for mark in panel.marks for x, y in [place(mark.x, mark.y)]]
        bleed = _BLEED * all(mark.kind in ("dots", "rings") for mark in placed)
        window = Box(box.left - bleed, box.top - bleed, box.width + 2 * bleed, box.height + 2 * bleed)
        self.layers.append((window, placed))

        x_ticks, y_ticks = scales.ticks(panel.x, across, most_ticks, box.width), scales.ticks(panel.y, up, most_ticks)
        xs, ys = place([at for at, _ in x_ticks], [at for at, _ in y_ticks])
        strokes = [(box.left, right, bottom, bottom), *((x, x, bottom, bottom + _TICK) for x in xs)]
        if y_ticks:
            strokes += [(box.left, box.left, box.top, bottom), *((box.left - _TICK, box.left, y, y) for y in ys)]
        ends = np.array(strokes)
        self._furniture.append(Mark("line", broken(ends[:, :2]), broken(ends[:, 2:]), GREY, 0.75))
        self.texts += [Text(text, x, bottom + 11) for x, (_, text) in zip(xs, x_ticks, strict=True)]
        self.texts += [Text(text, box.left - 6, y, "end") for y, (_, text) in zip(ys, y_ticks, strict=True)]

        middle, centre = box.left + box.width / 2, box.top + box.height / 2
        beside = max([38, *(text_width(text) + 13 for _, text in y_ticks)])
        self.texts += [
            Text(panel.title, box.left, box.top - 9, "start", TEXT_SIZE, bold=True),
            Text(panel.x.label, middle, bottom + 26, size=TEXT_SIZE),
            Text(panel.y.label, max(box.left - beside, 6), centre, size=TEXT_SIZE, upwards=True),
            Text(panel.message, middle, centre, size=TEXT_SIZE),
        ]
        for note in panel.notes:
            (x,), (y,) = place([note.x], [note.y])
            self.texts.append(Text(note.text, x - 5, y, "end") if x > middle else Text(note.text, x + 5, y, "start"))
        self._add_legend([mark for mark in panel.marks if mark.label], right, box.top - 9)
        self.texts = [own for own in self.texts if own.text]

    def _add_legend(self, marks: Sequence[Mark], right: float, y: float) -> None:
        x = right - _legend_width(marks)
        for mark in marks:
            x += 2 * _SWATCH
            if mark.kind == "line":
                self._furniture.append(mark._replace(x=np.array([x - _SWATCH - 2, x - 4]), y=np.full(2, y)))
            else:
                kind: Literal["rings", "dots"] = "rings" if mark.kind == "rings" else "dots"
                self._furniture.append(Mark(kind, np.array([x - 7]), np.array([y]), mark.colour, 6))
            self.texts.append(Text(mark.label, x, y, "start"))
            x += text_width(mark.label)


def _legend_width(marks: Sequence[Mark]) -> float:
    return sum(2 * _SWATCH + text_width(mark.label) for mark in marks)


def pieces(mark: Mark, scale: float) -> list[Array]:
    """The (points, 2) runs between NaNs, in whole units of which `scale` make a point."""
    points = np.column_stack([mark.x, mark.y]) * scale
    known = np.concatenate([[False], ~np.isnan(points).any(axis=1), [False]])
    whole = np.rint(np.nan_to_num(points)).astype(np.int64)
    return [whole[start:stop] for start, stop in np.flatnonzero(np.diff(known)).reshape(-1, 2)]
