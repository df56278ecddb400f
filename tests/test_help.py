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
