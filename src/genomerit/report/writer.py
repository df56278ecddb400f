"""A page as one HTML file that needs nothing else, and its figures as PNG files."""

import base64
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from genomerit.formats import folder
from genomerit.report.content import Chart, Page
from genomerit.report.drawing.svg import as_svg
from genomerit.report.markup import as_html

_DRAWN_SECTIONS, _PICTURE_BYTES = 6, 3_500_000

Complain = Callable[[str], None]


def named_charts(page: Page) -> dict[str, Chart]:
    """By names that suit any file system. With several sections, a name ends in the section's number and title."""
    named: dict[str, Chart] = {}
    for k, section in enumerate(page.sections, 1):
        title = re.sub(r"[^A-Za-z0-9]+", "_", section.title)[:40].strip("_")
        suffix = f"_{k}_{title}".rstrip("_") if len(page.sections) > 1 else ""
        named |= {chart.name + suffix: chart for chart in section.charts}
    return named


@contextmanager
def surviving(what: str, complain: Complain) -> Iterator[None]:
    """The results matter more than their pictures, so no failure here may end the run."""
    try:
        yield
    except Exception as error:
        complain(f"{what} could not be made ({type(error).__name__}: {error}). The tables are not affected.")


def write_pngs(page: Page, place: Path, complain: Complain) -> None:
    from genomerit.report.drawing.png import write_png

    for name, chart in named_charts(page).items():
        with surviving(f"{name}.png", complain), folder.writing_file(place / f"{name}.png") as path:
            write_png(chart.plot, path)


def write_page(page: Page, path: Path, complain: Complain, figures: bool = True) -> None:
    """Only the first few sections have figures, which bounds both the time and the size."""
    pictures: dict[Chart, str] = {}
    for section in page.sections[: _DRAWN_SECTIONS if figures else 0]:
        for chart in section.charts:
            with surviving(f"The report's figure {chart.name!r}", complain):
                encoded = base64.b64encode(as_svg(chart.plot)).decode()
                if len(encoded) + sum(map(len, pictures.values())) <= _PICTURE_BYTES:
                    pictures[chart] = encoded
    with folder.writing_file(path) as partial:
        partial.write_text(as_html(page, pictures), "utf-8", "replace")
