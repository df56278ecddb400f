"""The report of `qc`."""

from functools import partial

import pandas as pd

from genomerit.report.content import Chart, Column, Page, Section, Table
from genomerit.report.quality_figure import quality_figure
from genomerit.report.run import Run, listed

_LIMITS = {
    "maf": "Least minor allele frequency",
    "max_missing": "Most missing, of a marker",
    "max_sample_missing": "Most missing, of an individual",
    "hwe": "Least Hardy-Weinberg p",
    "heterozygosity_sd": "Farthest heterozygosity (SD)",
}


def page(run: Run) -> Page:
    markers, samples = run.tables["markers"], run.tables["samples"]
    kept = [f"{own['kept'].sum():,} of {len(own):,}" for own in (samples, markers)]
    limits = {label: "off" if run.option(name) is None else f"{run.option(name):g}" for name, label in _LIMITS.items()}
    caption = "How each measure is spread, on a log scale. Dashed lines are the limits."
    figure = partial(quality_figure, markers, samples, run.summary["options"])
    return Page(
        "Quality control",
        run.trust(run.warnings),
        f"Kept {kept[0]} individuals and {kept[1]} markers.",
        run.data_facts() | limits | {"Dropped chromosomes": listed(run.option("drop_chromosomes"))},
        [run.dropped()],
        [Section("Measures", [Chart("qc", caption, figure), _suspects(samples)])],
        run.warnings,
    )


def _suspects(samples: pd.DataFrame) -> Table:
    suspects = samples[~samples["kept"] | (samples["duplicate_of"] != "")]
    columns = [
        Column("Individual", "id"),
        Column("Missing", "missing", ".1%"),
        Column("Heterozygosity", "heterozygosity", ".3f"),
        Column("Duplicate of", "duplicate_of"),
        Column("Dropped for", "reason"),
    ]
    return Table.of("Dropped and duplicate individuals", suspects, columns, "" if len(suspects) else "None.")
