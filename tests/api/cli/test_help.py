import os
import re
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from safety_ledger.api.cli.help import ENVIRONMENT, SECTIONS
from safety_ledger.api.cli.main import app
from support.processes import cli

TOP = typer.main.get_command(app)


def walk(command=TOP, path=()):
    yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from walk(inner, (*path, name))


def test_each_command_is_under_one_heading():
    assert sorted(" ".join(SECTIONS.values()).split()) == sorted(TOP.commands)


def test_every_command_and_option_is_described():
    assert [path for path, command in walk() if not command.help] == []
    assert [(path, it.name) for path, cmd in walk() for it in cmd.params if not it.help] == []


def test_h_prints_whole_descriptions_at_every_level():
    for path, command in walk():
        shown = CliRunner().invoke(app, [*path, "-h"])
        assert (shown.exit_code, shown.stdout[:6]) == (0, "Usage:"), path
        words = "".join(shown.stdout.split())
        for inner in getattr(command, "commands", {}).values():
            assert "".join(re.split(r"\.(?:\s|$)", inner.help)[0].split()) in words


def test_help_names_the_variables_that_the_settings_page_does():
    page = (Path(__file__).parents[3] / "docs/reference/settings.md").read_text()
    documented = set(re.findall(r"SAFETY_LEDGER_[A-Z_]+", page))
    assert documented <= set(ENVIRONMENT)
    assert all(name in CliRunner().invoke(app, ["-h"]).stdout for name in documented)


@pytest.mark.parametrize(("typed", "offered"), [("roll", "rollback"), ("audit ver", "verify")])
def test_a_shell_completes_commands(typed, offered):
    asked = {
        "_SAFETY_LEDGER_COMPLETE": "complete_bash",
        "COMP_WORDS": f"safety-ledger {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    assert offered in cli(env=os.environ | asked).stdout.split()
