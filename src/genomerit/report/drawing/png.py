"""A plot as a PNG file. Pillow does not smooth shapes, so they are painted at twice the size and shrunk."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont, PngImagePlugin  # noqa: F401 (or saving loads every format)

from genomerit.compute.arrays import Array
from genomerit.report.drawing.plot import BLACK, WIDTH, Mark, Plot
from genomerit.report.drawing.scene import Scene, Text, pieces

_PIXELS, _FINER = 2, 2
_SCALE = _PIXELS * _FINER
_DASH, _DASH_PERIOD = 3 * _SCALE, 5 * _SCALE
_ANCHORS = {"start": "lm", "middle": "mm", "end": "rm"}


def write_png(plot: Plot, path: Path) -> None:
    scene = Scene(plot)
    canvas = Image.new("RGB", (WIDTH * _SCALE, round(scene.height * _SCALE)), "white")
    for box, marks in scene.layers:
        left, top, width, height = (round(own * _SCALE) for own in box)
        whole = (width, height) == canvas.size
        window = canvas if whole else Image.new("RGB", (width, height), "white")
        for mark in marks:
            _paint(ImageDraw.Draw(window, "RGBA"), mark, [run - (left, top) for run in pieces(mark, _SCALE)])
        if not whole:
            canvas.paste(window, (left, top))
    picture = canvas.reduce(_FINER)
    for text in scene.texts:
        _write(picture, text)
    picture.save(path, "PNG", compress_level=2, dpi=(72 * _PIXELS, 72 * _PIXELS))


def _paint(pen: ImageDraw.ImageDraw, mark: Mark, runs: list[Array]) -> None:
    ink, size = (*ImageColor.getrgb(mark.colour), round(255 * mark.opacity)), round(mark.size * _SCALE)
    for run in runs:
        if mark.kind in ("dots", "rings"):
            fill, outline = (ink, None) if mark.kind == "dots" else (None, ink)
            for corners in (np.tile(run - size // 2, 2) + np.array([0, 0, size - 1, size - 1])).tolist():
                pen.ellipse(corners, fill, outline, 3)
        elif len(run) < 2:
            continue
        elif mark.kind == "area":
            pen.polygon(run.ravel().tolist(), ink)
        elif mark.kind == "dashes":
            length = np.hypot(*(run[-1] - run[0]))
            for start in np.arange(0, length, _DASH_PERIOD):
                ends = run[0] + np.outer([start, start + _DASH], run[-1] - run[0]) / length
                pen.line(ends.ravel().tolist(), ink, size)
        else:
            pen.line(run.ravel().tolist(), ink, size)


def _write(picture: Image.Image, text: Text) -> None:
    font, x, y = _font(text.size, text.bold), round(text.x * _PIXELS), round(text.y * _PIXELS)
    if not text.upwards:
        ImageDraw.Draw(picture).text((x, y), text.text, BLACK, font, _ANCHORS[text.anchor])
        return
    half_length, half_height = round(font.getlength(text.text) / 2) + 1, round(text.size * _PIXELS)
    stencil = Image.new("L", (2 * half_length, 2 * half_height))
    ImageDraw.Draw(stencil).text((half_length, half_height), text.text, 255, font, "mm")
    picture.paste(BLACK, (x - half_height, y - half_length), stencil.rotate(90, expand=True))


@cache
def _font(size: float, bold: bool) -> ImageFont.FreeTypeFont:
    """matplotlib's, found without loading it."""
    package = find_spec("matplotlib")
    assert package and package.origin
    fonts = Path(package.origin).with_name("mpl-data") / "fonts" / "ttf"
    return ImageFont.truetype(fonts / f"DejaVuSans{'-Bold' * bold}.ttf", size * _PIXELS)
