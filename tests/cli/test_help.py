import re

import pytest
import typer

from fastsim.cli import app
from tests.fakes.commands import command

ROOT_COMMAND = typer.main.get_command(app)
GROUPS = [name for name, each in ROOT_COMMAND.commands.items() if hasattr(each, "commands")]


@pytest.fixture(autouse=True)
def eighty_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def listed(*group):
    """Each heading's commands, with their descriptions on one line."""
    sections = re.findall(r"^(\w+):\n((?:  .*\n)+)", command(*group, "--help").out, re.MULTILINE)
    rows = {heading: re.findall(r"^  (\S+) +(.*(?:\n {3,}.*)*)", text, re.MULTILINE) for heading, text in sections}
    del rows["Options"]
    return {heading: {name: " ".join(words.split()) for name, words in own} for heading, own in rows.items()}


def test_every_command_stands_once_under_what_a_user_wants_to_do():
    sections = listed()
    assert list(sections) == ["Simulate", "Analyse", "Fit", "Audit", "Teach", "Tools"]
    assert sorted(name for names in sections.values() for name in names) == sorted(ROOT_COMMAND.commands)
    assert (next(iter(sections["Simulate"])), list(sections["Teach"])) == ("run", ["practice"])


@pytest.mark.parametrize("group", [[], *([name] for name in GROUPS)], ids=str)
def test_no_description_is_cut_short_in_eighty_columns(group):
    assert max(map(len, command(*group, "--help").out.splitlines())) <= 80
    shown = {name: words for section in listed(*group).values() for name, words in section.items()}
    commands = (ROOT_COMMAND.commands[group[0]] if group else ROOT_COMMAND).commands
    assert shown == {name: " ".join(each.help.split("\n\n")[0].split()) for name, each in commands.items()}
