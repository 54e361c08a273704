"""Exports, and checking one with no ledger."""

import csv
import io
import json

import pytest

from safety_ledger.application.audit.requests import Verify
from safety_ledger.domain.audit.record import Record
from safety_ledger.domain.errors import InvalidOperation, InvalidRequest
from safety_ledger.infrastructure.audit import export_lines
from safety_ledger.infrastructure.audit.export_verifier import verify_export
from support.tampering import RawStore, leaf_hash
from support.world import World


def sealed(*fields):
    return Record(*fields, leaf_hash(*fields))


def exported(world, *arguments, **how):
    return b"".join(world.admin.export(*arguments, **how)).decode()


@pytest.fixture
def lines(world, shop):
    world.do("DELETE FROM customers WHERE id = 1", run="é ✓", reason="Tidy\u2028up")
    return exported(world).split("\n")[:-1]


@pytest.fixture
def findings(tmp_path):
    def findings(lines, encoding="utf-8", end="\n", **given):
        (tmp_path / "export").write_bytes((end.join(lines) + end).encode(encoding))
        report = verify_export(tmp_path / "export", Verify(**given))
        assert report.ok == (not report.findings)
        return [(it.kind, it.position) for it in report.findings]

    return findings


def test_an_export_verifies_however_it_was_saved(world, lines, findings):
    given = {"key": world.admin.public_key(), "checkpoints": [world.admin.checkpoint().note]}
    assert [json.loads(it)["type"] for it in lines[1:]] == world.event_types()
    assert findings(lines, **given) == []
    assert findings(lines, "utf-8-sig", "\r\n\r\n", **given) == []
    assert findings(lines, "utf-16", "\r\n", **given) == []
    assert findings([json.dumps(json.loads(it)) for it in lines], **given) == []


def test_each_change_to_an_export_is_found_and_placed(lines, findings):
    def with_ninth(old, new):
        assert old in lines[9]
        return [*lines[:9], lines[9].replace(old, new, 1), *lines[10:]]

    for changed, first in [
        (with_ninth('"agent"', '"admin"'), ("event_altered", 9)),
        (with_ninth("é ✓", "other"), ("event_altered", 9)),
        (with_ninth("{", '{"note":"approved",'), ("event_unreadable", 9)),
        (with_ninth('"actor":', '"actor":"admin","actor":'), ("event_unreadable", 9)),
        (with_ninth("{", "["), ("event_unreadable", 9)),
        ([*lines[:9], "7", *lines[9:]], ("event_unreadable", 9)),
        ([*lines[:9], *lines[10:]], ("event_missing", 9)),
        ([*lines[:9], lines[10], lines[9], *lines[11:]], ("event_missing", 9)),
        ([*lines[:9], lines[4], *lines[9:]], ("event_out_of_order", 4)),
        (lines[:10], ("log_cut_short", 10)),
        (lines[:1], ("log_cut_short", 1)),
    ]:
        assert findings(changed)[0] == first
    forged = sealed(len(lines), "run:x", 1, "run.opened", "x", None, b"{}")
    appended = [*lines, export_lines.event_line(forged).decode()]
    assert findings(appended) == [("checkpoint_invalid", len(lines))]
    with pytest.raises(InvalidRequest, match="not an export's header"):
        findings(lines[1:])


def test_another_ledgers_export_fails_against_the_auditors_key(world, lines, findings, tmp_path):
    forger = World(tmp_path / "forger")
    forged = exported(forger).split("\n")
    forger.close()
    assert findings(forged) == []
    assert findings(forged, key=world.admin.public_key()) == [("checkpoint_invalid", 1)]
    assert ("log_cut_short", 7) in findings(forged, checkpoints=[world.admin.checkpoint().note])


def test_contents_go_out_only_when_asked_for_and_never_a_resources_url(
    world, lines, findings, shop
):
    assert "DELETE FROM" not in "".join(lines)
    world.do("DELETE FROM orders WHERE id = 12", run="purged")
    world.admin.purge("purged")
    text = exported(world, contents=True)
    assert ("DELETE FROM customers" in text, "DELETE FROM orders" in text) == (True, False)
    assert shop.url not in text
    whole = text.split("\n")
    assert findings(whole) == []
    assert findings(text.replace("Tidy", "Tiny").split("\n")) == [("contents_altered", 9)]
    assert findings([it for it in whole if "Tidy" not in it]) == [("contents_missing", 9)]


def test_a_damaged_log_can_still_be_exported(world, lines, findings):
    raw = RawStore(world).unguarded()
    raw.run("UPDATE events SET state = 'not json' WHERE position = 9")
    raw.run("DELETE FROM events WHERE position = 11")
    found = findings(exported(world, contents=True).split("\n"))
    assert found[:2] == [("event_altered", 9), ("event_missing", 11)]


def test_a_state_that_json_would_respell_keeps_its_bytes():
    record = sealed(1, "s", 1, "t", None, None, b'{"small":1e-7}')
    assert export_lines.record_in(json.loads(export_lines.event_line(record))) == record


def test_a_filter_applies_to_both_formats(world, lines):
    expected = [it.position for it in world.admin.events(collection="orders")]
    found = exported(world, collection="orders").splitlines()
    assert [json.loads(it)["position"] for it in found] == expected != []
    rows = csv.DictReader(io.StringIO(exported(world, "csv", collection="orders")))
    assert [int(row["position"]) for row in rows] == expected


def test_text_that_a_spreadsheet_would_run_stays_text(world, shop):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", '"=1"', "a;=1", "\uff1d1"]
    for run_id in [*formulas, 'plain, "quoted"']:
        with pytest.raises(InvalidOperation):
            world.propose("not sql", run=run_id)
    text = exported(world, "csv", type="refusal.recorded")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [json.loads(row["data"])["run_id"] for row in rows[:-1]] == formulas
    assert [row["run_id"].replace("'", "") for row in rows] == [*formulas, 'plain, "quoted"']
    for delimiter in ",;":
        cells = [cell for row in csv.reader(io.StringIO(text), delimiter=delimiter) for cell in row]
        assert not [it for it in cells if it.lstrip(' "').startswith(tuple("=+-@\uff1d"))]
