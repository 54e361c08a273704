"""A person with grants sees, decides and rolls back only within them."""

from datetime import UTC, datetime, timedelta

import pytest

from safety_ledger import Forbidden, NotFound
from support.folder_oracle import Folder
from support.world import ALL

NAME = "UPDATE customers SET name = 'x' WHERE id = 3"
TOTAL = "UPDATE orders SET total = 2 WHERE id = 12"


@pytest.fixture
def person(world, shop, guard):
    guard("CREATE TABLE contacts (id INTEGER PRIMARY KEY)", "crm")

    def person(resource, scope=None, role="reviewer", **more):
        grant = {"resource": resource, "permissions": ["read"], "scope": scope, **more}
        return world.principal(f"person{len(world.tokens)}", role, [grant])

    return person


def test_a_scope_must_hold_all_that_an_action_changes_and_reads(world, person):
    within = world.propose(NAME)
    outside = [
        world.propose(TOTAL),
        world.propose("DELETE FROM customers WHERE id = 2"),  # It cascades to an order.
        world.propose("UPDATE customers SET n = (SELECT max(total) FROM orders) WHERE id = 3"),
        world.propose("DROP TABLE customers"),
        world.propose("INSERT INTO contacts VALUES (1)", resource="crm"),
    ]
    reviewer = person("db", ["customers"])

    assert [it.id for it in reviewer.actions(limit=1)] == [within.id]
    assert {it.action_id for it in reviewer.events()} == {None, within.id}
    assert reviewer.get_run("run").action_count == 1
    for action in outside:
        with pytest.raises(NotFound):
            reviewer.approve(action.id, action.preview.digest if action.preview else "0" * 64)
    with pytest.raises(Forbidden, match="cannot rewrite"):
        reviewer.edit(within.id, params={"statement": TOTAL})
    assert reviewer.approve(within.id, within.preview.digest).status == "executed"


def test_a_scope_on_a_folder_is_matched_against_its_paths(world, person, tmp_path):
    world.admin.add_resource("files", Folder(tmp_path / "files", {"docs/a": "", "keys/b": ""}).url)
    ids = [
        world.agent.propose("files", "delete", {"paths": it}).id
        for it in (["docs/a"], ["docs/a", "keys/b"])
    ]
    assert [it.id for it in person("files", ["docs/*"]).actions()] == ids[:1]


def test_only_their_own_part_of_a_run_rolls_back(world, shop, person):
    world.do(NAME)
    world.do("INSERT INTO contacts VALUES (1)", resource="crm")
    reviewer = person("crm")
    assert [it.resource for it in reviewer.get_run("run").changes] == ["crm"]
    with pytest.raises(Forbidden, match="--resource"):
        reviewer.rollback("run", dry_run=True)
    assert reviewer.rollback_runs(resource="crm").restored_count == 1
    assert shop.one("SELECT name FROM customers WHERE id = 3") == "x"


def test_a_rollback_of_their_part_cancels_no_other_work(world, person):
    own = world.do("INSERT INTO contacts VALUES (1)", resource="crm")
    waiting, reviewer = world.propose(NAME), person("crm")
    with pytest.raises(Forbidden, match="--only"):
        reviewer.rollback_runs(resource="crm")
    assert reviewer.rollback("run", only=own.id).restored_count == 1
    assert world.admin.action(waiting.id).status == "pending"


def test_a_shared_run_tells_them_nothing_of_its_other_work(world, person):
    world.do("INSERT INTO contacts VALUES (1)", resource="crm")
    world.do(NAME)
    world.reviewer.allow("run", 5)
    reviewer = person("crm")
    with pytest.raises(Forbidden):
        reviewer.post("/v1/allowances/withdraw", {"run_id": "run"})
    assert reviewer.get("/v1/runs", collection="customers")["items"] == []
    assert len(reviewer.get("/v1/runs", collection="contacts")["items"]) == 1
    assert world.http([*world.tokens][-1]).get("/v1/allowances?run_id=run").status_code == 404
    world.roll_back()
    world.admin.forget_item("db", "customers", "3")
    told = list(reviewer.events_in_words())
    assert {it.type for it in told if it.type.startswith(("run.", "item_"))} == {"run.opened"}
    assert "customers" not in str(told)


