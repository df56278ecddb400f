"""A run's tables and summary, and what every kind of report says about them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from genomerit.compute.arrays import places_by_code
from genomerit.compute.repeats import factorized
from genomerit.errors import some
from genomerit.report.content import Column, Table, Trust

_MODEL_OPTIONS = {
    "factor": "Class effects",
    "covariate": "Covariates",
    "fixed_marker": "Markers as covariates",
    "random": "Other random effects",
    "weight": "Weights",
    "environment": "Environments",
    "maternal": "Maternal effect, with dams from",
    "parent_groups": "Unknown-parent groups",
}


@dataclass(frozen=True, eq=False)
class Run:
    tables: Mapping[str, pd.DataFrame]
    """A loaded fit may lack any of them."""
    summary: Mapping[str, Any]
    chromosome: str | None = None
    """The one that figures along the genome show, if not all."""
    _rows: dict[str, Any] = field(default_factory=dict)

    @property
    def traits(self) -> dict[str, dict[str, Any]]:
        return dict(self.summary["traits"])

    def option(self, name: str) -> Any:
        return self.summary.get("options", {}).get(name)

    def table(self, name: str, trait: str) -> pd.DataFrame:
        """One trait's rows. Empty if there is no such table."""
        if name not in self.tables or len(self.traits) == 1:
            return self.tables.get(name, pd.DataFrame())
        if name not in self._rows:
            codes, traits = factorized(self.tables[name]["trait"])
            self._rows[name] = dict(zip(traits, places_by_code(codes), strict=False))
        rows = self._rows[name].get(trait, [])
        adjoining = len(rows) and rows[-1] - rows[0] < len(rows)
        return self.tables[name].iloc[rows[0] : rows[-1] + 1] if adjoining else self.tables[name].take(rows)

    def data_facts(self) -> dict[str, str]:
        counts = self.summary.get("counts", {})
        read = " and ".join(f"{counts[name]:,} {name}" for name in ("individuals", "markers") if name in counts)
        listed_in_pedigree = f"{counts['pedigree']:,} individuals" if "pedigree" in counts else ""
        return {
            "Genotypes": ": ".join(filter(None, [file_name(self.option("genotypes")), read])),
            "Pedigree": ": ".join(filter(None, [file_name(self.option("pedigree")), listed_in_pedigree])),
            "Records": file_name(self.option("phenotypes")),
        }

    def model_facts(self) -> dict[str, str]:
        facts = {label: listed(self.option(name)) for name, label in _MODEL_OPTIONS.items()}
        facts["Traits"] = (
            "fitted jointly" if self.option("joint") else "ordered scores" if self.option("ordinal") else ""
        )
        return facts | {"Variances": "given, not estimated" if self.option("variances") else ""}

    def dropped(self) -> Table:
        rows = [own | {"names": some(own["names"][:3])} for own in self.summary.get("dropped", [])]
        columns = [
            Column("What", "what"),
            Column("Trait", "trait"),
            Column("Why", "reason"),
            Column("Count", "count", ",.0f"),
            Column("Such as", "names"),
        ]
        note = "summary.json names them all." if rows else "Nothing."
        return Table.of("Left out", pd.DataFrame(rows), columns, note)

    @property
    def warnings(self) -> list[str]:
        return list(self.summary.get("warnings", []))

    @property
    def unsettled(self) -> list[str]:
        return [name for name, own in self.traits.items() if not own.get("converged", True) or own.get("reached_limit")]

    def trust(self, cautions: list[str]) -> Trust:
        return "unsound" if self.unsettled else "caution" if cautions else "sound"


def listed(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value or "")


def file_name(source: Any) -> str:
    """Without its folders, since the page is forwarded. Data that was passed in memory has no name."""
    text = listed(source)
    return "" if re.fullmatch(r"<\w+>", text) else re.split(r"[/\\]", text)[-1]


def titled(title: str, traits: list[str]) -> str:
    return f"{title} for {', '.join(traits) if len(traits) <= 3 else f'{len(traits)} traits'}" if traits else title
