"""The text of the result files of GVCHAP, GVCBLUP and EPIHAP, and putting a run's files in place together."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd

from genomerit.errors import InputError
from genomerit.formats import files, folder
from genomerit.formats.gvchap.parameters import EPIHAP, GVCBLUP
from genomerit.formats.tabular.spreadsheet_text import protect

_HERITABILITIES = {
    "additive": "Additive heritability",
    "dominance": "Dominance heritability",
    "haplotype": "Additive Haplotype heritability",
    "genetic": "Heritability in the broad sense",
}
_UNCONVERGED = "NOT CONVERGED: the run stopped at its iteration limit."


def _number(value: float) -> str:
    return f"{value + 0.0:.7e}"  # adding zero turns −0 into 0


def _text(value: object, separator: str) -> str:
    text = protect(str(value))
    splits = "," in text if separator == "," else len(text.split()) > 1
    return '"{}"'.format(text.replace('"', '""')) if splits else text


def table_lines(frame: pd.DataFrame, separator: str = " ", widths: Sequence[int] = (0,)) -> Iterator[str]:
    """Cells are padded on the left to their width, or on the right if it is negative. The last width repeats."""
    columns = []
    for k, (name, column) in enumerate(frame.items()):
        values, width = column.tolist(), widths[min(k, len(widths) - 1)]
        floats = pd.api.types.is_float_dtype(column)
        cells = [str(name), *(map(_number, values) if floats else (_text(own, separator) for own in values))]
        columns.append([cell.rjust(width).ljust(-width) for cell in cells])
    yield from map(separator.join, zip(*columns, strict=True))


def greml(tables: Mapping[str, pd.DataFrame], trait: Mapping[str, Any], program: str) -> Iterator[str]:
    variances = tables["variances"].set_index("term")
    if program == GVCBLUP:
        yield from _banner("GREML")
        yield f"Number of individuals genotyped: {trait['recorded'] + trait['candidates']}"
        yield f"Number of observations: {trait['records']}"
        yield ""
    yield from table_lines(tables["greml"], widths=(-9, -21))
    yield "SE".ljust(10) + "".join(_number(se).ljust(44) for se in variances["se"].drop("genetic"))
    yield ""
    for term, label in _HERITABILITIES.items():
        if term in variances.index:
            share, se = variances["heritability"][term], variances["heritability_se"][term]
            yield f"{label + ', SE':<51}: {_number(share)}, {_number(se)}"
    if program == GVCBLUP:
        yield from ("", "Inverse of the AI matrix:")
        yield from (" ".join(_number(own).rjust(15) for own in row) for row in trait["variance_covariance"])
    if not trait["converged"]:
        yield from ("", _UNCONVERGED)


def _banner(title: str) -> list[str]:
    return [f"{title} results from genomerit, in the layout of GVCBLUP", "*" * 60]


def lines_of(name: str, tables: Mapping[str, pd.DataFrame], trait: Mapping[str, Any], program: str) -> Iterator[str]:
    """One of a run's files, by the name of its table."""
    if name == "greml":
        yield from greml(tables, trait, program)
    elif name == "gblup":
        yield from _banner("GBLUP") if program == GVCBLUP else ()
        yield from table_lines(tables[name], "," if program == EPIHAP else " ")
    elif name == "fixed_effects":
        yield from table_lines(tables[name], widths=(20, 49, 14))
        yield "Xb"
        yield from list(table_lines(tables["xb"], "\t"))[1:]
    elif name == "merged":
        yield from table_lines(tables[name], "\t")
    else:
        yield from table_lines(tables[name], widths=(17, 16) if name == "snp_effects" else (5, 14))


def log(summary: Mapping[str, Any]) -> Iterator[str]:
    """What a result folder's summary would say, since these layouts have no room for it."""
    yield f"genomerit {summary['version']} gvchap {summary['options']['parameter_file']}"
    yield from (f"{name}: {count}" for name, count in summary["counts"].items())
    for name, trait in summary["traits"].items():
        yield from (f"{name}, {key}: {own}" for key, own in trait.items() if not isinstance(own, list))
    yield from (f"Warning: {warning}" for warning in summary["warnings"])
    for own in summary["dropped"]:
        yield f"Left out {own['what']} ({own['reason']}): {own['count']}: {' '.join(own['names'])}"


def check_targets(paths: Collection[Path], inputs: Collection[Path]) -> None:
    """Before the work. Earlier results are replaced, as these programs' users expect."""
    seen: set[Path] = set()
    for path in paths:
        nearest = next(own for own in (path, *path.absolute().parents) if os.path.exists(own))  # noqa: PTH110 (never raises)
        if not (nearest.is_file() if nearest == path else nearest.is_dir()) or not os.access(nearest, os.W_OK):
            raise InputError(f"{path} cannot be written, because of {nearest}. Name another file for that result.")
        real = Path(os.path.realpath(path))  # 'new/../old' names no file until the folder is made
        files.check_replaceable(real, inputs, overwrite=True)
        if real in seen:
            raise InputError(f"Two of the results would both be written to {path}. Give each its own name.")
        seen.add(real)


def write_together(contents: Mapping[Path, Iterable[str]]) -> None:
    """No file is replaced until all of them are written."""
    try:
        with ExitStack() as stack:
            for path, lines in contents.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                partial = stack.enter_context(folder.writing_file(path))
                with partial.open("w", encoding="utf-8", errors="replace", newline="") as stream:
                    stream.writelines(f"{line}\n" for line in lines)
    except OSError as error:
        raise InputError(f"The results could not be written to {path.parent}: {error.strerror or error}.") from None
