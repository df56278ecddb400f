"""The `genomerit` command. Each subcommand passes its arguments and options to the verb of the same name."""

import logging
import sys
from typing import Any

import click

import genomerit
from genomerit.cli.commands import COMMANDS
from genomerit.cli.display import show
from genomerit.cli.help import Command, Commands
from genomerit.cli.loading import load_verb
from genomerit.errors import InputError
from genomerit.tasks.options import base

BAD_INPUT, UNCONVERGED, INTERRUPTED = 2, 3, 130


def _flag(name: str, default: Any, metadata: Any) -> click.Option:
    flag, text = base.flag_of(name), metadata["help"]
    if isinstance(default, bool):
        return click.Option([f"{flag}/--no-{flag[2:]}" if default else flag], is_flag=True, default=default, help=text)
    if default not in (None, ()):
        text += f" Default: {','.join(map(str, default)) if isinstance(default, tuple) else default}."
    required = metadata["required"]
    return click.Option([flag], metavar=metadata["metavar"], help=text, required=required, multiple=True)


def _command(name: str, arguments: str, group: type[base.Options], text: str, example: str) -> click.Command:
    """An argument whose name ends in '...' takes several values."""
    positional = [
        click.Argument([own.rstrip(".").lower()], nargs=-1 if own.endswith("...") else 1, required=True)
        for own in arguments.split()
    ]
    listed = {own.name: own for own in group.listed()}

    def value_of(option: str, given: bool | tuple[str, ...]) -> Any:
        """Lists may be given in several parts. Anything else given twice is a slip, not a choice of the last."""
        if isinstance(given, bool) or not given:
            return None if given == () else given
        if listed[option].metadata["parse"] is base.alternatives:
            return base.Repeated(given)
        if len(given) > 1 and listed[option].metadata["parse"] is not base.names:
            raise InputError(f"{base.flag_of(option)} is given {len(given)} times. Give it once.")
        return ",".join(given)

    def call(**given: Any) -> None:
        values = [given.pop(str(argument.name)) for argument in positional]
        parsed = {option: value_of(option, own) for option, own in given.items()}
        results = load_verb(name)(*values, **parsed)
        if not parsed["quiet"]:
            show(results)
        sys.exit(UNCONVERGED if results.reached_limit else 0)

    flags = [_flag(own.name, own.default, own.metadata) for own in listed.values()]
    return Command(name, group, example, callback=call, params=[*positional, *flags], help=text)


@click.group(
    cls=Commands,
    commands=[_command(name, *own) for name, own in COMMANDS.items()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Start with `genomerit demo`. `genomerit COMMAND --help` gives an example and the options.",
)
@click.version_option(genomerit.__version__, prog_name="genomerit")
def command() -> None:
    """Breeding values from genotypes and records."""


def main(arguments: list[str] | None = None) -> None:
    log, handler = logging.getLogger("genomerit"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        command.main(arguments, "genomerit", standalone_mode=False, windows_expand_args=False)
    except click.ClickException as error:
        error.show()
        sys.exit(BAD_INPUT)
    except InputError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(BAD_INPUT)
    except MemoryError as error:
        click.echo(f"Error: the work does not fit in memory. {error}", err=True)
        sys.exit(BAD_INPUT)
    except click.Abort:
        click.echo("Interrupted.", err=True)
        sys.exit(INTERRUPTED)
    finally:
        log.removeHandler(handler)
