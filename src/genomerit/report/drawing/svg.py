"""A plot as SVG, for the page."""

from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from genomerit.compute.arrays import Array
from genomerit.report.drawing.plot import BLACK, WIDTH, Mark, Plot
from genomerit.report.drawing.scene import Scene, Text, pieces

_SCALE = 4  # units in a point, so that coordinates are short whole numbers
_PIXEL, _CROWD = 3, 4000
_COATS = 3
_FONTS = "system-ui, -apple-system, 'Segoe UI', Roboto, Arial, sans-serif"


def as_svg(plot: Plot) -> bytes:
    scene = Scene(plot)
    size = {"width": f"{WIDTH}pt", "height": f"{scene.height:g}pt", "viewBox": _units(0, 0, WIDTH, scene.height)}
    root = Element("svg", size | {"xmlns": "http://www.w3.org/2000/svg", "font-family": _FONTS, "fill": BLACK})
    SubElement(root, "rect", width="100%", height="100%", fill="white")
    for box, marks in scene.layers:
        frame = dict(zip(("x", "y", "width", "height"), map(_units, box), strict=True))
        window = SubElement(root, "svg", frame | {"viewBox": _units(*box), "fill": "none", "stroke-linejoin": "round"})
        window.extend(Element("path", own) for mark in marks for own in _paths(mark))
    root.extend(map(_text, scene.texts))
    return bytes(tostring(root, "utf-8"))


def _units(*points: float) -> str:
    return " ".join(str(round(own * _SCALE)) for own in points)


def _text(text: Text) -> Element:
    place = f"translate({_units(text.x, text.y)}){' rotate(-90)' * text.upwards}"
    style = {"text-anchor": text.anchor, "font-size": _units(text.size), "font-weight": "bold" if text.bold else "400"}
    element = Element("text", style, transform=place, dy=".35em")
    element.text = text.text
    return element


def _paths(mark: Mark) -> list[dict[str, str]]:
    if not (runs := pieces(mark, _SCALE)):
        return []
    stroke = {"stroke": mark.colour, "stroke-width": _units(mark.size), "opacity": f"{mark.opacity:g}"}
    if mark.kind == "dots":
        # A path does not darken where it overlaps itself, so crowds of faint dots are painted in several coats.
        points, coats = np.concatenate(runs), 1 if mark.opacity == 1 else _COATS
        shares = (points[k::coats] for k in range(min(coats, len(points))))
        return [stroke | {"d": _dots(own), "stroke-linecap": "round"} for own in shares]
    if mark.kind == "rings":
        radius = round(mark.size * _SCALE / 2)
        circle = f"M%d %dm0 -{radius}a{radius} {radius} 0 1 0 .1 0z"
        return [stroke | {"d": _repeated(circle, np.concatenate(runs)), "stroke-width": _units(0.75)}]
    outline = "".join(_repeated("M%d %dl0 0", run[:1]) + _repeated(" %d %d", np.diff(run, axis=0)) for run in runs)
    if mark.kind == "area":
        return [{"d": outline, "fill": mark.colour, "opacity": stroke["opacity"]}]
    return [stroke | {"d": outline} | ({"stroke-dasharray": _units(3, 2)} if mark.kind == "dashes" else {})]


def _dots(points: Array) -> str:
    """Each is a stroke with round ends. In a crowd they move to whole pixels, where a pile of them is one stroke."""
    cell = _PIXEL if len(points) > _CROWD else 1
    x, y = ((points + cell // 2) // cell).T
    low = y.min()
    rows = y.max() - low + 2
    keys = np.sort(x * rows + (y - low))
    firsts = np.flatnonzero(np.diff(keys, prepend=keys[0] - 2) > 1)
    x, top = np.divmod(keys[firsts], rows)
    lengths = keys[np.append(firsts[1:], len(keys)) - 1] - keys[firsts]
    down = top + low - np.append(0, (top + low + lengths)[:-1])
    return _repeated("m%d %dv%d", cell * np.column_stack([np.diff(x, prepend=0), down, lengths]))


def _repeated(pattern: str, rows: Array) -> str:
    return pattern * len(rows) % tuple(rows.ravel().tolist())
