import json
import os
import pwd
import stat

import pytest
import typer

from safety_ledger.api.cli.output import at_most, say
from safety_ledger.api.cli.principals import _grant
from support.processes import cli, free_port
from support.sqlite_oracle import SqliteFile

DELETE = "DELETE FROM orders WHERE id = 10"


def test_a_new_user_sets_up_proposes_approves_and_rolls_back(tmp_path):
    db = SqliteFile(
        tmp_path / "crm.db",
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v); INSERT INTO t VALUES (1, 'x')",
    )
    assert cli("resource", "add", "crm", db.url).returncode == 0
    token = cli("token", "create", "boss", "--role", "admin").stdout
    boss = os.environ | {"SAFETY_LEDGER_TOKEN": token}
    assert (token[:3], token.count("\n")) == ("sl_", 1)
    assert stat.S_IMODE((tmp_path / "default-home").stat().st_mode) == 0o700
    second = cli("token", "create", "another", "--role", "admin", "--yes")
    assert (second.returncode, second.stdout) == (1, "")

    action = json.loads(
        cli("propose", "crm", "sql", "-", "--run", "r", "--json", input="DELETE FROM t").stdout
    )
    assert action["proposer"] == "local"
    assert cli("approve", action["id"], "--yes", env=boss).returncode == 0
    assert db.rows("SELECT * FROM t") == []
    done = cli("rollback", "r", "--yes", "--json", env=boss)
    assert (done.returncode, json.loads(done.stdout)["status"]) == (0, "rolled_back")
    assert db.rows("SELECT * FROM t") == [(1, "x")]


def test_without_a_token_only_a_typed_yes_decides(world, shop):
    action, env = world.propose(DELETE), world.environment()
    for refused in (
        cli("approve", action.id, "--yes", env=env, input="yes\n"),
        cli("approve", action.id, env=env, typed="\n"),
    ):
        assert (refused.returncode, "CONFIRMATION_REQUIRED" in refused.stderr) == (1, True)
    assert world.agent.action(action.id).status == "pending"

    done = cli("approve", action.id, env=env | {"USER": "someone-else"}, typed="yes\n")

    assert (done.returncode, "Would change 1 item" in done.stderr) == (0, True)
    assert (
        world.agent.action(action.id).approvals[0].by == f"os:{pwd.getpwuid(os.getuid()).pw_name}"
    )


def test_a_token_that_is_set_decides_who_acts(world, shop):
    action = world.propose(DELETE)
    for env, code in (
        (world.environment("agent"), "FORBIDDEN"),
        (world.environment() | {"SAFETY_LEDGER_TOKEN": "x"}, "UNAUTHENTICATED"),
    ):
        done = cli("approve", action.id, "--json", env=env, typed="yes\n")
        assert (done.returncode, json.loads(done.stdout)["code"]) == (1, code)


def test_a_rollback_asks_first_and_exits_1_unless_it_is_whole(world, shop):
    world.do(DELETE)
    world.do("UPDATE customers SET name = 'ours' WHERE id = 1")
    env = world.environment("reviewer")
    assert "--yes" in cli("rollback", "run", env=env).stderr
    declined = cli("rollback", "run", env=env, typed="no\n")
    assert (declined.returncode, "2 items would be restored" in declined.stderr) == (1, True)
    assert world.agent.get_run("run").counts == {"executed": 2}
    shop.write("UPDATE customers SET name = 'theirs'")
    partly = cli("rollback", "run", "--skip-conflicts", env=env, typed="yes\n")
    assert (partly.returncode, "'name' of row 1 in customers" in partly.stdout) == (1, True)
    assert shop.one("SELECT count(*) FROM orders") == 3


def test_what_an_agent_wrote_stays_text(world, shop):
    trick = "[red]x[/red]\x1b[2J\r\u202e\nVerdict: approved"
    action = world.propose(
        "UPDATE customers SET name = ? WHERE id = 1", parameters=[trick], reason=trick
    )
    shown = cli("show", action.id, env=world.environment()).stdout
    assert "[red]x[/red]\\x1b[2J\\r\\u202e" in shown
    assert not set(shown) & set("\x1b\r\u202e")
    assert shown.count("\nVerdict:") == 1
    assert '"one" → ' in shown
    plain = cli("show", action.id, env=world.environment() | {"PYTHONIOENCODING": "ascii"})
    assert (plain.returncode, plain.stdout.isascii()) == (0, True)


@pytest.mark.parametrize(
    "arguments",
    [
        ["rollback"],
        ["propose", "db", "DELETE FROM t"],
        ["propose", "db", "delete", "{"],
        ["token", "create", "x", "--role", "king"],
    ],
)
def test_a_wrong_call_exits_2(arguments):
    done = cli(*arguments)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)


