import io
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from scipy.spatial import KDTree

from genomerit.report.drawing import marks, scales
from genomerit.report.drawing.editable import as_figure
from genomerit.report.drawing.plot import BLUE, ORANGE, Axis, Mark, Panel, Plot, plain
from genomerit.report.drawing.png import write_png
from genomerit.report.drawing.svg import as_svg


def test_thinning_leaves_a_point_beside_every_point():
    rng = np.random.default_rng(0)
    x, y = rng.random(50_000), rng.standard_cauchy(50_000)
    y[0] = np.nan
    kept = marks.thinned(x, y, (101, 51))
    in_cells = np.column_stack([100 * x / np.ptp(x), 50 * y / np.ptp(y[1:])])
    assert (len(kept) < 1000, 0 in kept) == (True, False)
    assert KDTree(in_cells[kept]).query(in_cells[1:], p=np.inf)[0].max() < 1


def test_ticks_say_where_they_stand_at_any_scale():
    rng = np.random.default_rng(0)
    for _ in range(2000):
        span = 10.0 ** rng.uniform(-14, 14)
        low = span * rng.choice([0, rng.normal(), 1e6 * rng.normal()])
        places, texts = zip(*scales.ticks(Axis(), (low, low + span), rng.integers(3, 6)), strict=True)
        assert 2 <= len(places) <= 7
        assert low - 1e-6 * span <= places[0] < places[-1] <= low + 1.000001 * span
        assert_allclose([float(own.replace("−", "-").replace(",", "")) for own in texts], places, 0, 1e-6 * span)


@pytest.mark.parametrize("count", [300, 20_000])
def test_the_svg_has_a_dot_at_every_point_and_nowhere_else(count):
    x, y = np.random.default_rng(0).beta(3, 3, (2, count))
    plot = Plot([[Panel([Mark("dots", x, y, ORANGE)], Axis(limits=(0, 1)), Axis(limits=(0, 1)))]], 100)
    (path,) = (own for own in ElementTree.fromstring(as_svg(plot)).iter() if own.get("stroke") == ORANGE)
    pen, painted = np.zeros(2), []
    for right, down, length in np.array(re.findall(r"m(\S+?) (\S+?)v(\d+)", path.get("d")), int):
        painted += [pen + np.array([right, down + step]) for step in range(length + 1)]
        pen = painted[-1]
    box = plot.placed()[0][1]
    wanted, painted = np.column_stack([box.left + box.width * x, box.top + box.height * (1 - y)]), np.array(painted) / 4
    assert KDTree(painted).query(wanted, p=np.inf)[0].max() < 0.4
    assert KDTree(wanted).query(painted, p=np.inf)[0].max() < 0.8


def test_the_png_paints_what_matplotlib_does(tmp_path):
    rng = np.random.default_rng(0)
    bars = marks.histogram(rng.normal(size=2000), np.linspace(-4, 4, 21), ORANGE)
    x, y = rng.random((2, 40))
    y[7] = np.nan
    curves = [Mark("dots", x, y, ORANGE, 8), Mark("line", np.sort(x), 3 * y - 1, ORANGE, 3)]
    plot = Plot([[Panel([bars], y=marks.counted("", [bars])), Panel(curves, y=Axis(limits=(1, 0)))]], 150)
    write_png(plot, tmp_path / "ours.png")
    as_figure(plot).savefig(theirs := io.BytesIO(), format="png")
    pixels = (np.asarray(Image.open(own).convert("RGB"), int) for own in (tmp_path / "ours.png", theirs))
    ours, expected = (own[..., 0] - own[..., 2] > 70 for own in pixels)
    for half in np.split(np.array([ours ^ expected, expected]), 2, axis=2):
        assert half[0].sum() < 0.15 * half[1].sum()


@pytest.mark.parametrize("values", [[], [np.nan], [0, 0], [3e-12], [1e15, 1e15 + 1], [-np.inf, 2], [-1e-200, 1e200]])
def test_any_values_can_be_drawn(values, tmp_path):
    values = np.array(values, float)
    shown = [Mark(kind, values, values, BLUE) for kind in ("dots", "rings", "line", "area")]
    plot = Plot([[Panel(shown), Panel([marks.histogram(values, marks.bin_edges(values, 10))])]], 50)
    write_png(plot, tmp_path / "plot.png")
    assert not re.search(b"nan|inf", as_svg(plot))
    assert all(np.isfinite(own).all() and own[0] < own[1] for own in scales.limits_of(plot.rows[0][0]))


def test_long_names_are_cut_by_their_width():
    assert [plain(own, 6) for own in ("abcdef", "abcdefg", "牛牛牛", "牛牛牛牛", "a\nb", "")] == (
        ["abcdef", "abcde…", "牛牛牛", "牛牛…", "a b", ""]
    )
