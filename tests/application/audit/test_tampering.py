"""Each way of changing the store is found, and placed."""

import json
import shutil
from base64 import b64decode
from datetime import UTC, datetime, timedelta

import pytest

from safety_ledger.application.audit.requests import Verify
from safety_ledger.domain.errors import InvalidState
from safety_ledger.domain.principal import Caller
from safety_ledger.infrastructure.projections.followers import tree
from support.rfc6962 import is_consistent, is_included, tree_hash
from support.tampering import RawStore, leaf_hash


@pytest.fixture
def store_url(each_store):
    return each_store


@pytest.fixture
def raw(world, shop):
    """A log with a checkpoint after its 7th event, and one at its end."""
    assert world.admin.checkpoint().size == 7
    world.do("DELETE FROM customers WHERE id = 1", reason="Tidy")
    world.admin.checkpoint()
    report = world.admin.verify()
    assert (report.ok, report.signed_events, report.checkpoints) == (True, report.events, 2)
    return RawStore(world).unguarded()


def findings(world, **given):
    report = world.admin.verify(**given)
    assert report.ok == (not report.findings)
    return [(it.kind, it.position) for it in report.findings]


def test_an_edit_to_any_column_of_an_event(world, raw):
    row = raw.events()[8]
    columns = {"stream": 1, "version": 2, "topic": 3, "run_id": 4, "action_id": 5, "state": 6}
    for column, at in {**columns, "hash": 7}.items():
        change = f"UPDATE events SET {column} = ? WHERE position = 9"
        raw.run(change, row[at] + {int: 100, str: "x", bytes: b" "}[type(row[at])])
        assert findings(world) == [("event_altered", 9)], column
        raw.run(change, row[at])
    assert findings(world) == []


def test_a_removed_event(world, raw):
    raw.run("DELETE FROM events WHERE position = 10")
    assert findings(world) == [("event_missing", 10)]


def test_reordered_events(world, raw):
    for old, new in ((9, 999), (10, 9), (999, 10)):
        raw.run("UPDATE events SET position = ? WHERE position = ?", new, old)
    assert findings(world) == [("event_altered", 9), ("event_altered", 10)]


