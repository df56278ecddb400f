"""A page as HTML. It is built as a tree, so that no text can become a tag."""

from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from genomerit.report.content import Chart, Page, Section, Table
from genomerit.version import __version__

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_LONGEST_CELL, _LONGEST_CAUTION, _MOST_CAUTIONS = 200, 1000, 100


def as_html(page: Page, pictures: Mapping[Chart, str]) -> str:
    """The pictures are SVG files in base 64."""
    head = [
        Element("meta", charset="utf-8"),
        Element("meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY}),
        Element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _tag("title", page.title),
        _tag("style", Path(__file__).with_name("page.css").read_text("utf-8")),
    ]
    facts = [_tag("div", [_tag("dt", label), _tag("dd", text)]) for label, text in page.facts.items() if text]
    body = [_tag("h1", page.title), _verdict(page), _tag("dl", facts)]
    body += [element for table in page.overview for element in _table(table)]
    if len(page.sections) > 1:
        links = [_tag("a", own.title, href=f"#section-{k}") for k, own in enumerate(page.sections, 1)]
        body.append(_tag("nav", links))
    body += [_tag("section", _section(own, pictures), id=f"section-{k}") for k, own in enumerate(page.sections, 1)]
    footer = f"Made by genomerit {__version__}. The CSV files and summary.json beside this page hold the full results."
    root = _tag("html", [_tag("head", head), _tag("body", [*body, _tag("footer", footer)])], lang="en")
    return f"<!DOCTYPE html>\n{tostring(root, 'unicode', 'html')}"


def _tag(name: str, contents: str | list[Element], style: str = "", **attributes: str) -> Element:
    element = Element(name, attributes | {"class": style} if style else attributes)
    if isinstance(contents, str):
        element.text = contents
    else:
        element.extend(contents)
        element.tail = "\n"
    return element


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _verdict(page: Page) -> Element:
    cautions = [_tag("li", _cut(own, _LONGEST_CAUTION)) for own in page.cautions[:_MOST_CAUTIONS]]
    if more := page.cautions[_MOST_CAUTIONS:]:
        cautions.append(_tag("li", f"summary.json has {len(more)} more."))
    return _tag(
        "div", [_tag("strong", page.verdict), *[_tag("ul", cautions)] * bool(cautions)], f"verdict {page.trust}"
    )


def _section(section: Section, pictures: Mapping[Chart, str]) -> list[Element]:
    elements = [_tag("h2", section.title)]
    for part in section.parts:
        if isinstance(part, str):
            elements.append(_tag("p", part))
        elif isinstance(part, Table):
            elements += _table(part)
        elif part in pictures:
            source = f"data:image/svg+xml;base64,{pictures[part]}"
            image = Element("img", {"alt": part.caption, "data-name": part.name, "src": source})
            elements.append(_tag("figure", [image, _tag("figcaption", part.caption, "note")]))
    if absent := ", ".join(chart.name for chart in section.charts if chart not in pictures):
        elements.append(
            _tag("p", f"Figures that this page leaves out: {absent}. In Python, figures() draws them.", "note")
        )
    return elements


def _table(table: Table) -> list[Element]:
    def row(kind: str, cells: list[str]) -> Element:
        styles = ("n" if column.style else "" for column in table.columns)
        return _tag("tr", [_tag(kind, _cut(own, _LONGEST_CELL), n) for own, n in zip(cells, styles, strict=True)])

    elements = []
    if table.rows:
        head = _tag("thead", [row("th", [column.heading for column in table.columns])])
        grid = _tag("table", [head, _tag("tbody", [row("td", own) for own in table.rows])])
        elements.append(_tag("div", [grid], "wide"))
    if table.note:
        elements.append(_tag("p", table.note, "note"))
    if table.folded:
        return [_tag("details", [_tag("summary", table.title), *elements])]
    return [_tag("h3", table.title), *elements]
