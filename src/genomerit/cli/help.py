"""How `--help` is laid out: what the arguments are, an example, and then the options under headings."""

import inspect
from typing import Any

import click

from genomerit.errors import some
from genomerit.tasks.options import base, cluster, fitting, pedigree, preparation, reading, sampling, solving, terms
from genomerit.tasks.options.ranking import IndexOptions
from genomerit.tasks.options.reporting import ReportOptions

_ARGUMENTS = {
    "genotypes": "A genotype file such as herd.bed, herd.vcf.gz or herd.csv, or a quoted glob of chromosomes' files.",
    "phenotypes": "A table with a row for each record, and the IDs in its first column.",
    "fit_dir": "The --out folder of a fit.",
    "parameter_file": "As GVCHAP, GVCBLUP or EPIHAP reads it.",
    "parts": "The parts' folders, or a folder that holds them.",
}
_OR_NONE = {"genotypes": _ARGUMENTS["genotypes"] + " Write `none` to use --pedigree or --matrix alone."}

_HEADINGS: dict[str, tuple[type[base.Options], ...]] = {
    "Records and effects": (fitting.ModelOptions, reading.RecordOptions),
    "Index": (IndexOptions,),
    "Genetic terms": (terms.TermOptions, terms.BlockOptions, terms.MatrixOptions),
    "Pedigree": (pedigree.PedigreeFileOptions, pedigree.PedigreeOptions, pedigree.SingleStepOptions),
    "Estimation": (fitting.EstimatorOptions, solving.ReliabilityOptions),
    "Chains of the Bayesian methods": (sampling.ChainOptions,),
    "Priors of the Bayesian methods": (sampling.PriorOptions,),
    "Filters": (preparation.FilterOptions,),
    "Reading genotypes": (reading.GenotypeOptions,),
    "Phasing and imputation": (preparation.BeagleOptions,),
    "Solver and machines": (solving.SolverOptions, solving.DeviceOptions, cluster.ClusterOptions),
    "Output and running": (ReportOptions, base.Options),
}


class Command(click.Command):
    allow_extra_args = True  # so that `parse_args` can explain them

    def __init__(self, name: str, group: type[base.Options], example: str, **settings: Any) -> None:
        super().__init__(name, **settings)
        self._group, self._example = group, example

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if extra := super().parse_args(ctx, args):
            ctx.fail(
                f"There are more arguments than expected: {some(extra)}. Put a glob or a name with blanks in quotes, "
                "and join a list with commas and no blanks, as in --trait milk,fat."
            )
        return extra

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Example"):
            formatter.write(f"{'':{formatter.current_indent}}genomerit {self.name} {self._example}\n")  # unwrapped
        arguments = [str(own.name) for own in self.params if isinstance(own, click.Argument)]
        texts = _ARGUMENTS | (_OR_NONE if issubclass(self._group, terms.MatrixOptions) else {})
        sections = {"Arguments": [(own.upper(), texts[own]) for own in arguments]}
        flags = {own.name: own for own in self.get_params(ctx)}
        for heading, names in _by_heading(self._group).items():
            sections[heading] = [row for name in names if (row := flags[name].get_help_record(ctx))]
        for heading, rows in sections.items():
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)


def _by_heading(group: type[base.Options]) -> dict[str, list[str]]:
    """The required options and the verb's own come first, and then those of the groups that verbs share."""
    listed = {own.name: own.metadata["required"] for own in group.listed()}
    shared = {
        heading: [
            name
            for own in groups
            if issubclass(group, own)
            for name in inspect.get_annotations(own)
            if name in listed and not listed[name]
        ]
        for heading, groups in _HEADINGS.items()
    }
    leading = [name for name in listed if not any(name in names for names in shared.values())]
    return {"Options": sorted(leading, key=lambda name: not listed[name])} | shared


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order of the work, not of the alphabet."""
        return list(self.commands)