def test_an_inserted_event(world, raw):
    events = raw.events()
    for position in (0, len(events) + 1):
        row = [position, "run:forged", 1, *events[7][3:]]
        raw.run("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *row)
        assert ("event_altered", position) in findings(world)
        raw.run("DELETE FROM events WHERE position = ?", position)


def edited(events):
    events[8][6] = events[8][6].replace(b'"agent"', b'"admin"')
    return events


FORGERIES = {
    "edit": edited,
    "reorder": lambda it: [*it[:8], it[9], it[8], *it[10:]],
    "insert": lambda it: [*it[:8], [0, "run:forged", *it[7][2:]], *it[8:]],
    "replace": lambda it: [*it[:-1], [0, "run:forged", *it[7][2:]]],
}


def test_a_log_rewritten_with_fresh_hashes_is_caught_by_its_checkpoints(world, raw):
    genuine = raw.events()
    for name, forge in FORGERIES.items():
        raw.rewrite(forge([list(row) for row in genuine]))
        assert findings(world) == [("log_rewritten", 8)], name
        with pytest.raises(InvalidState, match="not signed"):
            world.admin.checkpoint()
    raw.rewrite(genuine)
    assert findings(world) == []


def test_a_log_cut_short_behind_a_checkpoint(world, raw):
    raw.rewrite(raw.events()[:10])
    assert findings(world) == [("log_cut_short", 11)]


def test_a_forger_who_also_has_the_home_is_caught_by_what_the_auditor_kept(world, raw):
    note, key = world.admin.latest_checkpoint().note, world.admin.public_key()
    raw.rewrite(edited(raw.events()))
    shutil.rmtree(world.home / "checkpoints")
    world.admin.checkpoint()
    assert findings(world) == []
    assert findings(world, checkpoints=[note], key=key) == [("log_rewritten", 1)]
    raw.rewrite(raw.events())
    for folder in ("checkpoints", "keys"):
        shutil.rmtree(world.home / folder)
    world.admin.checkpoint()
    assert findings(world, key=key) == [("checkpoint_invalid", 1)]


def test_an_emptied_log_does_not_verify_against_the_auditors_key(world, raw):
    key = world.admin.public_key()
    raw.rewrite([])
    shutil.rmtree(world.home / "checkpoints")
    report = world.ledger.proof.verify(Caller.built_in("os:test"), Verify(key=key))
    assert [it.kind for it in report.findings] == ["checkpoint_invalid"]


def test_an_edited_checkpoint(world, raw):
    raw.run("UPDATE checkpoints SET note = replace(note, ?, ?) WHERE size = 7", "\n7\n", "\n6\n")
    min((world.home / "checkpoints").iterdir()).write_text("junk")
    assert findings(world) == [("checkpoint_invalid", None)] * 2


def test_any_journal_entry_that_is_altered_or_missing(world, raw, shop):
    entries = raw.run("SELECT ref, run_id, salt, body FROM journal")
    assert world.admin.verify().contents_checked >= len(entries) >= 6
    for ref, run_id, salt, body in entries:
        raw.run("UPDATE journal SET body = ? WHERE ref = ?", body + b" ", ref)
        assert {kind for kind, _ in findings(world)} == {"contents_altered"}
        raw.run("DELETE FROM journal WHERE ref = ?", ref)
        assert {kind for kind, _ in findings(world)} == {"contents_missing"}
        raw.run("INSERT INTO journal VALUES (?, ?, ?, ?)", ref, run_id, salt, body)
    assert findings(world) == []


def test_an_entry_whose_body_was_moved_into_its_salt(world, raw):
    [(ref, salt, body)] = raw.run("SELECT ref, salt, body FROM journal WHERE run_id IS NULL")
    raw.run("UPDATE journal SET salt = ?, body = ? WHERE ref = ?", salt + body, b"", ref)
    assert [kind for kind, _ in findings(world)] == ["contents_altered"]


def test_a_rollback_never_applies_undo_data_whose_hash_is_wrong(world, raw, shop):
    [executed] = world.admin.events(type=["action.executed"])
    bodies = dict(raw.run("SELECT ref, body FROM journal"))
    first, second, *_ = (ref for *_, ref in json.loads(bodies[executed.data["effect"]])["parts"])
    raw.run("UPDATE journal SET body = ? WHERE ref = ?", bodies[first], second)
    before = shop.dump()
    report = world.roll_back()
    assert (report.status, shop.dump()) == ("conflict", before)
    assert "do not match their hash" in report.conflicts[0].reason


def test_purged_archived_and_expired_contents_still_verify(world, story, time_is):
    whole = world.admin.verify().contents_checked
    world.admin.purge("theirs")
    report = world.admin.verify()
    assert (report.ok, report.contents_removed > 0) == (True, True)
    with time_is(datetime.now(UTC) + timedelta(days=40)):
        world.ledger.retention.age()
    assert RawStore(world).run("SELECT ref FROM journal WHERE run_id IS NOT NULL") == []
    assert world.admin.verify().contents_checked == report.contents_checked < whole
    world.admin.rebuild()
    assert len(list(world.admin.blame("db", "customers", 1))) == 2
    for path in (world.home / "archive").iterdir():
        path.write_bytes(b"damaged")
    assert {kind for kind, _ in findings(world)} == {"contents_missing"}
    with time_is(datetime.now(UTC) + timedelta(days=100)):
        world.ledger.retention.age()
    report = world.admin.verify()
    assert (report.ok, report.contents_checked) == (True, 1)  # The resource's URL.


def test_a_files_history_and_its_contents_in_the_vault(world, tmp_path):
    (tmp_path / "files" / "a b").mkdir(parents=True)
    (tmp_path / "files" / "a b" / "é.txt").write_text("precious")
    world.admin.add_resource("files", f"file://{tmp_path}/files")
    action = world.agent.propose("files", "write", {"path": "a b/é.txt", "content": "x"})
    assert findings(world) == []
    [change] = world.admin.changes(world.approve(action).id)
    [blamed] = world.admin.blame("files", change.collection, "./a b/é.txt")
    assert (
        [it.id for it in world.admin.actions(key="a b/é.txt")] == [blamed.action_id] == [action.id]
    )
    assert findings(world) == []
    [kept] = (it for it in (world.home / "vault").iterdir() if it.read_bytes() == b"precious")
    kept.write_text("altered")
    assert [kind for kind, _ in findings(world)] == ["contents_missing"]


def test_checkpoints_and_proofs_are_those_of_rfc_6962(world, raw, monkeypatch):
    monkeypatch.setattr(tree, "LOWEST_KEPT", 1)
    leaves = [leaf_hash(*row[:7]) for row in raw.events()]
    root, size = b64decode(world.admin.checkpoint().root), len(leaves)
    assert root == tree_hash(leaves)
    for n in range(1, size + 1):
        path = [b64decode(it) for it in world.admin.inclusion_proof(n).hashes]
        assert is_included(leaves[n - 1], n - 1, size, path, root)
        path = [b64decode(it) for it in world.admin.consistency_proof(n).hashes]
        assert is_consistent(n, size, path, tree_hash(leaves[:n]), root)