def test_a_conflict_names_no_run_that_is_out_of_sight(world, person):
    world.do(NAME)
    world.do("UPDATE customers SET name = (SELECT max(total) FROM orders)", run="hidden")
    assert world.roll_back(dry_run=True).runs_in_the_way == ["hidden"]
    reviewer = person("db", ["customers"])
    report = reviewer.rollback("run", dry_run=True)
    listed = reviewer.get("/v1/rollbacks/conflicts", cursor=report.conflicts_cursor)
    assert report.conflicts[0].reason.endswith("Work outside your grants did that.")
    assert "hidden" not in f"{report} {listed}"


def test_a_page_of_totals_is_full_and_its_cursor_names_nobody_else(world, person):
    world.propose(NAME)
    agent = world.principal("crm-agent", grants=[{"resource": "crm", "permissions": ALL}])
    agent.propose("crm", "sql", {"statement": "INSERT INTO contacts VALUES (1)"})
    page = person("crm").get("/v1/audit/totals", limit=1)
    assert ([it["principal"] for it in page["items"]], page["next_cursor"]) == (["crm-agent"], None)


def test_runs_out_of_sight_do_not_crowd_theirs_out_of_a_rollback(world, shop, person, monkeypatch):
    monkeypatch.setattr("safety_ledger.application.rollback.request.MOST_RUNS", 2)
    for number in (1, 2):
        world.do(f"UPDATE orders SET total = {number} WHERE id = 12", run=f"hidden-{number}")
    for number in (1, 2):
        world.do(f"UPDATE customers SET name = 'x' WHERE id = {number}", run=f"theirs-{number}")
    report = person("db", ["customers"]).rollback_runs(resource="db")
    assert report.run_ids == ["theirs-1", "theirs-2"]
    assert shop.one("SELECT count(*) FROM customers WHERE name = 'x'") == 0


def test_an_agent_that_works_only_within_their_grants_is_theirs_to_oversee(world, person):
    grants = [{"resource": "crm", "permissions": ALL}]
    agent, reviewer = world.principal("crm-agent", grants=grants), person("crm")
    agent.propose("crm", "sql", {"statement": "INSERT INTO contacts VALUES (1)"}, run_id="own")
    world.propose("INSERT INTO contacts VALUES (2)", resource="crm", run="wide")

    assert [it.name for it in reviewer.report_cards()] == ["crm-agent"]
    assert len(reviewer.allow("own", 5).released) == 1
    reviewer.pause_agent("crm-agent", "A test")
    reviewer.freeze("A test", resource="crm")
    for beyond in (lambda: reviewer.allow("wide", 5), lambda: reviewer.freeze("A test")):
        with pytest.raises(Forbidden):
            beyond()


def test_no_grants_is_everything_and_expired_grants_are_nothing(world, person):
    action, soon = world.propose(NAME), datetime.now(UTC) + timedelta(hours=1)
    reviewer = person("db", expires_at=soon)
    assert reviewer.action(action.id).id == action.id

    world.clock = lambda: soon
    world.restart()
    name = [*world.tokens][-1]
    assert list(world.client(name).actions()) == []
    sessions = world.ledger.sessions
    assert not sessions.caller(sessions.begin(world.tokens[name])).knows_of("db")
    world.admin.set_grants(name, [])
    assert len(list(world.client(name).actions())) == 1


def test_an_export_has_only_their_events(world, person):
    hidden, shown = world.do(NAME), world.do("INSERT INTO contacts VALUES (1)", resource="crm")
    person("crm", role="auditor")
    http = world.http([*world.tokens][-1])
    for format in ("jsonl", "csv"):
        text = http.get("/v1/audit/export", params={"format": format}).text
        assert (shown.id in text, hidden.id in text) == (True, False)
    assert http.get("/v1/audit/export", params={"contents": True}).status_code == 403
