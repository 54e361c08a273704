"""Finishing an incident from the command line."""

import json
import re
from unittest import mock

import pytest
from typer.testing import CliRunner

from safety_ledger.api.cli import session
from safety_ledger.api.cli.main import app
from support.processes import cli

RENAME = "UPDATE customers SET name = 'ours'"


@pytest.fixture
def reviewer(world, monkeypatch):
    """Runs the command in this process, at a terminal if something is typed."""
    for name, value in world.environment("reviewer").items():
        monkeypatch.setenv(name, value)

    def run(*arguments, typed=None):
        with mock.patch.object(session, "_at_a_terminal", return_value=typed is not None):
            return CliRunner().invoke(app, arguments, input=typed)

    return run


def names(shop):
    return [name for (name,) in shop.rows("SELECT name FROM customers")]


def test_from_finding_the_runs_to_settling_and_redoing(world, shop, reviewer):
    first = names(shop)
    world.do(RENAME)
    shop.write("UPDATE customers SET name = 'theirs' WHERE id < 3")
    assert (
        "updated 3 in db/customers"
        in reviewer("runs", "--table", "customers", "--since", "1h").stdout
    )
    assert json.loads(reviewer("runs", "--table", "orders", "--json").stdout)["items"] == []

    part = reviewer(
        "rollback", "--principal", "agent", "--since", "1h", "--skip-items", typed="pause\n"
    )
    assert (part.exit_code, "1 item restored, 2 items still damaged" in part.stdout) == (1, True)
    assert f'name: before "{first[0]}", after "ours", now "theirs"' in part.stdout
    assert world.reviewer.report_card("agent").pauses

    choices = "rollback", "run", "--keep", "1", "--overwrite", "customers:2", "--yes"
    assert "Add --digest" in cli(*choices, env=world.environment("reviewer")).stderr
    digest = re.search(r"--digest (\w+)", reviewer("rollback", "run", "--dry-run").stdout)[1]
    assert (reviewer(*choices, "--digest", digest).exit_code, names(shop)) == (
        0,
        ["theirs", *first[1:]],
    )
    redone = reviewer("redo", "run", typed="yes\n")
    assert (redone.exit_code, names(shop)) == (0, ["theirs", "theirs", "ours"])
    assert "update 2 in customers" in redone.stdout


def test_the_prompt_shows_it_afresh_if_the_agent_went_on(world, shop, reviewer):
    world.do(f"{RENAME} WHERE id = 1")
    confirm, meanwhile = session.Session.confirm, [f"{RENAME} WHERE id > 1"]

    def while_asking(*arguments, **options):
        if meanwhile:
            world.do(meanwhile.pop())
        return confirm(*arguments, **options)

    with mock.patch.object(session.Session, "confirm", while_asking):
        done = reviewer("rollback", "run", typed="yes\nno\n")
    assert re.findall(r"(\d) items? would be restored", done.stderr) == ["1", "3"]
    assert names(shop) == ["ours"] * 3


def test_it_offers_the_runs_in_the_way_and_lists_conflicts(world, shop, reviewer):
    world.do(RENAME)
    world.do("UPDATE customers SET name = 'later'", run="it's later")
    assert """--with-run 'it'"'"'s later'""" in reviewer("rollback", "run", "--dry-run").stdout
    cursor = json.loads(reviewer("rollback", "run", "--dry-run", "--json").stdout)[
        "conflicts_cursor"
    ]
    assert reviewer("conflicts", cursor).stdout.count('now "later"') == 3
    assert reviewer("rollback", "run", "--with-run", "it's later", "--yes").exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "Give either"),
        (("run", "--since", "1h"), "Give either"),
        (("run", "--skip-items", "--skip-conflicts"), "not both"),
        (("run", "--keep", "9"), "No conflict is about '9'"),
        (("--principal", "agnet"), "No executed action matches"),
    ],
)
def test_what_does_not_fit_changes_nothing(world, shop, reviewer, arguments, words):
    world.do(RENAME)
    done = reviewer("rollback", *arguments, typed="yes\n")
    assert (words in done.stderr + str(done.exception), names(shop)) == (True, ["ours"] * 3)
