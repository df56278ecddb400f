import re
import shlex

import pytest
from click.testing import CliRunner

from genomerit.cli.commands import COMMANDS
from genomerit.cli.main import command
from genomerit.tasks.options.base import flag_of


@pytest.mark.parametrize("name", COMMANDS)
def test_help_lists_each_option_once_in_letters_that_any_terminal_has(name):
    shown = CliRunner().invoke(command, [name, "--help"], catch_exceptions=False).output
    flags = re.findall(r"^  (--[a-z-]+)", shown, re.MULTILINE)
    assert sorted(flags) == sorted(flag_of(own.name) for own in COMMANDS[name].options.listed())
    assert shown.isascii()


@pytest.mark.parametrize("name", COMMANDS)
def test_the_example_in_the_help_is_a_whole_command(name):
    given = command.commands[name].make_context(name, shlex.split(COMMANDS[name].example)).params
    flags = {own.name for own in COMMANDS[name].options.listed()}
    COMMANDS[name].options.parse(
        {key: own[0] for key, own in given.items() if key in flags and own and own is not True}
    )


@pytest.mark.parametrize(
    "slip", ["chr1.vcf chr2.vcf records.csv --trait milk", "herd.bed records.csv --trait milk, fat"]
)
def test_an_unquoted_glob_or_a_blank_in_a_list_is_explained(slip):
    done = CliRunner().invoke(command, ["fit", *slip.split(), "--out", "results"])
    assert done.exit_code == 2
    assert "in quotes, and join a list with commas" in done.output