def test_a_server_that_is_down_is_one_clear_line():
    url = f"http://127.0.0.1:{free_port()}"
    done = cli("runs", env=os.environ | {"SAFETY_LEDGER_URL": url, "SAFETY_LEDGER_TOKEN": "x"})
    assert (done.returncode, done.stderr.count("\n"), url in done.stderr) == (1, 1, True)


def test_a_blank_token_is_none_and_an_empty_digest_approves_nothing(world, shop):
    action = world.propose(DELETE)
    blank = world.environment() | {"SAFETY_LEDGER_TOKEN": " \x1c"}
    assert "CONFIRMATION_REQUIRED" in cli("approve", action.id, "--yes", env=blank).stderr
    assert cli("approve", action.id, "--digest", "", env=world.environment("admin")).returncode == 2
    assert world.agent.action(action.id).status == "pending"


def test_without_a_token_a_typed_yes_cancels_anothers_action(world, shop):
    action, env = world.propose(DELETE), world.environment()
    assert "CONFIRMATION_REQUIRED" in cli("cancel", action.id, env=env).stderr
    assert cli("cancel", action.id, env=env, typed="yes\n").returncode == 0
    assert world.agent.action(action.id).status == "cancelled"


@pytest.mark.parametrize("text", ["db:", "db:read:", "db:read:orders,", "db:read: "])
def test_a_grant_with_a_part_missing_does_not_mean_everything(text):
    assert _grant("db:read:a, b")["scope"] == ["a", "b"]
    with pytest.raises(typer.BadParameter):
        _grant(text)


def test_no_line_of_anothers_starts_at_the_margin_and_a_cut_list_says_so(capsys):
    say("\nConflict in a\nRun r is rolled back")
    assert (at_most("ab", 2), capsys.readouterr()) == (
        ["a", "b"],
        ("\nConflict in a\n  | Run r is rolled back\n", ""),
    )
    assert (at_most("abc", 2), "--limit" in capsys.readouterr().err) == (["a", "b"], True)


def test_doctor_finds_the_settings_that_protect_nothing(world, shop):
    (world.home / "safety-ledger.toml").write_text(
        '[resources.DB]\n[resources.db]\nprotected = ["Orders", "ordres", "customers.name", "x*"]\n'
        '[[checker.rules]]\nname = "r"\nresource = ["d*", "crn"]\nlevel = "blocked"'
    )
    done = cli("doctor", "--json", env=world.environment())
    gaps = {it["resource"]: it["gaps"] for it in json.loads(done.stdout)["items"]}
    assert (done.returncode, sorted(gaps)) == (1, ["DB", "crn", "db"])
    assert ["'ordres'" in gap for gap in gaps["db"]] == [True]


def test_an_unfreeze_that_misses_its_freeze_exits_1(world, shop):
    world.admin.freeze("Release", resource="db")
    missed = cli("unfreeze", env=world.environment("admin"))
    assert (missed.returncode, "Nothing was lifted" in missed.stderr) == (1, True)


def test_help_imports_nothing_slow():
    done = cli("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported & {"typer", "pydantic", "fastapi", "httpx2", "apsw"} == {"typer"}


def test_a_script_is_proposed_from_a_file_and_approved_with_a_bound(world, guard, tmp_path):
    db = guard(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v); INSERT INTO t (id) VALUES (1), (2), (3)"
    )
    script = (
        "BEGIN;\n-- The next one.\nUPDATE t SET v = 'é\nb'\n"
        "WHERE id = (SELECT min(id) FROM t WHERE v IS NULL) RETURNING id;\nCOMMIT;\n"
    )
    (file := tmp_path / "next.sql").write_text(script, encoding="utf-8-sig", newline="\r\n")
    agent, reviewer = world.environment("agent"), world.environment("reviewer")

    def propose():
        said = cli("propose", "db", "transaction", f"@{file}", "--run", "r", "--json", env=agent)
        return json.loads(said.stdout)

    id = propose()["id"]
    approved = cli("approve", id, "--up-to", "3", env=reviewer, typed="yes\n")
    assert "change v in t" in approved.stderr
    assert ("Returned" in approved.stdout, "for up to 3 items" in approved.stdout) == (True, True)
    assert propose()["status"] == "executed"
    assert "withdrawn: 2 of 3 items" in cli("bound", id, "--withdraw", "--yes", env=reviewer).stdout
    assert propose()["status"] == "pending"
    assert db.rows("SELECT v FROM t") == [("é\nb",), ("é\nb",), (None,)]


def test_taking_all_of_a_persons_grants_away_asks_first_because_it_widens_them(world):
    world.principal("narrow", "reviewer", [{"resource": "crm", "permissions": ["read"]}])
    refused = cli("grant", "narrow", "--replace", env=world.environment("admin"), typed="no\n")
    assert (refused.returncode, "EVERY resource" in refused.stderr) == (1, True)
    assert [it.resource for it in world.client("narrow").me().grants] == ["crm"]
    assert cli("grant", "agent", "--replace", env=world.environment("admin")).returncode == 0
