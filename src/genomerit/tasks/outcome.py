"""What a verb returns: its tables and summary, which `save` writes as a folder."""

import os
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from genomerit import progress
from genomerit.errors import InputError, did_you_mean
from genomerit.formats import folder
from genomerit.formats.tabular import tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from genomerit.report.content import Page

PathLike = str | os.PathLike[str]

REPORT = "report.html"
_REPORTS = {
    "fit": "fit",
    "validate": "validation",
    "qc": "quality",
    "rank": "ranking",
    "parentage": "parentage",
    "mate": "mating",
}
"""The module of `genomerit.report` that lays out each command's page."""


class Results:
    """Each table is an attribute named like its file: `results.breeding_values` is breeding_values.csv."""

    def __init__(self, frames: Mapping[str, pd.DataFrame], summary: dict[str, Any]) -> None:
        self.tables, self.summary = dict(frames), summary

    def __getattr__(self, name: str) -> pd.DataFrame:
        known: dict[str, pd.DataFrame] = self.__dict__.get("tables", {})
        if name not in known:
            raise AttributeError(f"These results have no table {name!r}. They have: {', '.join(known)}.")
        return known[name]

    def __dir__(self) -> Iterable[str]:
        return [*super().__dir__(), *self.tables]

    def __repr__(self) -> str:
        return f"<Results of {self.summary['command']}: {', '.join(self.tables)}>"

    @property
    def converged(self) -> bool:
        return all(trait.get("converged", True) for trait in self.summary["traits"].values())

    @property
    def reached_limit(self) -> bool:
        """Whether an iteration limit stopped the work. A run of the length that was asked for has not reached one."""
        return any(own.get("reached_limit", not own.get("converged", True)) for own in self.summary["traits"].values())

    def headlines(self) -> list[pd.DataFrame]:
        """The short tables that the command prints when it is done."""
        return [self.tables[name] for name in ("variances", "correlations") if name in self.tables]

    def save(self, out: PathLike) -> None:
        """Write the folder. It may be new, empty, or an earlier result of the same command."""
        start, summary = time.perf_counter(), dict(self.summary)
        summary["text_columns"] = {name: tables.text_columns(frame) for name, frame in self.tables.items()}
        with folder.publishing(Path(out).expanduser(), summary) as staging:
            for name, frame in self.tables.items():
                tables.write_table(frame, staging / f"{name}.csv")
            self._write_other_files(staging, summary)
            self._write_report(staging, summary)
            summary["seconds"] = {**summary["seconds"], "report": time.perf_counter() - start}

    def figures(self, trait: str | None = None, chromosome: str | int | None = None) -> dict[str, "Figure"]:
        """The report's matplotlib figures by name, for all traits or one, and for the genome or one chromosome."""
        from genomerit.report.drawing.editable import as_figure
        from genomerit.report.writer import named_charts

        page = self.page(None if chromosome is None else str(chromosome))
        if trait is not None:
            if trait not in self.summary["traits"]:
                raise InputError(
                    f"These results have no trait {trait!r}. {did_you_mean(trait, self.summary['traits'])}"
                )
            page = replace(page, sections=[own for own in page.sections if own.title == trait])
        return {name: as_figure(chart.plot) for name, chart in named_charts(page).items()}

    def write_report(self, file: PathLike) -> None:
        """Write the page alone. A figure that cannot be drawn is left out, with a line in the log."""
        from genomerit.report.writer import write_page

        try:
            write_page(self.page(), Path(file).expanduser(), progress.log.warning)
        except OSError as error:
            raise InputError(f"The report could not be written to {file}: {error.strerror or error}.") from None

    def page(self, chromosome: str | None = None) -> "Page":
        """What the report holds."""
        from genomerit.report.run import Run

        if (command := self.summary["command"]) not in _REPORTS:
            raise InputError(f"The results of {command} have no report. Those of {', '.join(_REPORTS)} have.")
        page: Page = import_module(f"genomerit.report.{_REPORTS[command]}").page(
            Run(self.tables, self.summary, chromosome)
        )
        return page

    def _reporting(self) -> tuple[bool, bool, bool]:
        """Whether to write the page, whether with figures, and whether to write those as PNG files."""
        options, has_report = self.summary.get("options", {}), self.summary["command"] in _REPORTS
        return has_report and options.get("report", True), True, options.get("png", False)

    def _write_report(self, staging: Path, summary: dict[str, Any]) -> None:
        html, figures, pngs = self._reporting()
        if not (html or pngs):
            return
        from genomerit.report import writer

        def complain(message: str) -> None:
            summary["warnings"] = [*summary.get("warnings", ()), message]
            progress.warn(message)

        with writer.surviving("The report", complain):
            page = self.page()
            if html:
                writer.write_page(page, staging / REPORT, complain, figures)
            if pngs:
                writer.write_pngs(page, staging, complain)

    def saved_to(self, out: Path | None) -> Self:
        if out is not None:
            self.save(out)
        return self

    def _write_other_files(self, staging: Path, summary: dict[str, Any]) -> None:
        """For results that are more than tables."""


def read_tables(
    path: Path, summary: Mapping[str, Any], columns: Mapping[str, Collection[str] | None] | None = None
) -> dict[str, pd.DataFrame]:
    """Those that are still in the folder. `columns` names all that are wanted of some tables."""
    listed = {Path(name).name: text for name, text in summary.get("text_columns", {}).items()}
    present = {name: text for name, text in listed.items() if (path / f"{name}.csv").exists()}
    return {
        name: tables.read_written_table(path / f"{name}.csv", text, (columns or {}).get(name))
        for name, text in present.items()
    }


def stack_traits(by_trait: Mapping[str, Mapping[str, pd.DataFrame | None]]) -> dict[str, pd.DataFrame]:
    """One table of each kind, with a `trait` column first unless it has one."""
    parts: dict[str, list[pd.DataFrame]] = {}
    for trait, frames in by_trait.items():
        for name, frame in frames.items():
            if frame is not None:
                labelled = frame if "trait" in frame else frame.assign(trait=trait)[["trait", *frame.columns]]
                parts.setdefault(name, []).append(labelled)
    return {name: pd.concat(frames, ignore_index=True) for name, frames in parts.items()}
