"""The `audit` commands."""

import json
import os

import pytest
from typer.testing import CliRunner

from safety_ledger.api.cli.main import app
from safety_ledger.domain.errors import ConfirmationRequired, InvalidRequest
from support.processes import cli
from support.tampering import RawStore


@pytest.fixture
def audit(world, monkeypatch):
    """With no token, and in this process, which is much quicker."""
    monkeypatch.setenv("SAFETY_LEDGER_HOME", str(world.home))

    def audit(*arguments, status=0):
        done = CliRunner().invoke(app, ["audit", *map(str, arguments)], catch_exceptions=False)
        assert done.exit_code == status, done.output
        return json.loads(done.stdout) if "--json" in arguments else done.stdout

    return audit


def test_reading_the_record(audit, story):
    first = audit("events", "--table", "orders", "--since", "30d", "--limit", 2, "--json")
    assert [it["type"] for it in first["items"]] == ["action.proposed", "action.validated"]
    assert "action.compensated" in audit("events", "--overridden", "--after", first["next_cursor"])
    told = audit("events", "--type", "action.proposed", "--json")["items"]
    assert told[0]["words"] in audit("events", "--type", "action.proposed")
    blame = audit("blame", "db", "customers", 1)
    for words in (
        "Spanish",
        "Approved by reviewer: Fine by me",
        "Overridden by admin",
        "Undone by",
    ):
        assert words in blame
    assert "No action on record" in audit("blame", "db", "customers", 99)
    assert "Overrode the block" in audit("timeline", "run")
    assert "blocked" in audit("as-of", story.at(11).isoformat(), "--action", story.wipe.id)
    assert audit("as-of", story.at(1).isoformat(), "--run", "run", "--json")["action_count"] == 1
    audit("as-of", "1h", status=2)
    assert "180.0 s" in audit("totals", "--until", story.at(0).date())
    assert len(audit("totals", "--since", story.at(24 * 60).date(), "--json")["items"]) == 2


def test_an_export_that_fails_leaves_the_file_that_was_there(audit, tmp_path):
    audit("export", tmp_path / "log.CSV")
    before = (tmp_path / "log.CSV").read_text()
    assert before.startswith("position,timestamp,")
    for wrong in (["--status", "nonsense"], ["--contents"]):
        with pytest.raises(InvalidRequest):
            audit("export", tmp_path / "log.CSV", *wrong)
    with pytest.raises(InvalidRequest, match="is a folder"):
        audit("export", tmp_path)
    assert (tmp_path / "log.CSV").read_text() == before


def test_a_rebuild_needs_an_admin_and_mends_views_that_nothing_else_can_open(audit, world, story):
    RawStore(world).run("DROP TABLE actions")
    with pytest.raises(ConfirmationRequired):
        audit("rebuild", "--yes")
    done = cli("audit", "rebuild", env=world.environment("admin"))
    assert (done.returncode, "Views: " in done.stderr) == (0, True)
    assert len(list(world.admin.actions())) == 5


def test_an_auditor_verifies_offline_and_is_told_where_it_fails(audit, world, shop, tmp_path):
    export, note, key = (tmp_path / name for name in ("log.jsonl", "note.txt", "key.txt"))
    assert audit("checkpoint", "--output", note) == note.read_text()
    world.do("DELETE FROM orders WHERE id = 10")
    audit("export", export)
    key.write_text(f" {audit('key')}\n", "utf-16")
    note.write_text(note.read_text() + "\n", "utf-8-sig", newline="\r\n")
    for spelt in (key, audit("key").strip()):
        report = audit("verify", "--checkpoint", note, "--key", spelt, "--json")
        assert (report["key_supplied"], report["signed_events"]) == (True, report["events"])

    export.write_text(export.read_text().replace('"deleted":1', '"deleted":0', 1))
    nowhere = os.environ | {"SAFETY_LEDGER_HOME": str(tmp_path / "no-ledger")}
    done = cli("audit", "verify", export, "--checkpoint", note, "--key", key, env=nowhere)
    assert (done.returncode, "Event 10 does not match its hash" in done.stdout) == (1, True)
    assert not (tmp_path / "no-ledger").exists()

    RawStore(world).unguarded().run("DELETE FROM events WHERE position = 9")
    assert "Event 9 is missing" in audit("verify", status=1)
