"""Options for a pedigree, its unknown-parent groups, and single-step."""

from typing import Any

from genomerit.tasks.options.base import Options, as_given, between, names, one_of, option


class PedigreeFileOptions(Options):
    pedigree: Any = option(None, as_given, "FILE", "A table of individuals with their sires and dams.")
    pedigree_columns: tuple[str, ...] = option(
        (), names, "ID,SIRE,DAM", "The pedigree's three columns, where their headings do not say."
    )


class PedigreeOptions(PedigreeFileOptions):
    parent_groups: str | None = option(
        None,
        str,
        "COLUMN",
        "Unknown-parent groups: a pedigree column, 'codes' (parents -1, -2, ...) or 'unlisted' (no row).",
    )


class SingleStepOptions(PedigreeOptions):
    blend: float = option(0.05, between(0, 1), "SHARE", "Single-step: the pedigree's share in the blended G.")
    tuning: str = option(
        "means",
        one_of("means", "none"),
        "NAME",
        "Single-step: means gives G the pedigree's mean diagonal and overall mean; none leaves it.",
    )
