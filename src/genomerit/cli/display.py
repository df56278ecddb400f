"""The few lines that a command prints when it is done."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from genomerit.tasks.outcome import Results


def show(results: "Results") -> None:
    for table in results.headlines():
        click.echo(table.to_string(index=False, na_rep="", float_format="{:.4g}".format) + "\n")
    if results.reached_limit:
        click.echo("Stopped at the iteration limit. The results are marked as not converged.")
    if out := results.summary["options"].get("out"):
        click.echo(f"Results are in {out}")
